"""The whole graph in a corner, with a frame around the part that is in view."""

from __future__ import annotations

import numpy as np
from PySide6.QtCore import QPointF, QRectF, QSize, Qt, Signal
from PySide6.QtGui import QColor, QImage, QMouseEvent, QPainter, QPen, QTransform
from PySide6.QtWidgets import QWidget

from tensorstep.ui.canvas.overlay import Overlay
from tensorstep.ui.canvas.painter import PreparedPicture
from tensorstep.ui.canvas.shapes import draw_rects
from tensorstep.ui.canvas.style import Style
from tensorstep.ui.canvas.viewpoint import qt_rect

_LONGEST, _SHORTEST, _PADDING = 190, 48, 6
_LEAST_FRAME = 8
_HEAT_LEVELS = 8


class Minimap(Overlay):
    """The boxes are painted once, into an image. A very long graph is stretched across, to be seen at all."""

    dragged = Signal(QPointF)
    """The point of the picture that is to be in the middle of the view."""

    def __init__(self, canvas: QWidget) -> None:
        self._prepared: PreparedPicture | None = None
        super().__init__(canvas, Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignBottom, "Minimap")
        self.wanted = True
        self._style: Style | None = None
        self._view = QRectF()
        self._image = QImage()
        self._painted_from: tuple[object, ...] = ()
        self._grip = QPointF()
        self.setCursor(Qt.CursorShape.OpenHandCursor)

    def follow(self, prepared: PreparedPicture | None, style: Style, view: QRectF) -> None:
        self._prepared, self._style, self._view = prepared, style, view
        drawn = prepared is not None and bool(prepared.picture.boxes)
        self.setVisible(self.wanted and drawn and not view.adjusted(-2, -2, 2, 2).contains(self._bounds()))
        self.place()
        self.update()

    def sizeHint(self) -> QSize:
        most = QSize(_LONGEST, _LONGEST).boundedTo(
            QSize(self._canvas.width() // 4, self._canvas.height() * 2 // 5)
        )
        size = self._bounds().size().scaled(most, Qt.AspectRatioMode.KeepAspectRatio).toSize()
        return size.expandedTo(QSize(_SHORTEST, _SHORTEST))

    def mousePressEvent(self, event: QMouseEvent) -> None:
        frame = self._frame()
        self._grip = event.position() - frame.center() if frame.contains(event.position()) else QPointF()
        self.mouseMoveEvent(event)

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        if event.buttons() & Qt.MouseButton.LeftButton:
            self.dragged.emit(self._transform().inverted()[0].map(event.position() - self._grip))

    def _bounds(self) -> QRectF:
        return qt_rect(self._prepared.picture.bounds) if self._prepared else QRectF()

    def _transform(self) -> QTransform:
        bounds = self._bounds()
        across = (self.width() - 2 * _PADDING) / max(bounds.width(), 1)
        down = (self.height() - 2 * _PADDING) / max(bounds.height(), 1)
        return QTransform(across, 0, 0, down, _PADDING, _PADDING)

    def _frame(self) -> QRectF:
        frame = self._transform().mapRect(self._view)
        x, y = (max(_LEAST_FRAME - side, 0) / 2 for side in (frame.width(), frame.height()))
        return frame.adjusted(-x, -y, x, y)

    def _paint(self, painter: QPainter) -> None:
        if self._prepared is None or self._style is None:
            return
        box_marks, colors = self._prepared.box_marks, self._style.colors
        sources = (self._prepared, self._style, box_marks.heat, box_marks.dim_boxes, box_marks.matches)
        stale = len(sources) != len(self._painted_from) or any(
            new is not old for new, old in zip(sources, self._painted_from)
        )
        if stale or self._image.size() != self.size() * self.devicePixelRatioF():
            self._image, self._painted_from = self._render(self._prepared, self._style), sources
        painter.drawImage(0, 0, self._image)
        for boxes, color in (
            (box_marks.selected, colors.accent),
            (box_marks.current, colors.current),
            (box_marks.origin, colors.origin),
        ):
            painter.setPen(QColor(colors.base))
            painter.setBrush(QColor(color))
            for box in boxes[:1].tolist():
                painter.drawEllipse(
                    self._transform().map(qt_rect(self._prepared.picture.handle(box)).center()), 3, 3
                )
        tint = QColor(colors.accent)
        painter.setPen(QPen(tint, 1.2))
        tint.setAlpha(28)
        painter.setBrush(tint)
        painter.drawRoundedRect(self._frame().intersected(QRectF(self.rect()).adjusted(2, 2, -2, -2)), 2, 2)

    def _render(self, prepared: PreparedPicture, style: Style) -> QImage:
        ratio, transform = self.devicePixelRatioF(), self._transform()
        image = QImage(self.size() * ratio, QImage.Format.Format_ARGB32_Premultiplied)
        image.fill(Qt.GlobalColor.transparent)
        scaled = prepared.picture.rects * ([transform.m11(), transform.m22()] * 2) + _PADDING
        pixels = np.rint(scaled * ratio).astype(np.uint16)
        pixels[:, 2:] = np.maximum(pixels[:, 2:], pixels[:, :2] + 1)
        box_marks, units = prepared.box_marks, ~prepared.picture.is_open
        lit = units if box_marks.dim_boxes is None else units & ~box_marks.dim_boxes
        levels = np.rint(box_marks.heat * _HEAT_LEVELS)
        veil = QColor(style.muted)
        veil.setAlpha(16)
        layers = [
            (~units, veil),
            (units, style.colors.border),
            *([] if box_marks.shaded else [(lit, style.edge)]),
            *((lit & (levels == each), style.heat(each / _HEAT_LEVELS)) for each in range(_HEAT_LEVELS + 1)),
            (box_marks.faulty, style.fills["faulty"]),
            (box_marks.matches, style.colors.accent),
        ]
        with QPainter(image) as painter:
            painter.setPen(Qt.PenStyle.NoPen)
            for boxes, color in layers:
                painter.setBrush(QColor(color))
                # Most boxes of a huge graph fall on the same pixels.
                distinct = np.unique(np.ascontiguousarray(pixels[boxes]).view(np.uint64))
                draw_rects(painter, distinct.view(np.uint16).reshape(-1, 4).astype(float))
        image.setDevicePixelRatio(ratio)
        return image
