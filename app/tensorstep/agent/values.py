"""Tensor values kept in the target process, within a byte budget."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Callable
from typing import Any

from tensorstep.graph.model import Port
from tensorstep.watch.stats import NO_PREVIOUS, PREVIOUS_NOT_KEPT, Change
from tensorstep.watch.tensor_adapter import TensorAdapter
from tensorstep.wire.events import Place

# What an entry costs besides its values, so that millions of scalars do not outgrow the budget.
_OVERHEAD = 400
# Weights up to this size leave the whole budget to the latest values.
_PREVIOUS_BESIDE_BUDGET = 32 << 20


class RecentValues:
    def __init__(self, adapter: TensorAdapter, budget: int) -> None:
        self._adapter = adapter
        self.budget = budget
        self.reserved = 0
        """The part of the budget that the previous step's weights take."""
        self._used = 0
        self.entries: OrderedDict[Place, tuple[Any, int]] = OrderedDict()

    def keep(self, place: Place, value: Any) -> None:
        size = self._adapter.kept_bytes(value) + _OVERHEAD
        # One huge tensor must not push out all the others.
        if size <= min(self.budget // 2, self.budget - self.reserved) and place not in self.entries:
            self._used += size
            self.trim()  # first, so that the copy can take the memory that this frees
            self.entries[place] = (self._adapter.snapshot(value), size)

    def trim(self) -> None:
        while self.entries and self._used > self.budget - self.reserved:
            self._used -= self.entries.popitem(last=False)[1][1]

    def drop(self, unwanted: Callable[[Place], bool]) -> None:
        for place in [*filter(unwanted, self.entries)]:
            self._used -= self.entries.pop(place)[1]

    def get(self, place: Place) -> Any:
        return self.entries[place][0] if place in self.entries else None


class PreviousValues:
    """Tensors as they were a step ago: those that a watchpoint compares, and as many other weights as fit the budget."""

    def __init__(self, adapter: TensorAdapter, recent: RecentValues) -> None:
        self._adapter, self._recent = adapter, recent
        self._values: dict[Port, Any] = {}
        self._charged: dict[Port, int] = {}
        """The bytes of those that no watchpoint needs."""
        self._used = 0
        self._too_large: set[Port] = set()

    def begin_from(self, port: Port, value: Any) -> None:
        self._values[port] = value

    def advance(self, port: Port, value: Any, needed: bool) -> Change:
        """How the tensor has changed since the last call."""
        adapter, before = self._adapter, self._values.pop(port, None)
        unknown = PREVIOUS_NOT_KEPT if port in self._too_large else NO_PREVIOUS
        change = Change(previous=unknown) if before is None else adapter.change(value, before)
        del before  # so that there are never two copies
        self._used -= self._charged.pop(port, 0)
        size = 0 if needed or not adapter.snapshots_copy else adapter.kept_bytes(value)
        if size and self._used + size > self._recent.budget:
            self._too_large.add(port)
            size = 0
        else:
            self._too_large.discard(port)
        self._charged[port], self._used = size, self._used + size
        self._recent.reserved = max(self._used - _PREVIOUS_BESIDE_BUDGET, 0)
        self._recent.trim()
        if port not in self._too_large:
            self._values[port] = adapter.snapshot(value)
        return change

    def drop(self, port: Port) -> None:
        if port in self._values:
            del self._values[port]
            self._used -= self._charged.pop(port, 0)
