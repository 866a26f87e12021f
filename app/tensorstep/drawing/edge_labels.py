"""Find room for dtype and shape beside the edges of a level that is already laid out."""

from __future__ import annotations

import numpy as np

from tensorstep.drawing.picture import Rect, points_along, touching
from tensorstep.drawing.placement import Placement

LABEL_HEIGHT = 12.0
# Each label is tested against the whole level, which takes quadratic time.
MOST_SEGMENTS = 4000
_STEPS = 8


def find_room(placement: Placement, widths: tuple[tuple[int, float], ...]) -> list[tuple[int, Rect]]:
    """For (wire, text width) pairs: the wires whose label touches no box, edge or label, and where it is."""
    if not widths or len(placement.segments) > MOST_SEGMENTS:
        return []
    points = points_along(placement.segments, _STEPS)
    starts, ends = points[:, :-1].reshape(-1, 2), points[:, 1:].reshape(-1, 2)
    strokes = np.hstack([np.minimum(starts, ends), np.maximum(starts, ends)])
    taken = np.vstack([placement.rects, strokes, np.full((len(widths), 4), -1.0)])
    found: list[tuple[int, Rect]] = []
    for wire, width in widths:
        along = points[np.searchsorted(placement.segment_wire, wire)]
        for x, y in along[[3, 4, 5, 2]].tolist():
            beside = [
                (left, y - LABEL_HEIGHT / 2, left + width, y + LABEL_HEIGHT / 2)
                for left in (x + 6, x - 6 - width, x + 14, x - 14 - width)
                if left > 2 and left + width < placement.frame.width - 2
            ]
            free = next((rect for rect in beside if not touching(taken, rect).any()), None)
            if free is not None:
                found.append((wire, free))
                taken[-len(found)] = free
                break
    return found
