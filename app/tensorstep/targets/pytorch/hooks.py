"""Where the script's calls into PyTorch are routed past us. Each is passed on unchanged."""

from __future__ import annotations

import functools
import os
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from tensorstep.targets.pytorch.batches import Batches
from tensorstep.targets.pytorch.interceptor import Interceptor
from tensorstep.targets.pytorch.loader_workers import LoaderWorkers
from tensorstep.targets.pytorch.steps import Steps
from tensorstep.targets.pytorch.training import Training
from tensorstep.targets.script.frames import is_users

_EAGER = "torch.compile is switched off while debugging, so the model runs eagerly, op by op."


def install(
    steps: Steps, training: Training, batches: Batches, interceptor: Interceptor, workers: LoaderWorkers
) -> None:
    mode = _mode(interceptor)

    def around(original: Any, handler: Callable[..., Any]) -> Any:
        @functools.wraps(original)
        def patched(*args: Any, **kwargs: Any) -> Any:
            if not steps.listening:
                if not (steps.active or workers.inside):
                    _step_aside(mode)
                return original(*args, **kwargs)
            return handler(partial(original, *args, **kwargs), *args, *kwargs.values())

        return patched

    def patch(owner: Any, name: str, handler: Callable[..., Any]) -> None:
        """The handler gets the call to make, and then its arguments."""
        setattr(owner, name, around(getattr(owner, name), handler))

    patch(torch.nn.Module, "_call_impl", lambda call, module, *_: training.module(module, call))
    patch(torch.autograd, "backward", lambda call, roots, *_: training.backward(roots, True, call))
    patch(torch.autograd, "grad", lambda call, roots, *_: training.backward(roots, False, call))
    patch(torch.utils.data.dataloader._BaseDataLoaderIter, "__next__", lambda call, _: batches.fetch(call))
    patch(torch.utils.data.DataLoader, "__init__", batches.make_loader)
    patch(torch.optim.Optimizer, "add_param_group", partial(_add_parameters, steps))
    # Every optimizer class hands its `step` to this function when it is first used.
    hook_step = torch.optim.Optimizer.profile_hook_step
    torch.optim.Optimizer.profile_hook_step = staticmethod(
        lambda step: around(hook_step(step), lambda call, *_: training.update(call))
    )
    scaler = getattr(torch.amp, "GradScaler", None) or torch.cuda.amp.GradScaler
    patch(scaler, "scale", partial(_scale, training))
    patch(scaler, "step", partial(_scaler_step, training))
    patch(torch, "compile", partial(_compile, steps))
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(before=workers.before_fork, after_in_child=partial(_forked, steps, workers))
    mode.__enter__()


def _step_aside(mode: Any) -> None:
    """Even a mode that passes every op on slows the script down."""
    alone = torch._C._len_torch_dispatch_stack() == 1 and torch._C._get_dispatch_stack_at(0) is mode
    if alone and torch._C._current_graph_task_id() == -1:
        mode.__exit__(None, None, None)


def _mode(interceptor: Interceptor) -> Any:
    class Mode(TorchDispatchMode):
        supports_higher_order_operators = True

        @classmethod
        def _should_skip_dynamo(cls) -> bool:
            return False  # nothing is compiled, and the guard against it costs more than a small op

        def __torch_dispatch__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
            return interceptor.dispatch(function, args, kwargs or {}, sys._getframe().f_back)

    return Mode()


def _forked(steps: Steps, workers: LoaderWorkers) -> None:
    steps.active, workers.inside = False, True


def _add_parameters(steps: Steps, call: Callable[[], Any], optimizer: Any, *_: Any) -> Any:
    result = call()
    steps.ops.optimized.update(id(each) for group in optimizer.param_groups for each in group["params"])
    return result


def _scale(training: Training, call: Callable[[], Any], scaler: Any, losses: Any) -> Any:
    if scaler.is_enabled():
        training.scale(losses)
    return call()


def _scaler_step(training: Training, call: Callable[[], Any], scaler: Any, optimizer: Any, *_: Any) -> Any:
    def skipped() -> str | None:
        found = scaler._per_optimizer_states[id(optimizer)]["found_inf_per_device"].values()
        if not any(each.item() for each in found):
            return None
        return "" if scaler.get_scale() > 1 else ", though the loss scale was down to 1"

    return training.update(call, skipped) if scaler.is_enabled() else call()


def _compile(steps: Steps, call: Callable[[], Any], model: Any = None, *_: Any) -> Any:
    import torch._dynamo

    if hasattr(torch.compiler, "set_stance"):
        torch.compiler.set_stance("force_eager")
    else:
        torch._dynamo.config.disable = True
    # Libraries decorate functions that may never run.
    if isinstance(getattr(model, "__self__", model), torch.nn.Module) or is_users(
        sys._getframe(2).f_code.co_filename
    ):
        steps.say_once(_EAGER)
    return call()
