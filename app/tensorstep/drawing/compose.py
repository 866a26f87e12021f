"""From an outline to a picture: lay out each open scope by itself, innermost first, then nest them."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import cache
from types import MappingProxyType

import numpy as np

from tensorstep.drawing.captions import Measure, box_for, cell_for, elided, stub_cell
from tensorstep.drawing.edge_labels import EdgeLabels
from tensorstep.drawing.layout_process import LayoutProcess
from tensorstep.drawing.level import Cell, Level, Wire
from tensorstep.drawing.look import DEFAULT_LOOK, Look
from tensorstep.drawing.picture import TITLE_HEIGHT, Box, Picture, Rect
from tensorstep.drawing.placement import Placement, place
from tensorstep.drawing.stubs import Stub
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
    layouts: LayoutProcess | None,
    *,
    look: Look = DEFAULT_LOOK,
    real: Mapping[Port, TensorSpec] = NONE_SEEN,
    pinned: frozenset[int] = frozenset(),
    unwanted: Callable[[], bool] = lambda: False,
) -> Picture:
    """Blocks while Graphviz works; without `layouts`, every scope gets the cheap layout.

    `unwanted` is asked between scopes, and gives up with an error.
    """
    measure, sideways = cache(measure), look.direction == "right"
    visible = Visible(outline, expanded, look, pinned)
    wiring = Wiring(visible)
    labels = EdgeLabels(outline.nodes, real, sideways, measure)
    boxes = {item: box_for(item, visible, measure) for item in visible.container}
    place_once = cache(place)
    placements: dict[Item, Placement] = {}
    for scope, members in reversed(visible.members.items()):
        if unwanted():
            raise TensorstepError("The layout was cancelled.")
        if members:
            cells = [
                placements[item].frame if item in placements else cell_for(boxes[item], sideways, measure)
                for item in members
            ]
            stubs = wiring.scopes[scope].stubs
            cells += [stub_cell(_stub_text(wiring.scopes[scope], each, measure)[1]) for each in stubs]
            least_width = cell_for(boxes[scope], sideways, measure).width if scope in boxes else 0
            level = _level([*members, *stubs.values()], cells, wiring.scopes[scope], labels)
            placements[scope] = place_once(level, least_width, sideways, layouts)
    return _nest(visible, wiring, boxes, placements, labels, sideways, measure)


def _stub_text(wiring: ScopeWiring, stub: Stub, measure: Measure) -> tuple[str, float]:
    names = [*wiring.names[wiring.stubs[stub]]]
    listed = ", ".join(names) if len(names) <= 2 else f"{names[0]} and {len(names) - 1} more"
    return elided(f"{'to' if stub.leaving else 'from'} {listed}", "detail", measure)


def _level(members: list[Item], cells: list[Cell], wiring: ScopeWiring, labels: EdgeLabels) -> Level:
    index = {item: row for row, item in enumerate(members)}
    first_entry, first_exit = len(members), len(members) + len(wiring.entries)
    rooms = {wire: labels.room(tensor) for wire, tensor in labels.tensors(wiring).items()}
    wires = []
    nets: dict[Port | None, int] = {}
    for wire, piece in enumerate(wiring.pieces):
        tail = (index[piece.tail], piece.tail_port) if piece.tail else (first_entry + piece.tail_port, -1)
        head = (index[piece.head], piece.head_port) if piece.head else (first_exit + piece.head_port, -1)
        net = nets.setdefault(wiring.tensors.get(wire), len(nets))
        wires.append(
            Wire(
                *tail,
                *head,
                piece.arrow,
                net,
                rooms.get(wire),
                piece.tail in wiring.names or piece.head in wiring.names,
            )
        )
    return Level(tuple(cells), len(wiring.entries), len(wiring.exits), tuple(wires))


def _nest(
    visible: Visible,
    wiring: Wiring,
    boxes: dict[Item, Box],
    placements: dict[Item, Placement],
    labels: EdgeLabels,
    sideways: bool,
    measure: Measure,
) -> Picture:
    outline = visible.outline
    index = {item: row for row, item in enumerate(boxes)}
    rects = np.zeros((len(boxes), 4))
    segments, arrows = [np.zeros((0, 4, 2))], [np.zeros((0, 3, 2))]
    segment_edge, arrow_edge = [np.zeros(0, np.intp)], [np.zeros(0, np.intp)]
    dashed: list[bool] = []
    texts: list[str] = []
    label_rects: list[Rect] = []
    label_edge: list[int] = []
    stubs: list[str] = []
    stub_rects: list[Rect] = []
    first_edge: dict[Item, int] = {}
    for scope, placement in reversed(placements.items()):
        # The root has no title bar.
        x, y = rects[index[scope], :2].tolist() if scope in index else (0.0, -TITLE_HEIGHT)
        members, placed = visible.members[scope], placement.rects + np.array([x, y, x, y])
        rects[[index[item] for item in members]] = placed[: len(members)]
        for stub, rect in zip(wiring.scopes[scope].stubs, placed[len(members) :].tolist()):
            stubs.append(_stub_text(wiring.scopes[scope], stub, measure)[0])
            stub_rects.append(rect)
        first_edge[scope] = len(dashed)
        segments.append(placement.segments + np.array([x, y]))
        segment_edge.append(placement.segment_wire + len(dashed))
        arrows.append(placement.arrows + np.array([x, y]))
        arrow_edge.append(placement.arrow_wire + len(dashed))
        dashed += [piece.dashed for piece in wiring.scopes[scope].pieces]
        tensors = labels.tensors(wiring.scopes[scope])
        for wire, (across, down) in placement.labels.items():
            for text, rect in labels.texts(tensors[wire], (x + across, y + down)):
                texts.append(text)
                label_rects.append(rect)
                label_edge.append(first_edge[scope] + wire)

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
        labels=texts,
        label_rects=np.array(label_rects).reshape(-1, 4),
        label_edge=label_edge,
        routes=routes,
        box_of_key={item.key: row for item, row in index.items()},
        box_of_node=box_of_node,
        hidden=frozenset(visible.hidden),
        stubs=stubs,
        stub_rects=np.array(stub_rects).reshape(-1, 4),
        sideways=sideways,
    )
