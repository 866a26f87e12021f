"""Wrap the calls that make up a step at full speed: tape them, and have the step checked before it is applied."""

from __future__ import annotations

import sys
import weakref
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

import torch

from tensorstep.agent.target import AgentApi, Pace, Target
from tensorstep.targets.pytorch.batches import Batches
from tensorstep.targets.pytorch.diagnoses.diagnoser import Diagnoser
from tensorstep.targets.pytorch.generators import Generators
from tensorstep.targets.pytorch.guard.checks import Checks
from tensorstep.targets.pytorch.guard.function_mode import TapingMode
from tensorstep.targets.pytorch.guard.inquiry import Inquiry
from tensorstep.targets.pytorch.guard.surroundings import Buffers, buffer_slots
from tensorstep.targets.pytorch.guard.tape import Entry, Tape
from tensorstep.targets.pytorch.operators import MOST_ENDS, tensors_in
from tensorstep.targets.pytorch.optimizers import parameters_of
from tensorstep.targets.pytorch.steps import Steps
from tensorstep.targets.pytorch.threads import ThreadState
from tensorstep.targets.pytorch.training import Training
from tensorstep.targets.pytorch.weights import is_parametrization
from tensorstep.targets.script.frames import caller, positions
from tensorstep.targets.script.history import note_pace

Function = Callable[..., Any]


class _Known(NamedTuple):
    is_model: bool
    buffers: list[tuple[dict[str, Any], str]]


class Guard:
    """Each hook gets the original function and its arguments, on the one thread that trains."""

    def __init__(
        self,
        target: Target,
        agent: AgentApi,
        steps: Steps,
        training: Training,
        batches: Batches,
        diagnoser: Diagnoser,
    ) -> None:
        self._target, self._agent, self._steps, self._batches = target, agent, steps, batches
        self._weights, self._diagnoser = steps.ops.weights, diagnoser
        self.pace = Pace.TRACED
        self.on = False
        """No op is traced."""
        self.inside = False
        """The script is in a call that is taped whole, or that we leave alone, so every hook passes straight on."""
        self.tracing: Callable[[], AbstractContextManager[ThreadState | None]] = nullcontext
        self.eagerly: Callable[[], AbstractContextManager[None]] = nullcontext
        self.lift_patches: Callable[[bool], bool] = lambda lifted: False
        self.tape, self.fetches = Tape(), steps.ops.fetches
        self._inquiry = Inquiry(target, agent, steps, training, self.tape, self.fetches, self._replaying)
        self._checks = Checks(target, agent, steps, self._inquiry)
        self._mode = TapingMode(self.tape, steps.report_internal_error)
        self._taping = self._mode_entered = False
        self._known: weakref.WeakKeyDictionary[Any, _Known] = weakref.WeakKeyDictionary()
        self._copied: set[int] = set()

    @property
    def wanted_pace(self) -> Pace:
        return self._agent.pace

    @property
    def is_wanted(self) -> bool:
        return self.wanted_pace is not Pace.TRACED

    def switch(self, pace: Pace) -> None:
        """Between two steps."""
        was_on, self.pace, self.on = self.on, pace, pace is not Pace.TRACED
        self._taping = self._mode.active = pace is Pace.GUARDED
        self._agent.spikes.fed_by_target, self._diagnoser.facts.traced = self.on, not self.on
        self._diagnoser.choose()
        self._place_mode()
        if self.on == was_on or not self._steps.active:
            return
        self._clear_tape()
        note_pace(self._target, self._agent.next_step, not self.on)
        if not self.on:
            self._checks.finish()
            self._weights.catch_up()

    def settle(self) -> None:
        """The script is about to fall idle, as after a notebook's cell."""
        if self._taping and self._steps.active:
            with self.stepped_aside():
                self._checks.check_outputs()
                self._checks.finish()

    def finish(self) -> None:
        if self._taping and self._steps.active:
            with self.stepped_aside():
                self._checks.last_check()
        self._taping = self._mode.active = False
        self._place_mode()

    def reproduce(self, error: BaseException) -> BaseException:
        """The same exception from a replay, in which the tracer has seen the op that raised it. Or else this one."""
        if not (self._taping and self._steps.active and isinstance(error, Exception)):
            return error
        with self.stepped_aside():
            self._checks.finish()
            again = self._inquiry.replay_failure()
        self._taping = self._mode.active = False
        return again if type(again) is type(error) and str(again) == str(error) else error

    def module(self, original: Function, module: Any, /, *args: Any, **kwargs: Any) -> Any:
        with _Inside(self):
            known = self._known.get(module) or self._meet(module)
            entry = self._before_model(_repeater(module), args, kwargs, module, known)
            result = self._unpatched(original, (module, *args), kwargs)
            if entry is not None and known.buffers:
                self._checks.check_variances(module, known.buffers, entry.path)
            self._after_model(entry, result, known.is_model)
        return result

    def convert(self, original: Function, module: Any, /, *args: Any, **kwargs: Any) -> Any:
        """`half` and the like. No replay could repeat them, since the old buffers are gone by then."""
        with _Inside(self):
            before = [(owner, name, owner[name]) for owner, name in buffer_slots(module)] * self._taping
            result = original(module, *args, **kwargs)
            self._checks.note_casts([(old, owner.get(name)) for owner, name, old in before])
        return result

    def compiled(self, call: Function, function: Function, args: Any, kwargs: Any) -> Any:
        with _Inside(self):
            known = self._known.get(function) or self._meet_compiled(function)
            if self._taping and self._checks.awaits_update:  # it may be the optimizer's step
                self._checks.before_update(None)
            entry = self._before_model(function, args, kwargs, None, known)
            versions = self._checks.weight_versions()
            result = self._unpatched(function, args, kwargs)
            if versions != self._checks.weight_versions():
                self._after_hidden_update(result)
            else:
                self._after_model(entry, result, known.is_model)
        return result

    def custom_function(self, original: Function, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        return self._taped(partial(_apply, function), partial(original, function), args, kwargs)

    def gradients(self, original: Function, /, *args: Any, **kwargs: Any) -> Any:
        return self._taped(_grad, original, args, kwargs)

    def scale(self, original: Function, scaler: Any, outputs: Any) -> Any:
        if self._taping and scaler.is_enabled():
            self._checks.unscaled, self._steps.spikes.scaler = outputs, scaler
        return self._taped(scaler.scale, partial(original, scaler), (outputs,), {})

    def backward(self, original: Function, tensors: Any, *args: Any, **kwargs: Any) -> Any:
        steps = self._steps
        with _Inside(self):
            if not steps.has_optimizer:
                with steps.untraced():
                    steps.begin_training(optimizer=False)
            steps.begin()
            steps.learned = True
            if (entry := self._add(_backward, (tensors, *args), kwargs)) is not None:
                self._checks.note_losses(entry.path, tensors)
            result = original(tensors, *args, **kwargs)
            if entry is not None and self._diagnoser.wants_replay:
                self._inquiry.replay_for(self._diagnoser, entry, self.eagerly)
            if steps.spikes.on and self._taping:
                with steps.untraced():
                    steps.spikes.after_backward()
            if self._taping and self._checks.is_overdue:
                self._checks.before_update(None)
                self._clear_tape()
            if steps.by_hand:
                if self._taping:
                    self._checks.before_update(None)
                    self._checks.after_update(None, ())
                self._end_step()
        return result

    def update(self, original: Function, optimizer: Any, /, *args: Any, **kwargs: Any) -> Any:
        with _Inside(self):
            self._steps.begin()
            closure = kwargs.get("closure", args[0] if args else None)
            if callable(closure) and self._taping:
                # Lightning and L-BFGS run the forward and backward passes inside the step.
                args, kwargs = args[1:], {**kwargs, "closure": partial(self._run_closure, closure, optimizer)}
            elif self._taping:
                self._checks.before_update(optimizer)
            result = original(optimizer, *args, **kwargs)
            self._after_update(optimizer)
        return result

    def scaler_step(self, original: Function, scaler: Any, optimizer: Any, *args: Any, **kwargs: Any) -> Any:
        if not scaler.is_enabled():
            return original(scaler, optimizer, *args, **kwargs)
        with _Inside(self):
            self._steps.begin()
            if self._taping:
                self._checks.before_update(optimizer, scaler)
            result = original(scaler, optimizer, *args, **kwargs)
            self._after_update(optimizer)
        return result

    def fetch(self, original: Function, iterator: Any) -> Any:
        with _Inside(self):
            self._batches.describe_new_loaders()
            generators = Generators.now() if self._taping else None
            batch = original(iterator)
            if generators is not None:
                with self._steps.untraced():
                    self.fetches.note_batch(iterator, batch, generators, positions(caller(), None))
        return batch

    def untaped(self, original: Function, /, *args: Any, **kwargs: Any) -> Any:
        with _Inside(self):
            return original(*args, **kwargs)

    def stepped_aside(self) -> AbstractContextManager[None]:
        return _Inside(self) if self.on and not self.inside else nullcontext()

    def _taped(self, again: Function, original: Function, args: Any, kwargs: Any) -> Any:
        with _Inside(self):
            entry = self._add(again, args, kwargs)
            if entry is not None:
                entry.generators = Generators.now()
            result = original(*args, **kwargs)
            if entry is not None:
                self.tape.note_results(entry, result)
        return result

    def _add(self, function: Function, args: Any, kwargs: Any) -> Entry | None:
        # Inside `vmap` or `grad` the tensors are wrappers, which mean nothing once the transform has returned.
        if self._taping and not torch._C._are_functorch_transforms_active():
            try:
                return self.tape.add(function, args, kwargs, positions(sys._getframe(1), None))
            except Exception as error:
                self._steps.report_internal_error(error)
        return None

    def _unpatched(self, function: Function, args: Any, kwargs: Any) -> Any:
        if not self.lift_patches(True):
            return function(*args, **kwargs)
        try:
            return function(*args, **kwargs)
        finally:
            self.lift_patches(False)

    def _meet(self, module: Any) -> _Known:
        known = _Known(False, [])
        with self._steps.untraced():
            if not (is_part := is_parametrization(module)):
                self._weights.scope_of(module, caller())
            known = self._known[module] = _Known(
                not is_part and self._steps.is_model(module), buffer_slots(module)
            )
        return known

    def _meet_compiled(self, function: Function) -> _Known:
        """Which modules it calls cannot be seen, so it stands for all models."""
        known = _Known(False, [])
        with self._steps.untraced():
            self._weights.discover(caller())
            slots = [slot for model in self._weights.models for slot in buffer_slots(model)]
            known = self._known[function] = _Known(bool(self._weights.models), slots)
        return known

    def _before_model(
        self, again: Function, args: Any, kwargs: Any, module: Any, known: _Known
    ) -> Entry | None:
        self._steps.begin()
        if known.is_model:
            recorded = self._diagnoser.records
            self._diagnoser.model_called(module, (args, kwargs))
            if self._diagnoser.records != recorded:
                self._diagnoser.place_mode()
        if self._checks.has_outputs and known.is_model and not torch.is_grad_enabled():
            self._checks.check_outputs()
            if not (
                self._checks.awaits_update or self.tape.is_differentiable
            ):  # or a long evaluation would pile up
                self._clear_tape()
        if (entry := self._add(again, args, kwargs)) is not None:
            entry.module, entry.is_model, entry.generators = module, known.is_model, Generators.now()
            entry.training = module is None or module.training
            # A replay repeats the later calls too, so the buffers before the first are enough.
            if known.buffers and entry.training and id(known) not in self._copied:
                self._copied.add(id(known))
                with self._steps.untraced():
                    entry.buffers = Buffers(known.buffers)
        return entry

    def _after_model(self, entry: Entry | None, result: Any, is_model: bool) -> None:
        ends = is_model and self._steps.ends_with_model(caller())
        if entry is not None:
            self.tape.note_results(entry, result)
            # In training the loss and the gradients tell.
            if ends or (is_model and not entry.switches.grad):
                self._checks.note_outputs(entry.path, islice(tensors_in(result), MOST_ENDS))
        if ends:
            if self._taping:
                self._checks.check_outputs()
            self._end_step(keep=lambda entry: entry.switches.grad)  # a `backward` may yet follow

    def _after_hidden_update(self, result: Any) -> None:
        """Compiled code has stepped an optimizer."""
        if self._taping:
            self._checks.after_update(None, positions(caller(), None))
        self._end_step()

    def _run_closure(self, closure: Function, optimizer: Any) -> Any:
        if self._checks.checked:  # L-BFGS has moved the weights since
            self._clear_tape()
        self.inside = False
        self._place_mode()
        try:
            loss = closure()
        finally:
            _Inside(self).__enter__()
        self._checks.before_update(optimizer)
        return loss

    def _after_update(self, optimizer: Any) -> None:
        keep = None
        if self._taping:
            self._checks.after_update(optimizer, positions(caller(), None))
            # With several optimizers, a generator's output is made in the discriminator's step and used in its own.
            if len(self._weights.optimized) > len(updated := parameters_of(optimizer)):
                keep = partial(_is_untouched_by, set(map(id, updated)))
        self._end_step(keep)

    def _end_step(self, keep: Callable[[Entry], bool] | None = None) -> None:
        self._checks.end_step()
        try:
            with self._steps.untraced():
                self._steps.close()
        finally:
            self._clear_tape(keep)

    def _clear_tape(self, keep: Callable[[Entry], bool] | None = None) -> None:
        self.tape.clear(keep)
        self._copied.clear()

    def _place_mode(self) -> None:
        """Inside a call that it is passing on it cannot be taken away, and then waits there with nothing to do."""
        wanted = self._taping and not self.inside
        if wanted and not self._mode_entered:
            self._mode.enter()
            self._mode_entered = True
        elif self._mode_entered and not wanted:
            self._mode_entered = not self._mode.leave()

    @contextmanager
    def _replaying(self) -> Iterator[ThreadState | None]:
        before = self.on, self.inside
        self.on = self.inside = False
        try:
            with self.tracing() as thread:
                yield thread
        finally:
            self.on, self.inside = before


class _Inside:
    """A class, since a generator's context manager would cost several times as much."""

    __slots__ = ("_guard",)

    def __init__(self, guard: Guard) -> None:
        self._guard = guard

    def __enter__(self) -> None:
        self._guard.inside = True
        self._guard._place_mode()

    def __exit__(self, *_: object) -> None:
        self._guard.inside = False
        self._guard._place_mode()


def _is_untouched_by(updated: set[int], entry: Entry) -> bool:
    used = [
        *(each.tensor for each in entry.given),
        *(entry.module.parameters() if entry.module is not None else ()),
    ]
    return entry.switches.grad and updated.isdisjoint(map(id, used))


# A replay must go through the hooks that are in place then.
def _repeater(module: Any) -> Function:
    if isinstance(module, torch.nn.parallel.DistributedDataParallel):  # which would wait for the other ranks
        module = module.module
    return partial(_call_module, module, vars(module).get("forward"))


def _call_module(module: Any, forward: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Lightning sets a `forward` on its module for one call."""
    if forward is not None:
        vars(module)["forward"] = forward
    return module._call_impl(*args, **kwargs)


def _apply(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    return function.apply(*args, **kwargs)


def _backward(*args: Any, **kwargs: Any) -> None:
    torch.autograd.backward(*args, **kwargs)


def _grad(*args: Any, **kwargs: Any) -> Any:
    return torch.autograd.grad(*args, **kwargs)
