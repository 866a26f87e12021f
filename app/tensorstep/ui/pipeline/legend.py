"""The strip below the map that names its colours."""

from __future__ import annotations

from PySide6.QtCore import QPointF
from PySide6.QtGui import QColor, QPainter, QPaintEvent
from PySide6.QtWidgets import QWidget

from tensorstep.ui.canvas.style import Style
from tensorstep.ui.pipeline.painter import HUES, LEGEND_HEIGHT, legend_width, paint_legend
from tensorstep.ui.widgets.theme import theme

_MARGIN = 6


class Legend(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.setAccessibleName("Legend")
        self.setAccessibleDescription(", ".join(HUES))
        self.setFixedHeight(LEGEND_HEIGHT + 2 * _MARGIN)

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            painter.fillRect(0, 0, self.width(), 1, QColor(theme.colors.border))
            painter.translate(2 * _MARGIN, _MARGIN)
            scale = min((self.width() - 4 * _MARGIN) / legend_width(), 1)
            painter.scale(scale, scale)
            paint_legend(painter, Style(theme.colors), QPointF())
