"""How the nodes of A and B lead to each other and to the pairs, and what colours them."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from tensorstep.analysis.compare.result import Compared
from tensorstep.graph.model import Port
from tensorstep.graph.outline import Item, Outline
from tensorstep.queries.colour_scale import Scale, Shading
from tensorstep.watch.mismatch import percent_text
from tensorstep.wire.comparison import Pair

A, B = SIDES = range(2)
SIDE_NAMES = "AB"
OWN, TOTAL = "Own error", "Total error"
MEANINGS = {
    OWN: "What an op of B gets wrong by itself, when it is given A's inputs.",
    TOTAL: "How far a tensor of B is from A's, with all that it inherits.",
}
_DECADES = (2, 3, 4, 6, 8, 12, 16)
"""Spans that a legend divides evenly."""


def culprit(pair: Pair) -> int:
    return pair.b.node if pair.blamed is None else pair.blamed


class Links:
    """Making it walks both graphs, so that is done off the GUI thread."""

    def __init__(self, compared: Compared) -> None:
        self.compared, self.found = compared, compared.found
        self.programs = compared.a, compared.b
        self.outlines = [Outline(program) for program in self.programs]
        pairs = self.found.pairs
        self.errors = {
            OWN: np.array([pair.own.size if pair.own else math.nan for pair in pairs], float),
            TOTAL: np.array([pair.total.size for pair in pairs], float),
        }
        """By pair. NaN where it is not known."""
        self._pairs: list[dict[int, list[int]]] = [defaultdict(list) for _ in SIDES]
        self._twins: list[dict[int, list[int]]] = [defaultdict(list) for _ in SIDES]
        for a, b in self.found.twins:
            self._twins[A][a].append(b)
            self._twins[B][b].append(a)
        for index, pair in enumerate(pairs):
            self._pairs[A][pair.a.node].append(index)
            for node in {pair.b.node, culprit(pair)}:
                self._pairs[B][node].append(index)
        self.shadings = {
            title: self._shadings(title) for title, sizes in self.errors.items() if not np.isnan(sizes).all()
        }
        self.unpaired = [
            *self._makers(A, self.found.unpaired_a),
            *self._makers(B, self.found.unpaired_b),
        ]
        """Each is a side, a tensor's name, and the node that makes it if that is known."""

    @property
    def cause(self) -> int | None:
        """A node of B."""
        found = self.found
        if found.cause is not None:
            return culprit(found.pairs[found.cause])
        return None if found.failure is None else found.failure[0]

    @property
    def worst_output(self) -> int | None:
        totals = {index: pair.total for index, pair in enumerate(self.found.pairs) if pair.is_output}
        return max(totals, key=lambda index: (totals[index].beyond, totals[index].size), default=None)

    def pair_of(self, side: int, item: Item) -> int | None:
        """The cause or else the worst pair of a node or a scope."""
        pairs = self.found.pairs

        def merit(index: int) -> tuple[bool, float, float]:
            pair = pairs[index]
            own = pair.own.size if pair.own else 0.0
            return index == self.found.cause, own, pair.total.size

        return max(self._under(side, item, self._pairs), key=merit, default=None)

    def counterpart(self, side: int, item: Item, pair: int | None) -> Item | None:
        """What answers to the item on the other side. `pair` is the item's."""
        other = self.outlines[1 - side]
        if item.kind == "leaf":
            nodes = self._twins[side].get(item.node, [])
            if pair is not None:
                ours = self.found.pairs[pair]
                ends = [ours.a.node] if side == B else [culprit(ours), ours.b.node]
                nodes = ends if side == A or ends[0] in nodes else nodes + ends
            return other.item_of.get(nodes[0]) if nodes else None
        if item.kind in ("scope", "graph", "body") and item.key in other.by_key:
            return other.by_key[item.key]
        twins = [
            other.item_of[node] for node in self._under(side, item, self._twins) if node in other.item_of
        ]
        if not twins:
            return None
        first, last = min(twins, key=lambda each: each.first), max(each.last for each in twins)
        return next((each for each in (first, *first.ancestors()) if each.last >= last), None)

    def _under(self, side: int, item: Item, table: list[dict[int, list[int]]]) -> Iterable[int]:
        nodes = self.outlines[side].leaves[item.first : item.last]
        return (each for node in nodes for each in table[side].get(node, ()))

    def _shadings(self, title: str) -> list[Shading]:
        """One scale for both sides. It ends at 100%, so that rounding never looks like a fault."""
        sizes, pairs = self.errors[title], self.found.pairs
        usual = sizes[np.isfinite(sizes) & (sizes > 0)]
        needed = -math.log10(np.quantile(usual, 0.1)) if usual.size else 4
        scale = Scale(10.0 ** -next((each for each in _DECADES if each >= needed), _DECADES[-1]), 1.0)
        bearers = (
            [pair.a.node for pair in pairs],
            [culprit(pair) if title == OWN else pair.b.node for pair in pairs],
        )
        shadings = []
        for program, nodes in zip(self.programs, bearers):
            values = np.full(len(program.nodes), np.nan)
            np.fmax.at(values, nodes, sizes)
            shadings.append(Shading(title, values, scale, percent_text, meaning=MEANINGS[title]))
        return shadings

    def _makers(self, side: int, names: list[str]) -> list[tuple[int, str, int | None]]:
        program = self.programs[side]
        makers = {
            program.tensor_name(Port(node.id, slot)): node.id
            for node in reversed(program.nodes if names else [])
            for slot in range(len(node.outputs))
        }
        return [(side, name, makers.get(name)) for name in names]
