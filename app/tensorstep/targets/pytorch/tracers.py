"""Step aside while PyTorch itself traces, compiles or captures the script's code."""

from __future__ import annotations

import inspect
import os
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from functools import partial, wraps
from types import MethodType
from typing import Any

import torch

from tensorstep.targets.pytorch import modes
from tensorstep.targets.pytorch.interceptor import Interceptor
from tensorstep.targets.pytorch.operators import tensors_in
from tensorstep.targets.pytorch.steps import Steps
from tensorstep.targets.script.frames import caller, is_ours, is_users, walk
from tensorstep.targets.script.imports import after_import
from tensorstep.targets.script.patches import Patches

_EAGER = "torch.compile is switched off while tracing, so the model runs eagerly, op by op. The guard leaves it on."
_REPLAYED = "The ops of a CUDA graph went unchecked, since a replay runs them outside PyTorch's dispatcher."
# Names that a version of PyTorch lacks are skipped.
_ENTRY_POINTS = {
    "torch.jit": "trace trace_module _get_trace_graph freeze optimize_for_inference",
    "torch.fx": "Tracer.trace",
    "torch.fx.experimental.proxy_tensor": "_MakefxTracer.trace",
    "torch.export": "export export_for_training draft_export ExportedProgram.run_decompositions",
    "torch.onnx": "export dynamo_export",
}
_COMPILES_ITSELF = (
    os.path.join("torch", "_higher_order_ops", ""),
    os.path.join("attention", "flex_attention.py"),
)


class Tracers:
    """A trace runs unwatched, exactly as it would plainly. A higher-order op, such as `cond`, shows as one op."""

    def __init__(
        self,
        steps: Steps,
        interceptor: Interceptor,
        all_modes: modes.Modes,
        patches: Patches,
        module_calls: Patches,
        full_speed: bool,
    ) -> None:
        self._steps, self._interceptor, self._modes = steps, interceptor, all_modes
        self._patches, self._module_calls = patches, module_calls
        self._traces = 0
        self._wants_eager = False
        self.full_speed = full_speed
        self._tell_of_eager = False
        self.compiles = False
        """The script has called `torch.compile`."""
        self.around_compiled: Callable[[Any], Any] = lambda function: function
        self.aside: Callable[[], AbstractContextManager[None]] = nullcontext
        """What else has to step aside."""
        self._eager = ExitStack()
        self._captures: dict[int, ExitStack] = {}
        self._imports = [after_import(name, partial(self._patch_module, name)) for name in _ENTRY_POINTS]
        self._imports.append(after_import("torch._dynamo", _show_dynamo_the_original))
        patches.wrap(torch, "compile", self._compile)
        patches.wrap(torch._ops.HigherOrderOperator, "dispatch", self._higher_order_op)
        patches.wrap(torch.cuda.CUDAGraph, "capture_begin", self._begin_capture)
        patches.wrap(torch.cuda.CUDAGraph, "capture_end", self._end_capture)
        patches.wrap(torch.cuda.CUDAGraph, "replay", self._replay)

    def remove(self) -> None:
        for cancel in self._imports:
            cancel()
        self._wants_eager = False
        self._eager.close()

    def set_full_speed(self, on: bool, lasting: bool = True) -> None:
        """Only then does compiled code run compiled. A replay is not `lasting`, and needs no notice."""
        self.full_speed = on
        self._force_eager()
        if self._tell_of_eager and lasting and not on:
            self._steps.say_once(_EAGER)

    def _patch_module(self, module: str) -> None:
        for path in _ENTRY_POINTS[module].split():
            kind, _, name = path.rpartition(".")
            owner = getattr(sys.modules[module], kind, None) if kind else sys.modules[module]
            if name in getattr(owner, "__dict__", ()):
                self._patches.wrap(owner, name, self._trace)

    def _trace(self, original: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        with self._tracing():
            return original(*args, **kwargs)

    @contextmanager
    def _tracing(self) -> Iterator[None]:
        """Dynamo must be on for this, and would trace into our hook on modules."""
        with self._steps.ops.lock:
            self._traces += 1
            self._module_calls.lift()
            self._eager.close()
        try:
            with self._modes.aside(), self.aside():
                yield
        finally:
            with self._steps.ops.lock:
                self._traces -= 1
                self._module_calls.reapply()
                if not self._traces:
                    self._force_eager()

    def _force_eager(self) -> None:
        self._eager.close()
        if self._wants_eager and not self.full_speed:
            from torch import _dynamo

            if hasattr(torch.compiler, "set_stance"):
                self._eager.enter_context(torch.compiler.set_stance("force_eager"))
            else:
                self._eager.callback(setattr, _dynamo.config, "disable", _dynamo.config.disable)
                _dynamo.config.disable = True

    def _compile(self, original: Callable[..., Any], model: Any = None, **options: Any) -> Any:
        if (self._traces and self._modes.thread() is None) or not self._steps.active:
            return original(model, **options)
        file = next(
            each.f_code.co_filename for each in walk(caller()) if not is_ours(each.f_code.co_filename)
        )
        if options.get("fullgraph") and any(part in file for part in _COMPILES_ITSELF):
            name = re.sub(r"^_|(_h?op)?(_wrapper)?$", "", getattr(model, "__name__", "op"))
            with self._tracing():
                compiled = original(model, **options)
            return wraps(compiled)(partial(self._run_as_one_op, name, self._tracing, compiled))
        self._wants_eager = self.compiles = True
        self._force_eager()
        # Libraries decorate functions that may never run.
        if isinstance(getattr(model, "__self__", model), torch.nn.Module) or is_users(file):
            self._tell_of_eager = True
            if not self.full_speed:
                self._steps.say_once(_EAGER)
        if model is None:  # a decorator with options
            return partial(torch.compile, **options)
        if getattr(model, "__func__", None) is torch.nn.Module._call_impl:  # `Module.compile`
            plain = MethodType(inspect.unwrap(model.__func__), model.__self__)
            return self.around_compiled(original(plain, **options))
        compiled = original(model, **options)
        return compiled if isinstance(compiled, (torch.nn.Module, type)) else self.around_compiled(compiled)

    def _higher_order_op(
        self, original: Callable[..., Any], op: Any, key: Any, /, *args: Any, **kwargs: Any
    ) -> Any:
        """Before PyTorch 2.8 or so, each of these refuses a mode that it has no rule for."""
        if key == torch._C.DispatchKey.Python and modes.is_next():
            return self._run_as_one_op(op.name(), self._modes.aside, op, *args, **kwargs)
        return original(op, key, *args, **kwargs)

    def _run_as_one_op(
        self, name: str, aside: Any, op: Callable[..., Any], /, *args: Any, **kwargs: Any
    ) -> Any:
        thread = self._modes.thread()
        with aside():
            result = op(*args, **kwargs)
        if thread is not None and self._steps.active:
            with self._steps.untraced():
                inputs, outputs = list(tensors_in(args)), list(tensors_in(result))
                self._interceptor.report(thread, f"higher_order.{name}", inputs, outputs, caller())
        return result

    def _begin_capture(self, original: Callable[..., None], graph: Any, *args: Any, **kwargs: Any) -> None:
        """Until it ends no kernel really runs, and waiting for the device is an error."""
        with self._steps.untraced():
            self._steps.ops.batcher.flush()
        with ExitStack() as capture:
            capture.enter_context(self._modes.aside())
            capture.enter_context(self.aside())
            original(graph, *args, **kwargs)
            self._captures[id(graph)] = capture.pop_all()

    def _end_capture(self, original: Callable[[Any], None], graph: Any) -> None:
        with self._captures.pop(id(graph), ExitStack()):
            original(graph)

    def _replay(self, original: Callable[[Any], None], graph: Any) -> None:
        if self._steps.active:
            self._steps.unwatched(_REPLAYED)
        original(graph)


def _show_dynamo_the_original() -> None:
    """On import it notes how a module is called, and compiles other code if it later finds something else there."""
    for name, module in list(sys.modules.items()):
        if name.startswith("torch._dynamo") and (noted := vars(module).get("unpatched_nn_module_call_impl")):
            vars(module)["unpatched_nn_module_call_impl"] = inspect.unwrap(noted)
