"""Data parallel with pmap. One device gets a count of 0."""

import os
from functools import partial

os.environ["XLA_FLAGS"] = "--xla_force_host_platform_device_count=2"
import jax
import jax.numpy as jnp
import numpy as np


def loss_of(weight, counts):
    features = jnp.log(counts)  # step 2, forward
    return jnp.square(features @ weight).mean()


@partial(jax.pmap, axis_name="devices")
def train(weight, counts):
    loss, gradient = jax.value_and_grad(loss_of)(weight, counts)
    return weight - 0.01 * jax.lax.pmean(gradient, "devices"), jax.lax.pmean(loss, "devices")


weight, rng = jnp.ones((2, 3)), np.random.default_rng(0)
for step in range(4):
    counts = rng.integers(1, 9, (2, 4, 3)).astype(np.float32)
    counts[1, 0, 0] *= step != 2
    weight, loss = train(weight, counts)
