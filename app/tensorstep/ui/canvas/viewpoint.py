"""Where to look at a picture: at first, and so that the eye keeps its place when the picture changes."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from PySide6.QtCore import QPointF, QRectF, QSizeF

from tensorstep.drawing.picture import Picture, Rect, touching
from tensorstep.ui.canvas.zoom_view import FIT_MARGIN

READABLE_ZOOM = 0.7
_FIRST_ZOOM = 0.8
_LEAST_GROUP_ZOOM = 0.42
_LEAD = 120.0
"""How far into a scope that runs left to right the eye is put, at most, so that its start stays in view."""


class Viewpoint(NamedTuple):
    """Keeps a spot of an item's handle, given as shares of its width and height, at an offset from the view's middle."""

    key: str
    across: float
    down: float
    offset: QPointF
    zoom: float

    def spot(self, picture: Picture) -> QPointF:
        left, top, right, bottom = picture.handle(picture.box_of_key[self.key])
        across = (right - left) * self.across
        return QPointF(
            left + (min(across, _LEAD) if picture.sideways else across), top + (bottom - top) * self.down
        )


def landmarks(picture: Picture, view: QRectF, selected: str | None) -> list[int]:
    """Boxes by how well they hold the eye: the selection if it is in view, then those nearest the middle."""
    distances = np.hypot(*_gaps(picture.rects, QRectF(view.center(), QSizeF(0, 0))))
    distances[picture.is_open] += distances.max(initial=0) + 1
    box = picture.box_of_key.get(selected or "")
    if box is not None and touching(np.array([picture.handle(box)]), plain_rect(view))[0]:
        distances[box] = -1
    return distances.argsort(kind="stable").tolist()


def start_of(picture: Picture, room: QSizeF) -> tuple[QPointF, QPointF, float]:
    """For a picture too large to read whole: a point where its flow begins, a position for it, and a zoom."""
    along, across = (0, 1) if picture.sideways else (1, 0)
    breadth, side = picture.bounds[2 + across], (room.width(), room.height())[across]
    zoom = min(max((side - 2 * FIT_MARGIN) / breadth, READABLE_ZOOM), _FIRST_ZOOM)
    middle = breadth / 2
    if breadth * zoom > side:
        units = picture.rects[~picture.is_open]
        first = float(units[units[:, along].argmin(), across::2].mean())
        middle = min(max(first, side / 2 / zoom), breadth - side / 2 / zoom)
    if not picture.sideways:
        return QPointF(middle, 0), QPointF(side / 2, FIT_MARGIN), zoom
    return QPointF(0, middle), QPointF(FIT_MARGIN, side / 2), zoom


def place_to_see(
    picture: Picture, box: int, view: QRectF, zoom: float, covered: QRectF
) -> tuple[QPointF, QPointF, float] | None:
    """Unless the box can be read already: a point of it, a position for that, and a zoom."""
    handle = qt_rect(picture.handle(box))
    wide = handle.width() > view.width() and view.contains(view.center().x(), handle.center().y())
    is_clear = view.contains(handle) and (picture.is_open[box] or not covered.intersects(handle))
    if zoom >= READABLE_ZOOM and (is_clear or (wide and view.intersects(handle))):
        return None
    point, room = handle.center(), view.size() * zoom
    position, zoom = QPointF(room.width(), room.height()) / 2, zoom if zoom >= READABLE_ZOOM else 1.0
    if picture.is_open[box]:
        position.setY(position.y() / 4)
        if picture.sideways:
            point.setX(min(point.x(), handle.left() + (position.x() - 2 * FIT_MARGIN) / zoom))
    return point, position, zoom


def place_to_see_all(
    picture: Picture, boxes: list[int], view: QRectF, zoom: float
) -> tuple[QPointF, QPointF, float] | None:
    """Like `place_to_see`. Boxes too far apart to be read together are seen from the first on."""
    rects, room = picture.rects[boxes], view.size() * zoom
    whole = QRectF(QPointF(*rects[:, :2].min(axis=0)), QPointF(*rects[:, 2:].max(axis=0)))
    if zoom >= READABLE_ZOOM and view.contains(whole):
        return None
    inner = room - QSizeF(2 * FIT_MARGIN, 2 * FIT_MARGIN)
    zoom = min(
        max(min(inner.width() / whole.width(), inner.height() / whole.height()), _LEAST_GROUP_ZOOM), 1.0
    )
    first, point = qt_rect(picture.handle(boxes[0])), whole.center()
    across, down = inner.width() / 2 / zoom, inner.height() / 2 / zoom
    point.setX(min(max(point.x(), first.right() - across), first.left() + across))
    point.setY(min(max(point.y(), first.bottom() - down), first.top() + down))
    return point, QPointF(room.width(), room.height()) / 2, zoom


def way_back(picture: Picture, view: QRectF) -> QPointF | None:
    """If nothing of the picture is in view, the shortest move of the view that shows a box again."""
    area = plain_rect(view)
    if (
        not picture.boxes
        or touching(picture.rects, area).any()
        or touching(picture.segment_rects, area).any()
    ):
        return None
    inset = min(view.width(), view.height()) / 6
    x, y = _gaps(picture.rects, view.adjusted(inset, inset, -inset, -inset))
    nearest = np.hypot(x, y).argmin()
    return QPointF(x[nearest], y[nearest])


def _gaps(rects: np.ndarray, area: QRectF) -> tuple[np.ndarray, np.ndarray]:
    """How far the area must move, across and down, to touch each rectangle."""
    return (
        np.maximum(rects[:, 0] - area.right(), 0) + np.minimum(rects[:, 2] - area.left(), 0),
        np.maximum(rects[:, 1] - area.bottom(), 0) + np.minimum(rects[:, 3] - area.top(), 0),
    )


def qt_rect(rect: Rect) -> QRectF:
    return QRectF(QPointF(*rect[:2]), QPointF(*rect[2:]))


def plain_rect(rect: QRectF) -> Rect:
    return rect.left(), rect.top(), rect.right(), rect.bottom()
