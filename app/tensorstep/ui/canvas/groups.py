"""Groups of nodes on the canvas: a band round each group's boxes and the edges between them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from itertools import permutations
from typing import NamedTuple

import numpy as np
from PySide6.QtCore import QRectF, Qt
from PySide6.QtGui import QColor, QPainter, QPen

from tensorstep.drawing.picture import Floats, Ints, Picture, Rect, touching, trimmed
from tensorstep.queries.text import count_text
from tensorstep.ui.canvas.shapes import curves, draw_rects, pen_at
from tensorstep.ui.canvas.style import Style, mix
from tensorstep.ui.canvas.viewpoint import qt_rect

Nodes = tuple[int, ...]
_REACH = 6.0
_MOST_BANDS_FROM_AFAR = 40
_MOST_BOXES_JOINED = 64
_TAG_HEIGHT = 14.0


class Band(NamedTuple):
    boxes: Ints
    """The ops that are drawn."""
    edges: list[int]
    """Those between them."""
    scopes: list[int]
    """The closed scopes that hide the other ops. No band goes round one, as it may hold other groups too."""


def boxes_of(picture: Picture, nodes: Nodes) -> list[int]:
    """The boxes of these nodes, and the closed scopes that hide some."""
    known = [node for node in nodes if node < len(picture.box_of_node)]
    boxes = dict.fromkeys(picture.box_of_node[known].tolist())
    return [box for box in boxes if box >= 0 and not picture.is_open[box]]


def _band(picture: Picture, nodes: Nodes) -> Band:
    boxes = boxes_of(picture, nodes)
    scopes = [box for box in boxes if picture.boxes[box].form not in ("op", "table")]
    ops = [box for box in boxes if box not in scopes]
    pairs = permutations(ops[:_MOST_BOXES_JOINED], 2)
    edges = [edge for pair in pairs for edge in picture.routes.get(pair, ())]
    return Band(np.array(ops, np.intp), edges, scopes)


class Bands:
    """The groups as parts of one picture."""

    def __init__(self, picture: Picture) -> None:
        self._picture = picture
        self.held = Counter[int]()
        """For each closed scope, how many groups have an op in it."""
        self.all: list[Band] = []
        """Those with an op that is drawn."""
        self.chosen: Band | None = None
        self._boxes: Ints = np.zeros(0, np.intp)
        self._bounds: Floats = np.zeros((0, 4))

    def show(self, groups: Sequence[Nodes]) -> None:
        bands = [_band(self._picture, nodes) for nodes in groups]
        self.held = Counter(scope for band in bands for scope in band.scopes)
        self.all = [band for band in bands if len(band.boxes)]
        self._boxes = np.array([box for band in self.all for box in band.boxes.tolist()], np.intp)
        parts = (self._picture.rects[band.boxes] for band in self.all)
        self._bounds = np.array([(*each[:, :2].min(axis=0), *each[:, 2:].max(axis=0)) for each in parts])

    def choose(self, nodes: Nodes) -> None:
        self.chosen = _band(self._picture, nodes) if nodes else None

    def paint_under(self, painter: QPainter, style: Style, area: Rect, zoom: float, near: bool) -> None:
        """What lies between the open scopes and the edges."""
        if not self.all:
            return
        rects, colors = self._picture.rects[self._boxes], style.colors
        in_view = np.flatnonzero(touching(self._bounds, area)).tolist()
        line = mix(colors.base, colors.group, 0.7)
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        if near or len(in_view) <= _MOST_BANDS_FROM_AFAR:
            for index in in_view:
                self._band(painter, self.all[index], area, line, style, max(1.2, 1 / zoom), 0.1)
        else:
            painter.setPen(pen_at(zoom, line))
            painter.setBrush(line)
            draw_rects(
                painter, rects[touching(rects, area)] + np.array([-1, -1, 1, 1]) * max(_REACH, 1 / zoom)
            )
        if self.chosen is not None:
            self._band(painter, self.chosen, area, QColor(colors.group), style, max(2.6, 2.4 / zoom), 0.3)

    def paint_over(self, painter: QPainter, style: Style, area: Rect, zoom: float, near: bool) -> None:
        """A closed scope tells how many groups it hides."""
        scopes = np.array(list(self.held), np.intp)
        color, font = QColor(style.colors.group), style.fonts["detail"]
        for scope in scopes[touching(self._picture.rects[scopes], area)].tolist():
            rect = qt_rect(self._picture.handle(scope)).adjusted(-_REACH, -_REACH, _REACH, _REACH)
            chosen = self.chosen is not None and scope in self.chosen.scopes
            pen = pen_at(zoom, color, 2.6, 2.4) if chosen else pen_at(zoom, color, 1.2)
            pen.setDashPattern([4, 3])
            painter.setPen(pen)
            painter.setBrush(Qt.BrushStyle.NoBrush)
            painter.drawRoundedRect(rect, 11, 11)
            if near:
                text = count_text(self.held[scope], "group")
                width = style.measure(text, "detail") + 12
                tag = QRectF(rect.left() + 10, rect.top() - _TAG_HEIGHT / 2 - 1, width, _TAG_HEIGHT)
                painter.setPen(Qt.PenStyle.NoPen)
                painter.setBrush(color)
                painter.drawRoundedRect(tag, _TAG_HEIGHT / 2, _TAG_HEIGHT / 2)
                painter.setPen(style.background)
                painter.setFont(font)
                painter.drawText(tag, Qt.AlignmentFlag.AlignCenter, text)

    def _band(
        self, painter: QPainter, band: Band, area: Rect, line: QColor, style: Style, width: float, tint: float
    ) -> None:
        """A wider stroke under a narrower one leaves one outline round all the parts."""
        picture = self._picture
        rects = picture.rects[band.boxes][touching(picture.rects[band.boxes], area)].tolist()
        segments = trimmed(picture.segments[np.isin(picture.segment_edge, band.edges)], area)
        fill = mix(style.colors.base, style.colors.group, tint)
        painter.setPen(Qt.PenStyle.NoPen)
        for color, reach in ((line, _REACH - 1 + width), (fill, _REACH - 1)):
            pen = QPen(color, 2 * reach, Qt.PenStyle.SolidLine, Qt.PenCapStyle.RoundCap)
            for segment in segments:
                painter.strokePath(curves(segment), pen)
            painter.setBrush(color)
            for rect in rects:
                painter.drawRoundedRect(
                    qt_rect(rect).adjusted(-reach, -reach, reach, reach), 6 + reach, 6 + reach
                )
