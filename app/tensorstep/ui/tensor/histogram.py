"""How a whole tensor's finite values are spread. NaN and Inf are counted beside the bars."""

from __future__ import annotations

import math

import numpy as np
from PySide6.QtCore import QRect, QRectF, Qt
from PySide6.QtGui import QColor, QKeyEvent, QMouseEvent, QPainter

from tensorstep.queries.text import count_text, number_text
from tensorstep.ui.tensor.chart import CENTRE, RIGHT, Chart
from tensorstep.ui.tensor.selection import ShownTensor
from tensorstep.ui.tensor.source import Fetcher
from tensorstep.ui.widgets.theme import theme
from tensorstep.watch.views import Answer

BINS = 64


def round_ticks(low: float, high: float, most: int) -> list[float]:
    """Multiples of 1, 2 or 5 times a power of ten."""
    rough = high / most - low / most
    if rough < 1e-300 or rough < max(high, -low) * 1e-6:
        return [low] if low == high else [low, high]
    power = 10.0 ** math.floor(math.log10(rough))
    step = next(factor * power for factor in (1, 2, 5, 10, 20) if factor * power >= rough)
    return [
        each * step for each in range(math.ceil(low / step), math.floor(high / step) + 1) if step < math.inf
    ]


class Histogram(Chart):
    def __init__(self, fetcher: Fetcher) -> None:
        super().__init__(fetcher, "Histogram")
        self._logarithmic = False
        self._bin: int | None = None

    def show_tensor(self, tensor: ShownTensor) -> None:
        self._bin = None
        if tensor.numeric:
            self.ask(lambda source: tensor.ask(source, "histogram", bins=BINS))
        else:
            self.ask(None, "This tensor holds text, which has no histogram. See Values.")

    def set_logarithmic(self, logarithmic: bool) -> None:
        self._logarithmic = logarithmic
        self.update()

    def take(self, answer: Answer) -> None:
        super().take(answer)
        if self.data is not None and not self.data.size:
            self.notice.setText("This tensor has no finite values to count.")

    @property
    def area(self) -> QRect:
        assert self.data is not None
        metrics = self.fontMetrics()
        left, line = metrics.horizontalAdvance(f"{self.data.max():,}") + 24, metrics.height()
        return self.rect().adjusted(left, line + 12, -32, -line - 14)

    def draw(self, painter: QPainter, data: np.ndarray) -> None:
        colors, area, line, most = theme.colors, self.area, self.fontMetrics().height(), int(data.max())

        def height(count: float) -> float:
            return area.height() * (
                math.log1p(count) / math.log1p(most) if self._logarithmic else count / most
            )

        powers = [10.0**power for power in range(len(str(most)))]
        for count in [0.0, *powers] if self._logarithmic else round_ticks(0, most, 5):
            if count == int(count):
                level = area.bottom() + 1 - round(height(count))
                painter.setPen(QColor(colors.raised if count else colors.border))
                painter.drawLine(area.left(), level, area.right(), level)
                painter.setPen(QColor(colors.muted))
                painter.drawText(QRect(0, level - line, area.left() - 8, 2 * line), RIGHT, f"{count:,.0f}")
        width = area.width() / len(data)
        for number, count in enumerate(data.tolist()):
            # A lone outlier must not vanish beside a tall bar.
            tall, wide = max(height(count), 2) if count else 0, min(width - 1, 120)
            bar = QRectF(
                area.left() + number * width + (width - wide) / 2, area.bottom() + 1 - tall, wide, tall
            )
            painter.fillRect(bar, QColor(colors.text if number == self._bin else colors.accent))
        self._draw_values(painter, area, line)
        right = area.right()
        for name, count, tone in (("Inf", self.about["inf"], "hit"), ("NaN", self.about["nan"], "origin")):
            if count:
                painter.setPen(QColor(getattr(colors, tone)))
                painter.drawText(QRect(0, 6, right, line), RIGHT, text := f"{count:,} {name} not drawn")
                right -= self.fontMetrics().horizontalAdvance(text) + 16

    def _draw_values(self, painter: QPainter, area: QRect, line: int) -> None:
        low, high = self.about["low"], self.about["high"]
        ticks, span = round_ticks(low, high, max(area.width() // 80, 2)), high / 2 - low / 2
        painter.setPen(QColor(theme.colors.muted))
        for tick in ticks:
            if not self.about["whole"] or tick == int(tick):
                middle = area.left() + round(area.width() * ((tick / 2 - low / 2) / span if span else 0.5))
                painter.drawLine(middle, area.bottom() + 1, middle, area.bottom() + 4)
                painter.drawText(
                    QRect(middle - 80, area.bottom() + 6, 160, line), CENTRE, number_text(tick, 7)
                )

    def _point_at(self, number: int | None) -> None:
        self._bin = number
        self.update()
        if number is None or self.data is None:
            self.pointed.emit("")
            return
        low, high, bins = self.about["low"], self.about["high"], len(self.data)
        start, end = (low * (1 - each / bins) + high * (each / bins) for each in (number, number + 1))
        where = f"from {number_text(start)} to {number_text(end)}"
        if self.about["whole"]:
            where = f"equal to {round(low + 0.5) + number}"
        self.pointed.emit(f"{count_text(int(self.data[number]), 'value')} {where}")

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        point = event.position().toPoint()
        if self.data is not None and self.data.size:
            area = self.area
            number = (point.x() - area.left()) * len(self.data) // max(area.width(), 1)
            self._point_at(number if area.contains(point) else None)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() in (Qt.Key.Key_Left, Qt.Key.Key_Right) and self.data is not None and self.data.size:
            step = 1 if event.key() == Qt.Key.Key_Right else -1
            self._point_at(0 if self._bin is None else min(max(self._bin + step, 0), len(self.data) - 1))
        else:
            event.ignore()
