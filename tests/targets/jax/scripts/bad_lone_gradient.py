"""A gradient that is only printed."""

import jax
import jax.numpy as jnp


def length(x):
    return jnp.sqrt(jnp.square(x).sum())  # step 0, backward


print(jax.grad(length)(jnp.zeros(3)))
