"""A table that sorts by the values behind its cells."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from PySide6.QtCore import QModelIndex, Qt, Signal
from PySide6.QtWidgets import QHeaderView, QWidget

from tensorstep.ui.widgets.basic import Cell, EmptyState, Role, RowsModel, stack, table


class Column(NamedTuple):
    title: str
    value: Callable[[int], Any]
    """What the row with this number is sorted by."""
    cell: Callable[[int], Cell] | None = None
    """Without it, the value is shown as it is."""
    width: int = 0
    """In characters. Columns without one share the rest."""


class _Model(RowsModel):
    def headerData(self, section: int, orientation: Qt.Orientation, role: int = Role.DisplayRole) -> Any:
        """A heading is aligned as its cells are."""
        if role == Role.TextAlignmentRole:
            return self.data(self.index(0, section), role)
        return super().headerData(section, orientation, role)


class SortableTable(QWidget):
    """A table whose rows are numbers, such as the indices of pairs. A third click on a heading undoes its sorting."""

    chosen = Signal(int)

    def __init__(self, name: str, columns: list[Column], rows: Sequence[int], if_empty: str) -> None:
        super().__init__()
        self._columns, self._rows = columns, rows
        self._current: int | None = None
        self._following = False
        self.model = _Model([each.title for each in columns], self._cells, self)
        self.model.set_rows(rows)
        self.table = table(self.model, name)
        self.table.setStyleSheet("QTableView::item { padding: 0 3px; }")
        header = self.table.horizontalHeader()
        header.setStretchLastSection(False)
        for number, column in enumerate(columns):
            if column.width:
                header.resizeSection(number, self.fontMetrics().horizontalAdvance("0" * column.width) + 24)
            else:
                header.setSectionResizeMode(number, QHeaderView.ResizeMode.Stretch)
        header.setSortIndicator(-1, Qt.SortOrder.AscendingOrder)
        header.setSortIndicatorShown(True)
        header.setSortIndicatorClearable(True)
        header.sortIndicatorChanged.connect(self._sort)
        self.table.selectionModel().currentRowChanged.connect(self._choose)
        self.table.clicked.connect(self._choose)
        self._empty = EmptyState(self.table, "" if rows else if_empty)
        stack(self, self.table)

    def show_rows(self, rows: Sequence[int], if_empty: str) -> None:
        """Other rows, in the order that the user chose."""
        header = self.table.horizontalHeader()
        self.follow(None)
        self._rows = rows
        self._empty.setText("" if rows else if_empty)
        self._sort(header.sortIndicatorSection(), header.sortIndicatorOrder())

    def follow(self, row: int | None) -> None:
        """Highlight the row that was chosen elsewhere."""
        self._current, self._following, rows = row, True, self.model.rows
        if row is not None and row in rows:
            self.table.setCurrentIndex(self.model.index(rows.index(row), 0))
        else:
            self.table.selectionModel().clear()
        self._following = False

    def _cells(self, row: int) -> list[Cell]:
        return [each.cell(row) if each.cell else Cell(str(each.value(row))) for each in self._columns]

    def _choose(self, index: QModelIndex) -> None:
        if index.isValid() and not self._following and self.model.rows[index.row()] != self._current:
            self._current = self.model.rows[index.row()]
            self.chosen.emit(self._current)

    def _sort(self, column: int, order: Qt.SortOrder) -> None:
        rows = self._rows
        if column >= 0:
            rows = sorted(
                rows, key=self._columns[column].value, reverse=order == Qt.SortOrder.DescendingOrder
            )
        self.model.set_rows(rows)
        self.follow(self._current)
        self.table.scrollToTop()
