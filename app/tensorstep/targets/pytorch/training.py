"""Follow a script through the phases of a step, and say where NaN and Inf do harm."""

from __future__ import annotations

import gc
from collections.abc import Callable
from functools import partial
from itertools import islice
from types import FrameType
from typing import Any

import torch

from tensorstep.agent.target import AgentApi, Target
from tensorstep.errors import TensorstepError
from tensorstep.graph.model import Port
from tensorstep.targets.pytorch.diagnoses.diagnoser import Diagnoser
from tensorstep.targets.pytorch.dispatch import EVALUATION
from tensorstep.targets.pytorch.operators import MOST_ENDS, tensors_in
from tensorstep.targets.pytorch.optimizers import parameters_of
from tensorstep.targets.pytorch.steps import Steps
from tensorstep.targets.pytorch.threads import ThreadState
from tensorstep.targets.pytorch.weights import is_parametrization
from tensorstep.targets.script.call_sites import GRADIENTS, Context
from tensorstep.targets.script.frames import caller

Call = Callable[[], Any]
_SKIPPED = "the loss scaler skipped this step"


class Training:
    """Wraps the calls that make up a step: of a module, of `backward` and of an optimizer.

    Each method runs on the thread that made the call, and passes the call on unchanged.
    """

    def __init__(self, target: Target, agent: AgentApi, steps: Steps, diagnoser: Diagnoser) -> None:
        self._target, self._agent, self._steps, self._ops = target, agent, steps, steps.ops
        self._spikes, self._diagnoser = steps.spikes, diagnoser
        self._unscaled: Any = None
        """The losses that a scaler has just been given."""

    def module(self, thread: ThreadState, call: partial[Any], module: Any, *_: Any) -> Any:
        outer, frame = thread.context, caller()
        outermost = not outer.in_module and outer.phase not in ("data", "backward")
        if outermost and is_parametrization(module):
            return call()
        context = outer
        with self._steps.untraced():
            self._steps.begin()
            context = self._module_context(thread, module, frame, outermost)
            if outermost and context.visit == thread.visit:
                thread.next_visit()
                if not torch.is_grad_enabled():
                    self.settle_outputs()
            context.visit = thread.visit
            if outermost and not self._steps.replaying and self._steps.is_model(module):
                self._steps.listener.note_call(module, call.args[1:], call.keywords)
            if outermost and self._steps.is_model(module):
                self._ops.samples.model_called(module)
                self._diagnoser.model_called(module, (call.args[1:], call.keywords))
            if outermost and self._spikes.on:
                self._spikes.samples.rows.enter_model((call.args[1:], call.keywords))
        result = self._steps.within(thread, context, frame, call)
        if outermost:
            with self._steps.untraced():
                if self._spikes.on:
                    self._spikes.samples.rows.leave_model(result)
                if self._steps.is_model(module):
                    self._model_returned(context, result)
                    if self._steps.ends_with_model(frame):
                        self._steps.end(thread)
        return result

    def backward(self, thread: ThreadState, call: Call, roots: Any, *_: Any) -> Any:
        frame, outermost = caller(), not thread.backwards
        result, is_whole = self._differentiate(thread, frame, call, roots if outermost else None)
        if outermost:
            with self._steps.untraced():
                thread.next_visit()
                self._ops.batcher.flush()
                self._ops.samples.differentiated()
                if self._spikes.on:
                    self._spikes.after_backward()
                if not self._steps.scaled:
                    # In a closure, this is the last chance before the optimizer applies them.
                    self.report_gradients(bool(thread.updates) or self._steps.by_hand, links=is_whole)
                if self._steps.by_hand:
                    self._steps.end(thread)
            if thread.updates and not self._steps.replaying:  # in a closure, after which the weights change
                self._report_spikes(None)
        return result

    def gradients(self, thread: ThreadState, call: Call, *_: Any) -> Any:
        """`torch.autograd.grad`, whose results the script goes on computing with."""
        return self._differentiate(thread, caller(), call, None)[0]

    def scale(self, _: ThreadState, call: Call, scaler: Any, losses: Any) -> Any:
        """From here on, an overflow may be one that the scaler expects."""
        if scaler.is_enabled():
            with self._steps.untraced():
                self._ops.batcher.flush()
                for tensor in tensors_in(losses):
                    if (port := self._ops.producers.of(tensor)) and not self._steps.scaled:
                        self._steps.reach(self._target.program.nodes[port.node], tensor, "the loss")
                self._steps.scaled = self._agent.defers_harm = True
                self._unscaled, self._spikes.scaler = losses, scaler
        return call()

    def add_parameters(self, _: ThreadState, call: Call, optimizer: Any, *__: Any) -> Any:
        result = call()
        with self._steps.untraced():
            self._ops.weights.add_optimizer(optimizer)
            self._ops.provenance.add_optimizer(optimizer)
            self._diagnoser.add_optimizer(optimizer)
            self._steps.begin_training(optimizer=True)
        return result

    def make_layer(self, _: ThreadState, call: Call, module: Any, *__: Any) -> Any:
        result = call()
        with self._steps.untraced():
            self._ops.provenance.add_layer(module)
        return result

    def adopt_optimizers(self) -> None:
        """Those that were made before the hooks were. PyTorch keeps no list of them."""
        for each in gc.get_objects():
            if issubclass(type(each), torch.optim.Optimizer) and hasattr(each, "param_groups"):
                self._ops.weights.add_optimizer(each)
                self._steps.begin_training(optimizer=True)

    def update(self, thread: ThreadState, call: Call, optimizer: Any, *_: Any) -> Any:
        with self._steps.untraced():
            self._steps.begin()
            if self._steps.scaled or self._ops.exchanged:
                self.report_gradients(harmful=False)  # only now are they unscaled, or shared between ranks
            self._check_gradients(optimizer)
            self._ops.provenance.by_design.note_update(optimizer)
        self._report_spikes(optimizer)
        # PyTorch's own optimizers keep their state in place, so its producers stay known.
        return self._update(
            thread, caller(), call, None, type(optimizer).__module__.startswith("torch.optim.")
        )

    def scaler_step(self, thread: ThreadState, call: Call, scaler: Any, optimizer: Any, *_: Any) -> Any:
        def skipped() -> str | None:
            found = scaler._per_optimizer_states[id(optimizer)]["found_inf_per_device"].values()
            if not any(each.item() for each in found):
                return None
            return "" if scaler.get_scale() > 1 else ", though the loss scale was down to 1"

        self._report_spikes(optimizer)
        return self._update(thread, caller(), call, skipped) if scaler.is_enabled() else call()

    def _report_spikes(self, optimizer: Any) -> None:
        if self._agent.spikes.pending:
            with self._steps.untraced():
                self._spikes.report(optimizer)
                self._agent.checkpoint()

    def _differentiate(
        self, thread: ThreadState, frame: FrameType, call: Call, losses: Any
    ) -> tuple[Any, bool]:
        """The result, and whether each op was reported."""
        context = self._steps.child(
            thread, frame, "backward", lambda stack: Context("backward", (GRADIENTS,), stack, (GRADIENTS,))
        )
        with self._steps.untraced():
            if losses is not None:
                self._steps.begin_training(optimizer=False)
            self._steps.begin()
            self._steps.learned |= losses is not None
            # The loss is shown as the script computed it, or each change of the scale would look like a jump.
            unscaled = tensors_in(self._unscaled)
            self._unscaled = self._unscaled if losses is None else None
            for number, tensor in enumerate(islice(tensors_in(losses), MOST_ENDS)):
                node = self._ops.end_node(context, number, loss := next(unscaled, tensor), "loss", "output")
                if self._spikes.on:
                    self._spikes.note_traced_loss(node, loss)
                self._steps.reach(node, tensor, "the loss")
        thread.backwards += 1
        try:
            # The script may compute with the gradient of an input, whose producer must then be known.
            may_wait = losses is not None and ("AccumulateGrad", None) not in context.children
            return self._run_pass(thread, context, frame, call, may_wait)
        finally:
            thread.backwards -= 1

    def _run_pass(
        self, thread: ThreadState, context: Context, frame: FrameType, call: Call, may_wait: bool
    ) -> tuple[Any, bool]:
        """The result, and whether each op was reported."""
        steps = self._steps
        is_plain = not (steps.scaled or steps.replaying or self._diagnoser.records)
        if not (may_wait and is_plain and steps.backlog.suits(context)):
            return steps.within(thread, context, frame, call), True
        with steps.backlog.during(thread, context) as unreported:
            return steps.within(thread, context, frame, call), not unreported

    def _update(
        self,
        thread: ThreadState,
        frame: FrameType,
        call: Call,
        skipped: Callable[[], str | None] | None,
        may_wait: bool = False,
    ) -> Any:
        """An optimizer's step, or a scaler's around it. `skipped` tells afterwards what became of the latter."""
        if self._steps.replaying:  # as from a hook on a gradient
            raise TensorstepError("it would update the weights a second time")
        context = self._steps.child(
            thread, frame, "optimizer", lambda stack: Context("optimizer", ("optimizer",), stack)
        )
        with self._steps.untraced():
            self._steps.begin()
        thread.updates += 1
        try:
            result, _ = self._run_pass(thread, context, frame, call, may_wait)
        finally:
            thread.updates -= 1
        if not thread.updates:
            with self._steps.untraced():
                self._ops.batcher.flush()
                verdict = skipped and skipped()
                if verdict is not None:
                    for weight, tensor in self._ops.weights:
                        if tensor.grad is not None:
                            self._agent.reach(
                                weight.node, tensor.grad, f"the gradient of {weight.node.name}{verdict}"
                            )
                self._steps.end(thread, _SKIPPED if verdict == "" else "")
        return result

    def _module_context(self, thread: ThreadState, module: Any, frame: FrameType, outermost: bool) -> Context:
        outer = thread.context
        scope, prefix = self._ops.weights.scope_of(module, frame), outer.prefix
        if outermost and not (module.training or torch.is_grad_enabled()):
            trained = any(id(each) in self._ops.weights.optimized for each in module.parameters())
            prefix = (EVALUATION,) if trained else ()
        elif outer.phase == "backward":
            prefix = (GRADIENTS, "recomputed")
        if scope is None:
            scope = (*(outer.scope[len(outer.prefix) :] if outer.in_module else ()), type(module).__name__)
        phase: Any = "data" if outer.phase == "data" else "forward"
        return self._steps.child(
            thread,
            frame,
            (prefix, scope),
            lambda stack: Context(
                phase,
                (*prefix, *scope),
                stack,
                prefix,
                True,
                module=type(module).__name__,
                built_at=self._ops.provenance.built_at(module),
            ),
        )

    def _model_returned(self, context: Context, result: Any) -> None:
        tensors = list(islice(tensors_in(result), MOST_ENDS))
        for number, tensor in enumerate(tensors):
            node = self._ops.end_node(
                context, number, tensor, f"output[{number}]" if len(tensors) > 1 else "output", "output"
            )
            self._ops.batcher.flush()
            self._agent.taints.suspect(tensor, node, "it reached the model's output")

    def settle_outputs(self) -> None:
        self._ops.batcher.flush()
        self._agent.taints.confirm_suspects()
        self._agent.checkpoint()

    def _check_gradients(self, optimizer: Any) -> None:
        """So that the run pauses while the weights are still sound."""
        self._ops.batcher.flush()
        own = {*map(id, parameters_of(optimizer))} if self._agent.taints.tainted else ()
        for weight, tensor in self._ops.weights if own else ():
            if id(tensor) in own and tensor.grad is not None:
                self._steps.reach(weight.node, tensor.grad, f"the gradient of {weight.node.name}")

    def report_gradients(self, harmful: bool, links: bool = True) -> None:
        """Without `links`, the ops that made them were not reported, and were all finite."""
        self._ops.exchanged = False
        for weight, tensor in reversed(list(self._ops.weights)):
            if tensor.requires_grad and tensor.is_leaf and (gradient := tensor.grad) is not None:
                node = self._ops.weights.gradient_node(weight, gradient)
                source = self._ops.producers.of(gradient) if links else None
                if not (self._steps.replaying and source == Port(node.id)):  # or it would count a second pass
                    self._ops.show(node, gradient, source)
                self._ops.producers.made(gradient, Port(node.id))
                if harmful:
                    self._steps.reach(node, gradient, f"the gradient of {weight.node.name}")
