"""Questions about one tensor's values, answered where it lives, so that only the answer moves.

Whatever reads a whole tensor does so a box at a time, and needs little memory besides the tensor's own.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from tensorstep.errors import TensorstepError
from tensorstep.graph.model import shape_text
from tensorstep.watch.slices import bounds
from tensorstep.watch.stats import Stats, array_stats, is_numeric

Answer = tuple[dict[str, Any], np.ndarray | None]
Index = Sequence[int | Sequence[int | None]]
"""Per dimension, a position or the start, stop and step of a slice."""

CHANNEL_COLUMNS = ("min", "max", "mean", "std", "zeros", "nan", "inf")
BOX_ELEMENTS = 1 << 20


def answer(array: np.ndarray, request: dict[str, Any], other: np.ndarray | None = None) -> Answer:
    """With `other`, the question is about `array - other`, where differences up to `bound` count as 0."""
    arguments = dict(request)
    view, bound = _VIEWS[arguments.pop("view")], arguments.pop("bound", 0.0)
    with np.errstate(all="ignore"):
        return view(array if other is None else _Difference(array, other, bound), **arguments)


def take(array: Source, index: Index) -> np.ndarray:
    try:
        return np.asarray(array[tuple(part if isinstance(part, int) else slice(*part) for part in index)])
    except IndexError:
        raise TensorstepError(f"That slice does not fit a tensor of shape {list(array.shape)}.") from None


def difference(now: np.ndarray, before: np.ndarray, bound: float = 0.0) -> np.ndarray:
    """`now - before` in double precision. For text, 1 where it differs."""
    change: np.ndarray
    with np.errstate(all="ignore"):
        if not is_numeric(now):
            change = np.asarray(now != before, np.float64)
        elif now.dtype.kind in "iu":
            # Subtracted before widening, as neighbours above 2**53 are the same double.
            high, low = np.maximum(now, before).astype(np.uint64), np.minimum(now, before).astype(np.uint64)
            change = (high - low).astype(np.float64) * np.where(now < before, -1, 1)
        else:
            wide = np.complex128 if now.dtype.kind == "c" else np.float64
            change = now.astype(wide) - before.astype(wide)
        # An Inf that stays, such as a mask's, is no difference.
        return np.where((np.abs(change) <= bound) | (now == before), 0, change)


class _Difference:
    """Indexes like an array, and subtracts only what is asked for."""

    def __init__(self, now: np.ndarray, before: np.ndarray, bound: float) -> None:
        if now.shape != before.shape:
            raise TensorstepError(
                f"The shapes differ: {shape_text(before.shape)} and {shape_text(now.shape)}."
            )
        if now.dtype != before.dtype and (is_numeric(now) or is_numeric(before)):
            raise TensorstepError(f"The dtypes differ: {before.dtype.name} and {now.dtype.name}.")
        self._now, self._before, self._bound = now, before, bound
        self.shape, self.dtype = now.shape, np.dtype(np.complex128 if now.dtype.kind == "c" else np.float64)

    def __getitem__(self, key: Any) -> np.ndarray:
        return difference(np.asarray(self._now[key]), np.asarray(self._before[key]), self._bound)


Source = np.ndarray | _Difference


def _boxes(source: Source, index: Index = ()) -> Iterator[tuple[list[int], np.ndarray]]:
    """The chosen values in C order, as boxes with every dimension, each with its corner counted within the choice."""
    ranges = _ranges(source.shape, index)
    if not all(ranges):
        return
    sides: list[int] = []
    room = BOX_ELEMENTS
    for each in reversed(ranges):
        sides.insert(0, side := min(len(each), room))
        room = room // side if side == len(each) else 1
    for corner in itertools.product(*(range(0, len(each), side) for each, side in zip(ranges, sides))):
        box = [bounds(each[at : at + side]) for each, at, side in zip(ranges, corner, sides)]
        yield list(corner), take(source, box)


def _ranges(shape: Sequence[int], index: Index) -> list[range]:
    ranges = [range(size) for size in shape]
    try:
        for axis, part in enumerate(index):
            whole = ranges[axis]
            ranges[axis] = (
                range(whole[part], whole[part] + 1) if isinstance(part, int) else whole[slice(*part)]
            )
    except IndexError:
        raise TensorstepError(f"That slice does not fit a tensor of shape {list(shape)}.") from None
    return ranges


def _real(values: np.ndarray) -> np.ndarray:
    """A complex value counts as its magnitude, as it does in the statistics."""
    if not is_numeric(values):
        raise TensorstepError("This tensor holds text, and this view is for numbers.")
    return np.asarray(np.abs(values)) if values.dtype.kind == "c" else values


def _measure(source: Source) -> Stats:
    parts = [array_stats(values) for _, values in _boxes(source)]
    if len(parts) < 2:
        return parts[0] if parts else Stats()
    counts = {
        name: sum(getattr(part, name) for part in parts)
        for name in ("size", "zeros", "negatives", "nan", "posinf", "neginf")
    }
    sound = [(part, part.size - part.nan - part.inf) for part in parts if not math.isnan(part.min)]
    if not sound:
        return Stats(**counts)
    finite = sum(count for _, count in sound)
    return Stats(**counts)._replace(
        min=min(part.min for part, _ in sound),
        max=max(part.max for part, _ in sound),
        mean=sum(part.mean * (count / finite) for part, count in sound),
        abs_mean=sum(part.abs_mean * (count / finite) for part, count in sound),
    )


def _about(source: Source) -> Answer:
    return {"shape": source.shape, "dtype": source.dtype.str}, None


def _stats(source: Source) -> Answer:
    return {"stats": list(_measure(source))}, None


def _slice(source: Source, index: Index = ()) -> Answer:
    return {}, take(source, index)


def _run(array: np.ndarray, start: int, stop: int) -> Answer:
    flat = array.reshape(-1) if array.flags.c_contiguous else array.flat
    return {"shape": array.shape}, flat[start:stop]


def _find(source: Source, what: str, index: Index = ()) -> Answer:
    """The index of the first `nan`, `inf`, finite `max`, finite `min` or `peak`, or None.

    The peak is what a heat map shows: the first NaN, or else the value of largest magnitude.
    """
    best, found, ranges = -math.inf, None, _ranges(source.shape, index)
    for corner, box in _boxes(source, index):
        spot, score = _best(_real(box).ravel(), what)
        if spot is not None and not score <= best:
            offsets = np.unravel_index(spot, box.shape or (1,))
            best, found = score, [each[at + int(more)] for each, at, more in zip(ranges, corner, offsets)]
            if math.isnan(score):
                break
    return {"index": found}, None


def _best(values: np.ndarray, what: str) -> tuple[int | None, float]:
    """A position and its score. A score of NaN cannot be beaten, and integers score without rounding."""
    if what == "peak":
        sizes = np.abs(values.astype(np.float64))
        return int(spot := sizes.argmax()), float(sizes[spot])
    spots = np.flatnonzero({"nan": np.isnan, "inf": np.isinf}.get(what, np.isfinite)(values))
    if not spots.size or what in ("nan", "inf"):
        return int(spots[0]) if spots.size else None, math.nan
    spot = spots[values[spots].argmax() if what == "max" else values[spots].argmin()]
    return int(spot), values[spot].item() * (1 if what == "max" else -1)


def _heat(source: Source, index: Index, rows: int, columns: int) -> Answer:
    """A plane in at most this many cells. Each is its block's NaN, or else its value of largest magnitude."""
    ranges = _ranges(source.shape, index)
    axes = [axis for axis, part in enumerate(index) if not isinstance(part, int)]
    sizes = [*(len(ranges[axis]) for axis in axes), 1, 1][:2]
    block = [max(-(-size // most), 1) for size, most in zip(sizes, (rows, columns))]
    shape = [-(-size // side) for size, side in zip(sizes, block)]
    high, low = np.full(shape, -np.inf), np.full(shape, np.inf)
    for corner, box in _boxes(source, index):
        values = _real(box).reshape([*(box.shape[axis] for axis in axes), 1, 1][:2])
        starts = [*(corner[axis] for axis in axes), 0, 0]
        cells = [
            range(start // side, (start + size - 1) // side + 1)
            for start, size, side in zip(starts, values.shape, block)
        ]
        down, across = (
            np.maximum(np.array(each) * side - start, 0) for each, side, start in zip(cells, block, starts)
        )
        for picture, pick in ((high, np.maximum), (low, np.minimum)):
            area = picture[cells[0].start : cells[0].stop, cells[1].start : cells[1].stop]
            pick(area, pick.reduceat(pick.reduceat(values, across, axis=1), down, axis=0), out=area)
    return {"block": block}, np.where(np.abs(low) > np.abs(high), low, high)


def _histogram(source: Source, bins: int) -> Answer:
    """Counts of the finite values in equal bins. A few whole numbers get a bin each."""
    _real(np.empty(0, source.dtype))
    stats = _measure(source)
    low, high = stats.min, stats.max
    about = {"low": low, "high": high, "whole": False, "nan": stats.nan, "inf": stats.inf}
    if math.isnan(low):
        return about, np.zeros(0, np.int64)
    if source.dtype.kind in "biu" and high - low < bins and max(high, -low) < 2**52:
        bins, low, high = int(high - low) + 1, low - 0.5, high + 0.5
        about.update(low=low, high=high, whole=True)
    if low == high:
        return about, np.array([stats.size - stats.nan - stats.inf], np.int64)
    scale = 1.0 if math.isfinite(high - low) else 0.5
    counts = np.zeros(bins, np.int64)
    for _, box in _boxes(source):
        values = _real(box).ravel().astype(np.float64)
        share = (values[np.isfinite(values)] * scale - low * scale) / (high * scale - low * scale)
        counts += np.bincount(np.clip((share * bins).astype(np.intp), 0, bins - 1), minlength=bins)
    return about, counts


def _channels(source: Source, axis: int, start: int, stop: int) -> Answer:
    """A row of CHANNEL_COLUMNS for each of these positions along the axis."""
    index = [(start, stop) if each == axis else (None, None) for each in range(len(source.shape))]
    size = len(_ranges(source.shape, index)[axis])

    def pieces() -> Iterator[tuple[slice, np.ndarray, np.ndarray]]:
        for corner, box in _boxes(source, index):
            values = (
                np.moveaxis(_real(box), axis, 0).astype(np.float64, order="C").reshape(box.shape[axis], -1)
            )
            yield slice(corner[axis], corner[axis] + len(values)), values, np.isfinite(values)

    low, high = np.full(size, np.nan), np.full(size, np.nan)
    finite, zeros, nan, inf, mean, variance = np.zeros((6, size))
    for at, values, sound in pieces():
        kept = np.where(sound, values, np.nan)
        low[at], high[at] = (
            np.fmin(low[at], np.fmin.reduce(kept, 1)),
            np.fmax(high[at], np.fmax.reduce(kept, 1)),
        )
        for total, mask in (
            (finite, sound),
            (zeros, values == 0),
            (nan, np.isnan(values)),
            (inf, np.isinf(values)),
        ):
            total[at] += mask.sum(1)
    # In units of each channel's largest magnitude, so that neither sums nor squares overflow.
    unit = np.fmax(np.fmax(high, -low), np.finfo(np.float64).tiny)
    for at, values, sound in pieces():
        mean[at] += np.where(sound, values / unit[at, None], 0).sum(1) / finite[at]
    for at, values, sound in pieces():
        variance[at] += (np.where(sound, values / unit[at, None] - mean[at, None], 0) ** 2).sum(1) / finite[
            at
        ]
    return {}, np.stack([low, high, mean * unit, np.sqrt(variance) * unit, zeros, nan, inf], axis=1)


_VIEWS: dict[str, Any] = {
    "about": _about,
    "stats": _stats,
    "slice": _slice,
    "run": _run,
    "find": _find,
    "heat": _heat,
    "histogram": _histogram,
    "channels": _channels,
}
