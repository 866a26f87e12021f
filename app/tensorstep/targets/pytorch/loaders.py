"""A script's DataLoaders as data pipelines."""

from __future__ import annotations

import os
import re
import weakref
from collections.abc import Iterator
from typing import Any

import torch
from torch.utils import data

from tensorstep.graph.model import Frame
from tensorstep.graph.pipeline import Description, describe_stage, side_by_side
from tensorstep.targets.pytorch.introspection import (
    attributes,
    is_a,
    length,
    members,
    name_of,
    settings_of,
    summary,
)

MOST_LOADERS, MOST_INPUTS = 16, 32
_MOST_DATASETS, _MOST_OPERATORS, _DEEPEST = 200, 100, 12
_TRANSFORM = re.compile(r"transform|augment|preprocess|^tfms?$", re.I)
_CHOOSER = re.compile(r"Random|Choice|OneOf|SomeOf")
_ASSIGNMENT = re.compile(r"([\w.]+(?:\[.*?\])?)\s*(?::[^=]+)?=(?!=|\s*(?:next|iter|list|sum|len)\()")
_WORKER_SETTINGS = (
    "num_workers",
    "pin_memory",
    "prefetch_factor",
    "persistent_workers",
    "timeout",
    "worker_init_fn",
)


class Loaders:
    def __init__(self) -> None:
        self._described: list[Description] = []
        self._unsettled: list[tuple[weakref.ref[Any], Description]] = []

    @property
    def pipeline(self) -> Description:
        return side_by_side([dict(each) for each in self._described])

    def add(self, loader: Any, stack: tuple[Frame, ...]) -> None:
        """A loader that is made anew for each epoch shows once."""
        if len(self._described) < MOST_LOADERS:
            description = {**describe_loader(loader), "name": _name(stack)}
            if description not in self._described:
                self._described.append(description)
                self._unsettled.append((weakref.ref(loader), description))

    @property
    def has_new(self) -> bool:
        return bool(self._unsettled)

    def settle(self) -> None:
        """Look again at new loaders, since scripts often set a transform afterwards."""
        unsettled, self._unsettled = self._unsettled, []
        for reference, description in unsettled:
            if (loader := reference()) is not None:
                description.update(describe_loader(loader))


def _name(stack: tuple[Frame, ...]) -> str:
    """The variable that it was put in, or else the function that returned it to a library."""
    name = ""
    for file, line, function, code in stack:
        place = f"{os.path.basename(file)}:{line}"
        if assignment := _ASSIGNMENT.match(code):
            return f"{assignment[1]} ({place})"
        if not code.startswith(("return", "super(")):
            return name or place
        name = f"{function} ({place})"
    return name


def describe_loader(loader: Any) -> Description:
    stored = attributes(loader)
    stage = _dataset(stored.get("dataset"), (), iter(range(_MOST_DATASETS)))
    batcher = stored.get("batch_sampler")
    sampler = attributes(batcher).get("sampler", stored.get("sampler"))
    if sampler is not None and type(sampler).__name__ not in (
        "SequentialSampler",
        "_InfiniteConstantSampler",
    ):
        settings = {"sampler": name_of(sampler), **settings_of(sampler, ("data_source", "dataset", "epoch"))}
        shuffles = settings.get("shuffle", "Random" in name_of(sampler)) is True
        stage = describe_stage("Shuffle" if shuffles else "Sampler", settings, [stage])
    settings = settings_of(batcher, ("sampler", "data_source", "dataset"))
    if batcher is not None and type(batcher) is not data.BatchSampler:
        settings["batch_sampler"] = summary(batcher) if members(batcher) else name_of(batcher)
    settings |= {name: summary(stored[name]) for name in ("collate_fn", *_WORKER_SETTINGS) if name in stored}
    return describe_stage("DataLoader" if batcher is None else "Batch", settings, [stage])


def _dataset(dataset: Any, outer: tuple[int, ...], allowance: Iterator[int]) -> Description:
    """`outer` has the data sets that wrap this one."""
    stored, path = attributes(dataset), (*outer, id(dataset))
    wrapped = {name: found for name, each in stored.items() if (found := _wrapped(dataset, name, each))}
    transforms = {name: each for name, each in stored.items() if _TRANSFORM.search(name) and _applies(each)}
    settings = settings_of(dataset, {*wrapped, *transforms, "cumulative_sizes"})
    if (size := _size(dataset, stored)) is not None:
        settings = {"size": size, **settings}
    sources = [each for found in wrapped.values() for each in found if id(each) not in path]
    shown = sources[:MOST_INPUTS] if len(path) < _DEEPEST else []
    inputs = [_dataset(each, path, allowance) for each in shown if next(allowance, None) is not None]
    if len(inputs) < len(sources):
        inputs.append(describe_stage(f"{len(sources) - len(inputs):,} more", {}))
    stage = describe_stage(type(dataset).__name__, settings, inputs)
    applied: set[int] = set()
    for name, transform in transforms.items():
        # torchvision keeps a third object that only pairs `transform` with `target_transform`.
        if name == "transforms" and applied.intersection(map(id, attributes(transform).values())):
            continue
        applied.add(id(transform))
        stage = describe_stage("Map", {"attribute": name}, [stage], _operators(transform))
    return stage


def _wrapped(dataset: Any, name: str, value: Any) -> list[Any]:
    if name == "dataset" and is_a(dataset, data.Subset):
        return [value]
    parts = members(value)
    if name == "datasets" or (parts and is_a(parts[0], data.Dataset)):
        return [each for each in parts if not is_a(each, str)]
    return [value] if is_a(value, data.Dataset) else []


def _size(dataset: Any, stored: dict[str, Any]) -> int | None:
    """Where it is known without asking the user's `__len__`."""
    if type(dataset) is data.Subset:
        return length(stored["indices"])
    if type(dataset) is data.TensorDataset and stored["tensors"]:
        return length(stored["tensors"][0])
    return stored["cumulative_sizes"][-1] if type(dataset) is data.ConcatDataset else length(dataset)


def _applies(value: Any) -> bool:
    return callable(value) or _is_chain(value)


def _is_chain(value: Any) -> bool:
    parts = members(value)[:_MOST_OPERATORS]
    return bool(parts) and type(value) is not dict and all(map(callable, parts))


def _operators(transform: Any, depth: int = 0) -> list[Description]:
    """Whatever only runs a list of transforms in turn, as Compose does, is replaced by them."""
    stored = attributes(transform)
    chains = [each for name, each in stored.items() if not name.startswith("_") and _is_chain(each)]
    if _is_chain(transform) or is_a(transform, torch.nn.Sequential):
        chains = [transform]
    always = not _CHOOSER.search(name_of(transform)) and summary(stored.get("p", 1)) == 1
    if len(chains) != 1 or not always or depth > 3:
        return [{"type": name_of(transform), "settings": settings_of(transform)}]
    found: list[Description] = []
    for part in members(chains[0]):
        if len(found) < _MOST_OPERATORS:
            found += _operators(part, depth + 1)
    return found
