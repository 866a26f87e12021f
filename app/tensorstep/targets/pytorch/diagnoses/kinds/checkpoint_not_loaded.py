"""A checkpoint's keys do not match the model's, and nothing says so."""

from __future__ import annotations

import weakref
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import torch

from tensorstep.graph.model import Frame
from tensorstep.targets.pytorch.diagnoses.facts import (
    Facts,
    Kind,
    users_line,
)
from tensorstep.targets.pytorch.producers import memory_of

_DEEPEST = 3


class _Saved(NamedTuple):
    key: str
    shape: tuple[int, ...]
    memory: int


class _Suspect(NamedTuple):
    model: Any
    versions: dict[str, int]
    """Of the parameters that were not loaded."""
    example: tuple[str, str]
    line: Frame | None


class CheckpointNotLoaded(Kind):
    name = "checkpoint-not-loaded"

    def __init__(self, facts: Facts) -> None:
        super().__init__(facts)
        self._unused: list[_Saved] = []
        self._suspect: _Suspect | None = None

    def patches(self) -> Sequence[tuple[Any, str, Any]]:
        return [(torch, "load", self._read), (torch.nn.Module, "load_state_dict", self._loaded)]

    def _read(self, result: Any, *_: Any, **__: Any) -> None:
        self._unused = list(_saved_in(result, _DEEPEST))

    def _loaded(self, _: Any, model: Any, state_dict: Any, *__: Any, **___: Any) -> None:
        own = {name: each for name, each in model.named_parameters() if not torch.nn.parameter.is_lazy(each)}
        given = {each.key: each for each in _saved_in(state_dict, 1)}
        loaded = {
            name
            for name, each in own.items()
            if name in given and (given[name].memory != memory_of(each) or given[name] in self._unused)
        }
        used = {given[name].memory for name in loaded}
        self._unused = [each for each in self._unused if each.memory not in used]
        spare = {
            (_ending(each.key), each.shape): each.key
            for each in (*self._unused, *given.values())
            if each.key not in own and each.memory not in used
        }
        matches = {
            name: key
            for name, each in own.items()
            if name not in loaded and (key := spare.get((_ending(name), tuple(each.shape))))
        }
        if matches and (
            not loaded
            or 2 * sum(own[name].numel() for name in matches) >= sum(each.numel() for each in own.values())
        ):
            versions = {name: own[name]._version for name in matches}
            self._suspect = _Suspect(weakref.ref(model), versions, next(iter(matches.items())), users_line())

    def model_called(self, model: Any, inputs: Any) -> None:
        """Only now is it sure that no second call loads the rest."""
        suspect, self._suspect, self._unused = self._suspect, None, []
        if suspect and (loaded := suspect.model()) is not None:
            own = dict(loaded.named_parameters())
            if all(
                name in own and own[name]._version == version for name, version in suspect.versions.items()
            ):
                name, key = suspect.example
                self.report(
                    f"The checkpoint was not loaded: {len(suspect.versions)} of {len(own)} parameters keep their values, "
                    f"since its keys differ. It has '{key}' where the model has '{name}'",
                    "Rename the keys before loading them, and load with strict=True.",
                    suspect.line, own[name],
                )  # fmt: skip


def _ending(key: str) -> str:
    return ".".join(key.split(".")[-2:])


def _saved_in(value: Any, depth: int) -> Iterator[_Saved]:
    for key, each in value.items() if isinstance(value, dict) and depth else ():
        if isinstance(each, torch.Tensor) and isinstance(key, str) and not torch.nn.parameter.is_lazy(each):
            yield _Saved(key, tuple(each.shape), memory_of(each))
        else:
            yield from _saved_in(each, depth - 1)
