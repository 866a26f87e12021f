"""Validation runs in training mode, or training goes on in evaluation mode."""

from __future__ import annotations

import sys
import weakref
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch

from tensorstep.graph.model import Frame
from tensorstep.targets.pytorch.diagnoses.facts import (
    Facts,
    Kind,
    users_line,
)
from tensorstep.targets.pytorch.diagnoses.record import (
    Loss,
    Op,
    Value,
)
from tensorstep.targets.pytorch.optimizers import parameters_of
from tensorstep.targets.pytorch.weights import without_wrappers
from tensorstep.targets.script.frames import walk
from tensorstep.watch.op_names import LOSSES

_DROPOUT, _BATCH_NORM = torch.nn.modules.dropout._DropoutNd, torch.nn.modules.batchnorm._BatchNorm
_MOST_LOOKS = 3
_COMPARES = LOSSES | {"eq"}


@dataclass
class _Model:
    has_trained: bool = False
    """It has run with gradients in training mode."""
    eval_at: Frame | None = None
    has_validated: bool = False
    """It has run without gradients since."""
    stuck_updates: int = 0
    looks: int = 0


class _Pass(NamedTuple):
    """Without gradients, but in training mode."""

    model: Any
    """Its weak reference, which stays the same object once the model is gone."""
    line: Frame | None
    text: str


class WrongMode(Kind):
    name = "wrong-mode"
    always = True

    def __init__(self, facts: Facts) -> None:
        super().__init__(facts)
        self._models: weakref.WeakKeyDictionary[Any, _Model] = weakref.WeakKeyDictionary()
        self._in_eval: weakref.WeakSet[Any] = weakref.WeakSet()
        """Those that ran with gradients in evaluation mode in this step."""
        self._suspect: _Pass | None = None
        self._training_data: set[int] = set()
        self._latest_data, self._other_batches = 0, 0

    def patches(self) -> Sequence[tuple[Any, str, Any]]:
        return [(torch.nn.Module, "eval", self._switched)]

    def after_fetch(self, iterator: Any, batch: Any) -> None:
        self._latest_data = id(iterator._dataset)

    def model_called(self, model: Any, inputs: Any) -> None:
        if model is None:
            return
        model = without_wrappers(model)
        state = self._models.get(model) or self._models.setdefault(model, _Model())
        if model.training and torch.is_grad_enabled():
            state.has_trained, state.eval_at, state.has_validated, state.stuck_updates = True, None, False, 0
        elif torch.is_grad_enabled():
            self._in_eval.add(model)
        elif not model.training:
            state.has_validated = True
        elif state.has_trained:
            self._without_gradients(model, state)

    def loss_recorded(self, loss: Loss) -> None:
        self._judge(loss.reached_by)

    def before_backward(self, losses: list[Any]) -> None:
        self._training_data.add(self._latest_data)
        self._suspect, self._other_batches = None, 0

    def finish(self) -> None:
        self._judge(set())

    def before_update(self, optimizer: Any) -> None:
        for model in list(self._in_eval) if self._in_eval else ():
            state, layers = self._models[model], _layers(model, training=False)
            if state.has_trained and state.eval_at and state.has_validated and layers and not model.training:
                state.stuck_updates += not {*map(id, parameters_of(optimizer))}.isdisjoint(
                    map(id, model.parameters())
                )
            if state.stuck_updates >= 2:
                self.report(
                    f"Training goes on in evaluation mode: this eval() was never undone, so {layers} switched off in "
                    f"step {self.facts.agent.step}",
                    "Call model.train() after validation, or at the start of each epoch.",
                    state.eval_at,
                )
        self._in_eval.clear()

    def _switched(self, _: Any, module: Any) -> None:
        if state := self._models.get(without_wrappers(module)):
            state.eval_at = state.eval_at or users_line()

    def _without_gradients(self, model: Any, state: _Model) -> None:
        if self._suspect is None and state.looks < _MOST_LOOKS:
            state.looks += 1
            is_meant = any(each.f_code.co_name == "update_bn" for each in walk(sys._getframe()))
            if (layers := _layers(model, training=True)) and not is_meant:
                self._suspect = _Pass(weakref.ref(model), users_line(), layers)
                self.facts.record_until = self.facts.updates + 1
        # Compiled code is not recorded, so there the batches must tell.
        self._other_batches += self._latest_data not in self._training_data
        if self._suspect and self._other_batches > 2 and not self.facts.record.calls:
            self._found(self._suspect)

    def _judge(self, trained_on: set[Value]) -> None:
        if self._suspect is None:
            return
        model, record = self._suspect.model, self.facts.record
        calls = [
            each
            for each in record.calls
            if each.module is model and not any(out.learns for out in each.outputs)
        ]
        results = {value for each in calls for value in each.outputs}
        inputs = [each.inputs[0] for each in calls if each.inputs]
        if not results.isdisjoint(trained_on) or len({*inputs}) < len(
            inputs
        ):  # targets, or samples of dropout
            return
        for op in record.ops:
            is_result = [each in results for each in op.inputs]
            if any(is_result):
                if not all(is_result) and (
                    op.name in _COMPARES or (op.name == "sub" and _is_averaged(op, 3))
                ):
                    self._found(self._suspect)
                results.update(op.outputs)

    def _found(self, suspect: _Pass) -> None:
        self.report(
            f"Validation runs in training mode: this pass makes only a metric, yet {suspect.text} active",
            "Call model.eval() before it, and model.train() after it.",
            suspect.line,
        )


def _is_averaged(op: Op, depth: int) -> bool:
    readers = op.outputs[0].readers if op.outputs and depth else ()
    return any(each.name in ("mean", "sum") or _is_averaged(each, depth - 1) for each in readers)


def _layers(model: Any, training: bool) -> str:
    """Those that are in this mode and behave differently in the other, in words."""
    found = Counter(
        type(each).__name__
        for each in model.modules()
        if each.training == training
        and (
            (isinstance(each, _DROPOUT) and each.p > 0)
            or (isinstance(each, _BATCH_NORM) and each.track_running_stats)
        )
    )
    listed = " and ".join(f"{count} {name}" for name, count in found.items())
    return listed and f"{listed} {'layers are' if found.total() > 1 else 'layer is'}"
