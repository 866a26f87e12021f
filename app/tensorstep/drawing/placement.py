"""Lay out one level and frame it, with every wire ending exactly on its cell, port or border."""

from __future__ import annotations

from dataclasses import dataclass, replace
from itertools import chain

import numpy as np

from tensorstep.drawing.dot import arrange_with_dot
from tensorstep.drawing.label_bands import with_label_bands
from tensorstep.drawing.layered import arrange_in_layers
from tensorstep.drawing.layout_process import LayoutProcess
from tensorstep.drawing.level import LAYER_GAP, Cell, Level, Point, Size, Wire, bend, straight
from tensorstep.drawing.picture import TITLE_HEIGHT, Floats, Ints

PADDING = 16.0
ARROW_LENGTH = 7.0
ARROW_HALF_WIDTH = 3.2
# Beyond this many cells and wires, Graphviz would only run into its timeout.
DOT_LIMIT = 4000


@dataclass(frozen=True, eq=False)
class Placement:
    """Coordinates start at the frame's top left corner. Arrays are shaped as in `Picture`."""

    frame: Cell
    rects: Floats
    segments: Floats
    segment_wire: Ints
    arrows: Floats
    arrow_wire: Ints
    labels: dict[int, Point]


def place(level: Level, least_width: float, sideways: bool, layouts: LayoutProcess | None) -> Placement:
    if not sideways:
        return _place_downwards(level, (least_width, 0), (0, TITLE_HEIGHT), layouts)
    mirrored = _place_downwards(level.turned(), (0, least_width), (TITLE_HEIGHT, 0), layouts)
    return replace(
        mirrored,
        frame=mirrored.frame.turned(),
        rects=mirrored.rects[:, [1, 0, 3, 2]],
        segments=mirrored.segments[..., ::-1],
        arrows=mirrored.arrows[..., ::-1],
        labels={wire: (y, x) for wire, (x, y) in mirrored.labels.items()},
    )


def _place_downwards(level: Level, least: Size, title: Size, layouts: LayoutProcess | None) -> Placement:
    """`title` is the room that the title bar takes on the left and at the top."""
    cells, count = level.all_cells, len(level.cells)
    grown, bands = with_label_bands(level)
    worthwhile = len(cells) > 1 and len(cells) + len(level.wires) <= DOT_LIMIT
    spots, splines = (worthwhile and layouts and arrange_with_dot(grown, layouts)) or arrange_in_layers(grown)
    centres = [bands[index].centre(spot) if index in bands else spot for index, spot in enumerate(spots)]
    labels: dict[int, Point] = {}
    grown_cells = grown.all_cells
    for index, (wire, spline) in enumerate(zip(level.wires, splines)):
        spline = spline if len(spline) >= 4 and len(spline) % 3 == 1 else []
        start = _end(grown_cells[wire.tail], spots[wire.tail], grown.wires[index].tail_port, spline, True)
        end = _end(cells[wire.head], centres[wire.head], wire.head_port, spline, False)
        if wire.tail >= count:
            start = spots[wire.tail]
        if wire.head >= count:
            end = spots[wire.head]
        splines[index] = _snap(wire, spline, start, end, count) if spline else [start, *bend(start, end)]
        if wire.tail in bands:
            splines[index][:0] = bands[wire.tail].lead(wire, centres[wire.tail], start)
            if wire.label:
                labels[index] = start[0], start[1] - bands[wire.tail].label_height / 2

    middles = np.array([*centres, *labels.values()])
    halves = np.array([*(cell[:2] for cell in cells), *(level.wires[wire].label for wire in labels)]) / 2
    rects = np.hstack([middles - halves, middles + halves])
    extent = np.vstack([rects.reshape(-1, 2), np.array([*chain.from_iterable(splines)]).reshape(-1, 2)])
    (left, top), (right, bottom) = extent.min(axis=0).tolist(), extent.max(axis=0).tolist()
    left, right = _stretched(left - PADDING - title[0], right + PADDING, least[0])
    # The gap between terminals and cells already serves as padding.
    top -= title[1] + (-4 if level.entries else PADDING)
    top, bottom = _stretched(top, bottom + (0 if level.exits else PADDING), least[1])

    segments: list[list[Point]] = []
    owners, arrows, arrow_wire = [], [], []
    for index, (wire, spline) in enumerate(zip(level.wires, splines)):
        if wire.tail >= count:
            start = (spline[0][0], top + (title[1] if wire.arrow == "tail" else 0))
            spline = [start, *straight(start, spline[0]), *spline[1:]]
        if wire.head >= count:
            spline = spline + straight(spline[-1], (spline[-1][0], bottom))
        if wire.arrow != "none":
            arrows.append(_arrow(spline if wire.arrow == "head" else [(spline[0][0], bottom), spline[0]]))
            arrow_wire.append(index)
        segments += [spline[start : start + 4] for start in range(0, len(spline) - 1, 3)]
        owners += [index] * (len(spline) // 3)

    ports = tuple(round(x - left, 2) for x, _ in centres[count:])
    size, origin = (round(right - left, 2), round(bottom - top, 2)), np.array([left, top])
    return Placement(
        Cell(*size, 10, ports[: level.entries], ports[level.entries :]),
        rects[:count] - np.tile(origin, 2),
        np.array(segments).reshape(-1, 4, 2) - origin,
        np.array(owners, dtype=np.intp),
        np.array(arrows).reshape(-1, 3, 2) - origin,
        np.array(arrow_wire, dtype=np.intp),
        {wire: (x - left, y - top) for wire, (x, y) in labels.items()},
    )


def _stretched(low: float, high: float, least: float) -> tuple[float, float]:
    more = max(least - (high - low), 0) / 2
    return low - more, high + more


def _end(cell: Cell, centre: Point, port: int, spline: list[Point], leaving: bool) -> Point:
    if spline and port < 0:
        return _on_outline(spline[0 if leaving else -1], cell, centre)
    return cell.anchor(centre, port, leaving)


def _snap(wire: Wire, spline: list[Point], start: Point, end: Point, count: int) -> list[Point]:
    second, last_but_one = _follow(spline[1], spline[0], start), _follow(spline[-2], spline[-1], end)
    # A net runs straight through a border, so both halves meet it at a right angle.
    if wire.tail >= count:
        second = (start[0], max(second[1], start[1] + LAYER_GAP / 2))
    if wire.head >= count:
        last_but_one = (end[0], min(last_but_one[1], end[1] - LAYER_GAP / 2))
    # An arrow that came in at a slant would lie across the next port.
    elif wire.head_port >= 0:
        last_but_one = (end[0], min(last_but_one[1], end[1] - 1.5 * ARROW_LENGTH))
    return [start, second, *spline[2:-2], last_but_one, end]


def _on_outline(point: Point, cell: Cell, centre: Point) -> Point:
    half_width, half_height = cell.width / 2, cell.height / 2
    x, y = point[0] - centre[0], point[1] - centre[1]
    if half_height - abs(y) <= half_width - abs(x):
        reach = max(half_width - cell.corner, 0)
        x, y = min(max(x, -reach), reach), half_height if y > 0 else -half_height
    else:
        reach = max(half_height - cell.corner, 0)
        x, y = half_width if x > 0 else -half_width, min(max(y, -reach), reach)
    return centre[0] + x, centre[1] + y


def _follow(control: Point, old: Point, new: Point) -> Point:
    return control[0] + new[0] - old[0], control[1] + new[1] - old[1]


def _arrow(spline: list[Point]) -> list[Point]:
    tip = complex(*spline[-1])
    behind = (tip - complex(*point) for point in reversed(spline[-4:-1]))
    heading = next((step / abs(step) for step in behind if abs(step) > 2), 1j)
    corners = (tip - heading * complex(ARROW_LENGTH, side * ARROW_HALF_WIDTH) for side in (1, -1))
    return [spline[-1], *((corner.real, corner.imag) for corner in corners)]
