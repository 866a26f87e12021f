"""shard_map over two devices, with labels that are missing on purpose, and an evaluation between steps."""

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, PartitionSpec

jax.config.update("jax_num_cpu_devices", 2)
whole, rows = PartitionSpec(), PartitionSpec("data")


@jax.shard_map(mesh=Mesh(jax.devices(), ("data",)), in_specs=(whole, rows, rows), out_specs=whole)
def loss_of(weight, x, labels):
    error = jnp.where(jnp.isnan(labels), 0.0, x @ weight - jnp.nan_to_num(labels))
    return jax.lax.pmean(jnp.square(error).mean(), "data")


train = jax.jit(lambda weight, *batch: weight - 0.1 * jax.grad(loss_of)(weight, *batch))
evaluate = jax.jit(loss_of)
weight, rng = jnp.ones(3), np.random.default_rng(0)
for _ in range(12):
    x, labels = rng.normal(size=(4, 3)).astype(np.float32), np.float32([1, np.nan, 0, 2])
    weight = train(weight, x, labels)
    print(evaluate(weight, x, labels), np.asarray(weight).tobytes().hex())
