"""What is highlighted, by node and by box."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from tensorstep.drawing.picture import Ints, Picture


@dataclass(frozen=True)
class Marks:
    current: int | None = None
    hits: frozenset[int] = frozenset()
    origin: int | None = None
    path: tuple[int, ...] = ()
    """The chain of nodes from the origin to the harm."""
    matches: frozenset[int] = frozenset()


class Highlights:
    """Marks as indices of one picture's boxes and edges. A scope takes the marks of what it hides."""

    def __init__(self, picture: Picture) -> None:
        self._picture = picture
        self._marks = Marks()
        nothing: Ints = np.zeros(0, np.intp)
        self.current = self.hits = self.origin = self.matches = self.path = self.path_edges = nothing
        self.selected = self.selected_edges = nothing

    def mark(self, marks: Marks) -> None:
        """Only what changed is looked up again: during a run that is mostly the current op alone."""
        old, self._marks = self._marks, marks
        self.current = self._boxes(() if marks.current is None else (marks.current,))
        self.origin = self._boxes(() if marks.origin is None else (marks.origin,))
        if marks.hits is not old.hits:
            self.hits = self._boxes(marks.hits)
        if marks.matches is not old.matches:
            self.matches = self._boxes(marks.matches)
        if marks.path != old.path:
            picture = self._picture
            shown = [node for node in marks.path if 0 <= node < len(picture.box_of_node)]
            shown = [node for node in shown if node not in picture.hidden]
            self.path = self._boxes(shown)
            steps = pairwise(picture.box_of_node[shown].tolist())
            self.path_edges = np.array([e for step in steps for e in picture.routes.get(step, ())], np.intp)

    def select(self, boxes: list[int]) -> None:
        self.selected = np.array(boxes, np.intp)
        routes = self._picture.routes.items() if len(boxes) == 1 else ()
        self.selected_edges = np.array(
            [e for ends, edges in routes if boxes[0] in ends for e in edges], np.intp
        )

    def _boxes(self, nodes: Collection[int]) -> Ints:
        box_of_node = self._picture.box_of_node
        ids = np.fromiter(nodes, np.intp, len(nodes))
        # A growing program can be marked beyond the outline that was drawn.
        boxes = box_of_node[ids[(ids >= 0) & (ids < len(box_of_node))]]
        shown = np.zeros(len(self._picture.boxes), bool)
        shown[boxes[boxes >= 0]] = True
        return np.flatnonzero(shown)
