"""A finished drawing as plain geometry, in arrays so that culling and hit-testing need no Python loop."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.intp]
Flags = NDArray[np.bool_]
Rect = tuple[float, float, float, float]
"""Left, top, right, bottom."""
Form = Literal["op", "table", "egg", "octagon", "closed", "stack", "open"]

TITLE_HEIGHT = 28.0
HEADING_HEIGHT = 46.0
"""Of a closed scope, without its parameters."""
LINE_HEIGHT = 13.0
_FIRST_HALF = np.array([[8, 0, 0, 0], [4, 4, 0, 0], [2, 4, 2, 0], [1, 3, 3, 1]]) / 8
_HALVES = np.array([_FIRST_HALF, _FIRST_HALF[::-1, ::-1]])


class Box(NamedTuple):
    key: str
    form: Form
    category: str
    title: str
    title_width: float
    detail: str
    detail_width: float
    badge: str = ""
    """How often a block is repeated."""
    badge_width: float = 0.0
    parameters: tuple[str, ...] = ()
    """The rows below the heading of a closed function or body."""
    inputs: tuple[bool, ...] = ()
    """For a table, whether each input is given."""
    outputs: int = 0


@dataclass(frozen=True, eq=False)
class Picture:
    """A laid-out graph. A worker thread builds it, and the GUI thread then paints and hit-tests it."""

    bounds: Rect
    boxes: list[Box]
    """A scope comes before everything in it."""
    rects: Floats
    """(boxes, 4)"""
    depths: Ints
    segments: Floats
    """(n, 4, 2): cubic Béziers. An edge is the part of a connection that lies in one scope."""
    segment_edge: Ints
    arrows: Floats
    """(n, 3, 2): triangles, tip first."""
    arrow_edge: Ints
    dashed: Flags
    """Per edge."""
    labels: list[str]
    label_rects: Floats
    label_edge: list[int]
    routes: dict[tuple[int, int], list[int]]
    """The edges that lead from one box to another."""
    box_of_key: dict[str, int]
    box_of_node: Ints
    """By node id: its own box, else that of the nearest scope that is drawn, else -1."""
    hidden: frozenset[int]
    """Nodes that would have a box of their own in the full view."""
    stubs: list[str]
    """The texts that stand in for the far end of an edge, which would be too long to draw."""
    stub_rects: Floats
    sideways: bool = False

    @cached_property
    def is_open(self) -> Flags:
        return np.array([box.form == "open" for box in self.boxes], dtype=bool)

    @cached_property
    def segment_rects(self) -> Floats:
        return np.hstack([self.segments.min(axis=1), self.segments.max(axis=1)])

    def box_at(self, x: float, y: float, slack: float = 0.0) -> int | None:
        """The innermost box at a point. `slack` widens leaves and closed scopes, for clicks from afar."""
        found = touching(self.rects, (x, y, x, y))
        if slack and not (found & ~self.is_open).any():
            found |= touching(self.rects, (x - slack, y - slack, x + slack, y + slack)) & ~self.is_open
        indices = np.flatnonzero(found)
        return int(indices[self.depths[indices].argmax()]) if len(indices) else None

    def handle(self, box: int) -> Rect:
        """The part of a box that stands for it: all of it, or an open scope's title bar."""
        left, top, right, bottom = self.rects[box].tolist()
        return left, top, right, top + TITLE_HEIGHT if self.boxes[box].form == "open" else bottom


def touching(rects: Floats, area: Rect) -> Flags:
    left, top, right, bottom = area
    return (rects[:, 0] <= right) & (rects[:, 2] >= left) & (rects[:, 1] <= bottom) & (rects[:, 3] >= top)


def trimmed(segments: Floats, area: Rect) -> Floats:
    """Halve Béziers that are far larger than the area, and drop the halves that miss it."""
    longest = 2 * max(area[2] - area[0], area[3] - area[1])
    while (large := np.ptp(segments, axis=1).max(axis=1) > longest).any():
        halves = (_HALVES @ segments[large][:, None]).reshape(-1, 4, 2)
        near = touching(np.hstack([halves.min(axis=1), halves.max(axis=1)]), area)
        segments = np.concatenate([segments[~large], halves[near]])
    return segments


def points_along(segments: Floats, steps: int) -> Floats:
    """(n, steps + 1, 2): points on each Bézier, both ends included."""
    t = np.linspace(0, 1, steps + 1)[:, None]
    return np.hstack([(1 - t) ** 3, 3 * t * (1 - t) ** 2, 3 * t**2 * (1 - t), t**3]) @ segments
