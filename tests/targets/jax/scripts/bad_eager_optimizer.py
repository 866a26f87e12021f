"""Nothing is jitted, and the optimizer is written by hand, with no epsilon."""

import jax
import jax.numpy as jnp
import numpy as np


def loss_of(weights, x):
    hidden = x @ weights["body"]
    if hidden.sum() > 1e6:  # Python branches on a value
        hidden = hidden / 2
    return jnp.square(hidden + weights["bias"]).mean()


weights, rng = {"body": jnp.ones((3, 2)), "bias": jnp.ones(2)}, np.random.default_rng(0)
for step in range(4):
    x = rng.normal(size=(4, 3)).astype(np.float32)
    x[:, 1] *= step != 2
    for name, gradient in jax.grad(loss_of)(weights, x).items():
        weights[name] -= 0.01 * gradient / jnp.sqrt(gradient * gradient)  # step 2, optimizer
