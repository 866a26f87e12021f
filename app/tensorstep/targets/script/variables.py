"""Describe the script's values without running any of its code."""

from __future__ import annotations

import reprlib
import types
from collections import deque
from itertools import islice
from typing import Any

import numpy as np

from tensorstep.agent.why.wording import number
from tensorstep.graph.model import shape_text
from tensorstep.targets.script.framework import Framework
from tensorstep.watch.stats import Stats, array_stats, is_numeric
from tensorstep.watch.tensor_adapter import TensorAdapter

MOST_MEMBERS = 200
_PLAIN = (int, float, complex, bool, str, bytes, type(None), range)
_SEQUENCES = (list, tuple, set, frozenset, deque)
_CODE = (types.ModuleType, types.FunctionType, types.BuiltinFunctionType, type)
_short = reprlib.Repr()
_short.maxstring = _short.maxother = 120


class Describer:
    def __init__(self, adapter: TensorAdapter, framework: Framework | None) -> None:
        self._adapter, self._framework = adapter, framework

    def is_tensor(self, value: Any) -> bool:
        return self._framework is not None and self._framework.is_tensor(value)

    def describe(self, value: Any) -> dict[str, Any]:
        kind, is_bad, node = type(value), False, None
        if self._framework is not None and self.is_tensor(value):
            text, is_bad = _summary(
                *self._adapter.spec(value), self._adapter.stats(value), self._adapter.has_values(value)
            )
            node = self._framework.maker_of(value)
        elif kind is np.ndarray and is_numeric(value):
            text, is_bad = _summary(str(value.dtype), value.shape, array_stats(value), True)
        elif kind in _PLAIN or issubclass(kind, np.generic):
            text, is_bad = (
                _short.repr(value),
                issubclass(kind, (float, np.floating)) and not np.isfinite(value),
            )
        elif base := next((each for each in (dict, *_SEQUENCES) if issubclass(kind, each)), None):
            text = f"{kind.__name__} of {base.__len__(value):,}"
        else:
            text = kind.__name__
        return {
            "text": text, "is_bad": bool(is_bad), "is_tensor": self.is_tensor(value), "node": node,
            "has_members": bool(self.members(value, 1)),
        }  # fmt: skip

    def members(self, value: Any, most: int = MOST_MEMBERS) -> list[tuple[str, Any]]:
        kind = type(value)
        if issubclass(kind, dict):
            return [
                (_short.repr(key) if type(key) in _PLAIN else f"key {n}", each)
                for n, (key, each) in enumerate(islice(dict.items(value), most))
            ]
        if base := next((each for each in _SEQUENCES if issubclass(kind, each)), None):
            return [(str(n), each) for n, each in enumerate(islice(base.__iter__(value), most))]
        if self._framework is None or is_code(value):
            return []
        return list(islice(self._framework.members_of(value).items(), most))


def public_attributes(value: Any) -> dict[str, Any]:
    try:
        stored = object.__getattribute__(value, "__dict__")
    except AttributeError:
        return {}
    return {name: each for name, each in stored.items() if not name.startswith("_")}


def is_code(value: Any) -> bool:
    return issubclass(type(value), _CODE)


def _summary(dtype: str, shape: tuple[int, ...], stats: Stats, has_values: bool) -> tuple[str, bool]:
    parts = [f"{dtype} {shape_text(shape)}"]
    parts += [f"{count:,} {name}" for name, count in (("NaN", stats.nan), ("Inf", stats.inf)) if count]
    if has_values and stats.min == stats.min:
        spread = f"{number(stats.min)} to {number(stats.max)}, mean {number(stats.mean)}"
        parts.append(
            number(stats.min) if stats.size == 1 else spread + f", {stats.zeros:,} zero" * bool(stats.zeros)
        )
    return " · ".join(parts), not stats.finite
