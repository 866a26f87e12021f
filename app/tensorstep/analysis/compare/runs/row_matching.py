"""Match the rows of two recordings and measure how far apart they are, a block at a time."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from tensorstep.analysis.compare.runs.node_pairing import Pairing
from tensorstep.queries.stats_difference import FAULTS, MAGNITUDES, SUM_TOLERANCE, apart
from tensorstep.recording.recording import Recording
from tensorstep.watch.mismatch import Precision, Tolerance
from tensorstep.wire.events import ROW

_DOUBLE_SUM_TOLERANCE = 1e-13
_WHOLE_ROW = np.dtype((np.void, ROW.itemsize))
_FIRST, _END = (ROW.fields[name][1] for name in ("size", "update_ratio"))  # type: ignore[index]
_BITS = np.dtype(
    {
        "names": ["bits"],
        "formats": [("<u8", (_END - _FIRST) // 8)],
        "offsets": [_FIRST],
        "itemsize": ROW.itemsize,
    }
)


class RowErrors(NamedTuple):
    """One entry for each pair of rows."""

    inexact: np.ndarray
    beyond: np.ndarray
    absolute: np.ndarray
    """The least by which some value differs. Infinite for another shape or dtype, or other NaN and Inf."""
    relative: np.ndarray


class Matcher:
    """Finds the row of run A that answers to each row of run B, and measures how far apart they are."""

    def __init__(self, a: Recording, b: Recording, rtol: float | None, atol: float | None, end: int) -> None:
        """Steps from `end` on are left out."""
        self.a, self.b, self.pairing = a, b, Pairing(a, b)
        self._rtol, self._atol, self.end = rtol, atol, end
        self.by_default = rtol is None and atol is None
        self._in_b = np.full(len(a.program.nodes) + 1, -1)
        self._in_b[list(self.pairing.in_b)] = list(self.pairing.in_b.values())
        self._numbers: dict[object, int] = {}
        self._specs = {a: np.zeros((0, 3), int), b: np.zeros((0, 3), int)}
        self._relative = np.array([self.tolerance(each).relative for each in Precision])
        ours, theirs = a.value_digests(), b.value_digests()
        left, right = self.match(ours, theirs)
        self.kept = theirs[right]
        """The places in B whose values both runs kept."""
        self.kept["digest"] = ours["digest"][left] != theirs["digest"][right]

    def tolerance(self, precision: Precision) -> Tolerance:
        return Tolerance(precision, self._rtol, self._atol)

    def match(self, ours: np.ndarray, theirs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The indices of A's rows and B's that are about the same tensor at the same time."""
        return _match(ours, self._in_b.take(ours["node"], mode="clip"), theirs)

    def kept_for(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For rows of B: whether both runs kept the values, and whether their bytes differ."""
        both, differ, kept = np.zeros(len(rows), bool), np.zeros(len(rows), bool), self.kept
        if len(rows):
            kept = kept[(kept["step"] >= rows["step"].min()) & (kept["step"] <= rows["step"].max())]
            left, right = _match(kept, kept["node"], rows)
            both[right], differ[right] = True, kept["digest"][left]
        return both, differ

    def stretches(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """The matching rows of whole steps from step 0 on. The rows of one stretch are in no order."""
        a, b, start = _Reader(self.a), _Reader(self.b), 0
        while start < self.end and a.reach(start) and b.reach(start):
            stop = min(a.whole_before, b.whole_before, self.end)
            ours, theirs = a.take(start, stop), b.take(start, stop)
            left, right = self.match(ours, theirs)
            if len(left):
                yield pick(ours, left), pick(theirs, right)
            start = stop

    def may_differ(self, ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
        """Quick, since nearly all rows before the runs part are the same to the bit."""
        found = (ours.view(_BITS)["bits"] != theirs.view(_BITS)["bits"]).any(axis=1)
        one, other = self._about(self.a, ours), self._about(self.b, theirs)
        return found | (one[0] != other[0]) | (one[1] != other[1]) | self.kept_for(theirs)[1]

    def row_errors(self, ours: np.ndarray, theirs: np.ndarray) -> RowErrors:
        one, other = self._about(self.a, ours), self._about(self.b, theirs)
        retyped = one[1] != other[1]
        # Whoever gives a tolerance may well compare two precisions on purpose.
        unlike = (one[0] != other[0]) | (retyped & self.by_default)
        for name in FAULTS:
            unlike |= ours[name] != theirs[name]
        with np.errstate(all="ignore"):
            moved = np.nan_to_num([np.abs(ours[name] - theirs[name]) for name in MAGNITUDES])
            scales = np.fmax([np.abs(ours[name]) for name in MAGNITUDES], ours["abs_mean"])
            relative = np.nan_to_num(np.where(scales > 0, moved / scales, moved > 0)).max(axis=0)
        signs = (ours["zeros"] != theirs["zeros"]) | (ours["negatives"] != theirs["negatives"])
        return RowErrors(
            unlike | retyped | signs | (relative > _DOUBLE_SUM_TOLERANCE) | self.kept_for(theirs)[1],
            unlike | self.apart(ours, theirs, np.maximum(one[2], other[2])).any(axis=0),
            np.where(unlike, np.inf, moved.max(axis=0)),
            np.where(unlike, np.inf, relative),
        )

    def apart(self, ours: np.ndarray, theirs: np.ndarray, precision: np.ndarray | Precision) -> np.ndarray:
        summed = np.where(precision >= Precision.FLOAT32, SUM_TOLERANCE, _DOUBLE_SUM_TOLERANCE)
        return apart(ours, theirs, self._relative[precision], self._atol or 0.0, summed)

    def _about(self, recording: Recording, rows: np.ndarray) -> np.ndarray:
        """Each row's shape, dtype and precision, as numbers that mean the same in both runs."""
        known, numbers = self._specs[recording], self._numbers
        specs = map(recording.spec, range(len(known), int(rows["spec"].max()) + 1 if len(rows) else 0))
        if new := [
            (
                numbers.setdefault(shape, len(numbers)),
                numbers.setdefault(dtype, len(numbers)),
                Precision.of(dtype),
            )
            for dtype, shape in specs
        ]:
            known = self._specs[recording] = np.concatenate([known, new])
        return known.T.take(rows["spec"], axis=1)


class _Reader:
    """Holds the rows that have been read but not yet matched."""

    def __init__(self, recording: Recording) -> None:
        self._blocks = recording.row_blocks()
        self._held: list[np.ndarray] = []
        self._last = -1
        self.whole_before = 0
        """A block may end in the middle of a step."""

    def reach(self, step: int) -> bool:
        """Read on until all of this step is here. False if the run ended before it."""
        while self.whole_before <= step:
            if (block := next(self._blocks, None)) is None:
                self.whole_before = self._last + 1
                break
            self._held.append(block)
            self.whole_before = self._last = max(self._last, int(block["step"].max(initial=-1)))
        return step < self.whole_before

    def take(self, start: int, stop: int) -> np.ndarray:
        parts = [pick(rows, (rows["step"] >= start) & (rows["step"] < stop)) for rows in self._held]
        self._held = [pick(rows, later) for rows in self._held if (later := rows["step"] >= stop).any()]
        return np.concatenate([np.zeros(0, _WHOLE_ROW), *(part.view(_WHOLE_ROW) for part in parts)]).view(ROW)


def pick(rows: np.ndarray, which: np.ndarray) -> np.ndarray:
    """NumPy copies records field by field, which takes ten times as long."""
    return rows.view(_WHOLE_ROW).take(np.flatnonzero(which) if which.dtype == bool else which).view(ROW)


def _match(ours: np.ndarray, nodes: np.ndarray, theirs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`nodes` are those of `ours` as the other side numbers them, or -1."""
    if not (len(ours) and len(theirs)):
        return np.zeros(0, int), np.zeros(0, int)
    keys, wanted = nodes.astype(np.int64), theirs["node"].astype(np.int64)
    for name in ("slot", "step", "occurrence"):
        one, other = ours[name].astype(np.int64), theirs[name].astype(np.int64)
        low, high = min(one.min(), other.min()), max(one.max(), other.max())
        keys, wanted = keys * (high - low + 1) + (one - low), wanted * (high - low + 1) + (other - low)
    order = np.argsort(keys, kind="stable")
    nearest = order.take(np.searchsorted(keys[order], wanted), mode="clip")
    found = np.flatnonzero(keys[nearest] == wanted)
    return nearest[found], found
