"""Tell each kind of diagnosis what the script does."""

from __future__ import annotations

import traceback
import weakref
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from types import MethodType
from typing import Any

import torch

from tensorstep.agent.target import AgentApi, Pace, Target
from tensorstep.errors import own_error_text
from tensorstep.targets.pytorch.diagnoses.facts import Facts, Kind
from tensorstep.targets.pytorch.diagnoses.kinds import KINDS
from tensorstep.targets.pytorch.diagnoses.record import Loss, ModuleCall, Record
from tensorstep.targets.pytorch.operators import Call, Invocation, tensors_in
from tensorstep.targets.pytorch.steps import Steps
from tensorstep.targets.script.frames import caller, positions
from tensorstep.targets.script.patches import Patches

Function = Callable[..., Any]
_CLOSE_UPDATES, _CLOSE_PASSES = 8, 256
_RECORDED_UPDATES, _RECORDED_PASSES, _RECORDED_CALLS = 4, 8, 32
_FIRST_LATE_LOOK = 256
_STEP_EVENTS = ("before_backward", "after_backward", "before_update", "after_update")


class Diagnoser:
    """Its wrappers lie inside those of the tracer and the guard, so it hears the same at either pace.

    It looks closely after an optimizer is made, and again each time that the run has grown fourfold.
    """

    def __init__(self, target: Target, agent: AgentApi, steps: Steps) -> None:
        self._agent, self._steps = agent, steps
        self.facts = Facts(target, agent, steps.ops)
        self._kinds = [kind(self.facts) for kind in KINDS if kind.name not in target.launch.ignore]
        self._listeners: dict[tuple[str, bool], list[Function]] = {}
        self.records = False
        """Ops are wanted now."""
        self.is_muted = False
        self.aside: Callable[[], AbstractContextManager[None]] = nullcontext
        self.runs_compiled: Callable[[], bool] = lambda: False
        self.place_mode: Callable[[], None] = lambda: None
        self._wants_record = False
        self._busy = self._modules = self._updating = self._passes = self._calls = 0
        self._since, self._next_look, self._nodes = 0, _FIRST_LATE_LOOK, 0

    @property
    def is_on(self) -> bool:
        steps = self._steps
        return (
            bool(self._kinds)
            and steps.active
            and not (steps.replaying or self.is_muted)
            and self._agent.pace is not Pace.UNWATCHED
        )

    @property
    def wants_replay(self) -> bool:
        """Compiled code cannot be recorded as it runs."""
        return self._wants_record and self._passes <= 2 and self.runs_compiled() and self.is_on

    def patch(self, patches: Patches, module_calls: Patches) -> None:
        patches.wrap(torch.autograd, "backward", self._backward)
        patches.wrap(torch.autograd, "grad", self._unrecorded)
        iterator = torch.utils.data.dataloader._BaseDataLoaderIter
        patches.wrap(iterator, "__next__", self._fetch)
        module_calls.replace(torch.nn.Module, "_call_impl", self._module_caller)
        for kind in self._kinds:
            for owner, name, listener in kind.patches():
                patches.wrap(owner, name, partial(self._tell_after, listener))
            for wrapper in kind.wrappers():
                patches.wrap(*wrapper)

    def add_optimizer(self, optimizer: Any) -> None:
        if optimizer not in self.facts.optimizers:
            self.facts.optimizers.add(optimizer)
            self._look_closely(record=True)

    def model_called(self, model: Any, inputs: Any) -> None:
        if self.is_on:
            self._calls += 1
            self._tell("model_called", model, inputs)
            self.choose()

    def op_ran(self, invocation: Invocation, calls: list[Call], result: Any) -> None:
        facts = self.facts
        if self._steps.replaying or torch._C._are_functorch_transforms_active():
            return
        with self._steps.untraced():
            for op, call, outputs in facts.record.add(invocation, calls, result):
                if facts.traced and outputs and (port := facts.ops.producers.of(outputs[0])):
                    op.node = port.node
                for listener in self._listening("op_recorded"):
                    self._call(listener, op, call, outputs)
        if facts.record.is_full:
            self._wants_record = self.records = False
            facts.record_until = 0

    def before_edit(self, invocation: Invocation) -> None:
        if self.facts.optimizers and not self._busy and self.is_on:
            self._tell("before_edit", invocation, invocation.args[0])

    def record_replay(self, run: Callable[[], list[Any]]) -> None:
        """`run` makes the step's calls again, eagerly, and returns the losses."""
        self.facts.record, self.records = Record(), True
        self.place_mode()
        try:
            losses = run()
        finally:
            self.records = False
            self.place_mode()
        self._tell_of_loss(losses)

    def finish(self) -> None:
        if self._steps.active:
            self._tell("finish")
        self._kinds, self.records = [], False
        self._listeners.clear()

    def choose(self) -> None:
        facts = self.facts
        if facts.updates - self._since >= _CLOSE_UPDATES or self._passes >= _CLOSE_PASSES:
            facts.closely = False
        if self._wants_record and (
            facts.updates - self._since >= _RECORDED_UPDATES
            or self._passes >= _RECORDED_PASSES
            or self._calls >= _RECORDED_CALLS
        ):
            self._wants_record, facts.record, self._nodes = False, Record(), len(facts.target.program.nodes)
        wanted = self._wants_record or facts.record_until > facts.updates
        self.records = wanted and not self._busy and self.is_on and not self.runs_compiled()

    def update(self, original: Function, optimizer: Any, /, *args: Any, **kwargs: Any) -> Any:
        if self._updating or not self.is_on:
            return original(optimizer, *args, **kwargs)
        facts, closure = self.facts, kwargs.get("closure", args[0] if args else None)
        self.add_optimizer(optimizer)
        if has_closure := callable(closure):
            args, kwargs = args[1:], {**kwargs, "closure": partial(self._run_closure, closure, optimizer)}
        else:
            self._tell("before_update", optimizer)
        self._updating += 1
        try:
            # A closure's ops are to be recorded, so the mode must stay.
            result = (self._busily if has_closure else self._unrecorded)(original, optimizer, *args, **kwargs)
        finally:
            self._updating -= 1
        self._tell("after_update", optimizer)
        facts.updates, self._calls = facts.updates + 1, 0
        if facts.updates >= self._next_look:
            self._next_look *= 4
            self._look_closely(record=facts.traced and len(facts.target.program.nodes) > self._nodes)
        self.choose()
        return result

    def _run_closure(self, closure: Function, optimizer: Any) -> Any:
        self._busy -= 1
        self.choose()
        try:
            loss = closure()
        finally:
            self._busy, self.records = self._busy + 1, False
        self._tell("before_update", optimizer)
        return loss

    def _look_closely(self, record: bool) -> None:
        self.facts.closely, self._since, self._passes, self._calls = True, self.facts.updates, 0, 0
        self._wants_record |= record
        self._tell("look_closely")
        self.choose()

    def _backward(self, original: Function, tensors: Any, *args: Any, **kwargs: Any) -> Any:
        if self._busy or not self.is_on:
            return original(tensors, *args, **kwargs)
        losses = list(tensors_in(tensors))
        if self.records:
            self._tell_of_loss(losses)
        self._tell("before_backward", losses)
        self._passes, self._calls = self._passes + 1, 0
        result = self._unrecorded(original, tensors, *args, **kwargs)
        self._tell("after_backward")
        return result

    def _tell_of_loss(self, losses: list[Any]) -> None:
        record = self.facts.record
        with self._steps.untraced():
            self._tell("loss_recorded", Loss([*map(record.value_of, losses)], record))
        record.turn_page()

    def _fetch(self, original: Function, iterator: Any) -> Any:
        if self._busy or not self.is_on:
            return original(iterator)
        self.facts.epochs += not iterator._num_yielded
        self._tell("before_fetch", iterator)
        batch = self._unrecorded(original, iterator)
        self._tell("after_fetch", iterator, batch)
        return batch

    def _unrecorded(self, original: Function, /, *args: Any, **kwargs: Any) -> Any:
        """Under the guard, gradients and updates are computed with no mode in place, exactly as they are plainly."""
        with self.aside() if self.records and not self.facts.traced else nullcontext():
            return self._busily(original, *args, **kwargs)

    def _busily(self, original: Function, /, *args: Any, **kwargs: Any) -> Any:
        recorded, self._busy, self.records = self.records, self._busy + 1, False
        try:
            return original(*args, **kwargs)
        finally:
            self._busy, self.records = self._busy - 1, recorded

    def _module_caller(self, original: Function) -> Function:
        def call(module: Any, /, *args: Any, **kwargs: Any) -> Any:
            if not self.records:
                return original(module, *args, **kwargs)
            return self._recorded_module(original, module, args, kwargs)

        return call

    def _recorded_module(self, original: Function, module: Any, args: Any, kwargs: Any) -> Any:
        record, inputs = self.facts.record, []
        with self._steps.untraced():
            inputs = [*map(record.value_of, tensors_in((args, kwargs)))]
        self._modules += 1
        try:
            result = original(module, *args, **kwargs)
        finally:
            self._modules -= 1
        with self._steps.untraced():
            outputs = [*map(record.value_of, tensors_in(result))]
            record.calls.append(
                ModuleCall(weakref.ref(module), inputs, outputs, positions(caller(), None), not self._modules)
            )
            for value in outputs:
                value.is_handed_out |= not (self._modules and isinstance(result, torch.Tensor))
                if value.maker and not value.maker.built_at:
                    value.maker.built_at = self.facts.ops.provenance.built_at(module)
        return result

    def _tell_after(self, listener: MethodType, original: Function, /, *args: Any, **kwargs: Any) -> Any:
        result = original(*args, **kwargs)
        if listener.__self__ in self._kinds and self.is_on:
            with self._steps.untraced():
                self.facts.norms = None
                self._call(listener, result, *args, **kwargs)
        return result

    def _tell(self, event: str, *arguments: Any) -> None:
        if listeners := self._listening(event):
            with self._steps.untraced():
                self.facts.norms = None
                for listener in listeners:
                    self._call(listener, *arguments)

    def _listening(self, event: str) -> list[Function]:
        key = event, self.facts.closely or event not in _STEP_EVENTS
        if key not in self._listeners:
            self._listeners[key] = [
                getattr(kind, event)
                for kind in self._kinds
                if getattr(type(kind), event) is not getattr(Kind, event) and (key[1] or kind.always)
            ]
        return self._listeners[key]

    def _call(self, listener: Any, /, *args: Any, **kwargs: Any) -> None:
        kind = listener.__self__
        try:
            listener(*args, **kwargs)
        except Exception as error:
            kind.has_reported = True
            text = f"The run was not checked for {kind.name}: {own_error_text(error)}."
            self._agent.notice(text, "".join(traceback.format_exception(error)))
        if kind.has_reported and kind in self._kinds:
            self._kinds.remove(kind)
            self._listeners.clear()
