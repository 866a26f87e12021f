"""Look into a data set without running its code."""

from __future__ import annotations

from typing import Any

import torch

from tensorstep.targets.pytorch.introspection import attributes, is_a


def under_subsets(dataset: Any) -> Any:
    while is_a(dataset, torch.utils.data.Subset):
        dataset = dataset.dataset
    return dataset


def held_by(dataset: Any) -> dict[str, Any]:
    """Its attributes, and the global variables that its `__getitem__` names."""
    getter: Any = getattr(type(dataset), "__getitem__", None)
    names = getattr(getattr(getter, "__code__", None), "co_names", ())
    return {**{name: getter.__globals__.get(name) for name in names}, **attributes(dataset)}
