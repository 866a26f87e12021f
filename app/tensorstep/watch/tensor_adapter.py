"""How the agent looks at a framework's tensors. This one is for NumPy; other frameworks subclass it."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from tensorstep.watch import stats
from tensorstep.watch.stats import Change, Stats

NAN, POSINF, NEGINF = 1, 2, 4

Spec = tuple[str, tuple[int, ...]]
"""A dtype's name and a real shape."""

_dtype_names: dict[np.dtype, str] = {}


def faults_of(summary: Stats) -> int:
    return NAN * bool(summary.nan) | POSINF * bool(summary.posinf) | NEGINF * bool(summary.neginf)


class TensorAdapter:
    """Reads and measures a framework's tensors for the agent, on the thread that runs the target's ops."""

    snapshots_copy = False
    """Whether a `snapshot` takes memory of its own."""

    def has_values(self, value: Any) -> bool:
        """False if only its statistics are known, so that `array` fails."""
        return True

    def array(self, value: Any) -> np.ndarray:
        """The values in host memory, in a dtype of plain NumPy. They may share memory with `value`."""
        return stats.portable(np.asarray(value))

    def spec(self, value: Any) -> Spec:
        dtype = value.dtype
        if dtype not in _dtype_names:
            _dtype_names[dtype] = dtype.name if stats.is_numeric(value) else "string"
        return _dtype_names[dtype], value.shape

    def nbytes(self, value: Any) -> int:
        return int(value.nbytes)

    def kept_bytes(self, value: Any) -> int:
        """The memory that a `snapshot` holds, which for a broadcast view is less than `nbytes`."""
        return self.nbytes(value)

    def faults(self, value: Any) -> int:
        """Which of NAN, POSINF and NEGINF it holds. This runs on every tensor, so it reads a sound one once."""
        dtype = value.dtype
        if dtype.kind in "iubOSUT" or not value.size:
            return 0
        if dtype == np.float16:
            if (value.view(np.uint16) & 0x7FFF).max() < 0x7C00:
                return 0
        elif (
            dtype.kind == "f"
            and dtype.itemsize > 2
            and math.isfinite(np.vdot(flat := value.ravel("K"), flat))
        ):
            return 0
        return faults_of(self.stats(value))

    def stats(self, value: Any) -> Stats:
        return stats.array_stats(value)

    def change(self, value: Any, before: Any) -> Change:
        return stats.array_change(value, before)

    def count_in_range(self, value: Any, start: float, end: float) -> int:
        return stats.count_in_range(self.array(value), start, end)

    def copy(self, value: Any) -> Any:
        return value.copy()

    def snapshot(self, value: Any) -> Any:
        """Something that keeps today's values. Targets that use this adapter never write into an array."""
        return value

    def alias(self, value: Any, most_bytes: int) -> tuple[Any, int]:
        """Something that shares its memory and holds nothing else, and the bytes that this keeps. None if too many."""
        size = self.nbytes(value) if self.has_values(value) else most_bytes + 1
        return (value, size) if size <= most_bytes else (None, 0)

    def identity(self, value: Any) -> object:
        """Equal for two objects that stand for the same tensor, and for a tensor and its `copy`."""
        return id(value)

    def owner(self, value: Any) -> Any:
        """The object that stands for this tensor's memory, which must take weak references."""
        return value

    def layout(self, value: Any) -> object:
        """Equal for two tensors of one owner only if each position means the same place in memory."""
        return None

    def is_whole(self, value: Any) -> bool:
        """Whether it covers all of its owner's memory."""
        return True
