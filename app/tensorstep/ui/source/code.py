"""Numbered, coloured lines of code, one of which is marked."""

from __future__ import annotations

from functools import cache

from PySide6.QtCore import QEvent, QObject, QRectF, Qt
from PySide6.QtGui import QColor, QPainter, QTextCharFormat, QTextCursor, QTextFormat
from PySide6.QtWidgets import QHBoxLayout, QTextEdit, QWidget

from tensorstep.ui.source.highlighting import HighlightedSource
from tensorstep.ui.widgets.basic import code_view
from tensorstep.ui.widgets.theme import theme

_GUTTER_PADDING = 6


class Code(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self._listing, self._line, self._tone = HighlightedSource(1, []), 0, "accent"
        self.text, self._gutter = code_view("Source code"), QWidget()
        self._gutter.setFont(self.text.font())
        self._gutter.installEventFilter(self)
        self.text.viewport().installEventFilter(self)
        self.text.updateRequest.connect(lambda *_: self._gutter.update())
        row = QHBoxLayout(self)
        row.setContentsMargins(0, 0, 0, 0)
        row.setSpacing(0)
        row.addWidget(self._gutter)
        row.addWidget(self.text)
        theme.changed.connect(self._restyle)

    def show_line(self, listing: HighlightedSource, line: int, tone: str) -> None:
        """`tone` names the theme's colour for the mark."""
        before, self._listing, self._tone = self._listing, listing, tone
        moved, self._line = line != self._line, line
        if listing != before:
            self._write()
        self._mark()
        if moved or listing != before:
            self._centre()

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if watched is self._gutter and event.type() == QEvent.Type.Paint:
            self._paint_numbers()
        elif watched is not self._gutter and event.type() == QEvent.Type.Resize:
            self._centre()
        return False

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
        self._gutter.setFixedWidth(self._gutter.fontMetrics().horizontalAdvance(widest) + 2 * _GUTTER_PADDING)

    def _cursor(self) -> QTextCursor:
        return QTextCursor(self.text.document().findBlockByNumber(max(self._line - self._listing.first, 0)))

    def _mark(self) -> None:
        mark = QTextEdit.ExtraSelection()
        mark.cursor = self._cursor()
        mark.cursor.movePosition(QTextCursor.MoveOperation.NextBlock, QTextCursor.MoveMode.KeepAnchor)
        mark.format.setBackground(QColor(getattr(theme.colors, f"{self._tone}_soft")))
        mark.format.setProperty(QTextFormat.Property.FullWidthSelection, True)
        self.text.setExtraSelections([mark])
        self._gutter.update()

    def _centre(self) -> None:
        self.text.setTextCursor(self._cursor())
        self.text.centerCursor()

    def _paint_numbers(self) -> None:
        colors, block = theme.colors, self.text.firstVisibleBlock()
        with QPainter(self._gutter) as painter:
            painter.fillRect(self._gutter.rect(), QColor(colors.base))
            while block.next().isValid():
                area = self.text.blockBoundingGeometry(block).translated(self.text.contentOffset())
                if area.top() > self.height():
                    break
                number = self._listing.first + block.blockNumber()
                row = QRectF(0, area.top(), self._gutter.width(), area.height())
                if number == self._line:
                    painter.fillRect(row, QColor(getattr(colors, self._tone)))
                painter.setPen(QColor(colors.on_accent if number == self._line else colors.muted))
                painter.drawText(
                    row.adjusted(0, 0, -_GUTTER_PADDING, 0), Qt.AlignmentFlag.AlignRight, str(number)
                )
                block = block.next()
