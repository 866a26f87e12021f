"""What a tensor that is not finite carries: one strand per birth that it descends from."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from tensorstep.graph.model import Node
from tensorstep.watch.lens import NAN, NEGINF

_MAX_STRANDS = 4
_MAX_PATH = 2000


@dataclass(eq=False)
class Birth:
    node: Node
    slot: int
    step: int
    occurrence: int
    serial: int
    faults: int
    meant: bool = False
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

    @property
    def explanation(self) -> str:
        kind = "NaN" if self.faults & NAN else "−Inf" if self.faults == NEGINF else "Inf"
        when = f"step {max(self.step, 0)}" + (f", pass {self.occurrence + 1}" if self.occurrence else "")
        verb = "first seen" if self.unsure else "born"
        return f"{kind} {verb} in {self.node.name} ({self.node.op}), {when}: {self.reason}"


class Strand(NamedTuple):
    birth: Birth
    node: Node
    parent: Strand | None
    length: int
    faults: int
    mask: np.ndarray | None = None
    """The positions that descend from this birth; None for all that are not finite."""

    def through(self, node: Node, faults: int, mask: np.ndarray | None = None) -> Strand:
        if self.birth.reported or self.length >= _MAX_PATH:
            return self._replace(faults=faults, mask=mask)
        return Strand(self.birth, node, self, self.length + 1, faults, mask)

    def nodes(self) -> list[Node]:
        strand, path = self, [self.node]
        while strand.parent is not None:
            strand = strand.parent
            path.append(strand.node)
        return path[::-1]


class Fate(NamedTuple):
    """Where a strand ended, and what it did there."""

    strand: Strand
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


def distinct(strands: list[Strand]) -> list[Strand]:
    by_birth: dict[Birth, Strand] = {}
    for strand in sorted(strands, key=_guilt):
        seen = by_birth.setdefault(strand.birth, strand)
        if seen is not strand and seen.mask is not None and strand.mask is not None:
            by_birth[strand.birth] = seen._replace(mask=seen.mask | strand.mask)
    return list(by_birth.values())[:_MAX_STRANDS]


def _guilt(strand: Strand) -> tuple[bool, bool, int]:
    # Of two births that both arrive, one that carries NaN is worse than one that is still Inf.
    return strand.birth.meant, not strand.faults & NAN, strand.birth.serial


def most_guilty(strands: list[Strand]) -> Strand:
    return min(strands, key=_guilt)
