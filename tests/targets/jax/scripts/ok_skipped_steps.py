"""Every third gradient overflows, and optax skips that step. The gradient's norm is returned all the same."""

import jax
import jax.numpy as jnp
import numpy as np
import optax

optimizer = optax.apply_if_finite(optax.adam(0.01), 5)


@jax.jit
def train(weight, state, x, scale):
    scaled = jax.grad(lambda w: jnp.square(x @ w.astype(jnp.float16)).mean().astype(jnp.float32) * scale)(
        weight
    )
    updates, state = optimizer.update(scaled / scale, state)
    return optax.apply_updates(weight, updates), state, optax.tree.norm(scaled)


weight, rng = jnp.ones((3, 2)), np.random.default_rng(0)
state = optimizer.init(weight)
for step in range(12):
    x = rng.normal(size=(4, 3)).astype(np.float16)
    weight, state, norm = train(weight, state, x, 1e9 if step % 3 == 1 else 8.0)
    print(norm, np.asarray(weight).tobytes().hex())
