"""Where an op puts the axis along which a batch's rows lie."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping, Sequence
from enum import Enum, auto
from typing import NamedTuple

from tensorstep.watch.op_names import BATCH_NORMS, names

Shape = Sequence[int]
RESHAPES = names("view unsafeview reshape reshapealias flatten unflatten squeeze unsqueeze")
SLICES = names("slice narrow split splitwithsizes unsafesplit indexselect")
_REDUCTIONS = names(
    """sum nansum mean std var stdmean varmean prod max min amax amin argmax argmin any all logsumexp norm
    linalgvectornorm median"""
)
_NORMALISES = names("softmax logsoftmax")
_KEEPS_FIRST = re.compile(r"conv|pool|upsample|pad|groupnorm|nllloss|im2col|gridsampler|linalg|repeat$")
_PRODUCTS = {"mm": (0, 1), "bmm": (0, 1), "addmm": (1, 2), "baddbmm": (1, 2)}


class Axis(NamedTuple):
    """The element at `i` along `dim` belongs to row `i // inner % rows`."""

    dim: int | None
    """None if a reshape has spread the rows over several. Then `i` counts through all elements."""
    inner: int
    rows: int


class Lost(Enum):
    UNKNOWN = auto()
    REDUCED = auto()
    MIXED = auto()
    """The op attends, recurs or normalises along the batch."""


def carry(
    name: str, settings: Mapping[str, str], number: int, axis: Axis, before: Shape, after: Shape
) -> Axis | Lost:
    """From the input with this `number` and the shape `before`, to an output with the shape `after`."""
    if name in RESHAPES:
        return _reshaped(axis, before, after)
    dims = _dims(settings.get("dim"), len(after if name == "stack" else before))
    if axis.dim is None:
        return axis if tuple(before) == tuple(after) and not dims and name not in _PRODUCTS else Lost.UNKNOWN
    dim = _moved(name, settings, number, axis.dim, dims, before, after)
    if isinstance(dim, Lost):
        return dim
    fits = 0 <= dim < len(after) and axis.dim < len(before) and after[dim] == before[axis.dim]
    return axis._replace(dim=dim) if fits else Lost.UNKNOWN


def _moved(
    name: str,
    settings: Mapping[str, str],
    number: int,
    dim: int,
    dims: list[int],
    before: Shape,
    after: Shape,
) -> int | Lost:
    rank = len(before)
    if name == "permute":
        order = _dims(settings.get("dims"), rank)
        return order.index(dim) if dim in order else Lost.UNKNOWN
    if name in ("transpose", "t"):
        first, second = _dims(f"{settings.get('dim0', 0)} {settings.get('dim1', 1)}", rank)
        return {first: second, second: first}.get(dim, dim)
    if name in ("select", "unbind"):
        gone = dims[0] if dims else 0
        return Lost.UNKNOWN if dim == gone else dim - (gone < dim)
    if name == "stack":
        return dim + ((dims[0] if dims else 0) <= dim)
    if name in _REDUCTIONS and (dims or not after):
        if not dims or dim in dims:
            return Lost.REDUCED
        return dim if len(after) == rank else dim - sum(each < dim for each in dims)
    if name in _PRODUCTS and number in _PRODUCTS[name]:
        summed = rank - 1 if number == _PRODUCTS[name][0] else rank - 2
        return Lost.REDUCED if dim == summed else dim
    if "scaleddotproduct" in name:
        return dim if dim < rank - 2 else Lost.MIXED if dim == rank - 2 and number == 0 else Lost.UNKNOWN
    if name in ("mkldnnrnnlayer", "ctcloss"):
        return Lost.UNKNOWN if number or dim != 1 else int(name != "ctcloss")
    if name == "embedding":
        return dim if number == 1 else Lost.UNKNOWN
    if name in _NORMALISES and dim in dims:
        return Lost.MIXED
    if name in BATCH_NORMS or _KEEPS_FIRST.search(name):
        return 0 if dim == 0 else Lost.UNKNOWN
    if name in ("index", "indexput", "asstrided") or (name == "indexselect" and (number or dim in dims)):
        return Lost.UNKNOWN
    if name in SLICES or name == "cat":
        return dim
    if dims or "dims" in settings:
        return Lost.UNKNOWN if dim in (dims or _dims(settings["dims"], rank)) else dim
    is_broadcast = rank <= len(after) and all(a in (1, b) for a, b in zip(before[::-1], after[::-1]))
    return dim + len(after) - rank if is_broadcast or name == "nativelayernorm" else Lost.UNKNOWN


def _reshaped(axis: Axis, before: Shape, after: Shape) -> Axis | Lost:
    if math.prod(before) != math.prod(after) or 0 in after:
        return Lost.UNKNOWN
    stride = axis.inner * (1 if axis.dim is None else math.prod(before[axis.dim + 1 :]))
    for dim, size in enumerate(after):
        tail = math.prod(after[dim + 1 :])
        if stride % tail == 0 and size * tail % (stride * axis.rows) == 0:
            return Axis(dim, stride // tail, axis.rows)
    return Axis(None, stride, axis.rows)


def _dims(text: str | None, rank: int) -> list[int]:
    return [int(each) % max(rank, 1) for each in re.findall(r"-?\d+", text or "")]
