"""Which node made each tensor, remembered without holding or marking the tensor."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from tensorstep.graph.model import Port
from tensorstep.targets.pytorch.storage import unwrapped
from tensorstep.targets.script.recent import Recent

_MOST_AWAITED = 4096


class Producers:
    """Goes by the place in memory, since autograd hands saved tensors back as new objects."""

    def __init__(self) -> None:
        self._ports = Recent()
        self.filled: dict[int, Port] = {}
        """By memory: what collectives have filled in this step."""
        self.awaited: dict[int, dict[Any, tuple[Port, Any]]] = {}
        """By memory: what collectives fill, and nothing has read yet."""

    def of(self, tensor: Any) -> Port | None:
        if self.filled and (port := self.filled.get(memory_of(tensor))):
            return port
        return self._ports[identity_of(tensor)]

    def made(self, tensor: Any, port: Port) -> int:
        """Returns the tensor's identity."""
        self._ports.put(identity := identity_of(tensor), port)
        if self.filled:
            self.filled.pop(memory_of(tensor), None)
        return identity

    def received(self, tensor: Any, port: Port) -> None:
        """Other ranks fill this memory, which is then read through views that were made long before."""
        self.filled[memory_of(tensor)] = port
        if tensor.is_floating_point():
            self.awaited.setdefault(memory_of(tensor), {})[identity_of(tensor)] = (port, tensor)
            if len(self.awaited) > _MOST_AWAITED:
                del self.awaited[next(iter(self.awaited))]

    def delivered(self, tensor: Any) -> Iterable[tuple[Port, Any]]:
        return self.awaited.pop(memory_of(tensor), {}).values()

    def end_step(self) -> None:
        self.filled.clear()
        self.awaited.clear()


def identity_of(tensor: Any) -> int:
    """One number, as tables of tuples would keep the garbage collector busy."""
    try:
        if address := tensor.data_ptr():
            return hash((address, tensor.shape, tensor.stride()))
    except RuntimeError:  # sparse, nested and wrapped tensors
        pass
    return tensor._cdata if (inner := unwrapped(tensor)) is tensor else identity_of(inner)


def memory_of(tensor: Any) -> int:
    tensor = unwrapped(tensor)
    try:
        return int(tensor.untyped_storage()._cdata)
    except RuntimeError:
        return int(tensor._cdata)
