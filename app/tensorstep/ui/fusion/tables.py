"""The tables of groups, chains and what is left unfused. Each row stands for some ops."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Generic, TypeVar

from PySide6.QtCore import QModelIndex, Qt
from PySide6.QtWidgets import QMenu

from tensorstep.analysis.fusion.outcome import Chain, Group, LeftOut
from tensorstep.graph.model import Node
from tensorstep.queries.text import bytes_text
from tensorstep.ui.widgets.basic import Cell, action
from tensorstep.ui.widgets.sortable_table import Column, SortableTable
from tensorstep.wire.timing import Timing

Row = TypeVar("Row", bound=Group | Chain | LeftOut)
PlaceOf = Callable[[Node], str]
_NAMES_IN_TIP = 12
_ALREADY = {
    "no": "The runtime leaves it unfused in the whole model.",
    "partly": "The runtime fuses part of it in the whole model.",
    "yes": "The runtime already fuses it in the whole model.",
}


class OpsTable(SortableTable, Generic[Row]):
    def __init__(self, name: str, place_of: PlaceOf, columns: list[Column]) -> None:
        self._place_of = place_of
        self.rows: Sequence[Row] = ()
        self._nodes: Sequence[Node] = ()
        self.name = name
        count = Column("Ops", self._count, lambda row: Cell(f"{self._count(row):,}", right=True), 3)
        types, where = Column("Op types", self._types), Column("Where", self._first, self._where)
        super().__init__(name, [count, types, where, *columns], (), "")
        self.table.setContextMenuPolicy(Qt.ContextMenuPolicy.ActionsContextMenu)
        self.table.setTextElideMode(Qt.TextElideMode.ElideRight)
        self.table.selectionModel().selectionChanged.connect(self._choose_selected)
        # Headings take no keys, so the context menu sorts too.
        self.sorting = QMenu("Sort by", self)
        for number, column in enumerate(self._columns):
            self.sorting.addAction(action(self, column.title, "", partial(self._sort_by, number)))
        self.table.addAction(self.sorting.menuAction())

    @property
    def chosen_ops(self) -> tuple[int, ...]:
        return () if self._current is None else self.rows[self._current].ops

    def fill(self, rows: Sequence[Row], nodes: Sequence[Node], if_empty: str) -> None:
        self.follow(None)
        self.model.set_rows(())
        self.rows, self._nodes = rows, nodes
        self.show_rows(range(len(rows)), if_empty)

    def follow_nodes(self, nodes: set[int]) -> None:
        """Highlight the one row that has any of these nodes. Of several, the chosen one stays."""
        found = [row for row, each in enumerate(self.rows) if not nodes.isdisjoint(each.ops)]
        if self._current not in found:
            self.follow(found[0] if len(found) == 1 or (found and len(nodes) == 1) else None)

    def _choose(self, index: QModelIndex) -> None:
        """Taking the focus makes a row current, which must not move the graph. A second click does."""
        if not self._following and self.table.selectionModel().isSelected(index):
            self._current = self.model.rows[index.row()]
            self.chosen.emit(self._current)

    def _choose_selected(self) -> None:
        for index in self.table.selectionModel().selectedRows():
            self._choose(index)

    def _sort_by(self, column: int) -> None:
        header = self.table.horizontalHeader()
        falling = (header.sortIndicatorSection(), header.sortIndicatorOrder()) == (
            column,
            Qt.SortOrder.DescendingOrder,
        )
        header.setSortIndicator(
            column, Qt.SortOrder.AscendingOrder if falling else Qt.SortOrder.DescendingOrder
        )

    def _count(self, row: int) -> int:
        return len(self.rows[row].ops)

    def _types(self, row: int) -> str:
        return " ".join(self._nodes[op].op for op in self.rows[row].ops)

    def _first(self, row: int) -> str:
        return self._place_of(self._nodes[self.rows[row].ops[0]])

    def _where(self, row: int) -> Cell:
        ops = self.rows[row].ops
        names = [self._nodes[op].name for op in ops[:_NAMES_IN_TIP]]
        more = [f"and {len(ops) - len(names):,} more"] * (len(ops) > len(names))
        return Cell(self._first(row), tip="\n".join(names + more))


class GroupsTable(OpsTable[Group]):
    def __init__(self, name: str, place_of: PlaceOf) -> None:
        super().__init__(
            name,
            place_of,
            [
                Column("Predicted gain", lambda row: self.rows[row].predicted_gain, self._predicted, 12),
                self._measured("Measured gain", lambda timing: timing.gain, _gain_cell, 17),
                self._measured("Speed-up", lambda timing: timing.speed_up, _speed_up_cell, 8),
                self._measured("Proof", lambda timing: not timing.is_noise, _proof_cell, 11),
                Column("Already fused", self._fused_order, self._fused, 11),
            ],
        )

    def _predicted(self, row: int) -> Cell:
        group = self.rows[row]
        tip = f"Of a predicted {group.predicted_unfused:,.1f} µs unfused."
        return Cell(f"{group.predicted_gain:z,.1f} µs", tip=tip, right=True)

    def _measured(
        self, title: str, value: Callable[[Timing], float], cell: Callable[[Timing], Cell], width: int
    ) -> Column:
        words = cell is _proof_cell
        tip = "The best groups are measured first, within a time limit. Select its ops and score them."
        missing = Cell("not measured" if words else "–", "muted", tip=tip, right=not words)
        return Column(
            title,
            lambda row: value(timing) if (timing := self.rows[row].timing) else -math.inf,
            lambda row: cell(timing) if (timing := self.rows[row].timing) else missing,
            width,
        )

    def _fused_order(self, row: int) -> int:
        return list(_ALREADY).index(self.rows[row].already_fused)

    def _fused(self, row: int) -> Cell:
        return Cell(self.rows[row].already_fused, tip=_ALREADY[self.rows[row].already_fused])


class ChainsTable(OpsTable[Chain]):
    def __init__(self, place_of: PlaceOf) -> None:
        saved = Column(
            "Memory traffic saved (estimate)", lambda row: self.rows[row].saved_bytes, self._saved, 27
        )
        super().__init__("Unfused chains", place_of, [saved])

    def _saved(self, row: int) -> Cell:
        tip = "What a custom kernel would not have to write and read again, estimated from shapes and not measured."
        return Cell(f"≈ {bytes_text(self.rows[row].saved_bytes)}", tip=tip, right=True)


class LeftOutTable(OpsTable[LeftOut]):
    def __init__(self, place_of: PlaceOf) -> None:
        super().__init__(
            "Left unfused", place_of, [Column("Reason", lambda row: self.rows[row].reason, width=60)]
        )


def _gain_cell(timing: Timing) -> Cell:
    tip = f"{timing.unfused:,.1f} µs unfused and {timing.fused:,.1f} µs fused. ± is the spread from round to round."
    return Cell(timing.gain_text, "muted" * timing.is_noise, tip=tip, right=True)


def _speed_up_cell(timing: Timing) -> Cell:
    return Cell(f"{timing.speed_up:.2f}×", "muted" * timing.is_noise, right=True)


def _proof_cell(timing: Timing) -> Cell:
    if not timing.rewritten:
        return Cell(
            "within noise",
            "muted",
            tip="The runtime has no fused form of these ops: both runs were the same.",
        )
    if timing.is_noise:
        return Cell("within noise", "muted", tip="The gain is no larger than its spread.")
    return Cell("faster", "current") if timing.gain > 0 else Cell("slower", "origin")
