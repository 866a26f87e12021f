"""A reading is missing. The gradient and the update are separate calls, and optax runs eagerly."""

import jax
import jax.numpy as jnp
import numpy as np
import optax

gradient_of = jax.jit(jax.grad(lambda weights, x: jnp.square(x @ weights["dense"]).mean()))
weights, optimizer, rng = {"dense": jnp.ones((3, 2))}, optax.adam(0.01), np.random.default_rng(0)
state = optimizer.init(weights)
for step in range(5):
    x = rng.normal(size=(4, 3)).astype(np.float32)
    if step == 3:
        x[2, 1] = np.nan
    gradients = gradient_of(weights, x)  # step 3, data
    updates, state = optimizer.update(gradients, state)
    weights = optax.apply_updates(weights, updates)
