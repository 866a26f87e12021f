"""Make room for edge labels by growing the cells that the edges leave.

Graphviz's own edge labels double the ranks, which made large levels twenty times slower.
"""

from __future__ import annotations

from itertools import accumulate
from typing import NamedTuple

from tensorstep.drawing.level import Cell, Level, Point, Wire, bend, straight

MOST_LABELS = 4
"""Per cell. The labels of more outputs would push everything else out of view."""
_BARE_WIDTH = 14.0
_FAN_HEIGHT = 22.0
_SHALLOW = 24.0


class Apron(NamedTuple):
    """The band below a cell in which its outputs run side by side, each through its label."""

    cell: Cell
    lanes: dict[tuple[int, int], int]
    """By port and lane of a wire, its outlet on the grown cell."""
    grown: Cell
    label_height: float

    def centre(self, grown_centre: Point) -> Point:
        return grown_centre[0], grown_centre[1] - (self.grown.height - self.cell.height) / 2

    def lead(self, wire: Wire, centre: Point, end: Point) -> list[Point]:
        """The spline from the cell to the lower end of the wire's lane, without that last point."""
        x, y = self.cell.anchor(centre, wire.tail_port, leaving=True)
        if wire.tail_port < 0:
            reach = max(self.cell.width / 2 - self.cell.corner, 0)
            x += (end[0] - x) / self.grown.width * 2 * reach
        if abs(x - end[0]) < 0.01:
            return [(x, y), *straight((x, y), end)][:-1]
        top = end[0], end[1] - self.label_height
        return [(x, y), *bend((x, y), top), *straight(top, end)][:-1]


def with_aprons(level: Level) -> tuple[Level, dict[int, Apron]]:
    """The level that an engine is to lay out, and by cell the aprons in it."""
    leaving: dict[int, list[Wire]] = {wire.tail: [] for wire in level.wires if wire.label}
    for wire in level.wires:
        if wire.tail in leaving:
            leaving[wire.tail].append(wire)
    aprons = {
        index: _apron(level.cells[index], wires)
        for index, wires in leaving.items()
        if sum(bool(wire.label) for wire in wires) <= MOST_LABELS
    }
    cells = [aprons[index].grown if index in aprons else cell for index, cell in enumerate(level.cells)]
    wires = []
    for wire in level.wires:
        if wire.tail in aprons:
            wire = wire._replace(tail_port=aprons[wire.tail].lanes[wire.tail_port, wire.lane])
        if wire.head in aprons and cells[wire.head].inlets and wire.head_port < 0:
            wire = wire._replace(head_port=0)
        wires.append(wire)
    return level._replace(cells=tuple(cells), wires=tuple(wires)), aprons


def _apron(cell: Cell, wires: list[Wire]) -> Apron:
    keys = sorted({(wire.tail_port, wire.lane) for wire in wires})
    rooms = {(wire.tail_port, wire.lane): wire.label for wire in wires if wire.label}
    widths = [rooms[key][0] if key in rooms else _BARE_WIDTH for key in keys]
    label_height = max(height for _, height in rooms.values())
    middles = [right - each / 2 for right, each in zip(accumulate(widths), widths)]
    # A lone label marks the main flow, which then runs straight on.
    axis = middles[keys.index(min(rooms))] if len(rooms) == 1 else sum(widths) / 2
    width = max(cell.width, 2 * axis, 2 * (sum(widths) - axis))
    fan = _FAN_HEIGHT if len(keys) > 1 or len(cell.outlets) > 2 else 0
    inlets = tuple(inlet + (width - cell.width) / 2 for inlet in cell.inlets)
    # Edges aim at the middle of what is laid out, and would reach a deep apron instead of its cell.
    if not inlets and fan + label_height > _SHALLOW:
        inlets = (width / 2,)
    grown = Cell(
        width,
        cell.height + fan + label_height,
        cell.corner,
        inlets,
        tuple(width / 2 + middle - axis for middle in middles),
    )
    return Apron(cell, {key: index for index, key in enumerate(keys)}, grown, label_height)
