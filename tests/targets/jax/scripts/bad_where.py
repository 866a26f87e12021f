"""Flax Linen. `where` hides a negative number's root from the loss, but not from the gradient."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax.training.train_state import TrainState


class Net(nn.Module):
    @nn.compact
    def __call__(self, x, shift):
        hidden = nn.softplus(nn.Dense(8, name="body")(x)) + shift
        root = jnp.where(hidden > 0, jnp.sqrt(hidden), 0.0)  # step 2, forward
        return nn.Dense(1, name="head")(root)


@jax.jit
def train(state, x, shift):
    gradients = jax.grad(lambda params: jnp.square(state.apply_fn(params, x, shift)).mean())(state.params)
    return state.apply_gradients(grads=gradients)


x = np.random.default_rng(0).normal(size=(4, 3)).astype(np.float32)
state = TrainState.create(
    apply_fn=Net().apply, params=Net().init(jax.random.key(0), x, 0.0), tx=optax.adam(0.01)
)
for step in range(5):
    state = train(state, x, -0.7 * (step == 2))
