"""Outlines of boxes and badges, and drawing many primitives in one call."""

from __future__ import annotations

from typing import Any

import numpy as np
from PySide6.QtCore import QLineF, QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QPainter, QPainterPath, QPen, QPolygonF
from shiboken6 import Shiboken

from tensorstep.drawing.picture import Floats, Form

BADGE_RADIUS = 8.0
HAIRLINE = 1.35
_CHAMFER = 9.0


def pen_at(zoom: float, color: QColor | str, width: float = 1.0, least: float = 1.0) -> QPen:
    """`width` scales with the picture, but never falls below `least` pixels."""
    # Qt strokes lines of one pixel many times faster than wider ones.
    if least == 1 and width * zoom < HAIRLINE:
        pen = QPen(QColor(color), 1)
        pen.setCosmetic(zoom != 1)
        return pen
    return QPen(QColor(color), max(width, least / zoom))


def draw_toggle(painter: QPainter, x: float, y: float, pen: QPen, closed: bool) -> None:
    painter.setPen(pen)
    painter.setBrush(Qt.BrushStyle.NoBrush)
    painter.drawRoundedRect(QRectF(x - 6, y - 6, 12, 12), 3, 3)
    painter.drawLine(QLineF(x - 3, y, x + 3, y))
    if closed:
        painter.drawLine(QLineF(x, y - 3, x, y + 3))


def draw_form(painter: QPainter, form: Form, rect: QRectF) -> None:
    if form == "egg":
        painter.drawPath(_egg(rect))
    elif form == "octagon":
        left, top, right, bottom, cut = rect.left(), rect.top(), rect.right(), rect.bottom(), _CHAMFER
        xs = (left + cut, right - cut, right, right, right - cut, left + cut, left, left)
        ys = (top, top, top + cut, bottom - cut, bottom, bottom, bottom - cut, top + cut)
        painter.drawConvexPolygon(QPolygonF([QPointF(x, y) for x, y in zip(xs, ys)]))
    else:
        radius = {"op": 6, "table": 3}.get(form, 8)
        painter.drawRoundedRect(rect, radius, radius)


def _egg(rect: QRectF) -> QPainterPath:
    """Narrower above than below, and flat enough on both sides for edges to land on."""
    left, top, right, bottom = rect.left(), rect.top(), rect.right(), rect.bottom()
    waist, upper, lower = top + rect.height() * 0.6, 26.0, 17.0
    path = QPainterPath(QPointF(left + upper, top))
    path.lineTo(right - upper, top)
    path.cubicTo(right - 10, top, right, waist - 11, right, waist)
    path.cubicTo(right, waist + 9, right - 7, bottom, right - lower, bottom)
    path.lineTo(left + lower, bottom)
    path.cubicTo(left + 7, bottom, left, waist + 9, left, waist)
    path.cubicTo(left, waist - 11, left + 10, top, left + upper, top)
    return path


def draw_badge(
    painter: QPainter, kind: str, centre: QPointF, scale: float, fill: QColor, ink: QColor
) -> None:
    """Each kind has its own shape, so that none depends on colour."""
    painter.save()
    painter.translate(centre)
    painter.scale(scale, scale)
    painter.setPen(QPen(ink, 1.2))
    painter.setBrush(fill)
    if kind == "origin":
        painter.drawPolygon(QPolygonF([QPointF(0, -11), QPointF(10.5, 7.5), QPointF(-10.5, 7.5)]))
    else:
        painter.drawEllipse(QPointF(), BADGE_RADIUS, BADGE_RADIUS)
    painter.setPen(QPen(ink, 1.8, Qt.PenStyle.SolidLine, Qt.PenCapStyle.RoundCap))
    painter.setBrush(Qt.BrushStyle.NoBrush)
    if kind == "origin":
        painter.drawLines([QLineF(0, -4, 0, 1), QLineF(0, 4.3, 0, 4.5)])
    elif kind == "faulty":
        painter.drawLines([QLineF(-3, -3, 3, 3), QLineF(-3, 3, 3, -3)])
    elif kind == "matches":
        painter.drawEllipse(QPointF(-1, -1), 2.8, 2.8)
        painter.drawLine(QLineF(1.4, 1.4, 3.6, 3.6))
    else:
        painter.setPen(Qt.PenStyle.NoPen)
        painter.setBrush(ink)
        play = ((-2.6, -4), (4.4, 0), (-2.6, 4))
        diamond = ((0, -4.4), (4.4, 0), (0, 4.4), (-4.4, 0))
        painter.drawPolygon(QPolygonF([QPointF(x, y) for x, y in (play if kind == "current" else diamond)]))
    painter.restore()


def curves(segments: Floats) -> QPainterPath:
    path, end = QPainterPath(), None
    for x0, y0, x1, y1, x2, y2, x3, y3 in segments.reshape(-1, 8).tolist():
        if end != (x0, y0):
            path.moveTo(x0, y0)
        path.cubicTo(x1, y1, x2, y2, x3, y3)
        end = (x3, y3)
    return path


def draw_lines(painter: QPainter, lines: Floats) -> None:
    """`lines` is (n, 4): x and y of one end, then of the other."""
    _draw_array(painter.drawLines, QLineF, lines)


def draw_rects(painter: QPainter, rects: Floats) -> None:
    """`rects` is (n, 4): left, top, right, bottom."""
    _draw_array(painter.drawRects, QRectF, np.hstack([rects[:, :2], rects[:, 2:] - rects[:, :2]]))


def _draw_array(draw: Any, kind: type, rows: Floats) -> None:
    # QLineF and QRectF are four doubles each, so Qt can read the array in place, with no object per row.
    if len(rows):
        rows = np.ascontiguousarray(rows, np.float64)
        draw(Shiboken.wrapInstance(rows.ctypes.data, kind), len(rows))
