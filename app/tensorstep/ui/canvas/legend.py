"""What the colours of a shaded graph stand for."""

from __future__ import annotations

import numpy as np
from PySide6.QtCore import QRectF, QSize, Qt
from PySide6.QtGui import QFontMetrics, QLinearGradient, QPainter
from PySide6.QtWidgets import QWidget

from tensorstep.session.shading import Shading
from tensorstep.ui.canvas.overlay import Overlay
from tensorstep.ui.canvas.style import Style
from tensorstep.ui.widgets import tooltip

_RAMP_WIDTH, _PADDING, _LINE, _SWATCH = 250, 10, 16, 10
_MIDDLE = Qt.AlignmentFlag.AlignVCenter
_NO_VALUE, _FAULTY = "no value", "NaN or Inf"


class Legend(Overlay):
    def __init__(self, canvas: QWidget, style: Style) -> None:
        self._shading: Shading | None = None
        self._style = style
        self.wanted = True
        super().__init__(canvas, Qt.AlignmentFlag.AlignLeft | Qt.AlignmentFlag.AlignBottom, "Colour legend")
        self._ticks: list[tuple[float, str]] = []

    def follow(self, shading: Shading | None, style: Style) -> None:
        self._style = style
        if shading is self._shading:
            return
        self._shading, self._ticks = shading, _ticks(shading) if shading else []
        if shading is not None:
            self.setToolTip(tooltip(f"{shading.meaning}\nA closed scope shows its worst member.".strip()))
            figures = ", ".join(text for _, text in self._ticks)
            self.setAccessibleDescription(f"{shading.title}: {figures or _NO_VALUE}")
        self.place()
        self.setVisible(self.wanted and shading is not None)
        self.update()

    def sizeHint(self) -> QSize:
        title = (
            QFontMetrics(self._style.fonts["heading"]).horizontalAdvance(self._shading.title)
            if self._shading
            else 0
        )
        width = min(max(_RAMP_WIDTH, title + 2), 2 * _RAMP_WIDTH)
        return QSize(width + 2 * _PADDING, (4 if self._ticks else 2) * _LINE + _PADDING + 2)

    def _paint(self, painter: QPainter) -> None:
        if self._shading is None:
            return
        style, line = self._style, QRectF(_PADDING, 6, self.width() - 2 * _PADDING, _LINE)
        painter.setFont(style.fonts["heading"])
        painter.setPen(style.text)
        painter.drawText(line, _MIDDLE, self._shading.title)
        painter.setFont(style.fonts["detail"])
        painter.setPen(style.muted)
        line.translate(0, _LINE)
        if not self._ticks:
            painter.drawText(line, _MIDDLE, "No node has a value at this step.")
            return
        self._paint_ramp(painter, line, style)
        line.translate(0, 2 * _LINE)
        keys = [(_NO_VALUE, style.fills["other"])]
        if self._shading.faults is not None:
            keys.append((_FAULTY, style.fills["faulty"]))
        for text, color in keys:
            painter.setPen(style.frame)
            painter.setBrush(color)
            painter.drawRoundedRect(
                QRectF(line.left(), line.center().y() - _SWATCH / 2, _SWATCH, _SWATCH), 2, 2
            )
            painter.setPen(style.muted)
            painter.drawText(line.translated(_SWATCH + 5, 0), _MIDDLE, text)
            line.adjust(_SWATCH + 18 + painter.fontMetrics().horizontalAdvance(text), 0, 0, 0)
        if self._shading.scale.log:
            painter.drawText(line, _MIDDLE | Qt.AlignmentFlag.AlignRight, "log scale")

    def _paint_ramp(self, painter: QPainter, line: QRectF, style: Style) -> None:
        ramp, bar = QLinearGradient(line.topLeft(), line.topRight()), line.adjusted(0, 4, 0, -3)
        for share in np.linspace(0, 1, 13).tolist():
            ramp.setColorAt(share, style.heat(share))
        painter.fillRect(bar, ramp)
        written: list[QRectF] = []
        for share, text in (self._ticks[-1], *self._ticks[:-1]):
            x, width = bar.left() + share * (bar.width() - 1), painter.fontMetrics().horizontalAdvance(text)
            painter.fillRect(QRectF(round(x), bar.bottom(), 1, 3), style.muted)
            left = min(max(x - width / 2, bar.left()), bar.right() - width)
            room = QRectF(left, line.bottom(), width + 4, _LINE - 2)
            if not any(map(room.intersects, written)):
                painter.drawText(room, _MIDDLE, text)
                written.append(room)


def _ticks(shading: Shading) -> list[tuple[float, str]]:
    """None if no node has a value. An end beyond which values lie says so."""
    scale = shading.scale
    if np.isnan(shading.severity).all():
        return []
    values, places = scale.ticks(), scale.place(shading.values)
    texts = [shading.text(value) for value in values]
    signs = "≤≥" if scale.mild < scale.worst else "≥≤"
    for end, sign, beyond in ((0, signs[0], places < 0), (-1, signs[1], places > 1)):
        if beyond.any():
            texts[end] = f"{sign} {texts[end]}"
    return list(zip(np.linspace(0, 1, len(values)).tolist(), texts))
