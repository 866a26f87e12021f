"""The few sums by which the guard tells a sound step from a bad one."""

from __future__ import annotations

import math
import os
import weakref
from collections.abc import Iterable, Sequence
from itertools import compress, islice
from typing import Any, NamedTuple

from tensorstep.agent.target import AgentApi, Target
from tensorstep.graph.model import Node, TensorSpec
from tensorstep.targets.pytorch import finite
from tensorstep.targets.pytorch.guard.inquiry import Inquiry, Symptom
from tensorstep.targets.pytorch.guard.updates import report_bad_update
from tensorstep.targets.pytorch.guard.watching import Watching
from tensorstep.targets.pytorch.operators import MOST_ENDS, tensors_in
from tensorstep.targets.pytorch.optimizers import learning_rates, parameters_of
from tensorstep.targets.pytorch.steps import Steps
from tensorstep.targets.pytorch.storage import version_of
from tensorstep.targets.pytorch.tensors import BATCH_ON_CPU, dtype_name, shape_of
from tensorstep.targets.pytorch.weights import Weight
from tensorstep.targets.script.call_sites import GRADIENTS
from tensorstep.targets.script.frames import Position, caller, positions, user_stack
from tensorstep.targets.script.history import History, samples_norms
from tensorstep.watch.tensor_adapter import NAN

Path = tuple[Position, ...]
_MOST_LAYOUTS, _MOST_LOSSES = 16, 1024


class _Parameters:
    """Those that one optimizer updates. It does not hold them alive."""

    def __init__(self, number: int, weights: list[Weight], tensors: list[Any]) -> None:
        self.number, self.weights = number, weights
        self.identity = [*map(id, tensors)]
        # A NaN or Inf that a weight has already, such as a forbidden move in a CRF, is not news at every step.
        self.sound = [
            index
            for index, each in enumerate(tensors)
            if all(map(math.isfinite, finite.read(finite.totals([each]))))
        ]
        self.layout = finite.Layout([tensors[index] for index in self.sound])
        self._gradient_layouts: dict[tuple[bool, ...], finite.Layout] = {}

    def gradients(self, tensors: list[Any]) -> tuple[tuple[bool, ...], list[Any], finite.Layout]:
        """Which of the tensors have one, and those that there are."""
        gradients = [each.grad for each in tensors]
        present = tuple([each is not None for each in gradients])
        gradients = [*compress(gradients, present)]
        if (layout := self._gradient_layouts.get(present)) is None:
            if len(self._gradient_layouts) > _MOST_LAYOUTS:  # experts that take turns give ever new patterns
                self._gradient_layouts.clear()
            layout = self._gradient_layouts[present] = finite.Layout(gradients)
        return present, gradients, layout


class _Update(NamedTuple):
    """What was measured after an update. On a device it is read with the next step's check, to save a wait."""

    step: int
    optimizer: Any
    groups: list[dict[str, Any]]
    """The optimizer's settings then, which a schedule may since have changed."""
    path: Path
    totals: list[Any]
    nodes: list[Node]
    norms: list[Any]
    has_bad_weights: bool
    """From before, which `totals` leaves out."""


class Checks:
    def __init__(self, target: Target, agent: AgentApi, steps: Steps, inquiry: Inquiry) -> None:
        self._target, self._agent, self._steps, self._inquiry = target, agent, steps, inquiry
        self._weights = steps.ops.weights
        self._history, self._watching = History(target, agent), Watching(target, agent, steps)
        self._defers = bool(os.environ.get(BATCH_ON_CPU))
        self._parameters: weakref.WeakKeyDictionary[Any, _Parameters] = weakref.WeakKeyDictionary()
        self._losses: list[tuple[Node, Any]] = []
        self._outputs: list[tuple[Path, Any]] = []
        self._loss_nodes: dict[tuple[Path, int], Node] = {}
        self._evaluated: weakref.WeakKeyDictionary[Any, list[tuple[int, int]]] = weakref.WeakKeyDictionary()
        """Each model's variances, as they were when last checked."""
        self._casts: dict[tuple[Path, TensorSpec], Node] = {}
        self._update: _Update | None = None
        self._spoilt = False
        """A NaN that was reported has reached the weights, so every later step would look bad."""
        self.unscaled: Any = None
        """The losses that a scaler has just been given."""
        self.checked = False
        """This step's gradients have been looked at."""

    @property
    def awaits_update(self) -> bool:
        return bool(self._losses)

    @property
    def is_overdue(self) -> bool:
        """No update has been seen for very long, as when hooks step the optimizer inside `backward`."""
        return len(self._losses) >= _MOST_LOSSES

    @property
    def has_outputs(self) -> bool:
        return bool(self._outputs)

    def weight_versions(self) -> list[int]:
        """Of the trained weights. They rise with an update."""
        optimized = self._weights.optimized
        return (
            [version_of(tensor) for _, tensor in self._weights if id(tensor) in optimized]
            if optimized
            else []
        )

    def note_losses(self, path: Path, tensors: Any) -> None:
        with self._steps.untraced():
            losses, self.unscaled = tensors if self.unscaled is None else self.unscaled, None
            for number, loss in enumerate(islice(tensors_in(losses), MOST_ENDS)):
                node = self._loss_nodes.get((path, number))
                if node is None:
                    context = self._steps.child_at(path, "backward", (GRADIENTS,))
                    node = self._loss_nodes[path, number] = self._steps.ops.end_of(
                        context, number, loss, "loss", "output"
                    )
                self._losses += [(node, each) for each in finite.totals([loss])]
                self._watching.notice_changes()
                self._watching.show_loss(node, loss)
                self._steps.spikes.note_guarded_loss(node)

    def note_outputs(self, path: Path, tensors: Iterable[Any]) -> None:
        with self._steps.untraced():
            self._outputs += [(path, each) for each in finite.totals(list(tensors))]

    def check_outputs(self) -> None:
        outputs, self._outputs, symptom = self._outputs, [], None
        with self._steps.untraced():
            self._watching.notice_changes()
            symptom = _bad_output(outputs, self._read([total for _, total in outputs]))
        self._look_into(symptom, ())

    def check_variances(self, model: Any, buffers: list[tuple[dict[str, Any], str]], path: Path) -> None:
        """As an evaluation begins. An infinite one makes a batch norm's output constant, which no sum would show."""
        if model.training:
            self._evaluated.pop(model, None)
            return
        variances = [
            owner[name] for owner, name in buffers if name == "running_var" and owner[name] is not None
        ]
        state = [(id(each), version_of(each)) for each in variances]
        if self._evaluated.get(model) != state:
            self._evaluated[model], symptom = state, None
            with self._steps.untraced():
                if not all(map(math.isfinite, finite.read(finite.totals(variances)))):
                    symptom = Symptom("a batch norm's variance", math.inf, path=path)
            self._look_into(symptom, ())

    def note_casts(self, buffers: list[tuple[Any, Any]]) -> None:
        """Each before and after a module was converted."""
        with self._steps.untraced():
            for old, new in buffers:
                if old is None or new is None or old is new:
                    continue
                if self._agent.taints.holds(old):
                    self._agent.taints.carry([old], new)
                elif old.dtype != new.dtype and self._target.adapter.faults(new):
                    spec = TensorSpec("", dtype_name(new.dtype), shape_of(new))
                    path = positions(caller(), None)
                    if (path, spec) not in self._casts:
                        self._casts[path, spec] = self._target.program.add(
                            Node("", "aten._to_copy.default", scope=("setup",), label="to_copy", inputs=(None,),
                                 outputs=(spec,), phase="data", stack=user_stack(path))
                        )  # fmt: skip
                    self._steps.begin()
                    self._agent.observe(self._casts[path, spec], (old,), (new,))

    def before_update(self, optimizer: Any, scaler: Any = None) -> None:
        """The weights are still the old ones, so a bad step can be run again."""
        losses, outputs, self._losses, self._outputs = self._losses, self._outputs, [], []
        symptom, tensors, self.checked = None, [], True
        with self._steps.untraced():
            tensors = self._tensors_of(optimizer)
            parameters = self._parameters_of(optimizer, tensors)
            # A scaler skips a step whose gradients overflow. Only once it cannot scale down any more is that a fault.
            totals = self._gradient_totals(parameters, tensors) if scaler is None else []
            scale = [] if scaler is None or scaler._scale is None else [scaler._scale]
            rates = [] if optimizer is None else learning_rates(optimizer)
            numbers = iter(self._read([*(each for _, each in (*losses, *outputs)), *rates, *scale, *totals]))
            self._watching.follow_losses(losses, values := list(islice(numbers, len(losses))))
            for (node, _), value in zip(losses, values):
                self._history.add(node, value)
                if symptom is None and not math.isfinite(value):
                    symptom = Symptom("the loss", value, node)
            bad_output = _bad_output(outputs, islice(numbers, len(outputs)))
            for group, rate in enumerate(islice(numbers, len(rates))):
                self._history.add_learning_rate(parameters.number, group, rate)
            if scale and next(numbers) <= 1:
                numbers = iter(finite.read(self._gradient_totals(parameters, tensors)))
            if symptom is None and not all(map(math.isfinite, numbers)):
                symptom = self._bad_gradient(parameters, tensors)
            symptom = symptom or bad_output
            if scaler is None:
                self._watching.show_gradients(parameters.weights, tensors)
        self._look_into(symptom, tensors, optimizer)
        if symptom is not None and self._inquiry.replayed_step != self._agent.step:
            with self._steps.untraced():
                self._watching.show_bad_losses(losses, values)
                self._watching.show_gradients(parameters.weights, tensors, faulty=True)
            self._agent.checkpoint()

    def after_update(self, optimizer: Any, path: Path) -> None:
        with self._steps.untraced():
            tensors, step = self._tensors_of(optimizer), self._agent.step
            parameters = self._parameters_of(optimizer, tensors)
            sound = (
                tensors
                if len(tensors) == len(parameters.sound)
                else [tensors[index] for index in parameters.sound]
            )
            sampled = samples_norms(step // max(len(self._parameters), 1))
            nodes, norms = self._norms(parameters, tensors, sound) if sampled else ([], [])
            self._update = _Update(
                step,
                optimizer,
                [*map(dict, getattr(optimizer, "param_groups", ()))],
                path,
                norms[: len(sound)] if sampled else parameters.layout.totals(sound),
                nodes,
                norms,
                sound is not tensors,
            )
            if not self._defers and all(each.is_cpu for each in sound[:1]):
                self._read([])
            self._watching.show_weights(step)

    def end_step(self) -> None:
        self.checked, self._losses, self._outputs = False, [], []
        self._history.end_step()

    def last_check(self) -> None:
        if self._losses:
            self.before_update(None)
        elif self._outputs:
            self.check_outputs()
        self.finish()

    def finish(self) -> None:
        with self._steps.untraced():
            self._read([])
            self._history.end_step(force=True)

    def _look_into(self, symptom: Symptom | None, weights: Sequence[Any], optimizer: Any = None) -> None:
        if symptom is not None and not self._spoilt:
            self._history.end_step(force=True)
            self._inquiry.look_into(symptom, weights)
        if self._agent.spikes.pending:
            self._history.end_step(force=True)
            self._inquiry.look_into_spike(weights, optimizer)
        self._agent.checkpoint()

    def _read(self, scalars: list[Any]) -> list[float]:
        update, self._update = self._update, None
        if update is None:
            return finite.read(scalars)
        numbers = finite.read([*scalars, *update.norms, *update.totals])
        first_total = len(scalars) + len(update.norms)
        self._history.add_norms(update.step, update.nodes, numbers[len(scalars) : first_total])
        is_sound = all(map(math.isfinite, numbers[first_total:]))
        if not is_sound or update.has_bad_weights:
            self._watching.show_weights(update.step, faulty=True)
        if not is_sound:
            tensors = self._tensors_of(update.optimizer)
            parameters = self._parameters.pop(self if update.optimizer is None else update.optimizer)
            changed = [(parameters.weights[index], tensors[index]) for index in parameters.sound]
            self._spoilt |= self._inquiry.has_found or report_bad_update(
                self._target,
                self._agent,
                update.step,
                update.optimizer,
                update.groups,
                update.path,
                changed,
            )
            self._inquiry.has_found |= self._spoilt
        return numbers[: len(scalars)]

    def _tensors_of(self, optimizer: Any) -> list[Any]:
        if optimizer is not None:
            return parameters_of(optimizer)
        return [
            tensor
            for weight, tensor in self._weights
            if weight.node.role == "weight" and tensor.requires_grad
        ]

    def _parameters_of(self, optimizer: Any, tensors: list[Any]) -> _Parameters:
        key = self if optimizer is None else optimizer
        known = self._parameters.get(key)
        if known is None or known.identity != [*map(id, tensors)]:
            weights = [self._weights.weight_of(each, caller()) for each in tensors]
            self._steps.ops.devices.update(each.device for each in tensors)
            number = len(self._parameters) if known is None else known.number
            known = self._parameters[key] = _Parameters(number, weights, tensors)
        return known

    def _gradient_totals(self, parameters: _Parameters, tensors: list[Any]) -> list[Any]:
        _, gradients, layout = parameters.gradients(tensors)
        return layout.totals(gradients)

    def _norms(
        self, parameters: _Parameters, tensors: list[Any], sound: list[Any]
    ) -> tuple[list[Node], list[Any]]:
        present, gradients, layout = parameters.gradients(tensors)
        nodes = [parameters.weights[index].node for index in parameters.sound]
        nodes += map(self._weights.gradient_node, compress(parameters.weights, present), gradients)
        return nodes, [*finite.norms(sound, parameters.layout), *finite.norms(gradients, layout)]

    def _bad_gradient(self, parameters: _Parameters, tensors: list[Any]) -> Symptom | None:
        """None if only a sum has overflowed."""
        for weight, tensor in reversed(list(zip(parameters.weights, tensors))):
            if tensor.grad is not None and (faults := self._target.adapter.faults(tensor.grad)):
                node = self._weights.gradient_node(weight, tensor.grad)
                return Symptom(
                    f"the gradient of {weight.node.name}",
                    math.nan if faults & NAN else math.inf,
                    node,
                    tensor.grad,
                )
        return None


def _bad_output(outputs: list[tuple[Path, Any]], values: Iterable[float]) -> Symptom | None:
    bad = [(path, value) for (path, _), value in zip(outputs, list(values)) if not math.isfinite(value)]
    return Symptom("the model's output", bad[0][1], path=bad[0][0]) if bad else None
