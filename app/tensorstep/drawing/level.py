"""The inside of one open scope as bare sizes and connections, so that repeated blocks compare equal."""

from __future__ import annotations

import math
from typing import Literal, NamedTuple

NODE_GAP = 22.0
LAYER_GAP = 32.0
TERMINAL_SIZE = 2.0

Point = tuple[float, float]
Size = tuple[float, float]
ArrowEnd = Literal["head", "tail", "none"]


class Cell(NamedTuple):
    """A box to be placed: a node, or a scope whose own inside is already laid out."""

    width: float
    height: float
    corner: float = 0.0
    """How far from its corners an edge must end to touch the drawn outline."""
    inlets: tuple[float, ...] = ()
    """Where edges attach to a table or cross into an open scope, along the side that faces the flow."""
    outlets: tuple[float, ...] = ()

    def turned(self) -> Cell:
        return self._replace(width=self.height, height=self.width)

    def anchor(self, centre: Point, port: int, leaving: bool) -> Point:
        """Where a wire meets a port, or for -1 the middle of that side."""
        along = (self.outlets if leaving else self.inlets)[port] - self.width / 2 if port >= 0 else 0
        return centre[0] + along, centre[1] + (self.height if leaving else -self.height) / 2


class Wire(NamedTuple):
    """Ends index `Level.all_cells`. A port indexes the cell's outlets or inlets; -1 is anywhere on it."""

    tail: int
    tail_port: int
    head: int
    head_port: int
    arrow: ArrowEnd = "head"
    net: int = 0
    """Wires that leave a cell with the same tensor have the same net."""
    label: Size | None = None
    """Room to keep free around its start."""
    is_stub: bool = False


class Level(NamedTuple):
    """What a layout engine is given: the cells and wires inside one open scope."""

    cells: tuple[Cell, ...]
    entries: int
    """How many terminals lie above all cells: one for each net that enters the scope."""
    exits: int
    wires: tuple[Wire, ...]

    @property
    def all_cells(self) -> tuple[Cell, ...]:
        """The cells, then the entries, then the exits."""
        return self.cells + (Cell(TERMINAL_SIZE, TERMINAL_SIZE),) * (self.entries + self.exits)

    @property
    def layer_gap(self) -> float:
        """Edges between ports far apart run almost level, and need more room to bend."""
        widest = max(
            (cell.width for cell in self.cells if max(len(cell.inlets), len(cell.outlets)) > 1), default=0
        )
        return LAYER_GAP + min(widest / 12, LAYER_GAP)

    def turned(self) -> Level:
        """Mirrored in the diagonal. Engines lay out downwards, and mirroring that gives left to right."""
        return self._replace(
            cells=tuple(cell.turned() for cell in self.cells),
            wires=tuple(wire._replace(label=wire.label and wire.label[::-1]) for wire in self.wires),
        )


class Arrangement(NamedTuple):
    """A layout engine's answer, with y downwards."""

    centres: list[Point]
    splines: list[list[Point]]
    """Per wire, the 3n+1 control points of n cubic Béziers; empty where the engine found no route."""


def straight(start: Point, end: Point) -> list[Point]:
    """The three control points that continue a spline from `start`, or none if it is there already."""
    return [] if math.dist(start, end) < 0.01 else [start, end, end]


def bend(start: Point, end: Point) -> list[Point]:
    """Like `straight`, but leaving and arriving downwards."""
    drop = end[1] - start[1]
    reach = min(drop / 2, 3 * LAYER_GAP) if drop > 0 else LAYER_GAP
    return [(start[0], start[1] + reach), (end[0], end[1] - reach), end]
