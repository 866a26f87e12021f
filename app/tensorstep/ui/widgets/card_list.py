"""A list whose rows are a title over lines of detail, for panels too narrow for a table."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from PySide6.QtCore import QModelIndex, QRect, QSize, Qt, Signal
from PySide6.QtGui import QColor, QPainter
from PySide6.QtWidgets import QHeaderView, QStyle, QStyledItemDelegate, QStyleOptionViewItem, QWidget

from tensorstep.ui.widgets.basic import AnyIndex, Cell, EmptyState, Role, RowsModel, stack, table
from tensorstep.ui.widgets.theme import theme

_PADDING, _ICON = 5, 16


class CardList(QWidget):
    chosen = Signal(object)

    def __init__(self, name: str, lines: int, card: Callable[[Any], Cell]) -> None:
        """`card` gives a row's lines as one text, with an icon."""
        super().__init__()
        self.model = RowsModel([name], lambda row: [card(row)], self)
        self.view = table(self.model, name)
        self.view.horizontalHeader().hide()
        self.view.horizontalHeader().setSectionResizeMode(QHeaderView.ResizeMode.Stretch)
        self.view.verticalHeader().setDefaultSectionSize(lines * self.fontMetrics().height() + 2 * _PADDING)
        self.view.setItemDelegate(_Delegate(self))
        self.empty = EmptyState(self.view)
        stack(self, self.view)
        self.view.clicked.connect(self._choose)
        self.view.activated.connect(self._choose)

    def show_rows(self, rows: Sequence[Any], when_empty: str) -> None:
        self.model.set_rows(rows)
        self.empty.setText("" if rows else when_empty)

    def _choose(self, index: QModelIndex) -> None:
        self.chosen.emit(self.model.rows[index.row()])


class _Delegate(QStyledItemDelegate):
    def paint(self, painter: QPainter, option: QStyleOptionViewItem, index: AnyIndex) -> None:
        colors, area, metrics = theme.colors, option.rect, option.fontMetrics
        painter.save()
        if option.state & QStyle.StateFlag.State_Selected:
            painter.fillRect(area, QColor(colors.accent_soft))
        painter.setPen(QColor(colors.raised))
        painter.drawLine(area.bottomLeft(), area.bottomRight())
        if (picture := index.data(Role.DecorationRole)) is not None:
            picture.paint(painter, QRect(area.left() + _PADDING, area.top() + _PADDING, _ICON, _ICON))
        left = area.left() + _ICON + 2 * _PADDING
        for number, line in enumerate(index.data().split("\n")[: area.height() // metrics.height()]):
            row = QRect(
                left,
                area.top() + _PADDING + number * metrics.height(),
                area.right() - left - _PADDING,
                metrics.height(),
            )
            painter.setPen(QColor(colors.muted if number else colors.text))
            mode = Qt.TextElideMode.ElideRight if number else Qt.TextElideMode.ElideMiddle
            painter.drawText(row, Qt.AlignmentFlag.AlignVCenter, metrics.elidedText(line, mode, row.width()))
        painter.restore()

    def sizeHint(self, option: QStyleOptionViewItem, index: AnyIndex) -> QSize:
        return QSize(100, option.fontMetrics.height())
