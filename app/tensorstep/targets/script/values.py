"""Tensors of frameworks that are looked at through NumPy."""

from __future__ import annotations

from typing import Any

import numpy as np

from tensorstep.graph.model import Port, TensorSpec
from tensorstep.watch.stats import Change, Stats
from tensorstep.watch.tensor_adapter import Spec, TensorAdapter


class Value(np.ndarray):
    """A tensor's numbers, which know the node that made them. In the console it is an array like any other."""

    port: Port | None = None
    is_literal = False
    """It is written in the code."""

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return array[()] if return_scalar or not array.ndim else array.view(np.ndarray)

    def __repr__(self) -> str:
        return repr(self.view(np.ndarray))


def value_of(array: Any) -> Value:
    return np.asarray(array).view(Value)


def spec_of(value: Any, name: str = "") -> TensorSpec:
    return TensorSpec(name, str(value.dtype), tuple(value.shape))


class ValueAdapter(TensorAdapter):
    """Takes a `Value`, or for the console a tensor of the framework."""

    def plain(self, value: Any) -> np.ndarray:
        return np.asarray(value)

    def has_values(self, value: Any) -> bool:
        return value is not None

    def array(self, value: Any) -> np.ndarray:
        return super().array(self.plain(value))

    def spec(self, value: Any) -> Spec:
        return super().spec(self.plain(value))

    def faults(self, value: Any) -> int:
        return TensorAdapter.faults(self, self.plain(value))

    def stats(self, value: Any) -> Stats:
        return super().stats(self.plain(value))

    def change(self, value: Any, before: Any) -> Change:
        return super().change(self.plain(value), self.plain(before))

    def copy(self, value: Any) -> Any:
        return value_of(self.plain(value).copy())
