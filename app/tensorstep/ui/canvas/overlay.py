"""A card that floats in a corner of a canvas."""

from __future__ import annotations

from PySide6.QtCore import QEvent, QObject, QRectF, Qt
from PySide6.QtGui import QColor, QMouseEvent, QPainter, QPaintEvent
from PySide6.QtWidgets import QStyle, QWidget

from tensorstep.ui.widgets.theme import theme

_MARGIN = 8


class Overlay(QWidget):
    def __init__(self, canvas: QWidget, corner: Qt.AlignmentFlag, name: str) -> None:
        super().__init__(canvas)
        self._canvas, self._corner = canvas, corner
        self.setAccessibleName(name)
        self.hide()
        canvas.installEventFilter(self)

    def place(self) -> None:
        room = self._canvas.rect().adjusted(_MARGIN, _MARGIN, -_MARGIN, -_MARGIN)
        size = self.sizeHint().boundedTo(room.size())
        self.setGeometry(QStyle.alignedRect(Qt.LayoutDirection.LeftToRight, self._corner, size, room))

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() == QEvent.Type.Resize:
            self.place()
        return False

    def mousePressEvent(self, event: QMouseEvent) -> None:
        """A click on the card is none on the canvas."""

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        event.accept()

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.setPen(QColor(theme.colors.border))
            painter.setBrush(QColor(theme.colors.window))
            painter.drawRoundedRect(QRectF(self.rect()).adjusted(0.5, 0.5, -0.5, -0.5), 6, 6)
            self._paint(painter)

    def _paint(self, painter: QPainter) -> None:
        """What lies on the card."""
