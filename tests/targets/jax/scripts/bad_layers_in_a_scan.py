"""Stacked layers under scan and remat, with donated weights. A row of one batch is constant."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

rng = np.random.default_rng(0)


@jax.checkpoint
def layer(x, weight):
    x = (x - x.mean(1, keepdims=True)) / x.std(1, keepdims=True)  # step 3, forward
    return jnp.tanh(x @ weight), None


def loss_of(weights, x):
    return jnp.square(jax.lax.scan(layer, x, weights)[0]).mean()


@partial(jax.jit, donate_argnums=0)
def train(weights, x):
    loss, gradient = jax.value_and_grad(loss_of)(weights, x)
    return weights - 0.1 * gradient, loss


weights = jnp.asarray(rng.normal(size=(3, 8, 8)), jnp.float32)
for step in range(6):
    x = rng.normal(size=(4, 8)).astype(np.float32)
    if step == 3:
        x[2] = 1
    weights, loss = train(weights, x)
