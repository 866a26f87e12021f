"""A batch that is sharded over four devices. Two points of a pair are the same."""

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

jax.config.update("jax_num_cpu_devices", 4)
rows = NamedSharding(Mesh(jax.devices(), ("data",)), PartitionSpec("data"))


def loss_of(weight, first, second):
    return jnp.linalg.norm(first @ weight - second @ weight, axis=1).mean()  # step 1, backward


@jax.jit
def train(weight, first, second):
    return weight - 0.01 * jax.grad(loss_of)(weight, first, second)


weight, rng = jnp.eye(3), np.random.default_rng(0)
for step in range(4):
    first, second = rng.normal(size=(2, 8, 3)).astype(np.float32)
    if step == 1:
        second[5] = first[5]
    weight = train(weight, jax.device_put(first, rows), jax.device_put(second, rows))
