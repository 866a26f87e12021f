"""A small JAX model that learns to place related words close together. Its training has a fault to find."""

import jax
import jax.numpy as jnp
import numpy as np


def embed(weights, words):
    return jax.nn.relu(weights["table"][words] @ weights["hidden"]) @ weights["out"]


def loss_of(weights, first, second):
    squared = jnp.square(embed(weights, first) - embed(weights, second)).sum(1)
    return jnp.sqrt(squared).mean()


@jax.jit
def train(weights, first, second):
    loss, gradients = jax.value_and_grad(loss_of)(weights, first, second)
    return jax.tree.map(lambda weight, gradient: weight - 0.01 * gradient, weights, gradients), loss


rng = np.random.default_rng(1)
shapes = {"table": (50, 8), "hidden": (8, 32), "out": (32, 4)}
weights = {name: jnp.asarray(rng.normal(0, 0.5, shape)) for name, shape in shapes.items()}
for step in range(20):
    first, second = rng.integers(0, 50, (2, 8))
    weights, loss = train(weights, first, second)
    print(f"step {step}: loss {loss:.4f}")
