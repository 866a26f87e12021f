"""A dump's tensors. Each is a handle, so that holding thousands costs neither memory nor open files."""

from __future__ import annotations

import copy
import math
import warnings
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np

from tensorstep.errors import TensorstepError
from tensorstep.graph.model import Shape
from tensorstep.targets.mindspore.values import numpy_type
from tensorstep.watch.stats import NO_PREVIOUS, Change, Stats
from tensorstep.watch.tensor_adapter import Spec, TensorAdapter, faults_of
from tensorstep.wire.launch import MAX_BUDGET

_PLAIN_LAYOUTS = ("DefaultFormat", "NCHW", "ND")
_MAPPED_AT_ONCE = 16


@dataclass(eq=False)
class Stored:
    """A .npy file."""

    path: str
    layout: str
    dtype: str
    """As the file's name or the graph says."""
    shape: Shape | None = None
    """As the graph says."""

    def load(self) -> np.ndarray:
        array = _mapped(self.path)
        if array.dtype.kind in "Vu" and array.dtype.itemsize == 2 and self.dtype == "bfloat16":
            array = array.view(numpy_type("bfloat16"))
        elif array.dtype.kind not in "biufcSU":
            raise TensorstepError(f"{self.path} holds no tensor: its dtype is {array.dtype!s:.60}.")
        # Flatten and Reshape store their result in the shape of their input.
        if self.layout in _PLAIN_LAYOUTS and self.shape != array.shape and size_of(self.shape) == array.size:
            return array.reshape(self.shape)  # type: ignore[arg-type]
        return array


@dataclass(eq=False)
class Summary:
    """A row of statistic.csv."""

    dtype: str
    shape: tuple[int, ...]
    stats: Stats
    counts_faults: bool
    """If not, the counts of NaN and Inf only say whether there are any."""
    counts_zeros: bool


Tensor = Stored | Summary | np.ndarray


def declared_as(tensor: Stored | Summary, dtype: str | None, shape: Shape | None) -> Stored | Summary:
    """A handle of its own, with what the graph knows."""
    if isinstance(tensor, Stored):
        return replace(tensor, dtype=tensor.dtype or dtype or "", shape=shape)
    return replace(tensor, shape=shape if size_of(shape) == tensor.stats.size else tensor.shape)  # type: ignore[arg-type]


def size_of(shape: Shape | None) -> int | None:
    sizes = [size for size in shape or () if isinstance(size, int)]
    return math.prod(sizes) if shape is not None and len(sizes) == len(shape) else None


@lru_cache(maxsize=_MAPPED_AT_ONCE)
def _mapped(path: str) -> np.ndarray:
    try:
        with warnings.catch_warnings(action="ignore"):
            array = np.asarray(np.lib.format.open_memmap(path, "r"))
    except OSError as error:
        raise TensorstepError(f"{path} cannot be read: {error.strerror}.") from None
    except Exception:  # NumPy lets through whatever Python's parser makes of a damaged header
        raise TensorstepError(f"{path} is cut short, damaged or not a plain array.") from None
    return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("="))


def _loaded(value: Tensor) -> np.ndarray:
    if isinstance(value, Summary):
        raise TensorstepError(
            'The dump has only statistics of this tensor: set "saved_data" to "tensor" or "full" to get values.'
        )
    return value.load() if isinstance(value, Stored) else value


class DumpAdapter(TensorAdapter):
    def has_values(self, value: Tensor) -> bool:
        return not isinstance(value, Summary)

    def array(self, value: Tensor) -> np.ndarray:
        return super().array(_loaded(value))

    def spec(self, value: Tensor) -> Spec:
        return (value.dtype, value.shape) if isinstance(value, Summary) else super().spec(_loaded(value))

    def nbytes(self, value: Tensor) -> int:
        """What has no values fits no budget, so nothing tries to keep it."""
        return 2 * MAX_BUDGET if isinstance(value, Summary) else _loaded(value).nbytes

    def faults(self, value: Tensor) -> int:
        return faults_of(value.stats) if isinstance(value, Summary) else super().faults(_loaded(value))

    def stats(self, value: Tensor) -> Stats:
        return value.stats if isinstance(value, Summary) else super().stats(_loaded(value))

    def change(self, value: Tensor, before: Tensor) -> Change:
        if self.has_values(value) and self.has_values(before):
            return super().change(_loaded(value), _loaded(before))
        return Change(previous=NO_PREVIOUS)

    def count_in_range(self, value: Tensor, start: float, end: float) -> Any:
        """NaN, which meets no threshold, where statistics cannot tell."""
        if not isinstance(value, Summary):
            return super().count_in_range(value, start, end)
        size, low, high = value.stats[:3]
        return size if start <= low and high <= end else 0 if high < start or end < low else math.nan

    def copy(self, value: Tensor) -> Tensor:
        return copy.copy(value)
