"""How far a tensor is from what it should be, as a whole and channel by channel."""

from __future__ import annotations

import math
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from tensorstep.graph.model import shape_text
from tensorstep.watch.stats import is_numeric, portable

# An attention mask means the same whether it is the lowest float32 or what a converter clamped that to.
_MASK, _CLAMPED_MASK = -1e8, -9e3
_FEW_VALUES = 4
"""A channel with fewer may be near zero by chance, so it is held against the whole tensor's magnitude."""
_CHANCE_SHARE = 0.05
"""Of channels with few values, this share may lie so near zero that rounding alone spoils them."""
_PLAINLY_WRONG = 0.5
"""A tensor that is off by this much needs no word on its channels."""
_RANGES_LISTED = 4


class Precision(IntEnum):
    """From fine to coarse."""

    EXACT = 0
    FLOAT64 = 1
    FLOAT32 = 2
    FLOAT16 = 3
    BFLOAT16 = 4
    QUANTIZED = 5

    @classmethod
    def of(cls, dtype: str) -> Precision:
        if "float" in dtype or "complex" in dtype:
            return cls.__members__.get(
                {"complex64": "float32", "complex128": "float64"}.get(dtype, dtype).upper(), cls.QUANTIZED
            )
        return cls.EXACT


_DEFAULTS = {
    Precision.EXACT: (0.0, 0.0),
    Precision.FLOAT64: (1e-9, 1e-10),
    Precision.FLOAT32: (1e-4, 1e-5),
    Precision.FLOAT16: (1e-2, 4e-3),
    Precision.BFLOAT16: (5e-2, 3e-2),
    Precision.QUANTIZED: (1e-1, 0.0),
}
"""rtol, and atol as a share of the typical channel's magnitude."""


class Tolerance(NamedTuple):
    """What the user leaves out suits the precision."""

    precision: Precision = Precision.FLOAT32
    rtol: float | None = None
    atol: float | None = None

    @property
    def relative(self) -> float:
        return _DEFAULTS[self.precision][0] if self.rtol is None else self.rtol


class Mismatch(NamedTuple):
    max_abs: float = 0.0
    cosine: float = 1.0
    relative: float = 0.0
    """The norm of the difference over that of the expected values."""
    size: float = 0.0
    """What errors are ranked by: `relative`, or if larger the same with all channels weighing alike."""
    beyond: bool = False
    """Whether it is out of tolerance."""
    text: str = "no difference"


def mismatch(actual: np.ndarray, expected: np.ndarray, tolerance: Tolerance) -> Mismatch:
    if actual.shape != expected.shape:
        return unlike(f"its shape is [{shape_text(actual.shape)}] instead of [{shape_text(expected.shape)}]")
    if actual is expected or (
        np.array_equal(actual.ravel()[:64], expected.ravel()[:64]) and np.array_equal(actual, expected)
    ):
        return Mismatch()
    if not (is_numeric(actual) and is_numeric(expected)):
        wrong = int(np.count_nonzero(portable(actual).astype(str) != portable(expected).astype(str)))
        return unlike(f"{wrong:,} of {actual.size:,} texts differ") if wrong else Mismatch()
    with np.errstate(all="ignore"):
        actual, expected = _as_floats(actual), _as_floats(expected)
        squares = float(np.vdot(actual, actual)), float(np.vdot(expected, expected))
        # One test finds NaN, Inf, masks, and squares that float32 cannot hold.
        if all(1e-20 < each < _MASK**2 for each in squares):
            return _measured(actual, expected, tolerance)
        return _measured_with_care(actual.astype(np.float64), expected.astype(np.float64), tolerance)


def unlike(text: str) -> Mismatch:
    """For tensors that no figure can compare."""
    return Mismatch(math.inf, math.nan, math.inf, math.inf, True, text)


def percent_text(share: float) -> str:
    if not math.isfinite(share):
        return "∞"
    if 0 < share < 1e-5:
        return f"{share * 1e6:.2g} ppm"
    return (
        f"{share:,.0f}×" if share >= 10 else f"{100 * share:.0f}%" if share >= 0.1 else f"{100 * share:.2g}%"
    )


def _as_floats(values: np.ndarray) -> np.ndarray:
    if values.dtype.kind == "c":
        values = np.stack([values.real, values.imag], -1)
    values = np.atleast_2d(portable(values))
    return values.astype(np.result_type(values.dtype, np.float32), order="C", copy=False)


def _measured_with_care(actual: np.ndarray, expected: np.ndarray, tolerance: Tolerance) -> Mismatch:
    alike = (np.isnan(actual) & np.isnan(expected)) | (np.isinf(actual) & (actual == expected))
    for one, other in ((expected, actual), (actual, expected)):
        # An -Inf in B beside an ordinary number in A is an overflow.
        is_mask = (one <= _MASK) & ((one > -np.inf) | (one is expected))
        is_clamped = (other <= _CLAMPED_MASK) & (other >= -(2**16))
        alike |= is_mask & (is_clamped | (other == one) | (other < -1e38))
    actual, expected = np.where(alike, 0, actual), np.where(alike, 0, expected)
    for values, side, other_side in ((actual, "B", "A"), (expected, "A", "B")):
        if (bad := ~np.isfinite(values)).any():
            kind = "NaN" if np.isnan(values).any() else "Inf"
            other = np.abs((expected if values is actual else actual)[bad])
            reach = (
                f", where {other_side} has up to {np.nanmax(other):.5g}" if np.isfinite(other).any() else ""
            )
            return unlike(f"{int(bad.sum()):,} of {bad.size:,} values are {kind} in {side}{reach}")
    return _measured(actual, expected, tolerance)


def _measured(actual: np.ndarray, expected: np.ndarray, tolerance: Tolerance) -> Mismatch:
    difference = actual - expected
    max_abs = max(float(difference.max()), -float(difference.min()))
    if not max_abs:
        return Mismatch()
    channels = [
        _Channels(difference, expected, axis, tolerance) for axis in dict.fromkeys((expected.ndim - 1, 1))
    ]
    apart, wanted, got = channels[0].apart, channels[0].wanted, float(np.vdot(actual, actual))
    relative = math.sqrt(apart / wanted) if wanted else 1.0
    cosine = (got + wanted - apart) / (2 * math.sqrt(got) * math.sqrt(wanted)) if got and wanted else 0.0
    worst = max(channels, key=lambda each: (each.balanced, each.errors.max()))
    size = max(relative, worst.balanced)
    # Quantizing always spoils a few faint channels, so there it takes more than one.
    by_channel = [
        each.balanced if tolerance.precision is Precision.QUANTIZED else each.errors.max()
        for each in channels
    ]
    beyond = bool(max(*by_channel, *(each.whole for each in channels)) > tolerance.relative)
    text = f"it is off by {percent_text(relative)}, and by up to {max_abs:.4g} in one value"
    if not got:
        text = f"all its values are 0, where A has up to {max_abs:.4g}"
    elif beyond and worst.errors.max() > 3 * relative and relative < _PLAINLY_WRONG:
        text = f"{worst.words(actual, tolerance)}, though the whole tensor is off by only {percent_text(relative)}"
    return Mismatch(max_abs, min(max(cosine, -1.0), 1.0), relative, size, beyond, text)


class _Channels:
    """The error of each slice along one axis, beyond what atol forgives."""

    def __init__(self, difference: np.ndarray, expected: np.ndarray, axis: int, tolerance: Tolerance) -> None:
        self._axis, self._shape = axis, (-1, expected.shape[axis], math.prod(expected.shape[axis + 1 :]))
        self._is_last = axis == expected.ndim - 1
        apart, wanted = (self._squares(each) for each in (difference, expected))
        self.apart, self.wanted = float(apart.sum()), float(wanted.sum())
        count, apart, wanted = expected.size // len(wanted), np.sqrt(apart), np.sqrt(wanted)
        is_sparse, is_quantized = count < _FEW_VALUES, tolerance.precision is Precision.QUANTIZED
        if tolerance.atol is None and is_sparse and not is_quantized and self.wanted:
            forgiven = _DEFAULTS[tolerance.precision][0] * math.sqrt(self.wanted / len(wanted))
        elif tolerance.atol is None:
            live = np.sort(wanted[wanted > 0])
            forgiven = _DEFAULTS[tolerance.precision][1] * (live[(len(live) - 1) // 2] if len(live) else 1.0)
        else:
            forgiven = tolerance.atol * math.sqrt(count)
        left = np.maximum(apart - forgiven, 0)
        self.errors = np.where(
            wanted > 0, left / wanted, np.where(left > 0, max(1.0, 2 * tolerance.relative), 0)
        )
        self.whole = math.sqrt(float(left @ left) / self.wanted) if self.wanted else 0.0
        mean = float(np.square(np.minimum(self.errors, 1)).mean())
        self.balanced = math.sqrt(max(mean - _CHANCE_SHARE * (is_sparse and is_quantized), 0))

    def words(self, actual: np.ndarray, tolerance: Tolerance) -> str:
        errors = self.errors
        bad = np.flatnonzero(
            errors > max(min(errors.max(), 1) / 2, min(tolerance.relative, errors.max() / 2))
        )
        which = _ranges(bad.tolist())
        which = f"channel{'s' * (len(bad) > 1)} {which} of " + (
            "the last axis" if self._is_last else f"axis {self._axis}"
        )
        if not self._squares(actual)[bad].any():
            return f"{which} collapse{'s' * (len(bad) == 1)} to 0"
        return f"{which} {'is' if len(bad) == 1 else 'are'} off by up to {percent_text(float(errors.max()))}"

    def _squares(self, values: np.ndarray) -> np.ndarray:
        values = values.reshape(self._shape)
        if self._shape[2] == 1:
            return np.einsum("ij,ij->j", values[..., 0], values[..., 0]).astype(np.float64)
        return np.einsum("ijk,ijk->j", values, values).astype(np.float64)


def _ranges(numbers: list[int]) -> str:
    runs = np.split(numbers, np.flatnonzero(np.diff(numbers) > 1) + 1)
    texts = [f"{run[0]}–{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs[:_RANGES_LISTED]]
    more = sum(map(len, runs[_RANGES_LISTED:]))
    return ", ".join(texts) + (f" and {more:,} more" if more else "")
