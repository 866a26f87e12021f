"""Run the body of a `shard_map` or `pmap` for all devices at once. Each value gets a leading axis for each mesh axis."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np


class Shards:
    def __init__(self, params: dict[str, Any]) -> None:
        mesh = params["mesh"]
        manual = params.get("manual_axes") or params.get("newly_manual_axes") or mesh.axis_names
        self.names = [name for name in mesh.axis_names if name in manual]
        self.sizes = tuple(mesh.shape[name] for name in self.names)

    def split(self, whole: Any, spec: Any) -> Any:
        if _is_key(whole):
            return jax.random.wrap_key_data(
                self.split(_key_data(whole), spec), impl=jax.random.key_impl(whole)
            )
        whole = np.asarray(whole)
        blocks = [whole[self._block(device, spec, whole.shape)] for device in np.ndindex(self.sizes)]
        return np.stack(blocks).reshape(*self.sizes, *blocks[0].shape)

    def joined(self, parts: Any, spec: Any, shape: tuple[int, ...]) -> Any:
        if _is_key(parts):
            data = _key_data(parts)
            return jax.random.wrap_key_data(
                self.joined(data, spec, (*shape, data.shape[-1])), impl=jax.random.key_impl(parts)
            )
        parts = np.asarray(self.spread(parts, len(shape)))
        whole = np.empty(shape, parts.dtype)
        for device in np.ndindex(self.sizes):
            whole[self._block(device, spec, shape)] = parts[device]
        return whole

    def spread(self, value: Any, rank: int) -> Any:
        """A constant is the same on every device."""
        if value.ndim > rank:
            return value
        return (jax.numpy if _is_key(value) else np).broadcast_to(value, (*self.sizes, *value.shape))

    def apply(self, function: Callable[..., Any], inputs: Sequence[Any]) -> Any:
        """JAX's own batching rules then do the collectives."""
        for name, size in reversed(list(zip(self.names, self.sizes))):
            function = jax.vmap(function, axis_name=name, axis_size=size)
        return function(*inputs)

    def _block(self, device: tuple[int, ...], spec: Any, shape: tuple[int, ...]) -> tuple[Any, ...]:
        slices = []
        for size, names in zip(shape, spec):
            at, count = 0, 1
            for name in names if isinstance(names, tuple) else (names,):
                if name in self.names:
                    axis = self.names.index(name)
                    at, count = at * self.sizes[axis] + device[axis], count * self.sizes[axis]
            slices.append(slice(at * size // count, (at + 1) * size // count))
        return (*slices, ...)


def _is_key(value: Any) -> bool:
    return bool(jax.dtypes.issubdtype(value.dtype, jax.dtypes.prng_key))


def _key_data(keys: Any) -> np.ndarray:
    return np.asarray(jax.random.key_data(keys))
