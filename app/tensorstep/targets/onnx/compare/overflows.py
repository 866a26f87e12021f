"""An overflow in B that passes for A's mask, until an op turns it into NaN."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnxruntime as ort

from tensorstep.targets.onnx.compare.model_run import ModelRun
from tensorstep.targets.onnx.sessions import CPU, session_options
from tensorstep.watch.mismatch import unlike
from tensorstep.wire.comparison import Pair


class Overflows:
    """Follows each Inf that only B has. Once one becomes NaN, the pairs on its way count as wholly wrong."""

    def __init__(self, pairs: list[Pair]) -> None:
        self._pairs = pairs
        self._ways: dict[str, tuple[tuple[int, str], ...]] = {}
        """For a tensor of B, the pairs that its Inf has been through, each with its difference in words."""
        self.harmful: set[int] = set()
        """The pairs in which one began that became NaN."""

    def follow(self, reads: Sequence[str], name: str, value: Any, expected: np.ndarray | None) -> None:
        """`expected` is A's value, if this tensor is that of the latest pair."""
        way = min((self._ways[each] for each in reads if each in self._ways), default=())
        if not _is_float(value) or not (way or (expected is not None and expected.dtype != value.dtype)):
            return
        if expected is None or expected.shape != value.shape or not _is_float(expected):
            if way and not np.isfinite(value).all():
                self._ways[name] = way
        elif way and (np.isnan(value) & ~np.isnan(expected)).any():
            self._blame(way)
        elif words := overflow_text(expected, value):
            self._ways[name] = (*way, (len(self._pairs) - 1, words))

    def _blame(self, way: tuple[tuple[int, str], ...]) -> None:
        for index, words in way:
            self._pairs[index] = self._pairs[index]._replace(total=unlike(words))
        first = way[0][0]
        self._pairs[first] = self._pairs[first]._replace(own=self._pairs[first].total)
        self.harmful.add(first)


def overflow_text(before: np.ndarray, after: np.ndarray) -> str:
    """Empty unless B has Inf where A has a number."""
    if before.shape != after.shape or not (_is_float(before) and _is_float(after)):
        return ""
    if not (lost := np.isinf(after) & np.isfinite(before)).any():
        return ""
    largest = np.abs(before[lost]).max()
    return f"{int(lost.sum()):,} of {lost.size:,} values became Inf in B, where A has up to {largest:.5g}"


def is_hidden_by_runtime(b: ModelRun, threads: int | None) -> bool:
    """On a CPU it computes many float16 ops in float32, and drops the casts between them."""
    try:
        session = ort.InferenceSession(b.model.path, session_options(threads), [CPU], enable_fallback=False)
        outputs = session.run(None, {each.name: b.inputs[each.name] for each in session.get_inputs()})
    except (
        Exception
    ):  # the runtime's errors share no narrower base, and a model that it refuses hides nothing
        return False
    return all(np.isfinite(each).all() for each in outputs if _is_float(each))


def _is_float(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.dtype.kind == "f"
