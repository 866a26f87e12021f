"""The inside of one open scope as bare sizes and connections, so that repeated blocks compare equal."""

from __future__ import annotations

from typing import NamedTuple

NODE_GAP = 22.0
RANK_GAP = 36.0
TERMINAL_SIZE = 2.0

Point = tuple[float, float]


class Cell(NamedTuple):
    width: float
    height: float
    corner: float = 0.0
    """How far from its corners an edge must end to touch the drawn outline."""
    inlets: tuple[float, ...] = ()
    """For an open scope, where nets cross its top border, measured from its left."""
    outlets: tuple[float, ...] = ()


class Wire(NamedTuple):
    """Ends index `Level.all_cells`. A port indexes the cell's outlets or inlets; -1 is anywhere on it."""

    tail: int
    tail_port: int
    head: int
    head_port: int


class Level(NamedTuple):
    cells: tuple[Cell, ...]
    entries: int
    """How many terminals lie above all cells: one for each net that enters the scope."""
    exits: int
    wires: tuple[Wire, ...]

    @property
    def all_cells(self) -> tuple[Cell, ...]:
        """The cells, then the entries, then the exits."""
        return self.cells + (Cell(TERMINAL_SIZE, TERMINAL_SIZE),) * (self.entries + self.exits)


class Arrangement(NamedTuple):
    """A layout engine's answer, with y downwards."""

    centres: list[Point]
    splines: list[list[Point]]
    """Per wire, the 3n+1 control points of n cubic Béziers; empty where the engine found no route."""
