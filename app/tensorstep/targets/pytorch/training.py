"""Follow a script through its steps and phases, and say where NaN and Inf do harm."""

from __future__ import annotations

import sys
import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from types import FrameType
from typing import TYPE_CHECKING, Any

import torch

from tensorstep.agent.agent import Agent
from tensorstep.graph.model import Node, Port, TensorSpec
from tensorstep.targets.pytorch.dispatch import EVALUATION, Invocation, Ops
from tensorstep.targets.pytorch.loader_workers import LoaderWorkers
from tensorstep.targets.pytorch.loaders import Loaders
from tensorstep.targets.pytorch.operators import Call, Operator, tensors_in
from tensorstep.targets.pytorch.weights import GRADIENTS, has_parameters
from tensorstep.targets.script.call_sites import Context, Site
from tensorstep.targets.script.frames import is_ours, is_users, positions, user_stack

if TYPE_CHECKING:
    from tensorstep.targets.pytorch.target import PyTorchTarget

_MOST_ENDS = 16
_SKIPPED = "the loss scaler skipped this step"


class Training:
    def __init__(self, target: PyTorchTarget, agent: Agent) -> None:
        self.target, self._agent, self._tracer = target, agent, agent.inspector.tracer
        self.ops = Ops(target, agent)
        self.weights = self.ops.weights
        self.workers = LoaderWorkers(target.adapter)
        self._loaders = Loaders()
        self.active = True
        self._operators: dict[Any, Operator] = {}
        self._open = self._learned = self._scaled = False
        self._updating = self._backwards = 0
        self._failed: tuple[str, Node, Sequence[Any]] | None = None
        self._said: set[str] = set()
        self._devices = 0

    @property
    def listening(self) -> bool:
        """False in other threads and in workers, whose ops do not come here."""
        return self.active and torch._C._len_torch_dispatch_stack() > 0 and not torch._C._get_tracing_state()

    def dispatch(
        self, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any], frame: FrameType | None
    ) -> Any:
        operator = self._operators.get(function) or self._operators.setdefault(function, Operator(function))
        if operator.ignored or operator.plain == "detach" or not (self.active or self.workers.inside):
            return function(*args, **kwargs)
        if self.workers.inside:
            return self.workers.dispatch(function, Invocation(operator, args, kwargs, frame))
        invocation, calls, ops = (
            Invocation(operator, args, kwargs, frame),
            operator.calls(args, kwargs),
            self.ops,
        )
        if operator.mutates:
            with self._untraced():
                ops.batcher.before_write()
                if not operator.collective:
                    ops.check_collective_results(each for call in calls for each in call.inputs)
                if operator.needs_overwritten_input:
                    ops.copy_overwritten_inputs(calls)
        self._failed, began = None, time.perf_counter()
        try:
            result = function(*args, **kwargs)
        except Exception as error:
            with self._untraced():
                call = calls[0] if len(calls) == 1 else Call([], [], [])
                node = ops.node(invocation, positions(frame, ops.boundary), call, ())
                self._failed = (str(error), node, call.tensors)
            raise
        # The same as `_untraced`, which is too slow to enter for every op.
        try:
            with ops.lock, torch._C.DisableTorchFunction():
                if operator.plain == "localscalardense":
                    self._number_read(args[0], result)
                else:
                    self._begin()
                    ops.ran(invocation, calls, result, began)
        except Exception as error:
            self._report_internal_error(error)
        return result

    def module(self, module: Any, call: Callable[[], Any]) -> Any:
        outer, frame = self.ops.context, _caller()
        outermost = not outer.in_module and outer.phase not in ("data", "backward")
        context = outer
        with self._untraced():
            self._begin()
            context = self._module_context(module, frame, outermost)
            if outermost and context.visit == self.ops.visit:
                self.ops.visit += 1
                if not torch.is_grad_enabled():
                    self._settle_outputs()
            context.visit = self.ops.visit
        result = self._within(context, frame, call)
        if outermost and not isinstance(module, torch.nn.modules.loss._Loss):
            with self._untraced():
                self._model_returned(module, context, result)
        return result

    def backward(self, roots: Any, accumulates: bool, call: Callable[[], Any]) -> Any:
        frame, outermost = _caller(), accumulates and not self._backwards
        context = self._child(
            frame, "backward", lambda stack: Context("backward", (GRADIENTS,), stack, (GRADIENTS,))
        )
        with self._untraced():
            self._begin()
            if outermost:
                self._learned = True
                self.loss(roots, context)
        self._backwards += 1
        try:
            result = self._within(context, frame, call)
        finally:
            self._backwards -= 1
        if outermost:
            with self._untraced():
                self.ops.visit += 1
                if not self._scaled:
                    self._report_gradients(harmful=not self.ops.optimized)
        return result

    def loss(self, roots: Any, context: Context) -> None:
        for number, tensor in enumerate(islice(tensors_in(roots), _MOST_ENDS)):
            self._reach(self.ops.end_node(context, number, tensor, "loss", "output"), tensor, "the loss")

    def scale(self, losses: Any) -> None:
        """From here on, an overflow may be one that the scaler expects."""
        with self._untraced():
            self.ops.batcher.flush()
            for tensor in tensors_in(losses):
                if (port := self.ops.producers.of(tensor)) and not self._scaled:
                    self._reach(self.target.program.nodes[port.node], tensor, "the loss")
            self._scaled = self._agent.defers_harm = True

    def update(self, call: Callable[[], Any], skipped: Callable[[], str | None] | None = None) -> Any:
        """An optimizer's step, or a scaler's around it. `skipped` tells afterwards what became of the latter."""
        frame = _caller()
        context = self._child(frame, "optimizer", lambda stack: Context("optimizer", ("optimizer",), stack))
        with self._untraced():
            self._begin()
            if (self._scaled or self.ops.exchanged) and skipped is None:
                self._report_gradients(harmful=False)  # only now are they unscaled, or shared between ranks
        self._updating += 1
        try:
            result = self._within(context, frame, call)
        finally:
            self._updating -= 1
        if not self._updating:
            with self._untraced():
                self.ops.batcher.flush()
                verdict = skipped and skipped()
                if verdict is not None:
                    for weight, tensor in self.weights:
                        if tensor.grad is not None:
                            self._agent.reach(
                                weight.node, tensor.grad, f"the gradient of {weight.node.name}{verdict}"
                            )
                self._end_step(_SKIPPED if verdict == "" else "")
        return result

    def make_loader(self, call: Callable[[], Any], loader: Any, *_: Any) -> None:
        call()
        with self._untraced():
            self._loaders.add(loader, user_stack(positions(_caller(), None)))
            self.target.describe(pipeline=self._loaders.pipeline)

    def fetch(self, call: Callable[[], Any]) -> Any:
        frame, ops = _caller(), self.ops
        with self._untraced():
            if self._loaders.settle():
                self.target.describe(pipeline=self._loaders.pipeline)
        context = self._child(frame, "data", lambda stack: Context("data", ("data",), stack, ("data",)))
        ops.visit += not ops.context.in_module
        batch = self._within(context, frame, call)
        with self._untraced():
            self._begin()
            for number, tensor in enumerate(islice(tensors_in(batch), _MOST_ENDS)):
                if (
                    self.workers.started
                    and not self._tracer.taints(tensor)
                    and self.target.adapter.faults(tensor)
                ):
                    self._born_in_worker(context, tensor)
                ops.producers.made(
                    tensor, Port(ops.end_node(context, number, tensor, f"batch[{number}]", "input").id)
                )
        return batch

    def say_once(self, text: str) -> None:
        if text not in self._said:
            self._said.add(text)
            self._agent.notice(text)

    def finish(self) -> None:
        with self._untraced():
            self.ops.batcher.flush()
            self.weights.pin()
            if self._open and (self._learned or not self._agent.step):
                self._end_step()
            elif self._open:
                self._agent.retract_step()
        self.active = False

    def failure(self, error: BaseException) -> tuple[Node | None, Sequence[Any]]:
        """The op that an exception came out of, or else a node for the call that raised it."""
        found: tuple[Node | None, Sequence[Any]] = (None, ())
        with self._untraced():
            self.ops.batcher.flush()
            if self._failed is not None and self._failed[0][:100] in str(error):
                found = self._failed[1:]
            elif not isinstance(error, SystemExit):
                found = self._raising_call(error)
            node, inputs = found
            if node is not None:
                self._begin()
                for tensor in inputs:
                    self._agent.reach(node, tensor, f"{node.name}, which failed", spare_intentional=True)
                self._tracer.blame_latest(node, self._agent.step, "the script failed")
        self.active = False
        return found

    @contextmanager
    def _untraced(self) -> Iterator[None]:
        """For our own work, which neither the script's modes nor autograd must see, and which never raises."""
        try:
            with (
                self.ops.lock,
                torch._C._DisableTorchDispatch(),
                torch._C.DisableTorchFunction(),
                torch._C._AutoDispatchBelowAutograd(),
            ):
                yield
        except Exception as error:
            self._report_internal_error(error)

    def _report_internal_error(self, error: Exception) -> None:
        if len(self._said) < 5:
            where = traceback.extract_tb(error.__traceback__)[-1]
            self.say_once(
                f"Some ops could not be checked: {type(error).__name__} in {where.name}: {error}"[:300]
            )

    def _begin(self) -> None:
        if not self._open:
            self._open = True
            self._agent.begin_step()

    def _end_step(self, excuse: str = "") -> None:
        self.ops.batcher.flush()
        self.ops.check_collective_results(tensor for _, tensor in self.weights)
        self.weights.report()
        self.ops.producers.end_step()
        self.ops.visit += 1
        if len(self.ops.devices) != self._devices:
            self._devices, names = len(self.ops.devices), ", ".join(sorted(map(str, self.ops.devices)))
            self.target.describe(device=f"PyTorch {torch.__version__} on {names}")
        self._open = self._learned = self._scaled = self._agent.defers_harm = False
        self._agent.end_step(excuse)

    def _within(self, context: Context, frame: FrameType, call: Callable[[], Any]) -> Any:
        ops = self.ops
        outer, ops.context, ops.boundary = (ops.context, ops.boundary), context, frame
        try:
            return call()
        finally:
            ops.context, ops.boundary = outer

    def _child(self, frame: FrameType, key: Any, make: Callable[[Any], Context]) -> Context:
        outer, path = self.ops.context, positions(frame, self.ops.boundary)
        if (key, path) not in outer.children:
            outer.children[key, path] = make(user_stack(path, outer.stack))
        return outer.children[key, path]

    def _module_context(self, module: Any, frame: FrameType, outermost: bool) -> Context:
        outer = self.ops.context
        scope, prefix = self.weights.scope_of(module, frame), outer.prefix
        if outermost and not (module.training or torch.is_grad_enabled()):
            trained = any(id(each) in self.ops.optimized for each in module.parameters())
            prefix = (EVALUATION,) if trained else ()
        elif outer.phase == "backward":
            prefix = (GRADIENTS, "recomputed")
        if scope is None:
            scope = (*(outer.scope[len(outer.prefix) :] if outer.in_module else ()), type(module).__name__)
        phase: Any = "data" if outer.phase == "data" else "forward"
        return self._child(
            frame, (prefix, scope), lambda stack: Context(phase, (*prefix, *scope), stack, prefix, True)
        )

    def _model_returned(self, module: Any, context: Context, result: Any) -> None:
        if not has_parameters(module) and any(each.node.role == "weight" for each, _ in self.weights):
            return  # a loss or a transform
        tensors = list(islice(tensors_in(result), _MOST_ENDS))
        for number, tensor in enumerate(tensors):
            node = self.ops.end_node(
                context, number, tensor, f"output[{number}]" if len(tensors) > 1 else "output", "output"
            )
            self.ops.batcher.flush()
            self._tracer.suspect(tensor, node, "it reached the model's output")
        if not self.ops.optimized:
            self._end_step()

    def _settle_outputs(self) -> None:
        self.ops.batcher.flush()
        self._tracer.confirm_suspects()
        self._agent.checkpoint()

    def _reach(self, node: Node, tensor: Any, what: str, spare_intentional: bool = False) -> None:
        self.ops.batcher.flush()
        self._agent.reach(node, tensor, what, spare_intentional)
        self._agent.checkpoint()

    def _number_read(self, tensor: Any, number: Any) -> None:
        if isinstance(number, float) and number - number != 0 and (port := self.ops.producers.of(tensor)):
            self.ops.check_collective_results((tensor,))
            node = self.target.program.nodes[port.node]
            if node.phase == "forward" and node.kind == "op" and not self.ops.context.in_module:
                self._reach(node, tensor, "a number that the script reads", spare_intentional=True)

    def _report_gradients(self, harmful: bool) -> None:
        self.ops.exchanged = False
        for weight, tensor in reversed(list(self.weights)):
            if tensor.requires_grad and tensor.is_leaf and (gradient := tensor.grad) is not None:
                node = self.weights.gradient_node(weight, gradient)
                self.ops.show(node, gradient, self.ops.producers.of(gradient))
                self.ops.producers.made(gradient, Port(node.id))
                if harmful:
                    self._reach(node, gradient, f"the gradient of {weight.node.name}")

    def _born_in_worker(self, context: Context, tensor: Any) -> None:
        if (source := self.workers.source()) is not None:
            op, label, path = source
            if source not in context.sites:
                stack = user_stack(path, context.stack)
                node = Node(
                    "",
                    op,
                    scope=("data", "worker"),
                    label=label,
                    outputs=(TensorSpec(),),
                    phase="data",
                    stack=stack,
                )
                context.sites[source] = Site([self.target.program.add(node)])
            node = context.sites[source].nodes[0]
            self.ops.producers.made(tensor, Port(node.id))
            self.ops.batcher.op(node, (), (tensor,))

    def _raising_call(self, error: BaseException) -> tuple[Node, Sequence[Any]]:
        frames = [
            each for each in traceback.walk_tb(error.__traceback__) if not is_ours(each[0].f_code.co_filename)
        ]
        path = [(frame.f_code.co_filename, line, frame.f_code.co_name) for frame, line in reversed(frames)]
        code, variables = frames[-1][0].f_code, frames[-1][0].f_locals
        given = [variables.get(name) for name in code.co_varnames[: code.co_argcount]]
        inputs = [each for each in given if isinstance(each, torch.Tensor)]
        op = "raise" if is_users(code.co_filename) else code.co_name
        ports = tuple(self.ops.producers.of(each) for each in inputs)
        phase = self._agent.current.phase if self._agent.current else "forward"
        return self.target.program.add(
            Node("", op, label=op, inputs=ports, phase=phase, stack=user_stack(path))
        ), inputs


def _caller() -> FrameType:
    # A function that held its own frame would form a cycle, and keep its tensors until the next collection.
    return sys._getframe(2)
