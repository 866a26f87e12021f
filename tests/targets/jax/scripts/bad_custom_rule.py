"""Equinox, and a derivative written by hand that divides by the input."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax


@jax.custom_jvp
def magnitude(x):
    return jnp.abs(x)


@magnitude.defjvp
def magnitude_jvp(primals, tangents):
    slope = primals[0] / jnp.abs(primals[0])  # step 3, backward
    return magnitude(primals[0]), slope * tangents[0]


@eqx.filter_jit
def train(model, state, x):
    loss, gradients = eqx.filter_value_and_grad(lambda model: magnitude(jax.vmap(model)(x)).mean())(model)
    updates, state = optimizer.update(gradients, state)
    return eqx.apply_updates(model, updates), state, loss


model, optimizer = eqx.nn.Linear(3, 2, use_bias=False, key=jax.random.key(0)), optax.sgd(0.01, 0.9)
state, rng = optimizer.init(model), np.random.default_rng(0)
for step in range(5):
    x = rng.normal(size=(4, 3)).astype(np.float32)
    x[1] *= step != 3
    model, state, loss = train(model, state, x)
