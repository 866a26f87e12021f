"""Paint the part of a picture that is in view, with as much detail as the zoom can show."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QPainter, QPen, QPolygonF

from tensorstep.drawing.captions import STUB_PADDING, TOGGLE_WIDTH
from tensorstep.drawing.picture import (
    TITLE_HEIGHT,
    Flags,
    Ints,
    Picture,
    Rect,
    points_along,
    touching,
    trimmed,
)
from tensorstep.ui.canvas.box_painter import BoxPainter
from tensorstep.ui.canvas.marks import BoxMarks
from tensorstep.ui.canvas.shapes import (
    BADGE_RADIUS,
    HAIRLINE,
    curves,
    draw_badge,
    draw_form,
    draw_lines,
    draw_rects,
    draw_toggle,
    pen_at,
)
from tensorstep.ui.canvas.style import BOX_KINDS, HEAT_STEPS, BoxColors, Style

TEXT_ZOOM = 0.4
MOST_BADGES_FROM_AFAR = 60
MOST_WIDE_PIXELS = 25_000
"""How much wide line a frame can afford. Denser bundles of edges are drawn as hairlines."""
_NO_PEN, _NO_BRUSH = Qt.PenStyle.NoPen, Qt.BrushStyle.NoBrush


class PreparedPicture:
    """A picture with the arrays that painting needs. Build it off the GUI thread."""

    def __init__(self, picture: Picture) -> None:
        self.picture = picture
        self.box_marks = BoxMarks(picture)
        self.is_open = picture.is_open
        self.segment_rects = picture.segment_rects
        self.segment_dashed = picture.dashed[picture.segment_edge]
        self.arrow_rects = np.tile(picture.arrows[:, 0], 2)
        self.categories = np.array([BOX_KINDS.index(box.category) for box in picture.boxes], np.intp)
        # How far each Bézier strays from its chord, at most.
        chord = picture.segments[:, 3] - picture.segments[:, 0]
        reach = picture.segments[:, 1:3] - picture.segments[:, :1]
        area = np.abs(reach[..., 0] * chord[:, None, 1] - reach[..., 1] * chord[:, None, 0]).max(axis=1)
        self.segment_bulge = area / np.maximum(np.hypot(chord[:, 0], chord[:, 1]), 1e-6)

    def color_indices(self, boxes: Ints, tint_marks: bool = True) -> Ints:
        """Each box's argument for `Style.box_colors`."""
        box_marks, color_indices = self.box_marks, self.categories.copy()
        if box_marks.shaded:
            color_indices[:] = BOX_KINDS.index("other")
        elif tint_marks:
            color_indices[box_marks.current] = BOX_KINDS.index("current")
            color_indices[box_marks.hits] = BOX_KINDS.index("hit")
            color_indices[box_marks.origin] = BOX_KINDS.index("origin")
        hot = boxes[~np.isnan(box_marks.heat[boxes])]
        color_indices[hot] = len(BOX_KINDS) + np.rint(box_marks.heat[hot].clip(0, 1) * (HEAT_STEPS - 1))
        color_indices[box_marks.faulty] = BOX_KINDS.index("faulty")
        dim = box_marks.dim_boxes
        return color_indices[boxes] + (0 if dim is None else (len(BOX_KINDS) + HEAT_STEPS) * dim[boxes])


def paint(painter: QPainter, prepared: PreparedPicture, style: Style, area: Rect, zoom: float) -> None:
    """`painter` is already transformed so that it takes the picture's coordinates."""
    painter.save()
    _Frame(painter, prepared, style, area, zoom).paint()
    painter.restore()


class _Frame:
    def __init__(
        self, painter: QPainter, prepared: PreparedPicture, style: Style, area: Rect, zoom: float
    ) -> None:
        self.painter, self.prepared, self.style, self.view, self.zoom = painter, prepared, style, area, zoom
        self.picture, self.box_marks = prepared.picture, prepared.box_marks
        self.near = zoom >= TEXT_ZOOM
        margin = 24 / min(zoom, 1)
        self.area = (area[0] - margin, area[1] - margin, area[2] + margin, area[3] + margin)
        self.shown = touching(self.picture.rects, self.area)

    def paint(self) -> None:
        scopes = self._uncovered(np.flatnonzero(self.shown & self.prepared.is_open))
        units = np.flatnonzero(self.shown & ~self.prepared.is_open)
        bands, frame = self.box_marks.bands, (self.painter, self.style, self.area, self.zoom, self.near)
        if self.near:
            self.painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            boxes = BoxPainter(self.painter, self.style, self.area, self.zoom, self.picture.sideways)
            self._scopes(scopes)
            bands.paint_under(*frame)
            self._edges()
            self._titles(scopes, boxes)
            for box_colors, group in self._by_colors(units):
                chosen = [self.picture.boxes[index] for index in group.tolist()]
                boxes.paint(chosen, self.picture.rects[group].tolist(), box_colors)
            self._edge_labels(boxes)
            self._stubs(boxes)
            boxes.write()
        else:
            self._scopes_from_afar(scopes)
            bands.paint_under(*frame)
            self._edges()
            self._units_from_afar(units)
        self.painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        bands.paint_over(*frame)
        self._marks()

    def _uncovered(self, scopes: Ints) -> Ints:
        """A scope that fills the view hides those around it, and each would cost a fill of every pixel."""
        rects = self.picture.rects[scopes]
        filling = (rects[:, :2] < self.area[:2]).all(axis=1) & (rects[:, 2:] > self.area[2:]).all(axis=1)
        return scopes[max(int(filling.sum()) - 1, 0) :]

    def _pen(self, color: QColor | str, width: float = 1.0, least: float = 1.0) -> QPen:
        return pen_at(self.zoom, color, width, least)

    def _style_of(self, index: int, dim: Flags | None) -> Style:
        return self.style.dimmed if dim is not None and dim[index] else self.style

    def _by_colors(self, units: Ints) -> Iterator[tuple[BoxColors, Ints]]:
        color_indices = self.prepared.color_indices(units, tint_marks=self.near)
        for index in np.flatnonzero(np.bincount(color_indices))[::-1].tolist():
            yield (
                self.style.box_colors(index),
                units[color_indices == index],
            )

    def _rect(self, box: int) -> QRectF:
        """Cut off beyond the view, since an open scope can be millions of pixels long."""
        left, top, right, bottom = self.picture.rects[box].tolist()
        if self.prepared.is_open[box]:
            left, top = max(left, self.area[0] - 40), max(top, self.area[1] - 40)
            right, bottom = min(right, self.area[2] + 40), min(bottom, self.area[3] + 40)
        return QRectF(left, top, right - left, bottom - top)

    def _scopes(self, scopes: Ints) -> None:
        painter = self.painter
        for box in scopes.tolist():
            style = self._style_of(box, self.box_marks.dim_boxes)
            rect, floor = self._rect(box), style.floors[self.picture.depths[box] % 2]
            # Straight fills are far cheaper than rounded ones, so only the two ends are rounded.
            painter.setPen(_NO_PEN)
            painter.setBrush(floor)
            painter.drawRoundedRect(QRectF(rect.left(), rect.bottom() - 18, rect.width(), 18), 8, 8)
            painter.setBrush(style.title_bar)
            painter.drawRoundedRect(QRectF(rect.left(), rect.top(), rect.width(), TITLE_HEIGHT + 10), 8, 8)
            painter.fillRect(rect.adjusted(0, TITLE_HEIGHT, 0, -8), floor)
            painter.setPen(self._pen(style.frame))
            painter.setBrush(_NO_BRUSH)
            painter.drawRoundedRect(rect, 8, 8)

    def _titles(self, scopes: Ints, boxes: BoxPainter) -> None:
        for index in scopes.tolist():
            box, (left, top, right, bottom) = self.picture.boxes[index], self.picture.handle(index)
            if bottom < self.area[1]:
                continue
            style, y = self._style_of(index, self.box_marks.dim_boxes), top + 18.5
            width = TOGGLE_WIDTH + box.title_width + 8 + box.detail_width
            # The title slides along a wide bar to stay in view.
            x = min(max(left, self.view[0]) + 8, right - width - box.badge_width - 8)
            self.painter.fillRect(QRectF(x, top + 6, width + 3, TITLE_HEIGHT - 12), style.title_bar)
            draw_toggle(
                self.painter, x + 8, top + TITLE_HEIGHT / 2, self._pen(style.muted, 1.2), closed=False
            )
            boxes.text(x + TOGGLE_WIDTH, y, box.title, "heading", style.text)
            boxes.text(x + width - box.detail_width, y, box.detail, "detail", style.muted)
            boxes.repeats(box, x + width, y, BoxColors(style.title_bar, style.frame, style.text, style.muted))

    def _edge_labels(self, boxes: BoxPainter) -> None:
        picture = self.picture
        for index in np.flatnonzero(touching(picture.label_rects, self.area)).tolist():
            left, _, _, bottom = picture.label_rects[index].tolist()
            style = self._style_of(picture.label_edge[index], self.box_marks.dim_edges)
            boxes.text(left, bottom - 2.5, picture.labels[index], "detail", style.muted)

    def _stubs(self, boxes: BoxPainter) -> None:
        picture = self.picture
        self.painter.setPen(self._pen(self.style.frame))
        self.painter.setBrush(_NO_BRUSH)
        for index in np.flatnonzero(touching(picture.stub_rects, self.area)).tolist():
            left, top, right, bottom = picture.stub_rects[index].tolist()
            self.painter.drawRoundedRect(QRectF(left, top, right - left, bottom - top), 9, 9)
            boxes.text(left + STUB_PADDING, bottom - 5.5, picture.stubs[index], "detail", self.style.muted)

    def _edges(self) -> None:
        picture, colors = self.picture, self.style.colors
        segments = touching(self.prepared.segment_rects, self.area)
        arrows = touching(self.prepared.arrow_rects, self.area)
        dim = self.box_marks.dim_edges
        if dim is None:
            self._stroke(segments, arrows, self._pen(self.style.edge))
        else:
            for chosen, color in ((dim, self.style.dimmed.edge), (~dim, self.style.text)):
                self._stroke(
                    segments & chosen[picture.segment_edge],
                    arrows & chosen[picture.arrow_edge],
                    self._pen(color),
                )
        for edges, pen in (
            (self.box_marks.selected_edges, self._pen(colors.accent, 1.6, 1.4 if self.near else 1)),
            (self.box_marks.path_edges, self._pen(colors.origin, 2.4, 2)),
        ):
            if len(edges):
                chosen = np.zeros(len(picture.dashed), bool)
                chosen[edges] = True
                self._stroke(
                    segments & chosen[picture.segment_edge], arrows & chosen[picture.arrow_edge], pen
                )

    def _stroke(self, segments: Flags, arrows: Flags, pen: QPen) -> None:
        painter, picture = self.painter, self.picture
        painter.setPen(pen)
        if not self.near:
            bent = self.prepared.segment_bulge * self.zoom > 1.5
            painter.setRenderHint(QPainter.RenderHint.Antialiasing, bool(segments.sum() < 3000))
            draw_lines(painter, picture.segments[segments & ~bent][:, ::3].reshape(-1, 4))
            points = points_along(picture.segments[segments & bent], 8)
            draw_lines(painter, np.concatenate([points[:, :-1], points[:, 1:]], axis=2).reshape(-1, 4))
            return
        spans = np.clip(self.prepared.segment_rects[segments], self.area[:2] * 2, self.area[2:] * 2)
        if self.zoom != 1 and (spans[:, 2:] - spans[:, :2]).sum() * self.zoom > MOST_WIDE_PIXELS:
            pen = self._pen(pen.color(), 0)
        dashes = QPen(pen)
        dashes.setDashPattern([4, 3])
        # Filling the outline of many wide curves at once takes quadratic time.
        batch = 1000 if pen.widthF() == 1 and self.zoom < HAIRLINE else 8
        for each, kind in ((pen, ~self.prepared.segment_dashed), (dashes, self.prepared.segment_dashed)):
            chosen = trimmed(picture.segments[segments & kind], self.area)
            for start in range(0, len(chosen), batch):
                painter.strokePath(curves(chosen[start : start + batch]), each)
        painter.setPen(_NO_PEN if pen.widthF() < 1.5 else pen)
        painter.setBrush(pen.color())
        for corners in picture.arrows[arrows].tolist():
            painter.drawConvexPolygon(QPolygonF([QPointF(x, y) for x, y in corners]))

    def _scopes_from_afar(self, scopes: Ints) -> None:
        painter, depths = self.painter, self.picture.depths[scopes]
        painter.setRenderHint(QPainter.RenderHint.Antialiasing, False)
        rects = np.clip(self.picture.rects[scopes], self.area[:2] * 2, self.area[2:] * 2)
        painter.setPen(self._pen(self.style.frame))
        for depth in sorted(set(depths.tolist())):
            painter.setBrush(self.style.floors[depth % 2])
            draw_rects(painter, rects[depths == depth])
        bars = rects.copy()
        bars[:, 3] = self.picture.rects[scopes, 1] + TITLE_HEIGHT
        painter.setBrush(self.style.title_bar)
        draw_rects(painter, bars[bars[:, 3] - bars[:, 1] > 2 / self.zoom])

    def _units_from_afar(self, units: Ints) -> None:
        painter = self.painter
        painter.setRenderHint(QPainter.RenderHint.Antialiasing, False)
        for box_colors, group in self._by_colors(units):
            painter.setPen(self._pen(box_colors.line))
            # A box of two pixels is all outline.
            painter.setBrush(box_colors.fill if self.zoom > 0.04 else _NO_BRUSH)
            draw_rects(painter, self.picture.rects[group])

    def _marks(self) -> None:
        painter, box_marks, colors = self.painter, self.box_marks, self.style.colors
        badges = (
            ("origin", box_marks.origin, colors.origin),
            ("faulty", np.setdiff1d(box_marks.faulty, box_marks.origin), colors.origin),
            ("hits", box_marks.hits, colors.hit),
            ("current", box_marks.current, colors.current),
            ("matches", box_marks.matches, colors.accent),
        )
        painter.setBrush(_NO_BRUSH)
        self._outline(box_marks.path, self._pen(colors.origin, 1.4), 0)
        for kind, boxes, color in reversed(badges):
            self._outline(boxes, self._pen(color, 1.3) if kind == "matches" else self._pen(color, 2, 1.5), 0)
        self._outline(box_marks.selected, self._pen(colors.accent, 2, 2), 3.5)
        scale = max(1, 0.8 / self.zoom)
        placed: dict[int, int] = {}
        for kind, boxes, color in badges:
            boxes = boxes[self.shown[boxes]]
            for box in boxes.tolist() if self.near or len(boxes) <= MOST_BADGES_FROM_AFAR else ():
                _, top, right, _ = self.picture.handle(box)
                placed[box] = placed.get(box, -1) + 1
                right += 8 if self.picture.boxes[box].form == "table" else 0
                centre = QPointF(right - 4 - placed[box] * (2 * BADGE_RADIUS + 4) * scale, top - 1)
                draw_badge(painter, kind, centre, scale, QColor(color), self.style.background)

    def _outline(self, boxes: Ints, pen: QPen, gap: float) -> None:
        boxes = boxes[self.shown[boxes]]
        if not self.near and len(boxes) > MOST_BADGES_FROM_AFAR:
            self.painter.setPen(self._pen(pen.color()))
            draw_rects(self.painter, self.picture.rects[boxes])
            return
        self.painter.setPen(pen)
        for box in boxes.tolist():
            draw_form(
                self.painter, self.picture.boxes[box].form, self._rect(box).adjusted(-gap, -gap, gap, gap)
            )
