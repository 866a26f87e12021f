"""Every other gradient is NaN, the first among them, and Python skips those."""

import jax
import jax.numpy as jnp
import numpy as np

gradient_of = jax.jit(jax.grad(lambda weight, x: jnp.linalg.norm(weight * x)))
weight = jnp.ones(3)
for step in range(4):
    gradient = gradient_of(weight, np.full(3, step % 2, np.float32))
    if np.isfinite(gradient).all():
        weight -= 0.1 * gradient
print(weight)
