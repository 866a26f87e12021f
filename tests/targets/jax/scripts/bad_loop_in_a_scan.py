"""The whole training loop is one scan."""

import jax
import jax.numpy as jnp
import numpy as np


def loss_of(weight, batch):
    x, mask = batch
    return (jnp.square(x @ weight) * mask).sum() / mask.sum()  # step 7, forward


def train(weight, batch):
    loss, gradient = jax.value_and_grad(loss_of)(weight, batch)
    return weight - 0.01 * gradient, loss


x, mask = np.random.default_rng(0).normal(size=(12, 4, 3)).astype(np.float32), np.ones((12, 4), np.float32)
mask[7] = 0
weight, losses = jax.lax.scan(train, jnp.ones(3), (x, mask))
