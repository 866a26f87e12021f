"""The picture of layers by steps, with its axes and its legend."""

from __future__ import annotations

import math
from itertools import takewhile

import numpy as np
from PySide6.QtCore import QEvent, QPointF, QRectF, Qt, Signal
from PySide6.QtGui import QColor, QHelpEvent, QImage, QMouseEvent, QPainter, QPaintEvent, QPen, QResizeEvent
from PySide6.QtWidgets import QToolTip, QWidget

from tensorstep.queries.layer_map import Picture
from tensorstep.queries.text import number_text
from tensorstep.ui.state.cursor import Cursor
from tensorstep.ui.widgets.basic import tooltip
from tensorstep.ui.widgets.theme import theme

# Lightness rises all the way, so the order holds without hue. Faults are told apart by a pattern too.
_RAMP = ("#33206e", "#3b54a5", "#2a8ab0", "#63c5b0", "#e9f6c9")
_FAULTS = (
    ("NaN", "#f0481a", Qt.BrushStyle.DiagCrossPattern, np.isnan),
    ("Inf", "#f5b800", Qt.BrushStyle.BDiagPattern, np.isinf),
)
_MOST_DECADES_BELOW_USUAL = 8
_TOP, _BOTTOM, _LEGEND, _WIDEST_NAME, _TALLEST_ROW = 14, 26, 92, 190, 56
_LEFT = Qt.AlignmentFlag.AlignLeft | Qt.AlignmentFlag.AlignVCenter
_RIGHT = Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter


def _colors(shares: np.ndarray) -> np.ndarray:
    ramp = np.array([QColor(each).getRgb() for each in _RAMP])
    stops = np.linspace(0, 1, len(ramp))
    return np.stack([np.interp(shares, stops, channel) for channel in ramp.T], axis=-1).astype(np.uint8)


def _image(pixels: np.ndarray) -> QImage:
    height, width, _ = pixels.shape
    return QImage(pixels.tobytes(), width, height, 4 * width, QImage.Format.Format_RGBA8888).copy()


class Shading:
    """A picture with its colours, which are worked out off the GUI thread."""

    def __init__(self, picture: Picture) -> None:
        self.picture = picture
        values, filled = picture.values, picture.filled
        levels, low, high = values, 0, 100
        self.ticks = [(share / 100, f"{share} %") for share in range(0, 101, 25)]
        if picture.measure.log:
            with np.errstate(all="ignore"):
                levels = np.log10(values)
            seen = levels[filled & np.isfinite(levels)]
            seen = seen if seen.size else np.zeros(1)
            low = math.floor(max(seen.min(), np.median(seen) - _MOST_DECADES_BELOW_USUAL))
            low -= bool((values[filled] == 0).any())  # so that 0 has the darkest colour to itself
            high = max(math.ceil(seen.max()), low + 1)
            decades = range(low, high + 1, math.ceil((high - low) / 6))
            self.ticks = [((each - low) / (high - low), f"1e{each}" if each else "1") for each in decades]
            self.ticks[0] = (0, f"≤ {self.ticks[0][1]}")
        pixels = _colors(np.nan_to_num((levels - low) / (high - low)))
        self.faults: list[list[tuple[int, int, int]]] = []
        """For NaN and for Inf, each run of such cells: its row, first column and end."""
        for _, color, _, test in _FAULTS:
            pixels[where := test(values) & filled] = QColor(color).getRgb()
            edges = np.argwhere(np.diff(where, axis=1, prepend=False, append=False)).tolist()
            self.faults.append([(row, start, end) for (row, start), (_, end) in zip(edges[::2], edges[1::2])])
        pixels[~filled] = 0
        self.image = _image(pixels)
        scopes = zip(*(name.split("/")[:-1] for name in picture.names))
        shared = len([*takewhile(lambda names: len(set(names)) == 1, scopes)])
        self.labels = [name.split("/", shared)[-1] for name in picture.names[:: picture.layers_per_row]]


class LayerChart(QWidget):
    resized = Signal()

    def __init__(self, cursor: Cursor) -> None:
        super().__init__()
        self._cursor = cursor
        self.shading: Shading | None = None
        self._names_width = 0
        self.setAccessibleName("Heat map of layers by steps")
        self.setMouseTracking(True)
        theme.changed.connect(self.update)
        cursor.step_changed.connect(self.update)

    @property
    def room(self) -> tuple[int, int]:
        """How many rows and columns can be told apart."""
        across = self.width() - _WIDEST_NAME - _LEGEND
        return max((self.height() - _TOP - _BOTTOM) // 3, 1), max(across // 2, 1)

    def show_shading(self, shading: Shading | None) -> None:
        self.shading = shading
        widths = map(self.fontMetrics().horizontalAdvance, shading.labels if shading else ())
        self._names_width = min(
            max([*widths, self.fontMetrics().horizontalAdvance("step")]) + 22, _WIDEST_NAME
        )
        self.update()

    def cell_rect(self, row: int, column: int, columns: int = 1) -> QRectF:
        assert self.shading is not None
        area, (down, across) = self._area(), self.shading.picture.values.shape
        width, height = area.width() / across, area.height() / down
        return QRectF(area.left() + column * width, area.top() + row * height, columns * width, height)

    def words_at(self, point: QPointF) -> str:
        if self.shading is None or (cell := self._cell_at(point)) is None:
            return ""
        picture, outline = self.shading.picture, self._cursor.outline
        names = picture.names[cell[0] * picture.layers_per_row :][: picture.layers_per_row]
        layers = names[0] if len(names) == 1 else f"{names[0]} to {names[-1]}"
        if (place := picture.place(*cell)) is None or outline is None:
            return f"{layers}\nNothing was recorded here."
        value = float(picture.values[cell])
        said = number_text(value, 3) + ("" if picture.measure.log or not math.isfinite(value) else " %")
        among = f", the worst of {picture.steps_per_column:,} steps" if picture.steps_per_column > 1 else ""
        return f"{layers}\n{said} at step {place.step:,}{among}\n{outline.program.nodes[place.node].name}"

    def event(self, event: QEvent) -> bool:
        if isinstance(event, QHelpEvent) and event.type() == QEvent.Type.ToolTip:
            QToolTip.showText(event.globalPos(), tooltip(self.words_at(QPointF(event.pos()))), self)
            return True
        return super().event(event)

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        words = self.words_at(event.position())
        self.setCursor(Qt.CursorShape.PointingHandCursor if words else Qt.CursorShape.ArrowCursor)
        if QToolTip.isVisible():
            QToolTip.showText(event.globalPosition().toPoint(), tooltip(words), self)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        cell = self._cell_at(event.position())
        if self.shading and cell and (place := self.shading.picture.place(*cell)):
            self._cursor.go_to(place)

    def resizeEvent(self, event: QResizeEvent) -> None:
        self.resized.emit()

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            painter.fillRect(self.rect(), QColor(theme.colors.base))
            if self.shading is not None:
                self._draw_cells(painter, self.shading)
                painter.setPen(QColor(theme.colors.text))
                self._draw_names(painter, self.shading.labels)
                painter.setPen(QColor(theme.colors.muted))
                self._draw_steps(painter, self.shading.picture)
                self._draw_legend(painter, self.shading)
                self._draw_cursor(painter, self.shading.picture)

    def _area(self) -> QRectF:
        rows = len(self.shading.labels) if self.shading else 1
        height = min(self.height() - _TOP - _BOTTOM, rows * _TALLEST_ROW)
        return QRectF(
            self._names_width, _TOP, max(self.width() - self._names_width - _LEGEND, 1), max(height, 1)
        )

    def _cell_at(self, point: QPointF) -> tuple[int, int] | None:
        if self.shading is None:
            return None
        first, (down, across) = self.cell_rect(0, 0), self.shading.picture.values.shape
        row, column = (point.y() - first.top()) // first.height(), (point.x() - first.left()) // first.width()
        return (int(row), int(column)) if 0 <= row < down and 0 <= column < across else None

    def _x_of(self, step: int, picture: Picture) -> float:
        first = self.cell_rect(0, 0)
        return first.left() + first.width() * (step + 0.5) / picture.steps_per_column

    def _draw_cells(self, painter: QPainter, shading: Shading) -> None:
        area = self._area()
        painter.drawImage(area, shading.image)
        if self.cell_rect(0, 0).height() < 10:
            return
        for (_, _, pattern, _), runs in zip(_FAULTS, shading.faults):
            for row, start, end in runs:
                painter.fillRect(self.cell_rect(row, start, end - start), pattern)
        for row in range(1, len(shading.labels)):
            y = round(self.cell_rect(row, 0).top())
            painter.fillRect(QRectF(area.left(), y, area.width(), 1), QColor(theme.colors.base))

    def _draw_names(self, painter: QPainter, labels: list[str]) -> None:
        metrics, width = self.fontMetrics(), self._names_width - 14
        for row in range(0, len(labels), math.ceil(metrics.height() / self.cell_rect(0, 0).height())):
            text = metrics.elidedText(labels[row], Qt.TextElideMode.ElideLeft, width)
            painter.drawText(QRectF(6, self.cell_rect(row, 0).center().y() - 12, width, 24), _RIGHT, text)

    def _draw_steps(self, painter: QPainter, picture: Picture) -> None:
        area, steps = self._area(), picture.values.shape[1] * picture.steps_per_column
        least = max(steps * 70 / area.width(), 1)
        decade = 10 ** math.floor(math.log10(least))
        for step in range(0, steps, next(each * decade for each in (1, 2, 5, 10) if each * decade >= least)):
            box = QRectF(self._x_of(step, picture) - 40, area.bottom() + 3, 80, 20)
            painter.drawText(box, Qt.AlignmentFlag.AlignCenter, f"{step:,}")
        painter.drawText(QRectF(0, area.bottom() + 3, area.left() - 10, 20), _RIGHT, "step")

    def _draw_legend(self, painter: QPainter, shading: Shading) -> None:
        bar = QRectF(self._area().right() + 14, _TOP + 2, 12, max(min(self.height() - 84, 220), 20))
        painter.drawImage(bar, _image(_colors(np.linspace(1, 0, 128)[:, None])))
        for share, text in shading.ticks:
            y = bar.bottom() - share * bar.height()
            painter.drawText(QRectF(bar.right() + 5, y - 10, _LEGEND, 20), _LEFT, text)
        for index, (name, color, pattern, _) in enumerate(_FAULTS):
            swatch = QRectF(bar.left(), bar.bottom() + 16 + 20 * index, 12, 12)
            painter.fillRect(swatch, QColor(color))
            painter.fillRect(swatch, pattern)
            painter.drawText(QRectF(bar.right() + 5, swatch.top() - 4, _LEGEND, 20), _LEFT, name)

    def _draw_cursor(self, painter: QPainter, picture: Picture) -> None:
        area = self._area()
        x = round(min(self._x_of(self._cursor.step, picture), area.right()))
        for color, width in ((theme.colors.base, 3), (theme.colors.text, 1)):
            painter.setPen(QPen(QColor(color), width))
            painter.drawLine(QPointF(x, area.top()), QPointF(x, area.bottom()))
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        painter.setBrush(QColor(theme.colors.text))
        painter.drawPolygon([QPointF(x - 4, _TOP - 8), QPointF(x + 5, _TOP - 8), QPointF(x + 0.5, _TOP - 2)])
