"""Ops that only rearrange values, done in NumPy at a fraction of the cost of a session's call.

Each covers the plain case and raises on any other, which the runtime then runs or refuses in its own words.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from tensorstep.targets.onnx.protos import NodeProto, literal

Kernel = Callable[[Sequence[Any]], Sequence[Any]]
"""From an op's inputs to its outputs, with None for those that are omitted."""
Shortcut = Callable[..., np.ndarray]
DECLINED = (ValueError, IndexError, TypeError, AttributeError, KeyError, OverflowError)
_REMEMBERED_BYTES = 4096


def shortcut_for(proto: NodeProto) -> Shortcut | None:
    make = _MAKERS.get(proto.op_type)
    if make is None or proto.domain or len(proto.output) != 1:
        return None
    try:
        return make(**{each.name: literal(each) for each in proto.attribute[:]})
    except DECLINED:
        return None


def remembering(kernel: Kernel) -> Kernel:
    """For shape arithmetic, which gives the same small results step after step."""
    last_inputs: Sequence[Any] = ()
    last_outputs: Sequence[Any] = ()

    def run(inputs: Sequence[Any]) -> Sequence[Any]:
        nonlocal last_inputs, last_outputs
        if last_outputs and all(map(operator.is_, inputs, last_inputs)):
            return last_outputs
        outputs = kernel(inputs)
        if all(
            each is None or getattr(each, "nbytes", np.inf) <= _REMEMBERED_BYTES
            for each in (*inputs, *outputs)
        ):
            last_inputs, last_outputs = inputs, outputs
        return outputs

    return run


def _integers(array: np.ndarray) -> list[int]:
    if array.dtype != np.int64 or array.ndim != 1:
        raise TypeError
    return array.tolist()


def _identity() -> Shortcut:
    # A new object, because tracing tells tensors apart by identity.
    return lambda data: data.view() if isinstance(data, np.ndarray) else data


def _optional(type: Any = None) -> Callable[..., Any]:
    return lambda value=None: value


def _has_element() -> Shortcut:
    return lambda value=None: np.array(value is not None)


def _get_element() -> Callable[..., Any]:
    def run(value: Any) -> Any:
        if value is None:
            raise RuntimeError("the optional is empty")
        return value

    return run


def _shape(start: int = 0, end: int | None = None) -> Shortcut:
    return lambda data: _shape_array(data.shape[start:end])


# Equal shapes are one object, which is how `remembering` knows that nothing has changed.
@lru_cache(maxsize=4096)
def _shape_array(shape: tuple[int, ...]) -> np.ndarray:
    return np.array(shape, np.int64)


def _reshape(allowzero: int = 0) -> Shortcut:
    def run(data: np.ndarray, shape: np.ndarray) -> np.ndarray:
        sizes = _integers(shape)
        if min(sizes) < -1:
            raise ValueError
        if 0 in sizes and not allowzero:
            sizes = [size or data.shape[axis] for axis, size in enumerate(sizes)]
        return data.reshape(sizes)

    return run


def _unsqueeze(axes: Any = None) -> Shortcut:
    def run(data: np.ndarray, given: Any = None) -> np.ndarray:
        (axis,) = axes or _integers(given)
        shape = data.shape
        axis = range(len(shape) + 1)[axis]
        return data.reshape((*shape[:axis], 1, *shape[axis:]))

    return run


def _gather(axis: int = 0) -> Shortcut:
    def run(data: np.ndarray, indices: np.ndarray) -> np.ndarray:
        if data.ndim != 1 or data.dtype != np.int64 or indices.dtype != np.int64:
            raise TypeError
        return np.asarray(data.take(indices, axis))

    return run


def _concat(axis: int) -> Shortcut:
    return lambda *parts: np.concatenate(parts, axis, casting="no")


_MAKERS: dict[str, Callable[..., Shortcut]] = {
    "Identity": _identity,
    "Optional": _optional,
    "OptionalHasElement": _has_element,
    "OptionalGetElement": _get_element,
    "Shape": _shape,
    "Reshape": _reshape,
    "Unsqueeze": _unsqueeze,
    "Gather": _gather,
    "Concat": _concat,
}
