"""Make room for edge labels by growing the cells that the edges leave.

Graphviz's own edge labels double the layers, which made large levels twenty times slower.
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


class LabelBand(NamedTuple):
    """The band below a cell in which its outputs run side by side, each through its label."""

    cell: Cell
    nets: dict[tuple[int, int], int]
    """By port and net of a wire, its outlet on the grown cell."""
    grown: Cell
    label_height: float

    def centre(self, grown_centre: Point) -> Point:
        return grown_centre[0], grown_centre[1] - (self.grown.height - self.cell.height) / 2

    def lead(self, wire: Wire, centre: Point, end: Point) -> list[Point]:
        """The spline from the cell to the lower end of the wire's net, without that last point."""
        x, y = self.cell.anchor(centre, wire.tail_port, leaving=True)
        if wire.tail_port < 0:
            reach = max(self.cell.width / 2 - self.cell.corner, 0)
            x += (end[0] - x) / self.grown.width * 2 * reach
        if abs(x - end[0]) < 0.01:
            return [(x, y), *straight((x, y), end)][:-1]
        top = end[0], end[1] - self.label_height
        return [(x, y), *bend((x, y), top), *straight(top, end)][:-1]


def with_label_bands(level: Level) -> tuple[Level, dict[int, LabelBand]]:
    """The level that an engine is to lay out, and by cell the bands in it."""
    leaving: dict[int, list[Wire]] = {wire.tail: [] for wire in level.wires if wire.label}
    for wire in level.wires:
        if wire.tail in leaving:
            leaving[wire.tail].append(wire)
    bands = {
        index: _band(level.cells[index], wires)
        for index, wires in leaving.items()
        if sum(bool(wire.label) for wire in wires) <= MOST_LABELS
    }
    cells = [bands[index].grown if index in bands else cell for index, cell in enumerate(level.cells)]
    wires = []
    for wire in level.wires:
        if wire.tail in bands:
            wire = wire._replace(tail_port=bands[wire.tail].nets[wire.tail_port, wire.net])
        if wire.head in bands and cells[wire.head].inlets and wire.head_port < 0:
            wire = wire._replace(head_port=0)
        wires.append(wire)
    return level._replace(cells=tuple(cells), wires=tuple(wires)), bands


def _band(cell: Cell, wires: list[Wire]) -> LabelBand:
    keys = sorted({(wire.tail_port, wire.net) for wire in wires})
    rooms = {(wire.tail_port, wire.net): wire.label for wire in wires if wire.label}
    widths = [rooms[key][0] if key in rooms else _BARE_WIDTH for key in keys]
    label_height = max(height for _, height in rooms.values())
    middles = [right - each / 2 for right, each in zip(accumulate(widths), widths)]
    # A lone label marks the main flow, which then runs straight on.
    axis = middles[keys.index(min(rooms))] if len(rooms) == 1 else sum(widths) / 2
    width = max(cell.width, 2 * axis, 2 * (sum(widths) - axis))
    fan = _FAN_HEIGHT if len(keys) > 1 or len(cell.outlets) > 2 else 0
    inlets = tuple(inlet + (width - cell.width) / 2 for inlet in cell.inlets)
    # Edges aim at the middle of what is laid out, and would reach a deep band instead of its cell.
    if not inlets and fan + label_height > _SHALLOW:
        inlets = (width / 2,)
    grown = Cell(
        width,
        cell.height + fan + label_height,
        cell.corner,
        inlets,
        tuple(width / 2 + middle - axis for middle in middles),
    )
    return LabelBand(cell, {key: index for index, key in enumerate(keys)}, grown, label_height)
