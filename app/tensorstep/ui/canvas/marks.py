"""What is highlighted, by node and by box."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from tensorstep.drawing.picture import Flags, Floats, Ints, Picture
from tensorstep.queries.colour_scale import Shading
from tensorstep.ui.canvas.groups import Bands, Nodes


@dataclass(frozen=True)
class Marks:
    current: int | None = None
    hits: frozenset[int] = frozenset()
    origin: int | None = None
    path: tuple[int, ...] = ()
    """The chain of nodes from the origin to the harm."""
    matches: frozenset[int] = frozenset()
    shading: Shading | None = None
    traced: frozenset[int] | None = None
    """The nodes that stay lit while the rest is dimmed."""
    groups: tuple[Nodes, ...] = ()
    """Each is outlined as one."""
    chosen_group: Nodes = ()


class BoxMarks:
    """Marks as indices of one picture's boxes and edges. A scope takes the marks of what it hides."""

    def __init__(self, picture: Picture) -> None:
        self._picture = picture
        self._marks = Marks()
        nothing: Ints = np.zeros(0, np.intp)
        self.current = self.hits = self.origin = self.matches = self.path = self.path_edges = nothing
        self.selected = self.selected_edges = nothing
        self.heat: Floats = np.full(len(picture.boxes), np.nan)
        """Per box, from 0 to 1. NaN where it has no value, as in every open scope."""
        self.shaded = False
        """Whether the graph is coloured by a statistic, so that a box without heat is to stay blank."""
        self.faulty = nothing
        """Boxes whose heat is 1 because a tensor holds NaN or Inf. They must look unlike any number."""
        self.worst: Ints = np.full(len(picture.boxes), -1, np.intp)
        """Per box, the node that gave it its heat, or -1."""
        self.dim_boxes: Flags | None = None
        self.dim_edges: Flags | None = None
        self.bands = Bands(picture)

    def mark(self, marks: Marks) -> None:
        """Only what changed is looked up again: during a run that is mostly the current op alone."""
        old, self._marks = self._marks, marks
        self.current = self._boxes(() if marks.current is None else (marks.current,))
        self.origin = self._boxes(() if marks.origin is None else (marks.origin,))
        if marks.hits is not old.hits:
            self.hits = self._boxes(marks.hits)
        if marks.matches is not old.matches:
            self.matches = self._boxes(marks.matches)
        if marks.shading is not old.shading:
            self._shade(marks.shading)
        if marks.traced is not old.traced:
            self._dim(marks.traced)
        if marks.groups is not old.groups:
            self.bands.show(marks.groups)
        if marks.chosen_group != old.chosen_group:
            self.bands.choose(marks.chosen_group)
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

    def _shade(self, shading: Shading | None) -> None:
        picture = self._picture
        self.shaded = shading is not None
        self.heat, self.worst = np.full_like(self.heat, np.nan), np.full_like(self.worst, -1)
        self.faulty = self.faulty[:0]
        if shading is None:
            return
        severity = shading.severity[: len(picture.box_of_node)]
        boxes = picture.box_of_node[: len(severity)]
        nodes = np.flatnonzero(~np.isnan(severity) & (boxes >= 0))
        nodes = nodes[~picture.is_open[boxes[nodes]]]
        nodes = nodes[np.argsort(-severity[nodes], kind="stable")]
        filled, first = np.unique(boxes[nodes], return_index=True)
        self.worst[filled] = nodes[first]
        self.heat[filled] = severity[nodes[first]].clip(0, 1)
        if shading.faults is not None:
            self.faulty = filled[shading.faults[nodes[first]] > 0]

    def _dim(self, traced: frozenset[int] | None) -> None:
        picture = self._picture
        if traced is None:
            self.dim_boxes = self.dim_edges = None
            return
        lit = np.zeros(len(picture.boxes), bool)
        lit[self._boxes(traced)] = True
        rows = np.arange(len(lit))
        for depth in range(picture.depths.max(initial=0), 1, -1):
            # A box lies in the last box before it that is one level further out.
            scopes = np.maximum.accumulate(np.where(picture.depths == depth - 1, rows, 0))
            lit[scopes[lit & (picture.depths == depth)]] = True
        ends = lit.tolist()
        routes = (edges for (tail, head), edges in picture.routes.items() if ends[tail] and ends[head])
        self.dim_boxes, self.dim_edges = ~lit, np.ones(len(picture.dashed), bool)
        self.dim_edges[[edge for edges in routes for edge in edges]] = False

    def _boxes(self, nodes: Collection[int]) -> Ints:
        box_of_node = self._picture.box_of_node
        ids = np.fromiter(nodes, np.intp, len(nodes))
        # A growing program can be marked beyond the outline that was drawn.
        boxes = box_of_node[ids[(ids >= 0) & (ids < len(box_of_node))]]
        shown = np.zeros(len(self._picture.boxes), bool)
        shown[boxes[boxes >= 0]] = True
        return np.flatnonzero(shown)
