"""MindSpore's tree of data set stages as a pipeline, whichever file the tree came from."""

from __future__ import annotations

import itertools
from typing import Any

from tensorstep.errors import TensorstepError
from tensorstep.graph.pipeline import Description, abridged, describe_stage

MAX_LENGTH, MAX_PARTS = 200, 10_000
_STRUCTURAL = frozenset(
    ("op_type", "op_module", "sampler_module", "children", "operations", "tensor_op_name")
)


def pipeline_from_tree(tree: Any, file: str) -> Description:
    """The root is the last stage: `op_type`, `children`, `operations`, and settings under any other key."""
    counter = itertools.count(1)

    def refusal(problem: str) -> TensorstepError:
        return TensorstepError(
            f"{file} is not a data pipeline from MindSpore's dataset.serialize: {problem}."
        )

    def type_of(part: Any, key: str, what: str) -> str:
        if next(counter) > MAX_PARTS:
            raise TensorstepError(
                f"{file} has more than {MAX_PARTS:,} stages and operators, which is the limit."
            )
        # Older files name an operator as they name a stage.
        name = part.get(key, part.get("op_type")) if isinstance(part, dict) else None
        if not isinstance(name, str) or not name:
            raise refusal(f"{what} has no {key}")
        return name

    def listed(part: dict[str, Any], key: str) -> list[Any]:
        if not isinstance(found := part.get(key) or [], list):
            raise refusal(f"the {key} of {part['op_type'][:60]} are not a list")
        return found

    def stage(part: Any, what: str, length: int) -> Description:
        if length > MAX_LENGTH:
            raise TensorstepError(f"{file} has more than {MAX_LENGTH} stages in a row, which is the limit.")
        name = type_of(part, "op_type", what)
        operations = [
            {
                "type": type_of(each, "tensor_op_name", f"an operator of {name[:60]}"),
                "settings": _settings(each),
            }
            for each in listed(part, "operations")
        ]
        inputs = [stage(each, f"an input of {name[:60]}", length + 1) for each in listed(part, "children")]
        return describe_stage(name, _settings(part), inputs, operations)

    return stage(tree, "its top level", 1)


def _settings(part: dict[str, Any]) -> dict[str, Any]:
    settings = _without_structure(part)
    if isinstance(parameters := settings.get("tensor_op_params"), dict) or parameters is None:
        settings.pop("tensor_op_params", None)
        settings.update(parameters or {})
    if isinstance(settings.get("sampler"), dict):
        settings["sampler"] = _without_structure(settings["sampler"])
    return abridged(settings)


def _without_structure(part: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in part.items() if key not in _STRUCTURAL}
