"""A plane as a picture. A pixel that stands for many cells shows their NaN, or else their extreme."""

from __future__ import annotations

import numpy as np
from PySide6.QtCore import QPoint, QRect, QRectF, Qt, Signal
from PySide6.QtGui import QColor, QImage, QKeyEvent, QMouseEvent, QPainter, QPen

from tensorstep.queries.text import number_text
from tensorstep.ui.tensor.chart import CENTRE, LEFT, RIGHT, Chart
from tensorstep.ui.tensor.selection import ShownTensor
from tensorstep.ui.tensor.source import Fetcher, Source
from tensorstep.ui.widgets.theme import theme
from tensorstep.watch.slices import Plane
from tensorstep.watch.views import Answer

MOST_ROWS, MOST_COLUMNS = 256, 512
_LARGEST_CELL = 48
_SMALLEST_MARK = 5
_MOST_MARKS = 2000
# From the most negative, through zero, to the most positive. Warm hues are left to NaN and Inf.
_LIGHT_RAMP = ("#5b2a86", "#b39ddb", "#f1f3f6", "#6db3e0", "#084c8d")
_DARK_RAMP = ("#d9b8ff", "#7650ad", "#252a32", "#2277b8", "#a8dcff")
_NAN, _INF = "#f0481a", "#f5b800"


def _image(shares: np.ndarray) -> QImage:
    """Colours for a matrix of values from -1 to 1, NaN and Inf."""
    ramp = np.array([QColor(each).getRgb() for each in (_DARK_RAMP if theme.colors.dark else _LIGHT_RAMP)])
    stops, finite = np.linspace(-1, 1, len(ramp)), np.nan_to_num(shares)
    pixels = np.stack([np.interp(finite, stops, channel) for channel in ramp.T], axis=-1).astype(np.uint8)
    for color, where in ((_NAN, np.isnan(shares)), (_INF, np.isinf(shares))):
        pixels[where] = np.array(QColor(color).getRgb())
    height, width = shares.shape
    return QImage(pixels.tobytes(), width, height, 4 * width, QImage.Format.Format_RGBA8888).copy()


class HeatMap(Chart):
    picked = Signal(object)
    """The tensor's index of the cell that was clicked."""

    def __init__(self, fetcher: Fetcher) -> None:
        super().__init__(fetcher, "Heat map")
        self._tensor: ShownTensor | None = None
        self._plane = Plane(())
        self._spot: tuple[int, int] | None = None
        self._low = self._high = 0.0
        self._painted: tuple[bool, QImage] | None = None
        self.setCursor(Qt.CursorShape.CrossCursor)

    def show_plane(self, tensor: ShownTensor, plane: Plane) -> None:
        self._tensor, self._plane, self._spot = tensor, plane, None
        if not tensor.numeric:
            self.ask(None, "This tensor holds text, which has no heat map. See Values.")
        elif not (plane.rows and plane.columns):
            self.ask(None, "This slice holds no values.")
        else:
            self.ask(lambda s: tensor.ask(s, "heat", index=plane.cut(), rows=MOST_ROWS, columns=MOST_COLUMNS))

    def take(self, answer: Answer) -> None:
        super().take(answer)
        assert self.data is not None
        finite = self.data[np.isfinite(self.data)]
        self._low, self._high = float(finite.min(initial=0)), float(finite.max(initial=0))
        self._painted = None

    @property
    def area(self) -> QRect:
        """Where the picture is. Cells are square while they are few, and fill the room when they are many."""
        assert self.data is not None
        rows, metrics = self._plane.rows, self.fontMetrics()
        left = metrics.horizontalAdvance(str(max(rows[0], rows[-1]))) + 20
        room = self.rect().adjusted(
            left, metrics.height() + 12, -metrics.horizontalAdvance("0" * 10) - 56, -12
        )
        down, across = self.data.shape
        height, width = min(room.height() / down, _LARGEST_CELL), min(room.width() / across, _LARGEST_CELL)
        if min(height, width) >= 8:
            height = width = int(min(height, width))
        size = max(round(width * across), 1), max(round(height * down), 1)
        return QRect(room.left() + (room.width() - size[0]) // 2, room.top(), *size)

    def spot_rect(self, row: int, column: int) -> QRectF:
        assert self.data is not None
        area = self.area
        height, width = area.height() / self.data.shape[0], area.width() / self.data.shape[1]
        return QRectF(area.left() + column * width, area.top() + row * height, width, height)

    def draw(self, painter: QPainter, data: np.ndarray) -> None:
        colors, area, reach = theme.colors, self.area, max(self._high, -self._low) or 1.0
        if self._painted is None or self._painted[0] != colors.dark:
            self._painted = colors.dark, _image(data / reach)
        painter.drawImage(area, self._painted[1])
        painter.setPen(QColor(colors.border))
        painter.drawRect(area.adjusted(-1, -1, 0, 0))
        # One bad pixel is easy to miss, and scaling down could drop it.
        first = self.spot_rect(0, 0)
        grow_x, grow_y = (max(_SMALLEST_MARK - side, 0) / 2 for side in (first.width(), first.height()))
        if grow_x or grow_y:
            mark, spots = first.adjusted(-grow_x, -grow_y, grow_x, grow_y), np.argwhere(~np.isfinite(data))
            for row, column in spots[:: len(spots) // _MOST_MARKS + 1].tolist():
                color = QColor(_NAN if np.isnan(data[row, column]) else _INF)
                painter.fillRect(mark.translated(column * first.width(), row * first.height()), color)
        self._draw_axes(painter, data, area)
        self._draw_key(painter, data, area, reach)
        if self._spot is not None:
            painter.setPen(QPen(QColor(colors.text), 1.5))
            painter.drawRect(self.spot_rect(*self._spot))

    def _draw_axes(self, painter: QPainter, data: np.ndarray, area: QRect) -> None:
        line, (tall, wide), plane = self.fontMetrics().height(), self.about["block"], self._plane
        painter.setPen(QColor(theme.colors.muted))
        for row in range(0, data.shape[0], 2 * line * data.shape[0] // area.height() + 1):
            middle = self.spot_rect(row, 0).center().y()
            painter.drawText(
                QRectF(0, middle - line, area.left() - 8, 2 * line), RIGHT, str(plane.rows[row * tall])
            )
        if len(plane.axes) == 2:
            width = self.fontMetrics().horizontalAdvance(str(max(plane.columns[0], plane.columns[-1]))) + 28
            for column in range(0, data.shape[1], width * data.shape[1] // area.width() + 1):
                box = QRectF(self.spot_rect(0, column).center().x() - width, 6, 2 * width, line)
                painter.drawText(box, CENTRE, str(plane.columns[column * wide]))

    def _draw_key(self, painter: QPainter, data: np.ndarray, area: QRect, reach: float) -> None:
        line, low, high = self.fontMetrics().height(), self._low / reach, self._high / reach
        flags = [each for each in (("NaN", _NAN, np.isnan), ("Inf", _INF, np.isinf)) if each[2](data).any()]
        tall = min(max(area.height(), 9 * line), self.height() - area.top() - 12) - len(flags) * (line + 6)
        bar = QRect(area.right() + 24, area.top(), 12, tall if low < high else 12)
        labels = []
        if np.isfinite(data).any():
            painter.drawImage(bar, _image(np.linspace(high, low, 128)[:, None]))
            painter.setPen(QColor(theme.colors.border))
            painter.drawRect(bar.adjusted(-1, -1, 0, 0))
            labels = [(bar.top() + 6, number_text(self._high, 3))]
        if low < high:
            labels.append((bar.bottom() - 6, number_text(self._low, 3)))
            zero = bar.top() + round(high / (high - low) * bar.height())
            labels += [(zero, "0")] if bar.top() + line + 6 < zero < bar.bottom() - line - 6 else []
        for number, (name, color, _) in enumerate(flags):
            top = bar.bottom() + 10 + number * (line + 6)
            painter.fillRect(bar.left(), top, 12, 12, QColor(color))
            labels.append((top + 6, name))
        painter.setPen(QColor(theme.colors.muted))
        for middle, text in labels:
            painter.drawText(QRect(bar.right() + 8, middle - line, 200, 2 * line), LEFT, text)

    def _point_at(self, spot: tuple[int, int] | None) -> None:
        self._spot = spot
        self.update()
        if spot is None or self.data is None:
            self.pointed.emit("")
            return
        tall, wide = self.about["block"]
        index = list(self._plane.position(spot[0] * tall, spot[1] * wide))
        value = number_text(float(self.data[spot]), 7)
        self.pointed.emit(
            f"{index} = {value}"
            if tall == wide == 1
            else f"{tall:,}×{wide:,} cells from {index}: peak {value}"
        )

    def _spot_at(self, point: QPoint) -> tuple[int, int] | None:
        if self.data is None or not (area := self.area).contains(point):
            return None
        (down, across), inside = self.data.shape, point - area.topLeft()
        cell = np.array([area.height() / down, area.width() / across])
        middle = np.array([inside.y(), inside.x()]) + 0.5
        spot = middle // cell
        if cell.min() < _SMALLEST_MARK and len(bad := np.argwhere(~np.isfinite(self.data))):
            # A mark is drawn larger than its cell, and all of it takes the click.
            distances = (np.abs((bad + 0.5) * cell - middle) / np.maximum(cell, _SMALLEST_MARK + 2)).max(
                axis=1
            )
            spot = bad[distances.argmin()] if distances.min() <= 0.5 else spot
        return int(spot[0]), int(spot[1])

    def _pick(self) -> None:
        """Go to the cell that gave the pixel its colour."""
        tensor, plane = self._tensor, self._plane
        if self._spot is None or self.data is None or tensor is None:
            return
        corner = [at * side for at, side in zip(self._spot, self.about["block"])]
        cuts = [slice(at, at + side) for at, side in zip(corner, self.about["block"])]

        def locate(source: Source) -> tuple[int, ...]:
            found = tensor.ask(source, "find", what="peak", index=plane.cut(*cuts))[0]["index"]
            return tuple(found) if found is not None else plane.position(*corner)

        self._fetcher.pull("tensor-find", locate, self.picked.emit)

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        self._point_at(self._spot_at(event.position().toPoint()))

    def mousePressEvent(self, event: QMouseEvent) -> None:
        self._point_at(self._spot_at(event.position().toPoint()))
        if event.button() == Qt.MouseButton.LeftButton:
            self._pick()

    def keyPressEvent(self, event: QKeyEvent) -> None:
        key = Qt.Key
        moves: dict[int, tuple[int, int]] = {
            key.Key_Up: (-1, 0),
            key.Key_Down: (1, 0),
            key.Key_Left: (0, -1),
            key.Key_Right: (0, 1),
        }
        if event.key() in moves and self.data is not None:
            moved = np.add(self._spot, moves[event.key()]) if self._spot else (0, 0)
            row, column = np.clip(moved, 0, np.subtract(self.data.shape, 1)).tolist()
            self._point_at((row, column))
        elif event.key() in (key.Key_Return, key.Key_Enter, key.Key_Space):
            self._pick()
        else:
            event.ignore()
