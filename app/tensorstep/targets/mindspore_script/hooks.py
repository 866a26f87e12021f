"""Hook into MindSpore: its dispatch mode for ops, and its Python entry points for all else."""

from __future__ import annotations

import sys
import threading
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import mindspore as ms
from mindspore import context, nn
from mindspore.dataset.engine.datasets import Dataset
from mindspore.experimental import optim
from mindspore.graph.api import _JitExecutor, _PyNativeExecutor

from tensorstep.graph.pipeline import Description, side_by_side
from tensorstep.targets.mindspore_script.datasets import describe_dataset
from tensorstep.targets.mindspore_script.ops import Ops, is_mindspore
from tensorstep.targets.mindspore_script.training import Training, is_optimizer
from tensorstep.targets.mindspore_script.weights import Weights
from tensorstep.targets.script.frames import is_users, walk
from tensorstep.targets.script.patches import Patches
from tensorstep.targets.script.reporter import Reporter

Function = Callable[..., Any]
_IN_PYNATIVE = "{} runs in PyNative mode while it is traced, so it is slower, and may round otherwise."
_OTHER_THREAD = "MindSpore is watched on one thread, so what a second thread trained went unchecked."
_MOST_PIPELINES = 8


class Hooks(ms.MsDispatchMode):
    def __init__(
        self,
        reporter: Reporter,
        ops: Ops,
        training: Training,
        weights: Weights,
        is_watched: Callable[[], bool],
        take_over: Callable[[], bool],
    ) -> None:
        super().__init__()
        self._reporter, self._ops, self._training, self._weights = reporter, ops, training, weights
        self._is_watched, self._take_over, self._thread = is_watched, take_over, threading.get_ident()
        self._pipelines: dict[Any, Description] = {}
        self.forbids_training = False
        self._patches = patches = Patches()
        patches.wrap(nn.Cell, "__call__", self._cell)
        patches.wrap(ms.Tensor, "__getitem__", self._index)
        patches.wrap(ms.Parameter, "__init__", self._parameter)
        patches.wrap(_JitExecutor, "__call__", self._jitted)
        patches.wrap(nn.Cell, "compile_and_run", self._compiled)
        setters = context._Context.setters
        patches.set(
            context._Context, "setters", {**setters, "mode": partial(self._set_mode, setters["mode"])}
        )
        for name, wrapper in (
            ("new_graph", self._new_graph),
            ("end_graph", self._end_graph),
            ("grad", self._grad),
            ("clear_res", self._clear),
        ):
            patches.wrap(_PyNativeExecutor, name, wrapper)
        for kind in (nn.Optimizer, optim.Optimizer):
            patches.wrap(kind, "__init__", self._optimizer)
        for name in ("create_tuple_iterator", "create_dict_iterator"):
            patches.wrap(Dataset, name, self._iterator)
        self.__enter__()
        self._is_entered = True

    def remove(self) -> None:
        self._patches.remove()
        self._is_watched = self._take_over = lambda: False
        # While an op is being reported, MindSpore has the mode off its stack.
        is_inside = any(each.f_code.co_name == "__ms_dispatch__" for each in walk(sys._getframe()))
        if self._is_entered and threading.get_ident() == self._thread and not is_inside:
            self._is_entered = False
            self.__exit__(None, None, None)

    def _hears(self) -> bool:
        return not self._ops.is_muted and threading.get_ident() == self._thread and self._is_watched()

    def __ms_dispatch__(self, func: Any, args: Any = (), kwargs: Any = None) -> Any:
        began = time.perf_counter()
        result = func(*args, **kwargs) if kwargs else func(*args)
        if self._hears():
            is_old = len(args) == 3 and isinstance(args[0], ms.ops.Primitive)
            self._report(func.name, args[2] if is_old else args, result, began)
        return result

    def _report(self, name: str, arguments: Any, result: Any, began: float) -> None:
        ops = self._ops
        ops.is_muted = True
        try:
            self._reporter.begin()
            ops.ran(name, arguments, result, time.perf_counter() - began)
        except Exception as error:
            self._reporter.report_own_error(error)
        finally:
            ops.is_muted = False

    def _index(self, original: Function, tensor: Any, index: Any) -> Any:
        """The dispatch mode does not show indexing."""
        if not self._hears():
            return original(tensor, index)
        began, self._ops.is_muted = time.perf_counter(), True
        try:
            result = original(tensor, index)
        finally:
            self._ops.is_muted = False
        self._report("Index", (tensor,), result, began)
        return result

    def _cell(self, original: Function, cell: Any, /, *args: Any, **kwargs: Any) -> Any:
        if not self._hears():
            return original(cell, *args, **kwargs)
        call = partial(original, cell, *args, **kwargs)
        if not is_optimizer(cell):
            return self._training.cell(cell, call)
        if self.forbids_training:
            raise KeyboardInterrupt
        return self._training.update(cell, (args, kwargs), call)

    def _parameter(self, original: Function, parameter: Any, /, *args: Any, **kwargs: Any) -> None:
        original(parameter, *args, **kwargs)
        if is_users(sys._getframe(2).f_code.co_filename):  # those of Cells are found through their Cells
            self._weights.notice([parameter])

    def _optimizer(self, original: Function, optimizer: Any, /, *args: Any, **kwargs: Any) -> None:
        original(optimizer, *args, **kwargs)
        if self._take_over():
            self._training.add_optimizer(optimizer)

    def _jitted(self, original: Function, executor: Any, /, *args: Any, **kwargs: Any) -> Any:
        code = getattr(executor.fn, "__code__", None)
        if not self._hears() or code is None or is_mindspore(code.co_filename):
            return original(executor, *args, **kwargs)
        self._reporter.say_once(_IN_PYNATIVE.format("Code under ms.jit"))
        return executor.fn(*args, **kwargs)

    def _compiled(self, original: Function, cell: Any, /, *args: Any, **kwargs: Any) -> Any:
        if self._hears():
            self._reporter.agent.unwatched(
                f"{type(cell).__name__} ran as a compiled graph, whose ops cannot be seen."
            )
        return original(cell, *args, **kwargs)

    def _set_mode(self, original: Function, settings: Any, mode: int) -> None:
        if mode == ms.GRAPH_MODE and self._take_over():
            self._reporter.say_once(_IN_PYNATIVE.format("The script asks for graph mode. It"))
            mode = ms.PYNATIVE_MODE
        original(settings, mode)

    def _new_graph(self, original: Function, /, *args: Any, **kwargs: Any) -> Any:
        if threading.get_ident() != self._thread and not self._reporter.agent.is_paused:
            self._reporter.agent.unwatched(_OTHER_THREAD)
        elif not self._ops.is_muted and self._take_over():
            self._training.begin_graph()
        return original(*args, **kwargs)

    def _end_graph(
        self, original: Function, executor: Any, function: Any, outputs: Any, /, *args: Any, **kwargs: Any
    ) -> Any:
        result = original(executor, function, outputs, *args, **kwargs)
        if self._hears():
            self._training.end_graph(outputs)
        return result

    def _grad(
        self, original: Function, executor: Any, function: Any, operation: Any, weights: Any, /, *args: Any
    ) -> Any:
        call = partial(original, executor, function, operation, weights, *args)
        return self._training.backward(weights, call) if self._hears() else call()

    def _clear(self, original: Function, executor: Any) -> Any:
        if self._hears():
            self._training.abandon_graph()
        return original(executor)

    def _iterator(self, original: Function, dataset: Any, /, *args: Any, **kwargs: Any) -> Any:
        if self._hears() and len(self._pipelines) < _MOST_PIPELINES:
            with self._training.own_work():
                described = describe_dataset(dataset)
                self._pipelines.setdefault(_stage_names(described), described)
                self._reporter.target.update_info(pipeline=side_by_side([*self._pipelines.values()]))
        return original(dataset, *args, **kwargs)


def _stage_names(stage: Description) -> tuple[Any, ...]:
    return stage["type"], *(each["type"] for each in stage["operations"]), *map(_stage_names, stage["inputs"])
