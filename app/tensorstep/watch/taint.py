"""What a tensor that is not finite carries: one taint per source that it descends from."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from tensorstep.graph.model import Node
from tensorstep.watch.tensor_adapter import NAN, NEGINF

_MAX_TAINTS = 4
_MAX_PATH = 2000


@dataclass(eq=False)
class TaintSource:
    node: Node
    slot: int
    step: int
    occurrence: int
    serial: int
    faults: int
    intentional: bool = False
    """An Inf that someone wrote down, such as a mask. The op that turns it into NaN takes the blame."""
    reason: str = ""
    index: tuple[int, ...] = ()
    inputs: list[Any] = field(default_factory=list)
    output: Any = None
    reported: bool = False
    dropped: bool = False
    """An op has absorbed it since it came out of the model."""
    unsure: bool = False
    """The inputs are not known, so it may be older."""
    given: bool = False
    """It came with the data, or was written down. No op of the framework computed it."""
    lets_through: TaintSource | None = None
    """The missing values that the script meant to leave out, and that this op read all the same."""

    @property
    def explanation(self) -> str:
        kind = "NaN" if self.faults & NAN else "−Inf" if self.faults == NEGINF else "Inf"
        when = f"step {max(self.step, 0)}" + (f", pass {self.occurrence}" if self.occurrence else "")
        verb = "first seen" if self.unsure else "born"
        return f"{kind} {verb} in {self.node.name} ({self.node.op}), {when}: {self.reason}"


class Taint(NamedTuple):
    source: TaintSource
    node: Node
    parent: Taint | None
    length: int
    faults: int
    mask: np.ndarray | None = None
    """The positions that descend from this source; None for all that are not finite."""

    def through(self, node: Node, faults: int, mask: np.ndarray | None = None) -> Taint:
        if self.source.reported or self.length >= _MAX_PATH:
            return self._replace(faults=faults, mask=mask)
        return Taint(self.source, node, self, self.length + 1, faults, mask)

    def nodes(self) -> list[Node]:
        taint, path = self, [self.node]
        while taint.parent is not None:
            taint = taint.parent
            path.append(taint.node)
        return path[::-1]


class Outcome(NamedTuple):
    """Where a taint ended, and what it did there."""

    taint: Taint
    node: Node
    text: str


class Op(NamedTuple):
    node: Node
    step: int
    occurrence: int
    inputs: Sequence[Any]
    """Tensors, Python numbers, or None."""
    outputs: Sequence[Any]
    faults: Sequence[int]


def distinct(taints: list[Taint]) -> list[Taint]:
    by_birth: dict[TaintSource, Taint] = {}
    for taint in sorted(taints, key=_guilt):
        seen = by_birth.setdefault(taint.source, taint)
        if seen is not taint and seen.mask is not None and taint.mask is not None:
            by_birth[taint.source] = seen._replace(mask=seen.mask | taint.mask)
    return list(by_birth.values())[:_MAX_TAINTS]


def _guilt(taint: Taint) -> tuple[bool, bool, int]:
    # Of two sources that both arrive, one that carries NaN is worse than one that is still Inf.
    return taint.source.intentional, not taint.faults & NAN, taint.source.serial


def most_guilty(taints: list[Taint]) -> Taint:
    return min(taints, key=_guilt)
