"""Where the script's calls into PyTorch are routed past us. Each is passed on unchanged."""

from __future__ import annotations

import os
import sys
import threading
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from typing import Any

import torch

from tensorstep.agent.target import Pace
from tensorstep.errors import headline
from tensorstep.targets.pytorch.batches import Batches
from tensorstep.targets.pytorch.custom_functions import CustomFunctions
from tensorstep.targets.pytorch.diagnoses.diagnoser import Diagnoser
from tensorstep.targets.pytorch.guard.guard import Guard
from tensorstep.targets.pytorch.interceptor import Interceptor
from tensorstep.targets.pytorch.loader_workers import LoaderWorkers
from tensorstep.targets.pytorch.modes import Modes
from tensorstep.targets.pytorch.optimizers import KERAS
from tensorstep.targets.pytorch.pace import PaceSwitch
from tensorstep.targets.pytorch.steps import Steps
from tensorstep.targets.pytorch.threads import ThreadState
from tensorstep.targets.pytorch.tracers import Tracers
from tensorstep.targets.pytorch.training import Training
from tensorstep.targets.script.imports import after_import
from tensorstep.targets.script.lines import Lines, call_and_wait
from tensorstep.targets.script.patches import Patches

Call = Callable[[], Any]


class Hooks:
    """Patches PyTorch when it is made, and keeps each thread's dispatch mode in place until `remove`."""

    def __init__(
        self,
        steps: Steps,
        training: Training,
        batches: Batches,
        interceptor: Interceptor,
        workers: LoaderWorkers,
        guard: Guard,
        diagnoser: Diagnoser,
    ) -> None:
        self._diagnoser = diagnoser
        self._steps, self._training, self._workers, self._guard = steps, training, workers, guard
        self._removing = False
        self._modes = Modes(interceptor.dispatch, steps.root)
        self._patches, module_calls = Patches(), Patches()
        self._module_calls = module_calls
        self._starting: weakref.WeakKeyDictionary[threading.Thread, ThreadState] = weakref.WeakKeyDictionary()
        self._tracers = Tracers(steps, interceptor, self._modes, self._patches, module_calls, guard.is_wanted)
        self._pace = PaceSwitch(guard, steps, self._tracers, self._modes, (self._patches, module_calls))
        self._tracers.around_compiled = self._pace.around_compiled
        diagnoser.aside, diagnoser.runs_compiled = (
            self._modes.aside,
            lambda: guard.on and self._tracers.compiles,
        )
        diagnoser.place_mode = self._switch_mode
        diagnoser.patch(self._patches, module_calls)
        self._hook_training(batches)
        self._hook_custom_functions(CustomFunctions(steps, interceptor))
        self._patches.wrap(torch.utils, "swap_tensors", self._swap_tensors)
        self._patches.wrap(threading.Thread, "start", self._start_thread)
        self._patches.wrap(threading.Thread, "_bootstrap_inner", self._run_thread)
        self._patches.wrap(threading, "excepthook", self._thread_failed)
        self._hook(torch.nn.Module, "_replicate_for_data_parallel", self._replicate)
        self._hook(torch.nn.Module, "_apply", None, guard.convert)
        steps.numpy_errors.start()
        if hasattr(os, "register_at_fork"):
            # These cannot be taken back, so they must not keep us alive.
            os.register_at_fork(before=_weakly(self._before_fork), after_in_child=_weakly(self._forked))
        self._switch_mode()

    def remove(self) -> None:
        """Inside an op or a backward pass the mode cannot be left. Then the next hooked call finishes this."""
        self._diagnoser.finish()
        self._steps.active, self._removing = False, True
        self._steps.numpy_errors.stop()
        self._guard.switch(Pace.TRACED)
        self._switch_mode()

    @contextmanager
    def lifted(self) -> Iterator[None]:
        """While the script is paused. A wrapper that it has kept hold of passes straight on."""
        guard, diagnoser = self._guard, self._diagnoser
        before, guard.inside, diagnoser.is_muted = guard.inside, True, True
        self._patches.lift()
        self._module_calls.lift()
        try:
            yield
        finally:
            self._module_calls.reapply()
            self._patches.reapply()
            guard.inside, diagnoser.is_muted = before, False

    def _switch_mode(self) -> None:
        wanted = (not self._guard.on or self._diagnoser.records) and (
            self._steps.active or self._workers.inside
        )
        if self._modes.switch(wanted) and self._removing:
            self._tracers.remove()
            self._cancel_keras()
            self._module_calls.remove()
            self._patches.remove()

    def _hook(
        self,
        owner: Any,
        name: str,
        handler: Callable[..., Any] | None,
        guarded: Callable[..., Any] | None = None,
        patches: Patches | None = None,
    ) -> None:
        """`handler` gets the thread, the call to make, and then the call's arguments.

        At full speed `guarded` gets the original function and the arguments instead.
        """
        (patches or self._patches).wrap(owner, name, self._pace.hook(handler, guarded, self._switch_mode))

    def _hook_training(self, batches: Batches) -> None:
        training, hook, data = self._training, self._hook, torch.utils.data
        guard = self._guard
        call_module = self._pace.hook(
            training.module, guard.module, self._switch_mode, begins=self._pace.begins_with
        )
        self._module_calls.replace(
            torch.nn.Module, "_call_impl", partial(self._pace.unless_inside, call_module)
        )
        for name, handler, guarded in (
            ("backward", training.backward, guard.backward),
            ("grad", training.gradients, guard.gradients),
        ):
            self._patches.wrap(torch.autograd, name, _differentiate)
            hook(torch.autograd, name, handler, guarded)
            # TorchScript knows these two by identity.
            torch.jit._builtins._register_builtin(getattr(torch.autograd, name), f"aten::{name}")
        iterator = data.dataloader._BaseDataLoaderIter
        fetch = self._pace.hook(batches.fetch, guard.fetch, self._switch_mode, begins=lambda _: True)
        self._patches.wrap(iterator, "__next__", fetch)
        self._patches.wrap(iterator, "_next_index", guard.fetches.next_index)
        self._patches.wrap(iterator, "_reset", guard.fetches.reset)
        hook(data.DataLoader, "__init__", batches.make_loader, _either_way(batches.make_loader))
        hook(
            torch.optim.Optimizer,
            "add_param_group",
            training.add_parameters,
            _either_way(training.add_parameters),
        )
        for layer in (torch.nn.CTCLoss, torch.nn.Softmax, torch.nn.Sigmoid):
            hook(layer, "__init__", training.make_layer, _either_way(training.make_layer))
        # These read every parameter's gradient, and the taping mode would be asked each time.
        for owner in (torch.optim.Optimizer, torch.nn.Module):
            hook(owner, "zero_grad", None, guard.untaped)
        hook(torch.nn.utils, "clip_grad_norm_", None, guard.untaped)
        self._stepping: set[Any] = set()
        self._patches.wrap(torch.optim.Optimizer, "_patch_step_function", self._prepare_optimizer)
        pending = [torch.optim.Optimizer]
        while pending:
            self._hook_step(kind := pending.pop())
            pending += kind.__subclasses__()
        self._cancel_keras = after_import(KERAS, self._hook_keras)
        scaler = torch.amp.GradScaler
        hook(scaler, "scale", training.scale, guard.scale)
        hook(scaler, "step", training.scaler_step, guard.scaler_step)

    def _hook_keras(self) -> None:
        optimizer = sys.modules[KERAS].BaseOptimizer
        for name in ("__init__", "build"):
            self._hook(
                optimizer, name, self._training.add_parameters, _either_way(self._training.add_parameters)
            )
        self._patches.wrap(optimizer, "apply", self._diagnoser.update)
        self._hook(optimizer, "apply", self._training.update, self._guard.update)

    def _prepare_optimizer(self, original: Callable[[Any], None], optimizer: Any) -> None:
        original(optimizer)
        self._hook_step(type(optimizer))

    def _hook_step(self, kind: Any) -> None:
        """PyTorch wraps the `step` of each class when it is first used, and ours goes around that."""
        step = vars(kind).get("step")
        if getattr(step, "hooked", False) and step not in self._stepping:
            self._patches.wrap(kind, "step", self._diagnoser.update)
            self._hook(kind, "step", self._training.update, self._guard.update)
            self._stepping.add(kind.step)

    def _hook_custom_functions(self, functions: CustomFunctions) -> None:
        self._hook(torch.autograd.Function, "apply", functions.apply, self._guard.custom_function)
        self._hook(torch.autograd.function.BackwardCFunction, "apply", functions.apply)

    def _swap_tensors(self, original: Callable[..., None], t1: Any, t2: Any) -> None:
        with self._steps.untraced():
            self._steps.ops.batcher.flush()
        with self._steps.ops.lock, self._steps.ops.weights.unreferenced(t1, t2):
            original(t1, t2)

    def _replicate(self, _: ThreadState, call: Call, module: Any) -> Any:
        replica = call()
        with self._steps.untraced():
            self._steps.ops.weights.add_replica(module, replica)
        return replica

    def _start_thread(self, original: Callable[[Any], None], started: threading.Thread) -> None:
        if self._steps.active:
            self._starting[started] = self._steps.new_thread(self._modes.thread())
        original(started)

    def _run_thread(self, original: Callable[[Any], None], started: threading.Thread) -> None:
        if (thread := self._starting.pop(started, None)) is not None:
            self._modes.add_thread(thread)
            self._steps.numpy_errors.listen_on_this_thread()
            self._switch_mode()
        try:
            original(started)
        finally:
            self._modes.switch(False)

    def _thread_failed(self, original: Callable[[Any], None], failure: Any) -> None:
        """Python goes on without that thread, and so do we."""
        if self._steps.active and isinstance(failure.exc_value, Exception):
            self._steps.say_once(f"A thread of the script ended with {headline(failure.exc_value)}.")
        original(failure)

    def _before_fork(self) -> None:
        if self._steps.active:
            self._workers.before_fork()
            self._steps.numpy_errors.before_fork()

    def _forked(self) -> None:
        self._steps.active, self._workers.inside = False, self._steps.active and not self._guard.is_wanted
        self._guard.switch(Pace.TRACED)
        self._diagnoser.records = False
        self._steps.ops.lock = threading.RLock()  # a thread that is gone may have held it


def _differentiate(original: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """A device's backward ops run on a thread of autograd's, where a line breakpoint would never be hit."""
    with torch.autograd.set_multithreading_enabled(False) if Lines.active else nullcontext():
        return call_and_wait(original, *args, **kwargs)


def _either_way(handler: Callable[..., Any]) -> Callable[..., Any]:
    """One that needs no thread, as a handler for full speed."""
    return lambda original, /, *args, **kwargs: handler(None, partial(original, *args, **kwargs), *args)


def _weakly(method: Call) -> Call:
    reference = weakref.WeakMethod(method)
    return lambda: (live := reference()) and live()
