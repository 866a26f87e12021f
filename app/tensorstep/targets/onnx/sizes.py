"""How large a tensor may be, and how to say that one is too large."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from tensorstep.errors import TensorstepError
from tensorstep.graph.model import shape_text

MAX_TENSOR_BYTES = 128 << 30


def too_large(size: int) -> str:
    """The end of a sentence about something that did not fit."""
    why = (
        f"and the limit is {MAX_TENSOR_BYTES >> 30} GiB"
        if size > MAX_TENSOR_BYTES
        else "and memory has run out"
    )
    amount = f"{min(size, 1 << 90) / 2**30:,.1f} GiB" if size >> 30 else f"{size / 2**20:,.1f} MiB"
    return f"would take {amount}, {why}"


@contextmanager
def room_for(about: str, shape: Sequence[int], itemsize: int) -> Iterator[None]:
    """Around the making of an array whose size a file only declares."""
    size = math.prod(shape) * itemsize
    refusal = TensorstepError(f"{about} [{shape_text(tuple(shape))}] {too_large(size)}.")
    if size > MAX_TENSOR_BYTES:
        raise refusal
    try:
        yield
    except MemoryError:
        raise refusal from None
