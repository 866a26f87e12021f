"""A `mindspore.dataset` pipeline, for the data pipeline map."""

from __future__ import annotations

from typing import Any

from tensorstep.graph.pipeline import Description, describe_stage

_LONGEST = 200
_BOOKKEEPING = (
    "children",
    "parent",
    "operations",
    "source",
    "dataset_size",
    "source_len",
    "op_name",
    "create_from_ir",
)


def describe_dataset(dataset: Any, depth: int = 0) -> Description:
    """It reads the stages' own fields. `dataset.serialize` would refuse one that has Python code."""
    operations = getattr(dataset, "operations", None) or ()
    return describe_stage(
        type(dataset).__name__.removesuffix("Dataset") or "Dataset",
        _settings(dataset),
        [describe_dataset(each, depth + 1) for each in dataset.children if depth < _LONGEST],
        [
            _operation(each)
            for each in (operations if isinstance(operations, (list, tuple)) else [operations])
        ],
    )


def _operation(operation: Any) -> Description:
    operation = getattr(operation, "transform", operation)  # a plain function is wrapped
    return {
        "type": getattr(operation, "__name__", type(operation).__name__),
        "settings": _settings(operation),
    }


def _settings(part: Any) -> dict[str, Any]:
    return {
        name: list(value) if isinstance(value, tuple) else value
        for name, value in getattr(part, "__dict__", {}).items()
        if not name.startswith("_") and name not in _BOOKKEEPING and _is_plain(value)
    }


def _is_plain(value: Any) -> bool:
    if isinstance(value, (list, tuple)):
        return 0 < len(value) <= 16 and all(type(each) in (int, float, str, bool) for each in value)
    return type(value) in (int, float, str, bool)
