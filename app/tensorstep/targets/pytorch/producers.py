"""Which node made each tensor, remembered without holding or marking the tensor."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from tensorstep.graph.model import Port
from tensorstep.targets.pytorch.storage import unwrapped

_GENERATION = 20_000
_MOST_AWAITED = 4096


class Recent:
    """A mapping that forgets what has not been used for long."""

    def __init__(self, size: int = _GENERATION) -> None:
        self._size = size
        self._new: dict[Any, Any] = {}
        self._old: dict[Any, Any] = {}

    def get(self, key: Any) -> Any:
        if key not in self._new and key in self._old:
            self.put(key, self._old[key])
        return self._new.get(key)

    def put(self, key: Any, value: Any) -> None:
        if len(self._new) >= self._size:
            self._old, self._new = self._new, {}
        self._new[key] = value


class Producers:
    """Goes by the place in memory, since autograd hands saved tensors back as new objects."""

    def __init__(self) -> None:
        self._ports = Recent()
        self._received: dict[int, Port] = {}
        self.awaited: dict[int, dict[Any, tuple[Port, Any]]] = {}
        """By memory: what collectives fill, and nothing has read yet."""

    def of(self, tensor: Any) -> Port | None:
        return (self._received and self._received.get(memory_of(tensor))) or self._ports.get(
            identity_of(tensor)
        )

    def made(self, tensor: Any, port: Port) -> None:
        self._ports.put(identity_of(tensor), port)
        if self._received:
            self._received.pop(memory_of(tensor), None)

    def received(self, tensor: Any, port: Port) -> None:
        """Other ranks fill this memory, which is then read through views that were made long before."""
        self._received[memory_of(tensor)] = port
        if tensor.is_floating_point():
            self.awaited.setdefault(memory_of(tensor), {})[identity_of(tensor)] = (port, tensor)
            if len(self.awaited) > _MOST_AWAITED:
                del self.awaited[next(iter(self.awaited))]

    def delivered(self, tensor: Any) -> Iterable[tuple[Port, Any]]:
        return self.awaited.pop(memory_of(tensor), {}).values()

    @property
    def receiving(self) -> bool:
        return bool(self._received)

    def end_step(self) -> None:
        self._received.clear()
        self.awaited.clear()


def identity_of(tensor: Any) -> Any:
    try:
        if address := tensor.data_ptr():
            return (address, tensor.shape, tensor.stride())
    except RuntimeError:  # sparse, nested and wrapped tensors
        pass
    return tensor._cdata if (inner := unwrapped(tensor)) is tensor else identity_of(inner)


def memory_of(tensor: Any) -> int:
    tensor = unwrapped(tensor)
    try:
        return int(tensor.untyped_storage()._cdata)
    except RuntimeError:
        return int(tensor._cdata)
