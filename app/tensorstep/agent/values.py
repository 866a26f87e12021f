"""Tensor values kept in the target process, within a byte budget."""

from __future__ import annotations

from collections import OrderedDict
from typing import Any

from tensorstep.watch.tensor_adapter import TensorAdapter
from tensorstep.wire.events import Place

# What an entry costs besides its values, so that millions of scalars do not outgrow the budget.
_OVERHEAD = 400


class RecentValues:
    def __init__(self, adapter: TensorAdapter, budget: int) -> None:
        self._adapter = adapter
        self.budget = budget
        self._used = 0
        self.entries: OrderedDict[Place, tuple[Any, int]] = OrderedDict()

    def keep(self, place: Place, value: Any) -> None:
        size = self._adapter.nbytes(value) + _OVERHEAD
        # One huge tensor must not push out all the others.
        if size <= self.budget // 2 and place not in self.entries:
            self.entries[place] = (self._adapter.snapshot(value), size)
            self._used += size
            self.trim()

    def trim(self) -> None:
        while self._used > self.budget:
            self._used -= self.entries.popitem(last=False)[1][1]

    def get(self, place: Place) -> Any:
        return self.entries[place][0] if place in self.entries else None
