"""Statistics of a NumPy array, computed block by block so that each value is fetched from memory once."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

BLOCK = 1 << 16
_EXACT_UP_TO = 1 << 12
PIECE = 1 << 20
"""The most values that are copied at once."""

RATIO_EPSILON = 1e-9
CHANGE_ATOL = 1e-8

# Why a condition could not be checked. The first three bits are MindInsight's.
HAS_NAN, HAS_INF, NO_PREVIOUS, PREVIOUS_NOT_FINITE, PREVIOUS_RESIZED, PREVIOUS_NOT_KEPT = 1, 2, 4, 32, 64, 128

BORN_HERE = 1
"""An op made non-finite values here out of finite inputs."""
BY_DESIGN = 2
"""The target knows why this is zero or stands still, as a weight does that the stepping optimizer does not own."""


class Stats(NamedTuple):
    """One tensor at one step. The extremes and means cover its finite values, and are NaN if it has none."""

    size: int = 0
    min: float = math.nan
    max: float = math.nan
    mean: float = math.nan
    abs_mean: float = math.nan
    zeros: int = 0
    negatives: int = 0
    nan: int = 0
    posinf: int = 0
    neginf: int = 0
    update_ratio: float = math.nan
    rtol_needed: float = math.nan
    """The least rtol at which every value counts as unchanged since the previous step."""
    previous: int = NO_PREVIOUS
    """Why the two fields above are unknown, or 0."""
    born: int = 0
    """Flags: BORN_HERE and BY_DESIGN."""

    @property
    def inf(self) -> int:
        return self.posinf + self.neginf

    @property
    def finite(self) -> bool:
        return not (self.nan or self.posinf or self.neginf)


class Change(NamedTuple):
    update_ratio: float = math.nan
    rtol_needed: float = math.nan
    previous: int = 0


def is_numeric(array: np.ndarray) -> bool:
    return array.dtype.kind not in "OSUT"


def portable(array: np.ndarray) -> np.ndarray:
    """The same values in a dtype that plain NumPy has: bfloat16 and float8 widen, and so does int4."""
    if array.dtype.isbuiltin == 2:
        return array.astype(np.int8 if "int" in array.dtype.name else np.float32)
    if array.dtype.kind in "OT":
        text = [
            each.decode(errors="replace") if isinstance(each, bytes) else str(each) for each in array.flat
        ]
        return np.array(text, dtype=str).reshape(array.shape)
    return array


def unbroadcast(array: Any, strides: Sequence[int]) -> Any:
    """A view, of an array or a tensor, without the repeats that broadcasting adds."""
    return array[tuple(slice(None if stride else 1) for stride in strides)] if 0 in strides else array


def pieces(array: Any) -> Iterator[Any]:
    """Views, of an array or a tensor, of at most PIECE values each. They are in C order, and cut by the shape alone."""
    size = math.prod(array.shape)
    if size <= PIECE:
        yield array
    elif rows := PIECE // (size // array.shape[0]):
        for start in range(0, array.shape[0], rows):
            yield array[start : start + rows]
    else:
        for row in range(array.shape[0]):
            yield from pieces(array[row])


def blocks(
    array: np.ndarray, dtype: type | None = None, order: Literal["K", "C"] = "K"
) -> Iterator[np.ndarray]:
    """The values in cache-sized pieces of float32 or float64. A complex value counts as its magnitude."""
    if dtype is None:
        narrow = array.dtype.itemsize <= 2 or array.dtype == np.float32
        dtype = np.float32 if narrow and array.size > _EXACT_UP_TO else np.float64
    if order == "K" and array.size > PIECE:
        array = array.transpose(np.argsort(np.abs(array.strides), kind="stable")[::-1])
    for piece in (array,) if order == "K" and array.flags.c_contiguous else pieces(array):
        flat = piece.ravel(order)
        for start in range(0, flat.size, BLOCK):
            block = flat[start : start + BLOCK]
            yield (np.abs(block) if block.dtype.kind == "c" else block).astype(dtype, copy=False)


def combined(parts: Sequence[Stats], repeats: int = 1) -> Stats:
    """Of a tensor that holds each part so many times."""
    finite = [(each, count) for each in parts if (count := each.size - each.nan - each.inf)]
    total = sum(count for _, count in finite)
    counts: dict[str, Any] = {
        name: repeats * sum(getattr(each, name) for each in parts)
        for name in ("size", "zeros", "negatives", "nan", "posinf", "neginf")
    }
    if not finite:
        return Stats(**counts)
    low, high = min(each.min for each, _ in finite), max(each.max for each, _ in finite)
    mean = sum(each.mean * (count / total) for each, count in finite)
    abs_mean = sum(each.abs_mean * (count / total) for each, count in finite)
    return Stats(
        min=low, max=high, mean=min(max(mean, low), high), abs_mean=min(abs_mean, max(high, -low)), **counts
    )


def array_stats(array: np.ndarray) -> Stats:
    size = array.size
    if not size or not is_numeric(array):
        return Stats(size)
    if size > BLOCK and (once := unbroadcast(array, array.strides)).size < size:
        return combined([array_stats(once)], size // once.size)
    low, high, mean, abs_mean = math.inf, -math.inf, 0.0, 0.0
    zeros = negatives = nan = posinf = neginf = 0
    for block in blocks(array):
        least, most = float(np.minimum.reduce(block)), float(np.maximum.reduce(block))
        if not (math.isfinite(least) and math.isfinite(most)):
            nan += int(np.count_nonzero(block != block))
            posinf += int(np.count_nonzero(block == math.inf))
            neginf += int(np.count_nonzero(block == -math.inf))
            block = block[np.isfinite(block)]
            if not block.size:
                continue
            least, most = float(block.min()), float(block.max())
        low, high = min(low, least), max(high, most)
        if least < 0:
            negatives += int(np.count_nonzero(block < 0))
        # Shares of the mean are added up, not sums, so that huge values do not overflow on the way.
        huge = max(most, -least) > (1e33 if block.dtype == np.float32 else 1e303)
        share = _sum(block.astype(np.float64) / size) if huge else _sum(block) / size
        # The magnitudes come last, as they push the block out of the cache.
        magnitudes = np.abs(block) if least < 0 else block
        if least <= 0 <= most and not (least and np.minimum.reduce(magnitudes)):
            zeros += int(np.count_nonzero(magnitudes == 0))
        mean += share
        if least < 0:
            share = _sum(magnitudes.astype(np.float64) / size) if huge else _sum(magnitudes) / size
        abs_mean += share
    finite = size - nan - posinf - neginf
    if finite:
        mean, abs_mean = (
            min(max(mean * (size / finite), low), high),
            min(abs_mean * (size / finite), max(high, -low)),
        )
    else:
        low = high = mean = abs_mean = math.nan
    return Stats(size, low, high, mean, abs_mean, zeros, negatives, nan, posinf, neginf)


def _sum(block: np.ndarray) -> float:
    return float(np.einsum("i->", block))  # twice as fast as `sum`, and a block is too short to drift


def _share(block: np.ndarray, size: int) -> float:
    """Of the mean of `size` values. They are divided one by one only if their sum overflows."""
    total = _sum(block)
    return _sum(block / size) if math.isinf(total) else total / size


def count_in_range(array: np.ndarray, start: float, end: float) -> int:
    once = unbroadcast(array, array.strides)
    return (array.size // (once.size or 1)) * sum(
        int(np.count_nonzero((block >= start) & (block <= end))) for block in blocks(once, np.float64)
    )


def array_change(now: np.ndarray, before: np.ndarray) -> Change:
    if now.size != before.size:
        return Change(previous=PREVIOUS_RESIZED)
    if not now.size or not is_numeric(now):
        return Change(previous=NO_PREVIOUS)
    return change_of([(now, before.reshape(now.shape))], now.size)


def change_of(parts: Iterable[tuple[np.ndarray, np.ndarray]], size: int) -> Change:
    """Of a tensor with `size` values. Each part is given as it is now and as it was before."""
    moved = magnitude = rtol = 0.0
    with np.errstate(all="ignore"):
        for now, before in parts:
            for new, old in zip(blocks(now, order="C"), blocks(before, order="C")):
                distance, reach = new - old, np.abs(old)
                moved += _share(np.abs(distance, out=distance), size)
                magnitude += _share(reach, size)
                distance -= CHANGE_ATOL
                distance /= reach
                rtol = max(rtol, float(np.fmax.reduce(distance)))
    if not math.isfinite(magnitude):
        return Change(previous=PREVIOUS_NOT_FINITE)
    return Change(moved / (magnitude + RATIO_EPSILON), rtol)
