"""The ranking, all pairs, the differences and the unpaired tensors, as tables."""

from __future__ import annotations

import math
from collections.abc import Callable

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QTabWidget

from tensorstep.queries.text import number_text
from tensorstep.ui.compare.links import MEANINGS, OWN, SIDE_NAMES, TOTAL, A, B, Links, culprit
from tensorstep.ui.widgets.basic import Cell
from tensorstep.ui.widgets.sortable_table import Column, SortableTable
from tensorstep.watch.mismatch import Mismatch, percent_text


class Lists(QTabWidget):
    pair_chosen = Signal(int, bool)
    """Its index, and whether the op to blame is meant rather than the one that makes the tensor."""
    nodes_chosen = Signal(object, object)
    """A node of A and one of B. Either may be None."""

    def __init__(self, links: Links) -> None:
        super().__init__(documentMode=True)
        self._links, found = links, links.found
        self.ranking = SortableTable(
            "Ranking", self._ranking(), found.ranking, "No op makes an error of its own."
        )
        self.pairs = SortableTable(
            "Pairs", self._pairs(), range(len(found.pairs)), "No tensors could be paired."
        )
        self.differences = SortableTable(
            "Differences",
            [
                Column("Kind", lambda row: found.differences[row].kind, width=9),
                Column("Difference", lambda row: found.differences[row].text),
            ],
            range(len(found.differences)),
            "No node, attribute or weight was found to differ.",
        )
        self.unpaired = SortableTable(
            "Unpaired", self._unpaired(), range(len(links.unpaired)), "Every tensor has its pair."
        )
        for each in (self.ranking, self.pairs, self.differences, self.unpaired):
            self.addTab(each, f"{each.table.accessibleName()} ({len(each.model.rows):,})")
        self.setCurrentWidget(self.ranking if found.ranking else self.pairs)
        self.ranking.chosen.connect(lambda row: self.pair_chosen.emit(row, True))
        self.pairs.chosen.connect(lambda row: self.pair_chosen.emit(row, False))
        self.differences.chosen.connect(self._choose_difference)
        self.unpaired.chosen.connect(self._choose_unpaired)

    def show_pair(self, index: int | None) -> None:
        for each, row in (
            (self.ranking, index),
            (self.pairs, index),
            (self.differences, None),
            (self.unpaired, None),
        ):
            each.follow(row)

    def _choose_difference(self, row: int) -> None:
        difference = self._links.found.differences[row]
        self.nodes_chosen.emit(difference.a, difference.b)
        self.differences.follow(row)

    def _choose_unpaired(self, row: int) -> None:
        side, _, node = self._links.unpaired[row]
        self.nodes_chosen.emit(node if side == A else None, node if side == B else None)
        self.unpaired.follow(row)

    def _ranking(self) -> list[Column]:
        links = self._links
        pairs, nodes, ranking = links.found.pairs, links.programs[B].nodes, links.found.ranking

        def name(row: int) -> Cell:
            is_cause, text = row == links.found.cause, nodes[culprit(pairs[row])].name
            return Cell(text, "origin", icon="warning") if is_cause else Cell(text)

        def lasting(row: int) -> float:
            return min((pairs[row].own or pairs[row].total).size, pairs[row].reach)

        def lasting_cell(row: int) -> Cell:
            return Cell(
                percent_text(lasting(row)),
                tip="How much of its own error is still there at an output.",
                right=True,
            )

        return [
            _number("#", lambda row: ranking.index(row) + 1, 2),
            Column("Op in B", lambda row: nodes[culprit(pairs[row])].name, name),
            Column("Type", lambda row: nodes[culprit(pairs[row])].op, width=15),
            *[Column("At output", lasting, lasting_cell, 10)] * (OWN in links.shadings),
            *self._errors(),
        ]

    def _pairs(self) -> list[Column]:
        pairs = self._links.found.pairs

        def name(row: int) -> Cell:
            pair = pairs[row]
            ours = self._links.programs[A].tensor_name(pair.a.port)
            return Cell(pair.name, tip=f"{pair.name}\nIn A: {ours}\nPaired by {pair.how}")

        def figure(title: str, value: Callable[[int], float], digits: int) -> Column:
            def cell(row: int) -> Cell:
                if math.isnan(value(row)):
                    return Cell("–", "muted", right=True)
                text = number_text(value(row), digits)
                if pairs[row].b in self._links.compared.by_statistics:
                    return Cell(f"≥ {text}", tip="From statistics, as the values were not kept.", right=True)
                return Cell(text, right=True)

            return Column(title, lambda row: -math.inf if math.isnan(value(row)) else value(row), cell, 11)

        return [
            _number("#", lambda row: row, len(str(len(pairs)))),
            Column("Tensor in B", lambda row: pairs[row].name, name),
            *self._errors(),
            figure("Largest gap", lambda row: pairs[row].total.max_abs, 4),
            figure("Similarity", lambda row: pairs[row].total.cosine, 6),
        ]

    def _unpaired(self) -> list[Column]:
        unpaired, programs = self._links.unpaired, self._links.programs

        def op(row: int) -> str:
            side, _, node = unpaired[row]
            return "" if node is None else programs[side].nodes[node].op

        return [
            Column("In", lambda row: SIDE_NAMES[unpaired[row][0]], width=4),
            Column("Tensor", lambda row: unpaired[row][1]),
            Column("Made by", op, width=22),
        ]

    def _errors(self) -> list[Column]:
        pairs = self._links.found.pairs

        def column(title: str, error: Callable[[int], Mismatch | None]) -> Column:
            return Column(
                title,
                lambda row: found.size if (found := error(row)) else -1.0,
                lambda row: _error_cell(title, error(row)),
                10,
            )

        own = [column(OWN, lambda row: pairs[row].own)] * (OWN in self._links.shadings)
        return [*own, column(TOTAL, lambda row: pairs[row].total)]


def _number(title: str, value: Callable[[int], int], width: int) -> Column:
    return Column(title, value, lambda row: Cell(str(value(row)), "muted", right=True), width)


def _error_cell(title: str, error: Mismatch | None) -> Cell:
    if error is None:
        return Cell("–", "muted", tip="It could not be measured.", right=True)
    tip = f"{MEANINGS[title]}\n{'Out of' if error.beyond else 'Within'} tolerance: {error.text}."
    tone, background = ("origin", "origin_soft") if error.beyond else ("" if error.size else "muted", "")
    return Cell(percent_text(error.size), tone, background, tip=tip, right=True)
