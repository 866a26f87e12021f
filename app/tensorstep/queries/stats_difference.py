"""Which statistics tell two tensors apart, for many rows at once."""

from __future__ import annotations

import numpy as np

from tensorstep.queries.text import number_text

FAULTS = ("nan", "posinf", "neginf")
_EXTREMES, _SIGNS, _SUMMED = ("max", "min"), ("zeros", "negatives"), ("mean", "abs_mean")
STATISTICS = (*FAULTS, *_EXTREMES, *_SIGNS, *_SUMMED)
MAGNITUDES = (*_EXTREMES, *_SUMMED)
"""None of these can move by more than the value that moves most."""
SUM_TOLERANCE = 1e-6
"""Two machines may add the same numbers up in different orders."""
_WORDS = {
    "nan": "count of NaN",
    "posinf": "count of Inf",
    "neginf": "count of −Inf",
    "zeros": "count of zeros",
    "negatives": "count of negatives",
    "abs_mean": "mean magnitude",
}

Limit = float | np.ndarray


def apart(
    expected: np.ndarray,
    actual: np.ndarray,
    rtol: Limit = 0.0,
    atol: float = 0.0,
    sum_rtol: Limit = SUM_TOLERANCE,
) -> np.ndarray:
    """By statistic and row: what could not be if all values were within tolerance.

    NaN, which stands for no finite value, equals NaN.
    """
    with np.errstate(all="ignore"):
        typical = expected["abs_mean"]
        limits = {
            **dict.fromkeys(FAULTS, 0.0),
            **{name: atol + rtol * np.maximum(np.abs(expected[name]), typical) for name in _EXTREMES},
            # The least error may move any number of values across zero.
            **dict.fromkeys(_SIGNS, np.where(rtol + atol > 0, np.inf, 0)),
            **dict.fromkeys(_SUMMED, atol + np.maximum(rtol, sum_rtol) * typical),
        }
        return np.array([np.abs(expected[name] - actual[name]) > limits[name] for name in STATISTICS])


def difference_text(statistic: str, row: np.void, where: str, other: np.void, elsewhere: str) -> str:
    """Such as "its max is 2 in B and 1 in A", with enough digits to tell the two apart."""
    for digits in (5, 9, 17):
        one, another = (number_text(float(each[statistic]), digits) for each in (row, other))
        if one != another:
            break
    return f"its {_WORDS.get(statistic, statistic)} is {one} {where} and {another} {elsewhere}"
