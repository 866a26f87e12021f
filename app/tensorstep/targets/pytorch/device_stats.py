"""Statistics made on a tensor's own device, piece by piece, so that little memory is needed and little is copied."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

import torch

from tensorstep.watch import stats
from tensorstep.watch.stats import Change, Stats

_PIECE = 1 << 22


def summary(tensor: Any) -> Any:
    """Six numbers that stay on the device until `from_summary` needs them."""
    size = tensor.numel()
    rows = [
        _row(
            *piece.aminmax(),
            piece.sum() / size,
            piece.abs().sum() / size,
            (piece == 0).sum(),
            (piece < 0).sum(),
        )
        for piece in _pieces(tensor)
    ]
    return _combined(rows)


def from_summary(size: int, numbers: list[float]) -> Stats | None:
    """None if some value is not finite, or a sum overflowed. That takes `measure`."""
    low, high, mean, abs_mean, zeros, negatives = numbers
    finite = all(map(math.isfinite, numbers))
    return Stats(size, low, high, mean, abs_mean, int(zeros), int(negatives)) if finite else None


def measure(tensor: Any) -> Stats:
    size, rows = tensor.numel(), []
    if not size:
        return Stats()
    for piece in _pieces(tensor):
        finite = piece.isfinite()
        shares = piece.where(finite, 0) / size
        rows.append(
            _row(
                piece.where(finite, math.inf).min(),
                piece.where(finite, -math.inf).max(),
                shares.sum(),
                shares.abs_().sum(),
                (piece == 0).sum(),
                (finite & (piece < 0)).sum(),
                piece.isnan().sum(),
                piece.isposinf().sum(),
                piece.isneginf().sum(),
            )
        )
    low, high, mean, abs_mean, *counts = _combined(rows).tolist()
    zeros, negatives, nan, posinf, neginf = map(int, counts)
    if not (finite := size - nan - posinf - neginf):
        return Stats(size, nan=nan, posinf=posinf, neginf=neginf)
    mean, abs_mean = min(max(mean * size / finite, low), high), min(abs_mean * size / finite, max(high, -low))
    return Stats(size, low, high, mean, abs_mean, zeros, negatives, nan, posinf, neginf)


def change(now: Any, before: Any) -> Change:
    """Of two tensors of one shape, which are not empty."""
    rows = []
    for new, old in zip(_pieces(now), _pieces(before)):
        distance, size = (new - old).abs_(), old.abs()
        needed = ((distance - stats.CHANGE_ATOL) / size).nan_to_num_(0, math.inf, 0).max()
        rows.append(_row(needed, needed, distance.div_(now.numel()).sum(), size.div_(now.numel()).sum()))
    _, rtol, moved, magnitude = _combined(rows).tolist()
    if not math.isfinite(magnitude):
        return Change(previous=stats.PREVIOUS_NOT_FINITE)
    return Change(moved / (magnitude + stats.RATIO_EPSILON), max(rtol, 0.0))


def count_in_range(tensor: Any, start: float, end: float) -> int:
    pieces = (piece.to(_widest(piece)) for piece in _pieces(tensor))
    return int(sum(((piece >= start) & (piece <= end)).sum() for piece in pieces))


def _pieces(tensor: Any) -> Iterator[Any]:
    """In float32 or float64. A complex value counts as its magnitude."""
    if tensor.numel() > _PIECE:
        for half in tensor.chunk(2, max(range(tensor.dim()), key=tensor.size)):
            yield from _pieces(half)
    else:
        piece = tensor.abs() if tensor.is_complex() else tensor.resolve_neg()
        narrow = piece.element_size() <= 2 or piece.dtype is torch.float32
        yield piece.to(torch.float32 if narrow else _widest(piece))


def _widest(tensor: Any) -> Any:
    return torch.float32 if tensor.is_mps else torch.float64


def _row(*numbers: Any) -> Any:
    return torch.stack([each.to(_widest(each)) for each in numbers])


def _combined(rows: list[Any]) -> Any:
    """Each row is a least value, a greatest value, and sums."""
    if len(rows) == 1:
        return rows[0]
    table = torch.stack(rows)
    return torch.cat([table[:, :1].amin(0), table[:, 1:2].amax(0), table[:, 2:].sum(0)])
