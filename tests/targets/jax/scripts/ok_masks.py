"""Linen with dropout, a causal mask of -inf, donated state, and a log that starts out as NaN."""

from functools import partial

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax


class Net(nn.Module):
    @nn.compact
    def __call__(self, x):
        query = nn.Dropout(0.2, deterministic=False)(nn.Dense(4)(x))
        scores = jnp.where(jnp.tri(len(x), dtype=bool), query @ query.T, -jnp.inf)
        return nn.log_softmax(scores)


@partial(jax.jit, donate_argnums=(0, 1, 2))
def train(params, state, log, step, x):
    def loss_of(params):
        log_p = Net().apply(params, x, rngs=jax.random.key(step))
        return -log_p[:, 0].mean(), log_p

    (loss, log_p), gradients = jax.value_and_grad(loss_of, has_aux=True)(params)
    updates, state = optimizer.update(gradients, state, params)
    jax.debug.print("loss {}", loss, ordered=True)
    return optax.apply_updates(params, updates), state, log.at[step].set(loss), log_p


x, optimizer = np.random.default_rng(0).normal(size=(5, 3)).astype(np.float32), optax.adamw(0.01)
params = Net().init(jax.random.key(0), x)
state, log = optimizer.init(params), jnp.full(20, jnp.nan)
for step in range(12):
    params, state, log, log_p = train(params, state, log, step, x)
jax.effects_barrier()
print(jnp.nanmean(log), [np.asarray(each).tobytes().hex() for each in jax.tree.leaves(params)])
