"""A few numbers that stand for a whole tensor, so that equal tensors can be found without keeping any."""

from __future__ import annotations

from functools import cache
from typing import NamedTuple

import numpy as np

from tensorstep.watch.stats import is_numeric, portable

WIDTH = 32
_ROWS = 4093
_MASK = -1e8


class Sketch(NamedTuple):
    """A count sketch: two of them lie about as far apart as their tensors do, whatever the shapes."""

    dtype: str
    shape: tuple[int, ...]
    sums: list[float]
    left_out: int
    """How many values are NaN, Inf or a mask's, which would drown the others."""


def sketch(array: np.ndarray) -> Sketch | None:
    if not is_numeric(array):
        return None
    flat = portable(array).ravel()
    values = np.zeros(-(-flat.size // WIDTH) * WIDTH)
    values[: flat.size] = np.abs(flat) if flat.dtype.kind == "c" else flat
    odd = ~np.isfinite(values) | (values < _MASK)
    values[odd] = 0
    rows = values.reshape(-1, WIDTH)
    sums = np.zeros(WIDTH)
    for start in range(0, len(rows), _ROWS):
        part = rows[start : start + _ROWS]
        sums = np.roll(sums, 1) + np.einsum("ij,ij->j", part, _signs()[: len(part)])
    return Sketch(array.dtype.name, array.shape, np.nan_to_num(sums).tolist(), int(odd.sum()))


@cache
def _signs() -> np.ndarray:
    # The old generator gives the same numbers in every version of NumPy, and two interpreters must agree.
    return np.random.RandomState(0).choice([-1.0, 1.0], (_ROWS, WIDTH))
