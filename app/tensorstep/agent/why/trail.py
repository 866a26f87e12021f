"""The small tensors that the step's forward pass has made so far, so that an element can be followed back."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from tensorstep.graph.model import Node, Port
from tensorstep.watch.origin import Tracer
from tensorstep.watch.tensor_adapter import TensorAdapter
from tensorstep.wire.events import Place

PHASES = frozenset(("data", "forward"))
_MOST_BYTES = 32 << 20
_OVERHEAD = 1024
"""What an entry costs besides its values."""


class Entry(NamedTuple):
    """One run of an op. An output that is too large, or not finite, is None."""

    node: Node
    ports: tuple[Port | None, ...]
    step: int
    occurrence: int
    outputs: Sequence[Any]
    numbers: Sequence[Any]
    faulty: bool
    read: Sequence[Place | None]
    """Which run made each input. Empty if that is always the latest one of the port's node."""


class Trail:
    """It copies nothing: it keeps memory from being freed until the step ends, within a quarter of the budget."""

    def __init__(self, adapter: TensorAdapter, budget: int) -> None:
        self._alias = adapter.alias
        self._new: list[tuple[Any, ...]] = []
        self._old: list[tuple[Any, ...]] = []
        self._used = 0
        self.changed: set[int] = set()
        """The nodes that have not always had the same inputs, so that the graph does not tell what one run read."""
        self.set_budget(budget)

    def set_budget(self, budget: int) -> None:
        self._half = min(budget // 4, _MOST_BYTES) // 2
        self._largest = self._half // 16
        self.clear()

    def add(
        self,
        node: Node,
        step: int,
        occurrence: int,
        inputs: Sequence[Any],
        outputs: Sequence[Any],
        read: Sequence[Place | None],
        tracer: Tracer,
    ) -> None:
        """Memory that holds NaN or Inf is let go, since whether the script still has it decides what is harm."""
        held, used, faulty = [], self._used + _OVERHEAD, False
        for value in outputs:
            if tracer.tainted and tracer.holds(value):
                value, faulty = None, True
            elif value is not None:
                value, size = self._alias(value, self._largest)
                used += size
            held.append(value)
        if used > self._half:
            self._old, self._new, used = self._new, [], used - self._used
        self._used, ports = used, node.inputs
        self._new.append((node, ports, step, occurrence, held, inputs[len(ports) :], faulty, read))

    def clear(self) -> None:
        self._old, self._new, self._used = [], [], 0

    def entries(self) -> list[Entry]:
        return [*map(Entry._make, self._old), *map(Entry._make, self._new)]
