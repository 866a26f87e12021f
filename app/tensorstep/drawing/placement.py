"""Lay out one level and frame it, with every wire ending exactly on its cell, port or border."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from tensorstep.drawing.dot import arrange_with_dot
from tensorstep.drawing.layered import arrange_in_layers
from tensorstep.drawing.layout_process import LayoutProcess
from tensorstep.drawing.level import RANK_GAP, Cell, Level, Point, Wire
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


def place(level: Level, least_width: float, layouts: LayoutProcess) -> Placement:
    cells, count = level.all_cells, len(level.cells)
    worthwhile = len(cells) > 1 and len(cells) + len(level.wires) <= DOT_LIMIT
    centres, splines = (worthwhile and arrange_with_dot(level, layouts)) or arrange_in_layers(level)
    splines = [_snap(wire, spline, cells, centres, count) for wire, spline in zip(level.wires, splines)]

    halves = np.array([cell[:2] for cell in cells]) / 2
    rects = np.hstack([np.array(centres) - halves, np.array(centres) + halves])
    extent = np.vstack([rects.reshape(-1, 2), *(np.array(spline) for spline in splines)])
    (left, top), (right, bottom) = extent.min(axis=0).tolist(), extent.max(axis=0).tolist()
    width = max(right - left + 2 * PADDING, least_width)
    left -= (width - (right - left)) / 2
    # The gap between terminals and cells already serves as padding.
    top -= TITLE_HEIGHT + (-4 if level.entries else PADDING)
    bottom += 0 if level.exits else PADDING

    segments: list[list[Point]] = []
    owners, arrows, arrow_wire = [], [], []
    for index, (wire, spline) in enumerate(zip(level.wires, splines)):
        if wire.tail >= count:
            spline = _line((spline[0][0], top), spline[0])[:3] + spline
        if wire.head >= count:
            spline = spline + _line(spline[-1], (spline[-1][0], bottom))[1:]
        elif wire.head_port < 0:
            arrows.append(_arrow(spline))
            arrow_wire.append(index)
        segments += [spline[start : start + 4] for start in range(0, len(spline) - 1, 3)]
        owners += [index] * (len(spline) // 3)

    ports = tuple(round(x - left, 2) for x, _ in centres[count:])
    origin = np.array([left, top])
    return Placement(
        Cell(round(width, 2), round(bottom - top, 2), 10, ports[: level.entries], ports[level.entries :]),
        rects[:count] - np.tile(origin, 2),
        np.array(segments).reshape(-1, 4, 2) - origin,
        np.array(owners, dtype=np.intp),
        np.array(arrows).reshape(-1, 3, 2) - origin,
        np.array(arrow_wire, dtype=np.intp),
    )


def _snap(
    wire: Wire, spline: list[Point], cells: tuple[Cell, ...], centres: list[Point], count: int
) -> list[Point]:
    routed = len(spline) >= 4 and len(spline) % 3 == 1
    ends = []
    for index, port, side in ((wire.tail, wire.tail_port, 1), (wire.head, wire.head_port, -1)):
        cell, (x, y) = cells[index], centres[index]
        if index >= count:
            ends.append((x, y))
        elif port >= 0:
            along = (cell.outlets if side > 0 else cell.inlets)[port]
            ends.append((x - cell.width / 2 + along, y + side * cell.height / 2))
        elif routed:
            ends.append(_on_outline(spline[0 if side > 0 else -1], cell, (x, y)))
        else:
            ends.append((x, y + side * cell.height / 2))
    start, end = ends
    if not routed:
        bend = max(RANK_GAP / 2, min(abs(end[1] - start[1]) / 2, 3 * RANK_GAP))
        return [start, (start[0], start[1] + bend), (end[0], end[1] - bend), end]
    second, last_but_one = _follow(spline[1], spline[0], start), _follow(spline[-2], spline[-1], end)
    # A net runs straight through a border, so both halves meet it at a right angle.
    if wire.tail >= count:
        second = (start[0], max(second[1], start[1] + RANK_GAP / 2))
    if wire.head >= count:
        last_but_one = (end[0], min(last_but_one[1], end[1] - RANK_GAP / 2))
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


def _line(start: Point, end: Point) -> list[Point]:
    return [start, start, end, end]


def _arrow(spline: list[Point]) -> list[Point]:
    tip = complex(*spline[-1])
    behind = (tip - complex(*point) for point in reversed(spline[-4:-1]))
    heading = next((step / abs(step) for step in behind if abs(step) > 2), 1j)
    corners = (tip - heading * complex(ARROW_LENGTH, side * ARROW_HALF_WIDTH) for side in (1, -1))
    return [spline[-1], *((corner.real, corner.imag) for corner in corners)]
