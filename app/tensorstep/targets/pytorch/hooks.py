"""Where the script's calls into PyTorch are routed past us. Each is passed on unchanged."""

from __future__ import annotations

import os
import sys
import threading
import weakref
from collections.abc import Callable
from functools import partial
from typing import Any

import torch

from tensorstep.errors import headline
from tensorstep.targets.pytorch.batches import Batches
from tensorstep.targets.pytorch.custom_functions import CustomFunctions
from tensorstep.targets.pytorch.interceptor import Interceptor
from tensorstep.targets.pytorch.loader_workers import LoaderWorkers
from tensorstep.targets.pytorch.modes import Modes
from tensorstep.targets.pytorch.optimizers import KERAS
from tensorstep.targets.pytorch.patches import Patches
from tensorstep.targets.pytorch.steps import Steps
from tensorstep.targets.pytorch.threads import ThreadState
from tensorstep.targets.pytorch.tracers import Tracers
from tensorstep.targets.pytorch.training import Training
from tensorstep.targets.script.imports import after_import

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
    ) -> None:
        self._steps, self._training, self._workers = steps, training, workers
        self.watches_ops = True
        """Clear it, and steps are still followed, but no op is seen. A thread obeys as a hooked call begins or ends."""
        self._removing = False
        self._modes = Modes(interceptor.dispatch, steps.root)
        self._patches, module_calls = Patches(), Patches()
        self._module_calls = module_calls
        self._starting: weakref.WeakKeyDictionary[threading.Thread, ThreadState] = weakref.WeakKeyDictionary()
        self._tracers = Tracers(steps, interceptor, self._modes, self._patches, module_calls)
        self._hook_training(batches)
        self._hook_custom_functions(CustomFunctions(steps, interceptor))
        self._patches.wrap(torch.utils, "swap_tensors", self._swap_tensors)
        self._patches.wrap(threading.Thread, "start", self._start_thread)
        self._patches.wrap(threading.Thread, "_bootstrap_inner", self._run_thread)
        self._patches.wrap(threading, "excepthook", self._thread_failed)
        self._hook(torch.nn.Module, "_replicate_for_data_parallel", self._replicate)
        if hasattr(os, "register_at_fork"):
            # These cannot be taken back, so they must not keep us alive.
            os.register_at_fork(before=_weakly(self._before_fork), after_in_child=_weakly(self._forked))
        self._switch_mode()

    def remove(self) -> None:
        """Inside an op or a backward pass the mode cannot be left. Then the next hooked call finishes this."""
        self._steps.active, self._removing = False, True
        self._switch_mode()

    def _switch_mode(self) -> None:
        wanted = self.watches_ops and (self._steps.active or self._workers.inside)
        if self._modes.switch(wanted) and self._removing:
            self._tracers.remove()
            self._cancel_keras()
            self._module_calls.remove()
            self._patches.remove()

    def _hook(
        self, owner: Any, name: str, handler: Callable[..., Any], patches: Patches | None = None
    ) -> None:
        """The handler gets the thread, the call to make, and then the call's arguments."""

        def hooked(original: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
            self._switch_mode()
            thread = self._modes.thread() if self._steps.active else None
            if thread is None:
                return original(*args, **kwargs)
            try:
                return handler(thread, partial(original, *args, **kwargs), *args, *kwargs.values())
            finally:
                self._switch_mode()

        (patches or self._patches).wrap(owner, name, hooked)

    def _hook_training(self, batches: Batches) -> None:
        training, hook, data = self._training, self._hook, torch.utils.data
        hook(torch.nn.Module, "_call_impl", training.module, self._module_calls)
        for name, handler in (("backward", training.backward), ("grad", training.gradients)):
            hook(torch.autograd, name, handler)
            # TorchScript knows these two by identity.
            torch.jit._builtins._register_builtin(getattr(torch.autograd, name), f"aten::{name}")
        hook(data.dataloader._BaseDataLoaderIter, "__next__", batches.fetch)
        hook(data.DataLoader, "__init__", batches.make_loader)
        hook(torch.optim.Optimizer, "add_param_group", training.add_parameters)
        self._stepping: set[Any] = set()
        self._patches.wrap(torch.optim.Optimizer, "_patch_step_function", self._prepare_optimizer)
        pending = [torch.optim.Optimizer]
        while pending:
            self._hook_step(kind := pending.pop())
            pending += kind.__subclasses__()
        self._cancel_keras = after_import(KERAS, self._hook_keras)
        scaler = torch.amp.GradScaler
        hook(scaler, "scale", training.scale)
        hook(scaler, "step", training.scaler_step)

    def _hook_keras(self) -> None:
        optimizer = sys.modules[KERAS].BaseOptimizer
        for name in ("__init__", "build"):
            self._hook(optimizer, name, self._training.add_parameters)
        self._hook(optimizer, "apply", self._training.update)

    def _prepare_optimizer(self, original: Callable[[Any], None], optimizer: Any) -> None:
        original(optimizer)
        self._hook_step(type(optimizer))

    def _hook_step(self, kind: Any) -> None:
        """PyTorch wraps the `step` of each class when it is first used, and ours goes around that."""
        step = vars(kind).get("step")
        if getattr(step, "hooked", False) and step not in self._stepping:
            self._hook(kind, "step", self._training.update)
            self._stepping.add(kind.step)

    def _hook_custom_functions(self, functions: CustomFunctions) -> None:
        self._hook(torch.autograd.Function, "apply", functions.apply)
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

    def _forked(self) -> None:
        self._steps.active, self._workers.inside = False, self._steps.active
        self._steps.ops.lock = threading.RLock()  # a thread that is gone may have held it


def _weakly(method: Call) -> Call:
    reference = weakref.WeakMethod(method)
    return lambda: (live := reference()) and live()
