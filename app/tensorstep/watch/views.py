"""Questions about one tensor's values, answered where it lives, so that only the answer moves."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from tensorstep.errors import TensorstepError

Answer = tuple[dict[str, Any], np.ndarray | None]
Index = Sequence[int | Sequence[int | None]]
"""Per dimension, a position or the start, stop and step of a slice."""


def answer(array: np.ndarray, request: dict[str, Any]) -> Answer:
    arguments = dict(request)
    return _VIEWS[arguments.pop("view")](array, **arguments)


def take(array: np.ndarray, index: Index) -> np.ndarray:
    try:
        return np.asarray(array[tuple(part if isinstance(part, int) else slice(*part) for part in index)])
    except IndexError:
        raise TensorstepError(f"That slice does not fit a tensor of shape {list(array.shape)}.") from None


def _slice(array: np.ndarray, index: Index = ()) -> Answer:
    return {}, take(array, index)


def _run(array: np.ndarray, start: int, stop: int) -> Answer:
    return {"shape": array.shape}, array.reshape(-1)[start:stop] if array.flags.c_contiguous else array.flat[
        start:stop
    ]


_VIEWS: dict[str, Any] = {"slice": _slice, "run": _run}
