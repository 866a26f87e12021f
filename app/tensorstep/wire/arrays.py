"""Arrays as a description plus raw bytes, checked before anything is allocated."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from tensorstep.errors import TensorstepError


def describe(array: np.ndarray) -> dict[str, Any]:
    return {"dtype": array.dtype.str, "shape": array.shape}


def pack(array: np.ndarray) -> tuple[dict[str, Any], bytes]:
    return describe(array), array.tobytes()


def unpack(about: dict[str, Any], data: bytes) -> np.ndarray:
    try:
        dtype, shape = np.dtype(str(about["dtype"])), tuple(about["shape"])
        is_plain = dtype.kind in "biufcSU" and all(type(size) is int for size in shape)
        if is_plain and math.prod(shape) * dtype.itemsize == len(data):
            return np.frombuffer(data, dtype).reshape(shape)
    except (KeyError, TypeError, ValueError, SyntaxError, OverflowError):
        pass
    raise TensorstepError("A tensor's bytes do not match its dtype and shape.")
