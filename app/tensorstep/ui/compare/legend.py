"""One legend for both graphs, cut down to its ramp, since a card on each would cover much of it."""

from __future__ import annotations

from PySide6.QtCore import QRectF, QSize
from PySide6.QtGui import QPainter, QPaintEvent
from PySide6.QtWidgets import QWidget

from tensorstep.ui.canvas.legend import Legend
from tensorstep.ui.canvas.style import Style
from tensorstep.ui.widgets.theme import theme


class ErrorLegend(Legend):
    def __init__(self, parent: QWidget) -> None:
        super().__init__(parent, Style(theme.colors))
        self.setFixedSize(QSize(230, 28))
        theme.changed.connect(self._restyle)

    def place(self) -> None:
        """A layout does that."""

    def paintEvent(self, event: QPaintEvent) -> None:
        if self._key is not None and self._key.ticks:
            with QPainter(self) as painter:
                painter.setFont(self._style.fonts["detail"])
                painter.setPen(self._style.muted)
                self._key.paint_ramp(painter, QRectF(4, -1, self.width() - 8, 16), self._style)

    def _restyle(self) -> None:
        self._style = Style(theme.colors)
        self.update()
