"""jax.vjp, and a backward rule written by hand that divides by the input."""

import jax
import jax.numpy as jnp
import numpy as np


@jax.custom_vjp
def magnitude(x):
    return jnp.abs(x)


magnitude.defvjp(lambda x: (jnp.abs(x), x), lambda x, gradient: (gradient * x / jnp.abs(x),))


@jax.jit
def train(weight, x):
    _, backward = jax.vjp(lambda weight: magnitude(x @ weight).mean(), weight)  # step 2, backward
    return weight - 0.1 * backward(1.0)[0]


weight, rng = jnp.ones(3), np.random.default_rng(0)
for step in range(4):
    weight = train(weight, rng.random((2, 3), np.float32) * (step != 2))
