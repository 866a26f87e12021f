"""What a comparison of A with B finds. Nodes are ids in each side's own program."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from tensorstep.watch.mismatch import Mismatch
from tensorstep.wire.events import Place


class Pair(NamedTuple):
    """A tensor of B and the one of A that it stands for."""

    a: Place
    b: Place
    name: str
    """In B."""
    how: str
    """What the pairing rests on: name, structure, values, or a conversion of a paired tensor."""
    total: Mismatch
    """With all that it inherits."""
    own: Mismatch | None = None
    """That of B's ops on A's inputs, where that can be had."""
    blamed: int | None = None
    """The op of B that `own` is charged to."""
    is_output: bool = False
    reach: float = 0.0
    """The size of the error that persists from here to an output."""

    @classmethod
    def from_json(cls, data: list[Any]) -> Pair:
        a, b, name, how, total, own, *rest = data
        return cls(Place(*a), Place(*b), name, how, Mismatch(*total), own and Mismatch(*own), *rest)


class Difference(NamedTuple):
    kind: str
    """node, attribute or weight."""
    a: int | None
    b: int | None
    text: str
    user: int | None = None
    """The op of B that it bears on."""


@dataclass
class Comparison:
    pairs: list[Pair] = field(default_factory=list)
    """In B's order of execution."""
    ranking: list[int] = field(default_factory=list)
    """Indices of the pairs most to blame, worst first."""
    cause: int | None = None
    """The index of the pair at fault."""
    verdict: str = ""
    unpaired_a: list[str] = field(default_factory=list)
    unpaired_b: list[str] = field(default_factory=list)
    differences: list[Difference] = field(default_factory=list)
    twins: list[tuple[int, int]] = field(default_factory=list)
    """Nodes of A and B that answer to each other. A node may have several."""
    notes: list[str] = field(default_factory=list)
    failure: tuple[int, str] | None = None
    """The op at which B stopped, and why."""

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Comparison:
        found = cls(**data)
        found.pairs = [Pair.from_json(each) for each in data["pairs"]]
        found.differences = [Difference(*each) for each in data["differences"]]
        found.twins = [(a, b) for a, b in data["twins"]]
        return found
