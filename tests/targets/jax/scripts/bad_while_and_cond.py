"""Inference, compiled ahead of time. Newton's method starts where the slope is 0."""

import jax
import jax.numpy as jnp


def improve(state):
    turn, x, target = state
    x = jax.lax.cond(
        turn < 5,
        lambda: x - (x * x - target) / (2 * x),  # step 2, forward
        lambda: x,
    )
    return turn + 1, x, target


def root(target):
    return jax.lax.while_loop(lambda state: state[0] < 8, improve, (0, target, target))[1]


compiled = jax.jit(root).lower(jnp.ones(3)).compile()
for first in (4.0, 9.0, 0.0, 1.0):
    print(compiled(jnp.array([first, 2.0, 3.0])))
