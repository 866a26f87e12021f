"""One measure of every layer at every step, in bounded memory: a cell keeps the worst of its stretch of steps."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from tensorstep.graph.model import Program
from tensorstep.queries.curves import STATISTICS
from tensorstep.queries.layers import Pick, layers_of, matrices_of, outputs_of
from tensorstep.recording.recording import Recording
from tensorstep.wire.events import Place

_MOST_COLUMNS = 512
_MOST_CELLS = 1 << 19
_SECONDS_PER_TURN = 0.1
_STEPS_PER_BLOCK_READ = 20
"""Reading this many steps one by one costs about as much as reading a block."""
_HIGH, _LOW, _FAULT = range(3)
_INF, _NAN = 1.0, 2.0
_NOWHERE = np.iinfo(np.int64).max
_SLOT_BITS = 12


class Measure(NamedTuple):
    meaning: str
    pick: Pick
    value: Callable[[np.ndarray], np.ndarray]
    log: bool = True
    """Otherwise it is a percentage."""
    low_is_bad: bool = False


MEASURES = {
    "Gradient size": Measure(
        "Mean magnitude of the gradients of each layer's weights",
        lambda layer: matrices_of(layer.gradients), STATISTICS["Mean magnitude"], low_is_bad=True,
    ),
    "Update ratio": Measure(
        "How far a step moved each layer's weights, relative to their size",
        lambda layer: matrices_of(layer.weights), STATISTICS["Update ratio"], low_is_bad=True,
    ),
    "Share of zeros": Measure(
        "Zeros among each layer's activations", outputs_of, STATISTICS["% of zeros"], log=False
    ),
    "Largest magnitude": Measure(
        "The largest magnitude among each layer's results and weights",
        lambda layer: layer.ops + layer.weights, STATISTICS["Largest magnitude"],
    ),
}  # fmt: skip


class Picture(NamedTuple):
    """Rows are layers and columns are steps, several to a cell where there is no room for all."""

    measure: Measure
    names: list[str]
    layers_per_row: int
    steps_per_column: int
    values: np.ndarray
    """NaN and Inf where a tensor held them."""
    places: np.ndarray

    @property
    def filled(self) -> np.ndarray:
        return self.places != _NOWHERE

    def place(self, row: int, column: int) -> Place | None:
        """The tensor that gave this cell its value."""
        packed = int(self.places[row, column])
        step, port = divmod(packed, 1 << 32)
        return None if packed == _NOWHERE else Place(step, *divmod(port, 1 << _SLOT_BITS))


class LayerMap:
    """Rows may be taken in twice without harm, since only extremes are kept."""

    def __init__(self, measure: Measure) -> None:
        self.measure = measure
        self._row_of = np.zeros(0, np.int64)
        self._lay_out(Program())

    def _lay_out(self, program: Program) -> None:
        nodes = program.nodes[:]
        layers = [layer for layer in layers_of(program, nodes) if self.measure.pick(layer)]
        self._names = [layer.name for layer in layers]
        self._row_of = np.full(len(nodes), -1, np.int64)
        for row, layer in enumerate(layers):
            self._row_of[[node.id for node in self.measure.pick(layer)]] = row
        columns = 2 * max(min(_MOST_COLUMNS, _MOST_CELLS // max(len(layers), 1)) // 2, 1)
        self._scores = np.full((3, len(layers), columns), -np.inf)
        self._places = np.full(self._scores.shape, _NOWHERE)
        self._stretch, self._last_step = 1, 0
        self._read_up_to = self._block_count = 0
        self._blocks: Iterator[np.ndarray] | None = None

    def catch_up(self, recording: Recording, last_step: int) -> bool:
        """Take in new rows, up to the run's last step, for a moment. True if that was all of them."""
        if len(recording.program.nodes) != len(self._row_of):
            self._lay_out(recording.program)
        if not self._names:
            return True
        self._blocks = self._blocks or self._unread(recording, last_step)
        deadline = time.monotonic() + _SECONDS_PER_TURN
        for rows in self._blocks:
            self._take(rows)
            if time.monotonic() > deadline:
                return False
        self._blocks = None
        return self._read_up_to >= last_step

    def picture(self, most_rows: int, most_columns: int) -> Picture:
        columns = self._last_step // self._stretch + 1
        down, across = max(-(-len(self._names) // most_rows), 1), -(-columns // most_columns)
        scores, places = _pooled(self._scores[..., :columns], self._places[..., :columns], 1, down)
        scores, places = _pooled(scores, places, 2, across)
        high, low, fault = scores[_HIGH], -scores[_LOW], scores[_FAULT]
        plane = np.full(high.shape, _HIGH)
        usual = high[np.isfinite(high) & (high > 0)]
        if self.measure.low_is_bad and usual.size:
            # Of a cell's two extremes, the worse is the one more decades away from what is usual.
            with np.errstate(all="ignore"):
                plane[np.log(low) + np.log(high) < 2 * np.log(np.median(usual))] = _LOW
        values = np.where(plane == _LOW, low, high)
        values[fault == _INF], values[fault == _NAN], plane[fault > 0] = np.inf, np.nan, _FAULT
        chosen = np.take_along_axis(places, plane[None], 0)[0]
        return Picture(self.measure, self._names, down, self._stretch * across, values, chosen)

    def _unread(self, recording: Recording, last_step: int) -> Iterator[np.ndarray]:
        """Step by step where that is quicker than reading the whole record again."""
        if last_step - self._read_up_to < self._block_count * _STEPS_PER_BLOCK_READ:
            yield from map(recording.rows_at, range(self._read_up_to, last_step + 1))
        else:
            self._block_count = 0
            for rows in recording.row_blocks():
                self._block_count += 1
                yield rows
        self._read_up_to = last_step

    def _take(self, rows: np.ndarray) -> None:
        known = rows["node"] < len(self._row_of)
        rows = rows.compress(
            known & (self._row_of.take(rows["node"], mode="clip") >= 0) & (rows["step"] >= 0)
        )
        steps, nodes = rows["step"].astype(np.int64), rows["node"].astype(np.int64)
        self._last_step = int(steps.max(initial=self._last_step))
        columns = self._scores.shape[2]
        while self._last_step >= columns * self._stretch:
            half = columns // 2
            self._scores[..., :half], self._places[..., :half] = _pooled(self._scores, self._places, 2, 2)
            self._scores[..., half:], self._places[..., half:] = -np.inf, _NOWHERE
            self._stretch *= 2
        cells = self._row_of[nodes] * columns + steps // self._stretch
        places = steps << 32 | nodes << _SLOT_BITS | np.where(rows["slot"] >> _SLOT_BITS, 0, rows["slot"])
        values = self.measure.value(rows)
        faults = np.select([rows["nan"] > 0, rows["posinf"] + rows["neginf"] > 0], [_NAN, _INF], np.nan)
        for plane, scores in ((_HIGH, values), (_LOW, -values), (_FAULT, faults)):
            there = ~np.isnan(scores)
            self._keep_highest(plane, cells[there], scores[there], places[there])

    def _keep_highest(self, plane: int, cells: np.ndarray, scores: np.ndarray, places: np.ndarray) -> None:
        """Among equals, the earliest."""
        best, where = self._scores[plane].reshape(-1), self._places[plane].reshape(-1)
        where[cells[scores > best[cells]]] = _NOWHERE
        np.maximum.at(best, cells, scores)
        won = scores == best[cells]
        np.minimum.at(where, cells[won], places[won])


def _pooled(scores: np.ndarray, places: np.ndarray, axis: int, size: int) -> tuple[np.ndarray, np.ndarray]:
    """The highest score of every `size` along an axis, and its earliest place."""
    if size == 1:
        return scores, places
    positions = np.arange(scores.shape[axis])
    best = np.maximum.reduceat(scores, positions[::size], axis)
    winners = np.where(scores == best.take(positions // size, axis), places, _NOWHERE)
    return best, np.minimum.reduceat(winners, positions[::size], axis)
