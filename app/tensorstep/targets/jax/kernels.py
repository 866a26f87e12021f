"""Compute one equation. JAX compiles each op anew for each shape, so what NumPy does alike is left to NumPy."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np

_SHARDINGS = ("sharding", "out_sharding")


def _broadcast(
    x: np.ndarray, shape: Sequence[int], broadcast_dimensions: Sequence[int], **_: Any
) -> np.ndarray:
    sizes = dict(zip(broadcast_dimensions, x.shape))
    return np.broadcast_to(x.reshape([sizes.get(axis, 1) for axis in range(len(shape))]), shape)


def _product(left: np.ndarray, right: np.ndarray, dimension_numbers: Any, **_: Any) -> np.ndarray:
    (left_summed, right_summed), (left_batch, right_batch) = dimension_numbers
    if not left_batch:
        return np.tensordot(left, right, (left_summed, right_summed))
    free = [
        [axis for axis in range(each.ndim) if axis not in (*summed, *batch)]
        for each, summed, batch in ((left, left_summed, left_batch), (right, right_summed, right_batch))
    ]
    batch, rows, columns = (
        [each.shape[axis] for axis in axes]
        for each, axes in ((left, left_batch), (left, free[0]), (right, free[1]))
    )
    inner = int(np.prod([left.shape[axis] for axis in left_summed]))
    left = left.transpose(*left_batch, *free[0], *left_summed).reshape(*batch, int(np.prod(rows)), inner)
    right = right.transpose(*right_batch, *right_summed, *free[1]).reshape(
        *batch, inner, int(np.prod(columns))
    )
    return (left @ right).reshape(*batch, *rows, *columns)


def _reshape(x: np.ndarray, new_sizes: Sequence[int], dimensions: Any, **_: Any) -> np.ndarray:
    return (x if dimensions is None else x.transpose(dimensions)).reshape(new_sizes)


def _select(which: np.ndarray, *cases: np.ndarray) -> np.ndarray:
    return np.where(which, *cases[::-1]) if which.dtype == bool and cases[1:] else np.choose(which, cases)


def _elementwise(function: Any) -> Callable[..., Any]:
    return lambda *arrays, **_: function(*arrays)


_MOVES: dict[str, Callable[..., Any]] = {
    "broadcast_in_dim": _broadcast,
    "reshape": _reshape,
    "squeeze": lambda x, dimensions, **_: x.squeeze(tuple(dimensions)),
    "transpose": lambda x, permutation, **_: x.transpose(permutation),
    "concatenate": lambda *arrays, dimension, **_: np.concatenate(arrays, dimension),
    "select_n": _elementwise(_select),
}
_ELEMENTWISE = {
    "add": np.add, "add_any": np.add, "sub": np.subtract, "mul": np.multiply, "div": np.divide, "neg": np.negative,
    "max": np.maximum, "min": np.minimum, "sqrt": np.sqrt, "square": np.square, "abs": np.abs, "exp": np.exp,
    "log": np.log, "eq": np.equal, "ne": np.not_equal, "lt": np.less, "le": np.less_equal, "gt": np.greater,
    "ge": np.greater_equal, "rsqrt": lambda x: 1 / np.sqrt(x),
}  # fmt: skip
_ARITHMETIC: dict[str, Callable[..., Any]] = {
    **{name: _elementwise(function) for name, function in _ELEMENTWISE.items()},
    "integer_pow": lambda x, y, **_: x * x if y == 2 else x ** x.dtype.type(y),
    "reduce_sum": lambda x, axes, **_: x.sum(tuple(axes)),
    "dot_general": _product,
}


def bind(equation: Any, inputs: Sequence[Any]) -> list[Any]:
    """On one device, whatever the script's mesh."""
    primitive = equation.primitive
    params = {name: None if name in _SHARDINGS else value for name, value in equation.params.items()}
    if primitive.name == "psum_invariant":
        return [jax.lax.psum(each, params["axes"]) for each in inputs]
    made = primitive.bind(*inputs, **primitive.get_bind_params(params))
    return list(made) if primitive.multiple_results else [made]


def compute(equation: Any, inputs: Sequence[Any], exactly: bool) -> list[Any]:
    """`exactly` leaves all arithmetic to JAX."""
    name = equation.primitive.name
    if all(type(each) is np.ndarray and each.dtype.kind != "V" for each in inputs):
        if name in _MOVES:
            return [_MOVES[name](*inputs, **equation.params)]
        dtype = equation.outvars[0].aval.dtype if name in _ARITHMETIC and not exactly else None
        if dtype in (np.float32, np.float64, np.bool_) and all(
            each.dtype in (np.float32, np.float64) for each in inputs
        ):
            with np.errstate(all="ignore"):
                made = np.asarray(_ARITHMETIC[name](*inputs, **equation.params), dtype)
                if dtype != np.bool_:  # XLA flushes subnormal numbers to zero
                    np.copyto(made, made * 0, where=np.abs(made) < np.finfo(dtype).tiny)
            return [made]
    return bind(equation, inputs)
