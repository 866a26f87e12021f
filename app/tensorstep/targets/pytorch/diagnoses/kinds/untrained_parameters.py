"""Parameters get gradients, but no optimizer has them."""

from __future__ import annotations

import weakref
from collections.abc import Iterator
from typing import Any

import torch

from tensorstep.targets.pytorch.diagnoses.facts import (
    Facts,
    Kind,
    and_more,
    leaves_of,
    norms_of,
)
from tensorstep.targets.pytorch.optimizers import parameters_of
from tensorstep.targets.pytorch.weights import without_wrappers

_REPEATS = 3


class UntrainedParameters(Kind):
    name = "untrained-parameters"

    def __init__(self, facts: Facts) -> None:
        super().__init__(facts)
        self._models: weakref.WeakSet[Any] = weakref.WeakSet()
        self.look_closely()

    def look_closely(self) -> None:
        self._outside: dict[int, Any] = {}
        """The leaves of this step's losses that no optimizer has. They are let go at the update."""
        self._norms: dict[int, list[float]] = {}

    def model_called(self, model: Any, inputs: Any) -> None:
        if self.facts.closely and model is not None:
            self._models.add(model)

    def before_backward(self, losses: list[Any]) -> None:
        trained = self.facts.trained()
        leaves = (each for each in leaves_of(losses) if isinstance(each, torch.nn.Parameter))
        self._outside = {id(each): each for each in leaves if trained and id(each) not in trained}

    def before_update(self, optimizer: Any) -> None:
        outside, self._outside = self._outside, {}
        norms = zip(outside, norms_of(list(outside.values())))
        self._norms = {key: [*self._norms.get(key, ()), norm] for key, norm in norms}
        still = {
            key: outside[key]
            for key, seen in self._norms.items()
            if seen[_REPEATS - 1 :] and len({*seen}) == 1
        }
        if still:
            self._explain(still, optimizer)

    def _explain(self, still: dict[int, Any], optimizer: Any) -> None:
        owned, facts = {*map(id, parameters_of(optimizer))}, self.facts
        models = [*self._models, *facts.ops.weights.models]
        registered = {id(each) for model in models for each in model.parameters()}
        lost = [each for each in parameters_of(optimizer) if id(each) not in registered and each.grad is None]
        related = [("the optimizer is made here", facts.optimizer_line(optimizer))]
        for model in (each for each in models if not owned.isdisjoint(map(id, each.parameters()))):
            own = {id(each): name for name, each in without_wrappers(model).named_parameters()}
            for name, held in _in_plain_containers(model):
                if found := [each for each in held if id(each) in still and id(each) not in own]:
                    self.report(
                        f"The layers in {name} are never trained: {_count(found)} get gradients, but a plain container "
                        "hides them from model.parameters(), and so from the optimizer",
                        "Keep them in an nn.ModuleList, nn.ModuleDict or nn.ParameterList.",
                        facts.made_at(found[0]) or related[0][1], found[0], related,
                    )  # fmt: skip
            if lost and (found := [each for key, each in still.items() if key in own]):
                self.report(
                    f"{and_more(own[id(found[0])], len(found))} never change: {_count(found)} get gradients but are in no "
                    f"optimizer, which still has {len(lost)} parameters that the model no longer has",
                    "Make the optimizer after the layer is replaced.",
                    facts.made_at(found[0]) or related[0][1], found[0], related,
                )  # fmt: skip


def _count(parameters: list[Any]) -> str:
    return f"{sum(each.numel() for each in parameters):,} weights"


def _in_plain_containers(model: Any) -> Iterator[tuple[str, list[Any]]]:
    for module in model.modules():
        for name, value in vars(module).items():
            if type(value) in (list, tuple, dict) and name not in ("_parameters", "_modules", "_buffers"):
                yield f"{type(module).__name__}.{name}", list(_parameters_in(value, 3))


def _parameters_in(value: Any, depth: int) -> Iterator[Any]:
    if isinstance(value, torch.nn.Module):
        yield from value.parameters()
    elif isinstance(value, torch.nn.Parameter):
        yield value
    elif depth and type(value) in (list, tuple, dict) and len(value) <= 1000:
        for each in value.values() if type(value) is dict else value:
            yield from _parameters_in(each, depth - 1)
