"""The arithmetic of each op. Inputs are positional, attributes are keywords, and no input is written to."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy import ndarray as Array
from numpy.lib.stride_tricks import sliding_window_view


def _patches(x: Array, size: int, pad: int) -> Array:
    """[batch, channel, row, column, size, size]: what the kernel sees at each position."""
    padded = np.pad(x, ((0, 0), (0, 0), (pad, pad), (pad, pad)))
    return sliding_window_view(padded, (size, size), axis=(2, 3))


def _conv(x: Array, weight: Array, *, kernel_size: int, pad: int) -> Array:
    y = np.tensordot(_patches(x, kernel_size, pad), weight, ((1, 4, 5), (1, 2, 3)))
    return np.ascontiguousarray(y.transpose(0, 3, 1, 2))


def _conv_input_grad(dy: Array, weight: Array, *, kernel_size: int, pad: int) -> Array:
    turned = weight[:, :, ::-1, ::-1].swapaxes(0, 1)
    return _conv(dy, turned, kernel_size=kernel_size, pad=kernel_size - 1 - pad)


def _conv_filter_grad(dy: Array, x: Array, *, kernel_size: int, pad: int) -> Array:
    return np.tensordot(dy, _patches(x, kernel_size, pad), ((0, 2, 3), (0, 2, 3)))


def _offsets(size: int) -> list[tuple[Any, ...]]:
    """For each position in a pooling window, the index that takes it from all windows."""
    return [np.s_[..., row::size, column::size] for row in range(size) for column in range(size)]


def _max_pool(x: Array, *, kernel_size: int) -> Array:
    return np.max([x[offset] for offset in _offsets(kernel_size)], axis=0)


def _max_pool_grad(dy: Array, x: Array, y: Array, *, kernel_size: int) -> Array:
    dx, unclaimed = np.zeros_like(x), np.ones(y.shape, bool)
    for offset in _offsets(kernel_size):
        # Of equal maxima only the first gets the gradient.
        wins = unclaimed & (x[offset] == y)
        dx[offset] = dy * wins
        unclaimed &= ~wins
    return dx


def _matmul(a: Array, b: Array, *, transpose_a: bool = False, transpose_b: bool = False) -> Array:
    return (a.T if transpose_a else a) @ (b.T if transpose_b else b)


def _log_softmax(x: Array, *, axis: int) -> Array:
    shifted = x - x.max(axis, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis, keepdims=True))


def _nll_loss_grad(log_probabilities: Array, labels: Array) -> Array:
    grad = np.zeros_like(log_probabilities)
    grad[np.arange(len(labels)), labels] = -1 / len(labels)
    return grad


def _apply_momentum(
    weight: Array, velocity: Array, grad: Array, rate: Array, momentum: Array
) -> tuple[Array, Array]:
    velocity = momentum * velocity + grad
    return weight - rate * velocity, velocity


KERNELS: dict[str, Callable[..., Any]] = {
    "ApplyMomentum": _apply_momentum,
    "ArgMax": lambda x, *, axis: x.argmax(axis).astype(np.int32),
    "BiasAdd": lambda x, bias: x + bias.reshape(-1, *[1] * (x.ndim - 2)),
    "BiasAddGrad": lambda dy: dy.sum((0, *range(2, dy.ndim))),
    "Cast": lambda x, *, to: x.astype(to),
    "Conv2D": _conv,
    "Conv2DBackpropFilter": _conv_filter_grad,
    "Conv2DBackpropInput": _conv_input_grad,
    "Div": np.divide,
    "Equal": np.equal,
    "Flatten": lambda x: x.reshape(len(x), -1),
    "FlattenGrad": lambda dy, x: dy.reshape(x.shape),
    "LeakyRelu": lambda x, *, alpha: np.where(x > 0, x, alpha * x),
    "LeakyReluGrad": lambda dy, x, *, alpha: np.where(x > 0, dy, alpha * dy),
    "LogSoftmax": _log_softmax,
    "LogSoftmaxGrad": lambda dy, y, *, axis: dy - np.exp(y) * dy.sum(axis, keepdims=True),
    "MatMul": _matmul,
    "MaxPool": _max_pool,
    "MaxPoolGrad": _max_pool_grad,
    "NLLLoss": lambda x, labels: -x[np.arange(len(labels)), labels].mean(),
    "NLLLossGrad": _nll_loss_grad,
    "ReduceMean": lambda x, *, axis, keep_dims: x.mean(axis, keepdims=keep_dims),
    "Relu": lambda x: np.maximum(x, 0),
    "ReluGrad": lambda dy, y: dy * (y > 0),
    "Softmax": lambda x, *, axis: np.exp(_log_softmax(x, axis=axis)),
    "Sqrt": np.sqrt,
    "Square": np.square,
    "Sub": np.subtract,
    "Tanh": np.tanh,
    # From the input, because 1 − y² rounds to exactly zero long before the slope does.
    "TanhGrad": lambda dy, x: dy / np.square(np.cosh(x)),
}


def compute(op: str, inputs: list[Array], attributes: dict[str, Any]) -> list[Array]:
    """An op's outputs. Scalars come as 0-d arrays, since tracing needs objects that take weak references."""
    with np.errstate(all="ignore"):
        result = KERNELS[op](*inputs, **attributes)
    return [np.asarray(each) for each in (result if isinstance(result, tuple) else (result,))]
