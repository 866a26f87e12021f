"""A data pipeline: the tree that targets describe, and the list of stages that is read from it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal

Description = dict[str, Any]
"""The last stage: `type`, `settings`, `operations` (each `type`, `settings`), `inputs` (stages) and maybe `name`."""

Kind = Literal["Create", "Map", "Operator", "Shuffle", "Batch", "Repeat", "Other"]
_NAMED_KINDS: dict[str, Kind] = {"Map": "Map", "Shuffle": "Shuffle", "Batch": "Batch", "Repeat": "Repeat"}
_DEEPEST_SETTING, _LONGEST_LIST = 8, 1000


@dataclass(frozen=True, eq=False)
class Stage:
    """Or one of a Map's operators."""

    type: str
    kind: Kind
    settings: dict[str, Any]
    operations: tuple[Stage, ...] = ()
    inputs: tuple[int, ...] = ()
    """Positions in the pipeline's list of stages."""


@dataclass(frozen=True)
class Pipeline:
    name: str
    stages: list[Stage]
    """Each comes after its inputs."""


def describe_stage(
    kind: str,
    settings: dict[str, Any],
    inputs: Iterable[Description] = (),
    operations: Iterable[Description] = (),
) -> Description:
    return {"type": kind, "settings": settings, "operations": list(operations), "inputs": list(inputs)}


def side_by_side(pipelines: Sequence[Description]) -> Description:
    """Several pipelines are the inputs of a stage without a type."""
    return pipelines[0] if len(pipelines) == 1 else describe_stage("", {}, pipelines)


def read_pipelines(description: Description | None) -> list[Pipeline]:
    """A recording may hold anything here, so what is no stage is passed over."""
    if not isinstance(description, dict):
        return []
    lasts = [description] if description.get("type") else _parts(description, "inputs")
    return [Pipeline(str(last.get("name", "")), _stages(last)) for last in lasts]


def _stages(last: Description) -> list[Stage]:
    backwards, waiting = [], [last]
    while waiting:
        backwards.append(waiting.pop())
        waiting += _parts(backwards[-1], "inputs")
    stages: list[Stage] = []
    unread: list[int] = []
    for each in reversed(backwards):
        first = len(unread) - len(_parts(each, "inputs"))
        inputs, unread[first:] = tuple(unread[first:]), [len(stages)]
        operations = tuple(
            Stage(str(part.get("type")), "Operator", _settings(part)) for part in _parts(each, "operations")
        )
        name = str(each.get("type"))
        # A user's source may well be called MapDataset.
        named = _NAMED_KINDS.get(name.removesuffix("Dataset") if inputs or operations else name)
        stages.append(
            Stage(name, named or ("Other" if inputs else "Create"), _settings(each), operations, inputs)
        )
    return stages


def _parts(stage: Description, key: str) -> list[Description]:
    parts = stage.get(key)
    return [each for each in parts if isinstance(each, dict)] if isinstance(parts, list) else []


def _settings(part: Description) -> dict[str, Any]:
    return abridged(part["settings"]) if isinstance(part.get("settings"), dict) else {}


def abridged(value: Any, depth: int = _DEEPEST_SETTING) -> Any:
    """A setting without what is too deep or too long to be read, such as a vocabulary."""
    if not isinstance(value, (dict, list, tuple)):
        return value
    if not depth:
        return "…"
    if isinstance(value, dict):
        return {key: abridged(each, depth - 1) for key, each in value.items()}
    if len(value) > _LONGEST_LIST:
        value = [*value[: _LONGEST_LIST - 1], f"… {len(value):,} in all"]
    return [abridged(each, depth - 1) for each in value]


def setting_rows(settings: dict[str, Any], depth: int = 0) -> Iterator[tuple[int, str, str]]:
    """Depth, name and text. A setting with settings of its own, such as a sampler, has them below it."""
    for name, value in settings.items():
        yield depth, name, "" if isinstance(value, dict) else setting_text(value)
        if isinstance(value, dict):
            yield from setting_rows(value, depth + 1)


def setting_text(value: Any) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{name}: {_member_text(each)}" for name, each in value.items())
    return ", ".join(map(_member_text, value)) if isinstance(value, list) else str(value)


def _member_text(value: Any) -> str:
    return f"[{setting_text(value)}]" if isinstance(value, (dict, list)) else str(value)
