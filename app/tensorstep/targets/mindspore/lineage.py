"""The data pipeline in a lineage file, as the tree that dataset.serialize would write."""

from __future__ import annotations

import json
from typing import Any

from tensorstep.targets.mindspore.schema import Message


def stage_tree(stage: Message) -> dict[str, Any]:
    tree = _settings(stage.parameter)
    if stage.HasField("sampler"):
        tree["sampler"] = _operation(stage.sampler)
    tree["operations"] = [_operation(each) for each in stage.operations]
    tree["children"] = [stage_tree(each) for each in stage.children]
    return dict(sorted(tree.items()))


def _operation(operation: Message) -> dict[str, Any]:
    settings = _settings(operation.parameter)
    if isinstance(parameters := settings.get("tensor_op_params"), str):
        settings["tensor_op_params"] = _decoded(parameters)
    settings.update((key, numbers[:]) for key in ("size", "weights") if (numbers := getattr(operation, key)))
    return settings


def _settings(maps: Message) -> dict[str, Any]:
    settings = {each.key: each.value for each in (*maps.bools, *maps.ints, *maps.doubles)}
    settings.update((each.key, None if each.value == "None" else each.value) for each in maps.texts)
    settings.update((each.key, [_decoded(item) for item in each.value.items]) for each in maps.lists)
    return dict(sorted(settings.items()))


def _decoded(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text
