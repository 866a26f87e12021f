"""From an outline to a picture: lay out each open scope by itself, innermost first, then nest them."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import cache
from types import MappingProxyType

import numpy as np

from tensorstep.drawing.captions import Measure, box_for, cell_for, elided, spec_text
from tensorstep.drawing.edge_labels import find_room
from tensorstep.drawing.layout_process import LayoutProcess
from tensorstep.drawing.level import Cell, Level, Wire
from tensorstep.drawing.look import DEFAULT_LOOK, Look
from tensorstep.drawing.picture import TITLE_HEIGHT, Box, Picture, Rect
from tensorstep.drawing.placement import Placement, place
from tensorstep.drawing.visible import Visible
from tensorstep.drawing.wiring import ScopeWiring, Wiring
from tensorstep.errors import TensorstepError
from tensorstep.graph.model import Port, TensorSpec
from tensorstep.graph.outline import Item, Outline

NONE_SEEN: Mapping[Port, TensorSpec] = MappingProxyType({})


def compose(
    outline: Outline,
    expanded: frozenset[str],
    measure: Measure,
    layouts: LayoutProcess,
    *,
    look: Look = DEFAULT_LOOK,
    real: Mapping[Port, TensorSpec] = NONE_SEEN,
    pinned: frozenset[int] = frozenset(),
    unwanted: Callable[[], bool] = lambda: False,
) -> Picture:
    """Blocks while Graphviz works. `unwanted` is asked between scopes, and gives up with an error."""
    measure = cache(measure)
    visible = Visible(outline, expanded, look.full, pinned)
    wiring = Wiring(visible)
    boxes = {item: box_for(item, outline, item in visible.members, measure) for item in visible.container}
    place_once = cache(place)
    placements: dict[Item, Placement] = {}
    for scope, members in reversed(visible.members.items()):
        if unwanted():
            raise TensorstepError("The layout was cancelled.")
        if members:
            cells = [
                placements[item].frame if item in placements else cell_for(boxes[item]) for item in members
            ]
            least_width = cell_for(boxes[scope]).width if scope in boxes else 0
            placements[scope] = place_once(_level(members, cells, wiring.scopes[scope]), least_width, layouts)
    return _nest(visible, wiring, boxes, placements, measure, real)


def _level(members: list[Item], cells: list[Cell], wiring: ScopeWiring) -> Level:
    index = {item: row for row, item in enumerate(members)}
    first_entry, first_exit = len(members), len(members) + len(wiring.entries)
    wires = []
    for piece in wiring.pieces:
        tail = (index[piece.tail], piece.tail_port) if piece.tail else (first_entry + piece.tail_port, -1)
        head = (index[piece.head], piece.head_port) if piece.head else (first_exit + piece.head_port, -1)
        wires.append(Wire(*tail, *head))
    return Level(tuple(cells), len(wiring.entries), len(wiring.exits), tuple(wires))


def _nest(
    visible: Visible,
    wiring: Wiring,
    boxes: dict[Item, Box],
    placements: dict[Item, Placement],
    measure: Measure,
    real: Mapping[Port, TensorSpec],
) -> Picture:
    outline = visible.outline
    index = {item: row for row, item in enumerate(boxes)}
    rects = np.zeros((len(boxes), 4))
    segments, arrows = [np.zeros((0, 4, 2))], [np.zeros((0, 3, 2))]
    segment_edge, arrow_edge = [np.zeros(0, np.intp)], [np.zeros(0, np.intp)]
    dashed: list[bool] = []
    labels: list[str] = []
    label_rects: list[Rect] = []
    label_edge: list[int] = []
    first_edge: dict[Item, int] = {}
    find_room_once = cache(find_room)
    for scope, placement in reversed(placements.items()):
        # The root has no title bar.
        x, y = rects[index[scope], :2].tolist() if scope in index else (0.0, -TITLE_HEIGHT)
        rects[[index[item] for item in visible.members[scope]]] = placement.rects + np.array([x, y, x, y])
        first_edge[scope] = len(dashed)
        segments.append(placement.segments + np.array([x, y]))
        segment_edge.append(placement.segment_wire + len(dashed))
        arrows.append(placement.arrows + np.array([x, y]))
        arrow_edge.append(placement.arrow_wire + len(dashed))
        dashed += [piece.dashed for piece in wiring.scopes[scope].pieces]
        texts = _edge_texts(wiring.scopes[scope], outline, measure, real)
        widths = tuple((wire, width) for wire, (_, width) in texts.items())
        for wire, (left, top, right, bottom) in find_room_once(placement, widths):
            label_edge.append(first_edge[scope] + wire)
            labels.append(texts[wire][0])
            label_rects.append((left + x, top + y, right + x, bottom + y))

    routes: dict[tuple[int, int], list[int]] = {}
    for link, route in wiring.routes.items():
        edges = routes.setdefault((index[link.source], index[link.target]), [])
        edges += [first_edge[scope] + piece for scope, piece in route]
    box_of_node = np.full(len(outline.nodes), -1, np.intp)
    for stand_ins in (visible.unit_of, visible.hidden):
        box_of_node[list(stand_ins)] = [index.get(item, -1) for item in stand_ins.values()]
    frame = placements[outline.root].frame if placements else Cell(0, TITLE_HEIGHT)
    return Picture(
        bounds=(0, 0, frame.width, frame.height - TITLE_HEIGHT),
        boxes=list(boxes.values()),
        rects=rects,
        depths=np.array([wiring.depth[item] for item in boxes], np.intp),
        segments=np.concatenate(segments),
        segment_edge=np.concatenate(segment_edge),
        arrows=np.concatenate(arrows),
        arrow_edge=np.concatenate(arrow_edge),
        dashed=np.array(dashed, bool),
        labels=labels,
        label_rects=np.array(label_rects).reshape(-1, 4),
        label_edge=label_edge,
        routes=routes,
        box_of_key={item.key: row for item, row in index.items()},
        box_of_node=box_of_node,
        hidden=frozenset(visible.hidden),
    )


def _edge_texts(
    wiring: ScopeWiring, outline: Outline, measure: Measure, real: Mapping[Port, TensorSpec]
) -> dict[int, tuple[str, float]]:
    """Each op's output once, by wire. Inputs and weights have theirs written on them."""
    wires: dict[Port, int] = {}
    for wire, tensor in wiring.tensors.items():
        if tensor is not None:
            wires.setdefault(tensor, wire)
    texts = {}
    for tensor, wire in wires.items():
        node = outline.nodes[tensor.node]
        if node.kind == "op" and tensor.slot < len(node.outputs):
            text = spec_text(real.get(tensor) or node.outputs[tensor.slot])
            if text:
                texts[wire] = elided(text, "detail", measure)
    return texts
