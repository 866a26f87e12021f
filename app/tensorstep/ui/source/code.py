"""Numbered, coloured lines of code, with one marked, breakpoints in the gutter and each line's result beside it."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import cache

from PySide6.QtCore import QEvent, QObject, QPoint, QPointF, QRectF, Qt, Signal
from PySide6.QtGui import (
    QColor,
    QHelpEvent,
    QMouseEvent,
    QPainter,
    QPen,
    QTextBlock,
    QTextCharFormat,
    QTextCursor,
    QTextFormat,
)
from PySide6.QtWidgets import QHBoxLayout, QTextEdit, QWidget

from tensorstep.queries.line_values import LineValue
from tensorstep.ui.source.highlighting import HighlightedSource
from tensorstep.ui.widgets.basic import code_view
from tensorstep.ui.widgets.theme import theme

_GUTTER_PADDING, _DOT = 6, 10


class Code(QWidget):
    gutter_clicked = Signal(int, bool)
    """A line, and whether it was with the right button."""
    line_clicked = Signal(int)
    hovered = Signal(str, int, QPoint)
    """The dotted name under the pointer, or none; its line; and where on the screen."""

    def __init__(self) -> None:
        super().__init__()
        self._listing, self._line, self._tone = HighlightedSource(1, []), 0, "accent"
        self.text, self.gutter = code_view("Source code"), QWidget()
        self.text.setTextInteractionFlags(
            Qt.TextInteractionFlag.TextSelectableByMouse | Qt.TextInteractionFlag.TextSelectableByKeyboard
        )
        self.breakpoints: dict[int, str] = {}
        self.values: dict[int, LineValue] = {}
        self._overlay = QWidget(self.text.viewport())
        self._overlay.setAttribute(Qt.WidgetAttribute.WA_TransparentForMouseEvents)
        self._overlay.installEventFilter(self)
        self.gutter.setFont(self.text.font())
        self.gutter.installEventFilter(self)
        self.text.viewport().installEventFilter(self)
        self.text.updateRequest.connect(lambda _, scrolled: self._scrolled(scrolled))
        row = QHBoxLayout(self)
        row.setContentsMargins(0, 0, 0, 0)
        row.setSpacing(0)
        row.addWidget(self.gutter)
        row.addWidget(self.text)
        theme.changed.connect(self._restyle)

    def show_line(self, listing: HighlightedSource, line: int, tone: str) -> None:
        """`tone` names the theme's colour for the mark."""
        before, self._listing, self._tone = self._listing, listing, tone
        moved, self._line = line != self._line, line
        if listing != before:
            self._write()
        self._mark()
        if (moved and not self.text.hasFocus()) or listing != before:
            self._centre()

    @property
    def current_line(self) -> int:
        """That of the text cursor."""
        return self._listing.first + self.text.textCursor().blockNumber()

    def annotate(self, breakpoints: dict[int, str], values: dict[int, LineValue]) -> None:
        self.breakpoints, self.values = breakpoints, values
        self.gutter.update()
        self._overlay.update()

    def point_of(self, line: int) -> QPoint:
        """In the gutter, and in the text's viewport alike."""
        block = self.text.document().findBlockByNumber(line - self._listing.first)
        return QPoint(_DOT, round(self._area(block).top()) + self.fontMetrics().height() // 2)

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        kind = event.type()
        if kind == QEvent.Type.Paint and watched in (self.gutter, self._overlay):
            self._paint_numbers() if watched is self.gutter else self._paint_values()
        elif kind == QEvent.Type.Resize and watched is self.text.viewport():
            self._overlay.setGeometry(self.text.viewport().rect())
            self._centre()
        elif kind == QEvent.Type.MouseButtonRelease and isinstance(event, QMouseEvent):
            line, is_right = (
                self._line_at(event.position().toPoint()),
                event.button() == Qt.MouseButton.RightButton,
            )
            if watched is self.gutter:
                self.gutter_clicked.emit(line, is_right)
            elif not (is_right or self.text.textCursor().hasSelection()):
                self.line_clicked.emit(line)
        elif isinstance(event, QHelpEvent):
            name = "" if watched is self.gutter else self._name_at(event.pos())
            self.hovered.emit(name, self._line_at(event.pos()), event.globalPos())
            return True
        return False

    def _scrolled(self, by: int) -> None:
        self.gutter.update()
        if by:  # Qt scrolls a viewport's children with it
            self._overlay.move(0, 0)
            self._overlay.update()

    def _line_at(self, point: QPoint) -> int:
        return self._listing.first + self.text.cursorForPosition(QPoint(0, point.y())).blockNumber()

    def _name_at(self, point: QPoint) -> str:
        cursor = self.text.cursorForPosition(point)
        text, column = cursor.block().text(), cursor.positionInBlock()
        found = (
            each
            for each in re.finditer(r"(?<![\w.])[^\W\d][\w.]*", text)
            if each.start() <= column < each.end()
        )
        return next((text[each.start() : column] + re.split(r"\W", text[column:])[0] for each in found), "")

    def _area(self, block: QTextBlock) -> QRectF:
        return self.text.blockBoundingGeometry(block).translated(self.text.contentOffset())

    def _visible(self) -> Iterator[tuple[int, QTextBlock, QRectF]]:
        block = self.text.firstVisibleBlock()
        while block.next().isValid() and (area := self._area(block)).top() <= self.height():
            yield self._listing.first + block.blockNumber(), block, area
            block = block.next()

    def _paint_values(self) -> None:
        with QPainter(self._overlay) as painter:
            font = self.font()
            font.setPointSizeF(font.pointSizeF() * 0.85)
            painter.setFont(font)
            for number, block, area in self._visible():
                layout, value = block.layout(), self.values.get(number)
                if value is not None and layout is not None and layout.lineCount():
                    last = layout.lineAt(layout.lineCount() - 1)
                    left = last.naturalTextWidth() + 2 * _DOT
                    room = QRectF(
                        left,
                        area.top() + last.y(),
                        self._overlay.width() - left - _GUTTER_PADDING,
                        last.height(),
                    )
                    texts = (value.text, value.text.partition(" [")[0])
                    text = next(
                        (
                            each
                            for each in texts
                            if painter.fontMetrics().horizontalAdvance(each) <= room.width()
                        ),
                        "",
                    )
                    painter.setPen(QColor(theme.colors.origin if value.is_bad else theme.colors.muted))
                    painter.drawText(room, Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter, text)

    def _restyle(self) -> None:
        self._write()
        self._mark()
        self._centre()

    def _write(self) -> None:
        @cache
        def look(tone: str) -> QTextCharFormat:
            made = QTextCharFormat()
            made.setForeground(QColor(getattr(theme.colors, tone)))
            return made

        self.text.clear()
        cursor = QTextCursor(self.text.document())
        cursor.beginEditBlock()
        for line in self._listing.lines:
            for text, tone in line:
                cursor.insertText(text, look(tone))
            cursor.insertBlock()
        cursor.endEditBlock()
        widest = "9" * len(str(self._listing.first + len(self._listing.lines)))
        self.gutter.setFixedWidth(
            self.gutter.fontMetrics().horizontalAdvance(widest) + 2 * _GUTTER_PADDING + _DOT
        )

    def _cursor(self) -> QTextCursor:
        return QTextCursor(self.text.document().findBlockByNumber(max(self._line - self._listing.first, 0)))

    def _mark(self) -> None:
        mark = QTextEdit.ExtraSelection()
        mark.cursor = self._cursor()
        mark.cursor.movePosition(QTextCursor.MoveOperation.NextBlock, QTextCursor.MoveMode.KeepAnchor)
        mark.format.setBackground(QColor(getattr(theme.colors, f"{self._tone}_soft")))
        mark.format.setProperty(QTextFormat.Property.FullWidthSelection, True)
        self.text.setExtraSelections([mark] if self._line else [])
        self.gutter.update()

    def _centre(self) -> None:
        self.text.setTextCursor(self._cursor())
        self.text.centerCursor()

    def _paint_numbers(self) -> None:
        colors = theme.colors
        with QPainter(self.gutter) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.fillRect(self.gutter.rect(), QColor(colors.base))
            for number, _, area in self._visible():
                row = QRectF(_DOT + 4, area.top(), self.gutter.width() - _DOT - 4, area.height())
                if number == self._line:
                    painter.fillRect(row, QColor(getattr(colors, self._tone)))
                painter.setPen(QColor(colors.on_accent if number == self._line else colors.muted))
                painter.drawText(
                    row.adjusted(0, 0, -_GUTTER_PADDING, 0), Qt.AlignmentFlag.AlignRight, str(number)
                )
                if number in self.breakpoints:  # a ring for one with a condition
                    painter.setPen(QPen(QColor(colors.origin), 2))
                    painter.setBrush(
                        Qt.BrushStyle.NoBrush if self.breakpoints[number] else QColor(colors.origin)
                    )
                    painter.drawEllipse(
                        QPointF(2 + _DOT / 2, area.top() + painter.fontMetrics().height() / 2), 4, 4
                    )
