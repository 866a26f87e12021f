"""MindSpore's tensors as `Value`s. Each op hands them over in new wrappers, so they are known by their memory."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator
from typing import Any

import mindspore as ms
import numpy as np
from mindspore._c_expression import TensorPy as Tensor

from tensorstep.targets.script.values import Value, ValueAdapter, value_of

_VIEWS_OF_A_SHAPE = 256


def array_of(tensor: Any) -> np.ndarray:
    """On a CPU it shares the tensor's memory."""
    if tensor.dtype is ms.bfloat16:
        with ms._no_grad():
            tensor = tensor.float()
    return np.asarray(tensor.asnumpy())


def tensors_in(value: Any, depth: int = 3) -> Iterator[Any]:
    if isinstance(value, Tensor):
        yield value
    elif depth and isinstance(value, (list, tuple, dict)):
        for each in value.values() if isinstance(value, dict) else value:
            yield from tensors_in(each, depth - 1)


def key_of(tensor: Any) -> tuple[Any, ...]:
    return tensor.data_ptr(), tensor.shape, tensor.is_contiguous()


class MindSporeAdapter(ValueAdapter):
    snapshots_copy = True

    def plain(self, value: Any) -> np.ndarray:
        return array_of(value) if isinstance(value, Tensor) else np.asarray(value)

    def snapshot(self, value: Any) -> Any:
        return self.copy(value)


class Known:
    """The step's tensors. It holds them, within a budget, or another tensor might get their memory and pass for them."""

    def __init__(self, budget: int) -> None:
        self._half, self._used = budget, 0
        self._new: dict[Any, tuple[Value, Any]] = {}
        self._old: dict[Any, tuple[Value, Any]] = {}
        self._views: dict[Any, deque[Value]] = {}

    def get(self, tensor: Any) -> Value | None:
        key = key_of(tensor)
        found = self._new.get(key) or self._old.get(key)
        return None if found is None else found[0]

    def add(self, tensor: Any, is_view: bool = False) -> Value:
        value = value_of(array_of(tensor))
        self._used += value.nbytes + 500
        if self._used > self._half:
            self._old, self._new, self._used = self._new, {}, 0
        self._new[key_of(tensor)] = value, tensor
        if is_view:
            self._views.setdefault(value.shape, deque(maxlen=_VIEWS_OF_A_SHAPE)).appendleft(value)
        return value

    def view_copied_to(self, tensor: Any) -> Value | None:
        """An op that reads a view is handed a copy of it, which only its contents tell from other tensors."""
        if not (views := self._views.get(tensor.shape)):
            return None
        copy = array_of(tensor)
        return next((each for each in views if _same_bits(each.view(np.ndarray), copy)), None)

    def clear(self) -> None:
        self._old, self._new, self._views, self._used = {}, {}, {}, 0


def _same_bits(first: np.ndarray, second: np.ndarray) -> bool:
    if first.dtype != second.dtype or first.flat[:8].tobytes() != second.flat[:8].tobytes():
        return False
    bits = f"u{min(first.itemsize, 8)}" if first.dtype.kind == "f" else first.dtype
    return first.size <= 8 or bool((first.view(bits) == second.view(bits)).all())
