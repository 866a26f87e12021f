"""Flax NNX, with attention scores in float16."""

import jax.numpy as jnp
import numpy as np
import optax
from flax import nnx


class Attention(nnx.Module):
    def __init__(self, rngs):
        self.query = nnx.Linear(8, 8, dtype=jnp.float16, rngs=rngs)

    def __call__(self, x):
        query = self.query(x)
        scores = query @ query.T  # step 2, forward
        return nnx.softmax(scores) @ query


@nnx.jit
def train(model, optimizer, x):
    loss, gradients = nnx.value_and_grad(lambda model: jnp.abs(model(x)).astype(jnp.float32).mean())(model)
    optimizer.update(model, gradients)
    return loss


model, rng = Attention(nnx.Rngs(0)), np.random.default_rng(0)
optimizer = nnx.Optimizer(model, optax.adam(1e-3), wrt=nnx.Param)
for step in range(4):
    train(model, optimizer, rng.normal(size=(4, 8)).astype(np.float32) * (400 if step == 2 else 1))
