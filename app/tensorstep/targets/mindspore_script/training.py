"""Follow a script through the phases of a step, and say where NaN and Inf do harm."""

from __future__ import annotations

import contextlib
import sys
import weakref
from collections.abc import Callable, Iterator
from typing import Any

from mindspore import nn

from tensorstep.agent.provenance import OptimizerSettings
from tensorstep.graph.model import Frame, Node, Phase
from tensorstep.targets.mindspore_script.backward import Backward
from tensorstep.targets.mindspore_script.ops import Ops
from tensorstep.targets.mindspore_script.tensors import Tensor, array_of, tensors_in
from tensorstep.targets.mindspore_script.weights import Weights
from tensorstep.targets.script.frames import positions, user_stack
from tensorstep.targets.script.reporter import SKIPPED, Reporter
from tensorstep.targets.script.values import Value, spec_of

Call = Callable[[], Any]
_WRAPPERS = ("mindspore.nn.wrap", "mindspore.train", "mindspore.amp", "mindspore.boost")


def is_optimizer(cell: Any) -> bool:
    return isinstance(cell, nn.Optimizer) or hasattr(cell, "param_groups")


def _parameters_of(optimizer: Any) -> list[Any]:
    if isinstance(optimizer, nn.Optimizer):
        return list(optimizer.parameters)
    return [each for group in optimizer.param_groups for each in group["params"]]


class Training:
    """Each method runs inside a call of the script's, and passes that call on unchanged."""

    def __init__(self, reporter: Reporter, ops: Ops, weights: Weights) -> None:
        self._reporter, self._agent, self._ops, self._weights = reporter, reporter.agent, ops, weights
        self._scopes: weakref.WeakKeyDictionary[Any, tuple[str, ...]] = weakref.WeakKeyDictionary()
        self._optimizers: weakref.WeakKeyDictionary[Any, Frame | None] = weakref.WeakKeyDictionary()
        self._backward = Backward(reporter, ops)
        self._models = self._cells = self._graphs = 0
        self._gradients: list[tuple[Node, Value]] = []
        self._updated: dict[int, Value] = {}

    @contextlib.contextmanager
    def own_work(self) -> Iterator[None]:
        muted, self._ops.is_muted = self._ops.is_muted, True
        try:
            with self._reporter.never_raising():
                yield
        finally:
            self._ops.is_muted = muted

    def add_optimizer(self, optimizer: Any) -> None:
        self._optimizers[optimizer] = next(iter(user_stack(positions(sys._getframe(1), None))), None)
        self._reporter.begin_training()

    def settings(self) -> OptimizerSettings | None:
        if len(self._optimizers) != 1:
            return None
        ((optimizer, frame),) = self._optimizers.items()
        rate = getattr(optimizer, "learning_rate", None)
        now = {"lr": float(f"{array_of(rate):.7g}")} if isinstance(rate, Tensor) and not rate.shape else {}
        return OptimizerSettings(type(optimizer).__name__, frame, now, None)

    def cell(self, cell: Any, call: Call) -> Any:
        ops = self._ops
        if type(cell).__module__.startswith(_WRAPPERS):
            return call()
        if cell not in self._scopes:
            with self.own_work():
                self._name(cell)
        self._reporter.begin()
        outer, self._cells = (ops.phase, ops.scope), self._cells + 1
        ops.scope = self._scopes.get(cell, ops.scope)
        # After the backward pass, a Cell without weights works on gradients, as one that clips them does.
        if ops.phase is None and not (self._reporter.learned and next(cell.get_parameters(), None) is None):
            ops.phase = "forward"
        try:
            result = call()
        finally:
            (ops.phase, ops.scope), self._cells = outer, self._cells - 1
        if not self._cells and ops.phase is None and cell.parameters_dict():
            with self.own_work():
                self._model_returned(result)
        return result

    def _name(self, root: Any) -> None:
        """The first model's Cells go by their own paths. Another's begin with its class."""
        has_weights = next(root.get_parameters(), None) is not None
        prefix = () if has_weights and not self._models else (*self._ops.scope, type(root).__name__)
        if has_weights and prefix and prefix in self._scopes.values():
            prefix = (*prefix[:-1], f"{type(root).__name__}#{self._models + 1}")
        self._models += has_weights
        for path, each in root.cells_and_names():
            scope = self._scopes.setdefault(each, (*prefix, *filter(None, path.split("."))))
            self._weights.notice(each.get_parameters(expand=False), scope)

    def _model_returned(self, result: Any) -> None:
        reporter, path = self._reporter, positions(sys._getframe(1), None)
        for number, tensor in enumerate([*tensors_in(result)][:16]):
            value, key = self._ops.value_of(tensor, path), ("output", path, number)
            node = reporter.known(key) or reporter.add(
                key, Node("", "Output", "output", 0, (), "output", (None,), (spec_of(value),)), path
            )
            reporter.show(node, value)
            self._agent.taints.suspect(value, node, "it reached the model's output")
        self._ops.visit += 1
        if not reporter.trains:
            self.end_step()

    def begin_graph(self) -> None:
        """The forward pass of a gradient. One inside another is a part of that one's forward pass."""
        self._graphs += 1
        if self._graphs == 1:
            with self.own_work():
                if self._reporter.learned and (not self._optimizers or self._is_overflow()):
                    self.end_step()
                self._reporter.begin_training()
                self._reporter.begin()
            self._set_phase("forward")

    def end_graph(self, outputs: Any) -> None:
        self._graphs = max(self._graphs - 1, 0)
        if not self._graphs:
            with self.own_work():
                path = positions(sys._getframe(1), None)
                for loss in [*tensors_in(outputs)][:1]:
                    value = self._ops.value_of(loss, path)
                    self._reporter.show_loss(
                        self._reporter.loss_node(("loss", path), spec_of(value), path), value
                    )
                    self._agent.checkpoint()
                self._backward.hook(tensors_in(outputs))
            self._set_phase(None)

    def abandon_graph(self) -> None:
        self._graphs = 0
        self._set_phase(None)

    def _set_phase(self, phase: Phase | None) -> None:
        self._ops.phase, self._ops.is_recording = (
            phase or ("forward" if self._cells else None),
            phase == "forward",
        )

    def backward(self, weights: Any, call: Call) -> Any:
        if self._graphs:
            return call()
        self._reporter.learned = True
        # Whether NaN in a gradient does harm shows only when an optimizer is given it: a loss scaler may skip the step.
        self._agent.defers_harm = bool(self._optimizers)
        self._set_phase("backward")
        try:
            result = call()
            with self.own_work():
                parameters = [*tensors_in(weights)]
                self._gradients = []
                for parameter, gradient in zip(reversed(parameters), reversed([*tensors_in(result)])):
                    self._show_gradient(parameter, gradient)
        finally:
            self._set_phase(None)
            self._ops.end_pass()
        if not self._optimizers:
            with self.own_work():
                self._judge(self._gradients)
        return result

    def _show_gradient(self, parameter: Any, gradient: Any) -> None:
        weight = self._weights.node_of(parameter)
        value = self._ops.value_of(gradient)
        self._reporter.show(node := self._reporter.gradient_node(weight), value)
        self._gradients.append((node, value))

    def _is_overflow(self) -> bool:
        return any(self._agent.taints.holds(value) for _, value in self._gradients)

    def _judge(self, gradients: list[tuple[Node, Value]]) -> None:
        self._agent.defers_harm = False
        for node, value in gradients if self._agent.taints.tainted else ():
            self._agent.reach(node, value, f"the gradient of {node.name.removesuffix('.grad')}")
        self._agent.checkpoint()

    def update(self, optimizer: Any, arguments: Any, call: Call) -> Any:
        """It runs as compiled code, so each parameter's update is shown as one op."""
        reporter, ops, name = self._reporter, self._ops, type(optimizer).__name__
        given: list[tuple[Any, Value]] = []
        with self.own_work():
            reporter.begin()
            path = positions(sys._getframe(1), None)
            given = [
                (each, self._applied(gradient, path))
                for each, gradient in zip(_parameters_of(optimizer), tensors_in(arguments))
            ]
            self._judge(
                [(reporter.gradient_node(self._weights.node_of(each)), value) for each, value in given]
            )
        muted, ops.is_muted = ops.is_muted, True
        try:
            result = call()
        finally:
            ops.is_muted = muted
        with self.own_work():
            for parameter, gradient in given:
                weight, value = self._weights.node_of(parameter), self._weights.renewed(parameter)
                scope = ("optimizer", *weight.scope, weight.label)
                node = reporter.known(key := ("update", weight.id, name)) or reporter.add(
                    key,
                    Node(
                        "",
                        name,
                        scope=scope,
                        label=name,
                        inputs=(None, None),
                        outputs=(spec_of(value),),
                        phase="optimizer",
                    ),
                    path,
                    name,
                )
                reporter.op(node, [None, gradient], [value])
                self._updated[weight.id] = value
            self.end_step()
        return result

    def _applied(self, gradient: Any, path: Any) -> Value:
        """Compiled code of MindSpore's, as for clipping or unscaling, may have made it of the gradients that were seen."""
        if (value := self._ops.known.get(gradient)) is None:
            value = self._ops.known.add(gradient)
            self._agent.taints.carry([each for _, each in self._gradients], value)
        return value

    def end_step(self) -> None:
        is_skipped = bool(self._optimizers) and not self._updated and self._is_overflow()
        for node, gradient in self._gradients if is_skipped else ():  # to be listed among what did no harm
            self._agent.reach(node, gradient, "a gradient")
        for node, parameter in self._weights:
            value = self._updated.get(node.id)
            self._reporter.show_weight(node, self._weights.renewed(parameter) if value is None else value)
        self._gradients, self._updated = [], {}
        self._ops.known.clear()
        self._ops.end_pass()
        self._reporter.end(SKIPPED if is_skipped else "")

    def finish(self) -> None:
        if self._reporter.is_open and self._reporter.learned:
            self.end_step()
        self._reporter.finish()
