"""Which node of one run answers to which of another.

The two lists of nodes are aligned as a text diff aligns lines. Files and line numbers play no part, nor do the
numbers of layers in a sequence, since an inserted line or layer changes all that follow.
"""

from __future__ import annotations

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from tensorstep.analysis.compare.runs.op_traits import changed_attributes
from tensorstep.graph.model import Node, Program
from tensorstep.queries.stats_difference import MAGNITUDES
from tensorstep.recording.recording import Recording
from tensorstep.watch.op_names import plain_name
from tensorstep.wire.comparison import Difference
from tensorstep.wire.events import INITIAL_STEP

_COUNTER = re.compile(r"(#\d+|_\d+|_)+$")
_MOST_PASSED = 64
"""How many unpaired nodes are looked through for a common source."""


class _Marks(NamedTuple):
    """What a node can be known by."""

    kind: Hashable
    scope: Hashable
    """Without the numbers of layers."""
    code: Hashable
    path: Hashable
    values: Hashable
    """When it first ran, or None."""
    settings: Hashable
    specs: Hashable


class _Tier(NamedTuple):
    key: Callable[[_Marks], Hashable]
    is_sure: bool
    """If not, a pair must also have a source in common."""
    how: str = "name"
    uneven: bool = False
    """Whether groups of different sizes pair as far as they go."""


_MOVED = _Tier(lambda each: (each.kind, each.path, each.code), False)
_TIERS = (
    _Tier(lambda each: (each.kind, each.scope, each.code), True),
    _Tier(lambda each: each.values and (each.kind, each.scope, each.code, each.values), True),
    _Tier(lambda each: each.values and (each.kind, each.values), False, "values"),
    _Tier(_MOVED.key, True, uneven=True),
    _Tier(lambda each: (each.kind, each.scope, each.settings), False, "structure"),
    _Tier(lambda each: (each.kind, each.scope), False, "structure"),
    _Tier(lambda each: (each.kind, each.specs), False, "structure"),
)


class Pairing:
    def __init__(self, a: Recording, b: Recording) -> None:
        self._a, self._b = a.program, b.program
        self._ours, self._theirs = _marks(a), _marks(b)
        self.in_a: dict[int, int] = {}
        """For nodes of B."""
        self.in_b: dict[int, int] = {}
        self.how: dict[int, str] = {}
        self._settle(self._aligned())
        left = _unpaired(self._a, self.in_b), _unpaired(self._b, self.in_a)
        self._settle((*pair, _MOVED) for pair in self._candidates(*left, _MOVED))

    def differences(self) -> Iterator[Difference]:
        for node in self._b.nodes:
            if node.id not in self.in_a:
                yield Difference("node", None, node.id, f"{title(node)} is only in B", node.id)
                continue
            twin = self._a.nodes[self.in_a[node.id]]
            if twin.op != node.op:
                text = f"{node.name} is {twin.op} in A and {node.op} in B"
                yield Difference("node", twin.id, node.id, text, node.id)
                continue
            for name, before, after in changed_attributes(twin, node):
                text = f"the attribute {name} of {node.name} is {before} in A and {after} in B"
                yield Difference("attribute", twin.id, node.id, text, node.id)
        for ours in _unpaired(self._a, self.in_b):
            yield Difference("node", ours, None, f"{title(self._a.nodes[ours])} is only in A")

    def _aligned(self) -> Iterator[tuple[int, int, _Tier]]:
        """The best marks give anchors, and each stretch between two anchors is aligned in the same way."""
        stretches = [(range(len(self._ours)), range(len(self._theirs)))]
        while stretches:
            ours, theirs = stretches.pop()
            for tier in _TIERS if ours and theirs else ():
                if anchors := _longest_in_order(self._candidates(ours, theirs, tier)):
                    yield from ((*pair, tier) for pair in anchors)
                    ends = [(ours.start - 1, theirs.start - 1), *anchors, (ours.stop, theirs.stop)]
                    stretches += [
                        (range(a + 1, next_a), range(b + 1, next_b))
                        for (a, b), (next_a, next_b) in pairwise(ends)
                    ]
                    break

    def _candidates(self, ours: Sequence[int], theirs: Sequence[int], tier: _Tier) -> list[tuple[int, int]]:
        groups: dict[Hashable, tuple[list[int], list[int]]] = defaultdict(lambda: ([], []))
        for side, (nodes, marks) in enumerate(((ours, self._ours), (theirs, self._theirs))):
            for node in nodes:
                groups[tier.key(marks[node])][side].append(node)
        groups.pop(None, None)
        return sorted(
            pair for a, b in groups.values() if tier.uneven or len(a) == len(b) for pair in zip(a, b)
        )

    def _settle(self, proposed: Iterable[tuple[int, int, _Tier]]) -> None:
        in_order = sorted(proposed, key=lambda each: each[1])
        for ours, theirs, tier in in_order:
            if tier.is_sure:
                self._pair(ours, theirs, tier.how)
        for ours, theirs, tier in in_order:
            a, b = self._a.nodes[ours], self._b.nodes[theirs]
            self._pair_replaced(a, b)
            if ours not in self.in_b and theirs not in self.in_a and self._are_related(a, b):
                self._pair(ours, theirs, tier.how)

    def _pair(self, ours: int, theirs: int, how: str) -> None:
        self.in_a[theirs], self.in_b[ours], self.how[theirs] = ours, theirs, how

    def _are_related(self, a: Node, b: Node) -> bool:
        ours, theirs = self._ours[a.id], self._theirs[b.id]
        if ours.values == theirs.values is not None or (a.kind != "op" and a.path == b.path):
            return True
        sources = _paired_sources(self._a, a, self.in_b)
        others = {self.in_a[each] for each in _paired_sources(self._b, b, self.in_a)}
        if sources or others:
            return not sources.isdisjoint(others)
        return ours.scope == theirs.scope and (ours.specs == theirs.specs or ours.code == theirs.code)

    def _pair_replaced(self, a: Node, b: Node) -> None:
        """Two ops that read the same tensors and feed the same input stand for each other, whatever they are."""
        for one, other in zip(a.inputs, b.inputs):
            if not (one and other) or one.node in self.in_b or other.node in self.in_a:
                continue
            ours, theirs = self._a.nodes[one.node], self._b.nodes[other.node]
            reads = [self.in_a.get(port.node) for port in theirs.inputs if port]
            if (
                (ours.kind, theirs.kind, one.slot) == ("op", "op", other.slot)
                and reads
                and reads == [port.node for port in ours.inputs if port]
            ):
                self._pair(ours.id, theirs.id, "structure")


def title(node: Node) -> str:
    return f"{node.name} ({node.op})"


def _unpaired(program: Program, paired: dict[int, int]) -> list[int]:
    return [node.id for node in program.nodes if node.id not in paired]


def _paired_sources(program: Program, node: Node, paired: dict[int, int]) -> set[int]:
    passed, found = [node.id], set()
    for each in passed:
        for source in (port.node for port in program.nodes[each].inputs if port):
            if source in paired:
                found.add(source)
            elif source not in passed and len(passed) < _MOST_PASSED:
                passed.append(source)
    return found


def _marks(recording: Recording) -> list[_Marks]:
    program, values = recording.program, dict[int, Hashable]()
    for step in (INITIAL_STEP, 0):
        for node, size, *numbers in recording.rows_at(step)[["node", "size", *MAGNITUDES]].tolist():
            # Zeros and ones look alike wherever they are.
            values.setdefault(node, (size, *numbers) if len(set(numbers)) > 1 or numbers[0] % 1 else None)
    graphs = [(program.main_graph_of(each), *program.graph_path(each)) for each in range(len(program.graphs))]
    return [
        _Marks(
            (graphs[node.graph], node.kind, node.phase, plain_name(node.op), len(node.inputs) > 1),
            tuple("" if part.isdecimal() else part for part in node.scope),
            _code(node),
            node.scope,
            values.get(node.id),
            tuple(node.attributes.items()),
            tuple(spec.shape for spec in node.outputs),
        )
        for node in program.nodes
    ]


def _code(node: Node) -> Hashable:
    if node.kind == "weight" or node.role == "gradient":
        return node.label
    return _COUNTER.sub("", node.label), tuple(frame.code for frame in node.stack)


def _longest_in_order(pairs: list[tuple[int, int]]) -> list[tuple[int, int]]:
    """Of pairs sorted by their first number, the most whose second numbers rise as well."""
    lowest: list[int] = []
    lengths = []
    for _, second in pairs:
        lengths.append(length := bisect_left(lowest, second))
        lowest[length : length + 1] = [second]
    chain: list[tuple[int, int]] = []
    for pair, length in zip(reversed(pairs), reversed(lengths)):
        if length == len(lowest) - len(chain) - 1:
            chain.append(pair)
    return chain[::-1]
