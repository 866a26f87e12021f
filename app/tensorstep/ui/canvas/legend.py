"""What the colours of a shaded graph stand for."""

from __future__ import annotations

import numpy as np
from PySide6.QtCore import QRectF, QSize, Qt
from PySide6.QtGui import QColor, QFontMetrics, QLinearGradient, QPainter
from PySide6.QtWidgets import QWidget

from tensorstep.queries.colour_scale import Shading
from tensorstep.ui.canvas.overlay import Overlay
from tensorstep.ui.canvas.style import Style
from tensorstep.ui.widgets.basic import tooltip

_RAMP_WIDTH, _PADDING, _LINE, _SWATCH = 250, 10, 16, 10
_MIDDLE = Qt.AlignmentFlag.AlignVCenter
_NO_VALUE, _FAULTY = "no value", "NaN or Inf"


class ColourKey:
    """The legend's content. It is no widget, so that an export can draw it on any thread."""

    def __init__(self, shading: Shading) -> None:
        self.shading, self.ticks = shading, _ticks(shading)

    def size(self, style: Style) -> QSize:
        title = QFontMetrics(style.fonts["heading"]).horizontalAdvance(self.shading.title)
        width = min(max(_RAMP_WIDTH, title + 2), 2 * _RAMP_WIDTH)
        return QSize(width + 2 * _PADDING, (4 if self.ticks else 2) * _LINE + _PADDING + 2)

    def swatches(self, style: Style) -> list[tuple[str, QColor]]:
        """The colours that are not on the ramp."""
        faulty = [] if self.shading.faults is None else [(_FAULTY, style.fills["faulty"])]
        return [(_NO_VALUE, style.fills["other"]), *faulty]

    def paint(self, painter: QPainter, style: Style, width: float) -> None:
        line = QRectF(_PADDING, 6, width - 2 * _PADDING, _LINE)
        painter.setFont(style.fonts["heading"])
        painter.setPen(style.text)
        title = painter.fontMetrics().elidedText(
            self.shading.title, Qt.TextElideMode.ElideMiddle, round(line.width())
        )
        painter.drawText(line, _MIDDLE, title)
        painter.setFont(style.fonts["detail"])
        painter.setPen(style.muted)
        line.translate(0, _LINE)
        if not self.ticks:
            painter.drawText(line, _MIDDLE, "No node has a value at this step.")
            return
        self.paint_ramp(painter, line, style)
        line.translate(0, 2 * _LINE)
        for text, color in self.swatches(style):
            painter.setPen(style.frame)
            painter.setBrush(color)
            painter.drawRoundedRect(
                QRectF(line.left(), line.center().y() - _SWATCH / 2, _SWATCH, _SWATCH), 2, 2
            )
            painter.setPen(style.muted)
            painter.drawText(line.translated(_SWATCH + 5, 0), _MIDDLE, text)
            line.adjust(_SWATCH + 18 + painter.fontMetrics().horizontalAdvance(text), 0, 0, 0)
        if self.shading.scale.log:
            painter.drawText(line, _MIDDLE | Qt.AlignmentFlag.AlignRight, "log scale")

    def paint_ramp(self, painter: QPainter, line: QRectF, style: Style) -> None:
        ramp, bar = QLinearGradient(line.topLeft(), line.topRight()), line.adjusted(0, 4, 0, -3)
        for share in np.linspace(0, 1, 13).tolist():
            ramp.setColorAt(share, style.heat(share))
        painter.fillRect(bar, ramp)
        written: list[QRectF] = []
        for share, text in (self.ticks[-1], *self.ticks[:-1]):
            x, width = bar.left() + share * (bar.width() - 1), painter.fontMetrics().horizontalAdvance(text)
            painter.fillRect(QRectF(round(x), bar.bottom(), 1, 3), style.muted)
            left = min(max(x - width / 2, bar.left()), bar.right() - width)
            room = QRectF(left, line.bottom(), width + 4, _LINE - 2)
            if not any(map(room.intersects, written)):
                painter.drawText(room, _MIDDLE, text)
                written.append(room)


class Legend(Overlay):
    def __init__(self, canvas: QWidget, style: Style) -> None:
        self._key: ColourKey | None = None
        self._style = style
        self.wanted = True
        super().__init__(canvas, Qt.AlignmentFlag.AlignLeft | Qt.AlignmentFlag.AlignBottom, "Colour legend")

    def follow(self, shading: Shading | None, style: Style) -> None:
        self._style = style
        if shading is (self._key.shading if self._key else None):
            return
        self._key = None
        if shading is not None:
            self._key = ColourKey(shading)
            self.setToolTip(tooltip(f"{shading.meaning}\nA closed scope shows its worst member.".strip()))
            figures = ", ".join(text for _, text in self._key.ticks)
            self.setAccessibleDescription(f"{shading.title}: {figures or _NO_VALUE}")
        self.place()
        self.setVisible(self.wanted and shading is not None)
        self.update()

    def sizeHint(self) -> QSize:
        return self._key.size(self._style) if self._key else QSize(0, 0)

    def _paint(self, painter: QPainter) -> None:
        if self._key is not None:
            self._key.paint(painter, self._style, self.width())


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
