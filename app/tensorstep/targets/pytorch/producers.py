"""Which node made each tensor, remembered without holding or marking the tensor."""

from __future__ import annotations

from typing import Any

from tensorstep.graph.model import Port

_GENERATION = 20_000


class Recent:
    """A mapping that forgets what has not been used for long."""

    def __init__(self, size: int = _GENERATION) -> None:
        self._size = size
        self._new: dict[Any, Any] = {}
        self._old: dict[Any, Any] = {}

    def get(self, key: Any) -> Any:
        value = self._new.get(key)
        if value is None and (value := self._old.get(key)) is not None:
            self.put(key, value)
        return value

    def put(self, key: Any, value: Any) -> None:
        if len(self._new) >= self._size:
            self._old, self._new = self._new, {}
        self._new[key] = value


class Producers:
    """Goes by the place in memory, since autograd hands saved tensors back as new objects."""

    def __init__(self) -> None:
        self._ports = Recent()
        self._received: dict[int, Port] = {}

    def of(self, tensor: Any) -> Port | None:
        return (self._received and self._received.get(_memory(tensor))) or self._ports.get(_key(tensor))

    def made(self, tensor: Any, port: Port) -> None:
        self._ports.put(_key(tensor), port)
        if self._received:
            self._received.pop(_memory(tensor), None)

    def received(self, tensor: Any, port: Port) -> None:
        """Other ranks fill this memory, which is then read through views that were made long before."""
        self._received[_memory(tensor)] = port

    def end_step(self) -> None:
        self._received.clear()


def _key(tensor: Any) -> Any:
    try:
        return (tensor.data_ptr() or tensor._cdata, tensor.shape, tensor.stride())
    except RuntimeError:  # sparse, nested and wrapped tensors
        return tensor._cdata


def _memory(tensor: Any) -> int:
    try:
        return int(tensor.untyped_storage()._cdata)
    except RuntimeError:
        return int(tensor._cdata)
