"""The Op times tab: a sortable table of how long each op ran in the step that is shown."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from PySide6.QtCore import QModelIndex, QRectF, Qt, QTimer
from PySide6.QtGui import QColor, QPainter, QShowEvent
from PySide6.QtWidgets import QComboBox, QHeaderView, QStyledItemDelegate, QStyleOptionViewItem, QWidget

from tensorstep.queries.node_measures import seconds_text
from tensorstep.queries.op_times import OpTime, by_type, op_times
from tensorstep.queries.text import count_text, untraced_text
from tensorstep.session.session import Session
from tensorstep.ui.state.cursor import Cursor
from tensorstep.ui.state.session_model import SessionModel
from tensorstep.ui.widgets.basic import (
    AnyIndex,
    Cell,
    ElidedLabel,
    EmptyState,
    Role,
    RowsModel,
    named,
    panel_bar,
    stack,
    table,
)
from tensorstep.ui.widgets.theme import theme

_REFRESH_MS = 400
_OP, _TYPE, _OPS, _PASSES, _TIME, _SHARE = range(6)
_COLUMNS: dict[str, tuple[int, Callable[[OpTime], Any]]] = {
    "Op": (0, lambda row: row.node.name.casefold()),
    "Type": (170, lambda row: row.node.op.casefold()),
    "Ops": (64, lambda row: row.ops),
    "Passes": (76, lambda row: row.passes),
    "Time": (88, lambda row: row.seconds),
    "Share": (150, lambda row: row.seconds),
}
"""Each with its width and what it is sorted by."""
_SHARE_TEXT_WIDTH = 62


class TimesPanel(QWidget):
    def __init__(self, session_model: SessionModel, cursor: Cursor) -> None:
        super().__init__()
        self._session_model, self._cursor = session_model, cursor
        self._total = self._longest = 0.0
        self.grouping = named(QComboBox(), "Rows")
        self.grouping.addItems(["By op", "By type"])
        self.summary = ElidedLabel("muted")
        self.summary.setContentsMargins(8, 0, 0, 0)
        self.model = _Model(list(_COLUMNS), self._cells, self)
        self.view = table(self.model, "Op times")
        self.view.setItemDelegateForColumn(_SHARE, _Bars(self, self._bar))
        self.header = header = self.view.horizontalHeader()
        header.setStretchLastSection(False)
        for column, (width, _) in enumerate(_COLUMNS.values()):
            header.resizeSection(column, width)
        header.setSectionResizeMode(_OP, QHeaderView.ResizeMode.Stretch)
        header.setSortIndicator(_TIME, Qt.SortOrder.DescendingOrder)
        self.empty = EmptyState(self.view)
        stack(self, panel_bar(self.grouping, self.summary), self.view)
        self._timer = QTimer(self, singleShot=True, interval=_REFRESH_MS)
        self._timer.timeout.connect(self._read)
        for signal in (header.sortIndicatorChanged, self.grouping.currentIndexChanged):
            signal.connect(self._rearrange)
        self.view.clicked.connect(self._choose)
        self.view.activated.connect(self._choose)
        for signal in (session_model.rows_changed, cursor.step_changed):
            signal.connect(self._read_soon)
        session_model.stopped.connect(self._read)
        session_model.session_changed.connect(self._clear)
        self._clear()

    @property
    def _falling(self) -> bool:
        return self.header.sortIndicatorOrder() == Qt.SortOrder.DescendingOrder

    def showEvent(self, event: QShowEvent) -> None:
        self._read()

    def _clear(self) -> None:
        self._show([], 0, bool(self.grouping.currentIndex()))

    def _rearrange(self) -> None:
        self.view.clearSelection()
        self.view.scrollToTop()
        self._read()

    def _read_soon(self) -> None:
        if not self._session_model.status.busy:
            self._read()
        elif self.isVisible() and not self._timer.isActive():
            self._timer.start()

    def _read(self) -> None:
        status, step, grouped = (
            self._session_model.status,
            self._cursor.step,
            bool(self.grouping.currentIndex()),
        )
        if status.busy and step == status.step > 0:
            step -= 1  # a part of a step would make the rows jump about
        _, key = list(_COLUMNS.values())[self.header.sortIndicatorSection()]
        falling = self._falling

        def read(session: Session) -> list[OpTime]:
            times = op_times(session.recording, step)
            return sorted(by_type(times) if grouped else times, key=key, reverse=falling)

        if self.isVisible():
            self._session_model.read("op times", read, lambda rows: self._show(rows, step, grouped))

    def _show(self, rows: list[OpTime], step: int, grouped: bool) -> None:
        seconds, session = [each.seconds for each in rows], self._session_model.session
        self._total, self._longest = sum(seconds), max(seconds, default=0)
        self.model.headers = titles = ["Slowest op" if grouped else "Op", *list(_COLUMNS)[1:]]
        # The style's own arrow would lie over a title that stands at the right.
        titles[self.header.sortIndicatorSection()] += " ↓" if self._falling else " ↑"
        self.model.headerDataChanged.emit(Qt.Orientation.Horizontal, _OP, _SHARE)
        self.model.set_rows(rows)
        self.view.setColumnHidden(_OPS, not grouped)
        self.header.moveSection(self.header.visualIndex(_TYPE), 0 if grouped else 1)
        ops = count_text(sum(each.ops for each in rows), "op")
        light = session is not None and not session.launch.full_stats
        scope = " Light statistics time only the watched ops." * light
        self.summary.setText(f"Step {step:,}: {seconds_text(self._total)} in {ops}.{scope}" if rows else "")
        if rows:
            self.empty.setText("")
        elif not self._session_model.is_traced(step):
            self.empty.setText(untraced_text(step))
        elif self._session_model.status.begun:
            self.empty.setText(f"No op was timed in step {step:,}.{scope}")
        elif session is not None and session.info.cannot_run:
            self.empty.setText("Nothing runs here, so no op is timed.")
        else:
            self.empty.setText("Run a step to see how long each op takes.")

    def _cells(self, row: OpTime) -> list[Cell]:
        figures = (
            f"{row.ops:,}",
            f"{row.passes:,}",
            seconds_text(row.seconds),
            f"{100 * row.seconds / self._total:.1f} %",
        )
        return [Cell(row.node.name), Cell(row.node.op), *(Cell(each, right=True) for each in figures)]

    def _bar(self, row: int) -> float:
        return float(self.model.rows[row].seconds / self._longest)

    def _choose(self, index: QModelIndex) -> None:
        self._cursor.select_node(self.model.rows[index.row()].node.id)


class _Model(RowsModel):
    def headerData(self, section: int, orientation: Qt.Orientation, role: int = Role.DisplayRole) -> Any:
        if section >= _OPS and role == Role.InitialSortOrderRole:
            return Qt.SortOrder.DescendingOrder.value
        if section >= _OPS and role == Role.TextAlignmentRole:
            return Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter
        return super().headerData(section, orientation, role)


class _Bars(QStyledItemDelegate):
    def __init__(self, parent: QWidget, length: Callable[[int], float]) -> None:
        super().__init__(parent)
        self._length = length

    def paint(self, painter: QPainter, option: QStyleOptionViewItem, index: AnyIndex) -> None:
        super().paint(painter, option, index)
        room = QRectF(option.rect).adjusted(12, 0, -_SHARE_TEXT_WIDTH, 0)
        width = max(room.width(), 0) * self._length(index.row())
        painter.fillRect(QRectF(room.left(), room.center().y() - 3, width, 6), QColor(theme.colors.accent))
