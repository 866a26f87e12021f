"""Stored values as arrays and as text."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from tensorstep.graph.model import Shape, TensorSpec, shape_text

_MAX_SHOWN_VALUES, _MAX_TEXT = 16, 1000


def shape_of(dims: Sequence[int]) -> Shape | None:
    """MindSpore writes -1 for an unknown size, and -2 for an unknown number of them."""
    return None if -2 in dims else tuple([size if size >= 0 else None for size in dims])


def numpy_type(dtype: str) -> np.dtype:
    if dtype != "bfloat16":
        return np.dtype(dtype)
    import ml_dtypes  # takes most of a second

    return np.dtype(ml_dtypes.bfloat16)


def byte_count(spec: TensorSpec) -> int | None:
    """None unless it is a numeric tensor of a known shape that NumPy can hold."""
    if spec.dtype in (None, "string") or spec.shape is None or len(spec.shape) > 32:
        return None
    sizes = [size for size in spec.shape if isinstance(size, int)]
    if len(sizes) < len(spec.shape) or math.prod(filter(None, sizes)) >= 1 << 56:
        return None
    return math.prod(sizes) * numpy_type(str(spec.dtype)).itemsize


def array_from(data: Any, spec: TensorSpec) -> np.ndarray | None:
    """None if the bytes are not what the spec declares."""
    if byte_count(spec) != len(data):
        return None
    return np.ndarray(spec.shape, numpy_type(str(spec.dtype)), data)  # type: ignore[arg-type]


def typed(number: Any, dtype: str | None) -> Any:
    """The file's wide number in the type that it declares."""
    if dtype in (None, "string") or isinstance(number, bytes):
        return number
    with np.errstate(all="ignore"):
        return np.array(number).astype(numpy_type(str(dtype)))[()]


def value_text(value: Any) -> str:
    text = _text(value)
    return text if len(text) <= _MAX_TEXT else f"{text[:_MAX_TEXT]}…"


def _text(value: Any) -> str:
    if isinstance(value, np.ndarray):
        few = 0 < value.size <= _MAX_SHOWN_VALUES
        return _text(value.tolist() if few else TensorSpec("", value.dtype.name, value.shape))
    if isinstance(value, np.generic):
        return _text(value.item())
    if isinstance(value, TensorSpec):
        return f"{value.dtype or 'tensor'} [{shape_text(value.shape)}]"
    if isinstance(value, list):
        return f"[{', '.join(map(_text, value[:_MAX_TEXT]))}]"
    if isinstance(value, dict):
        return f"{{{', '.join(f'{key}: {_text(each)}' for key, each in value.items())}}}"
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    return f"{value:.7g}" if isinstance(value, float) else str(value)


def as_array(value: Any) -> np.ndarray | None:
    """A tensor, a number or a list of numbers, for the tensor viewer."""
    if isinstance(value, np.ndarray):
        return value
    numbers = value if isinstance(value, list) else [value]
    return (
        np.array(value)
        if numbers and all(isinstance(each, int | float | np.generic) for each in numbers)
        else None
    )


def constant_spec(value: Any) -> TensorSpec:
    if isinstance(value, TensorSpec):
        return value
    if isinstance(value, bytes):
        return TensorSpec(dtype="string")
    array = as_array(value)
    return TensorSpec() if array is None else TensorSpec("", array.dtype.name, array.shape)
