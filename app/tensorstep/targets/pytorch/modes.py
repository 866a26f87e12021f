"""The dispatch mode that shows us each op. PyTorch keeps modes per thread, so each thread gets its own."""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode, _pop_mode, _pop_mode_temporarily, _push_mode

from tensorstep.targets.pytorch.threads import ThreadState
from tensorstep.targets.script.call_sites import Context
from tensorstep.targets.script.lines import Lines

_stack_size, _stack_at = torch._C._len_torch_dispatch_stack, torch._C._get_dispatch_stack_at


class Mode(TorchDispatchMode):
    supports_higher_order_operators = True

    def __init__(self, dispatch: Callable[..., Any], thread: ThreadState) -> None:
        super().__init__()
        self.dispatch, self.thread = dispatch, thread

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # nothing is compiled, and the guard against it costs more than a small op

    def __torch_dispatch__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if (
            Lines.active and sys.gettrace()
        ):  # our own work has no breakpoints, and would run at half its speed
            sys.settrace(None)
            try:
                return self.__torch_dispatch__(function, types, args, kwargs)
            finally:
                sys.settrace(Lines.active.on_call if Lines.active else None)
        if not _stack_size():
            return self.dispatch(self.thread, function, types, args, kwargs or {}, sys._getframe().f_back)
        if type(_stack_at(0)) is not Mode:  # the only others under ours are those with which PyTorch traces
            return function(*args, **(kwargs or {}))
        with _pop_mode_temporarily():  # this thread has taken over another's modes, to work for it
            return self.__torch_dispatch__(function, types, args, kwargs)


class _Own:
    """A thread's own mode, which goes with the thread."""

    def __init__(self, mode: Mode) -> None:
        self.mode, self.entered, self.aside = mode, False, 0
        self._thread = threading.get_ident()

    def __del__(self, ident: Any = threading.get_ident, finalizing: Any = sys.is_finalizing) -> None:
        if self.entered and ident() == self._thread and not finalizing():
            _remove(self.mode)


class Modes:
    """Puts each thread's mode under the script's own modes, and takes it away. Each method acts on its caller's thread."""

    def __init__(self, dispatch: Callable[..., Any], root: Context) -> None:
        self._dispatch, self._root = dispatch, root
        self._local = threading.local()
        self._older = {each.ident for each in threading.enumerate()}
        """Threads that ran before we came. They join at their first call of a module."""

    def add_thread(self, thread: ThreadState) -> None:
        self._older.discard(threading.get_ident())
        self._local.own = _Own(Mode(self._dispatch, thread))

    def thread(self) -> ThreadState | None:
        """None inside an op, and while PyTorch traces. A tracer's modes lie under all others."""
        if (size := _stack_size()) and type(lowest := _stack_at(0)) is Mode:
            return (lowest if size == 1 else [each for each in _stack() if type(each) is Mode][-1]).thread
        own = getattr(self._local, "own", None)
        return None if own is None or own.entered or own.aside else own.mode.thread

    def switch(self, on: bool) -> bool:
        """False if that cannot be done from here: inside an op or a backward pass, PyTorch would undo it."""
        own = getattr(self._local, "own", None)
        if own is None:
            if threading.get_ident() not in self._older:
                return False
            self.add_thread(ThreadState(self._root))
            own = self._local.own
        if own.entered != on and not own.aside and torch._C._current_graph_task_id() == -1:
            if on:
                _insert(own.mode)
            own.entered = on or not _remove(own.mode)
        return own.entered == on

    @contextmanager
    def aside(self) -> Iterator[None]:
        """Even a mode that passes every op on changes what a tracer records."""
        own = getattr(self._local, "own", None)
        mode = next((each for each in _stack() if type(each) is Mode), None)
        if mode is not None:
            _remove(mode)
        if own is not None:
            own.aside += 1
        try:
            yield
        finally:
            if own is not None:
                own.aside -= 1
            if mode is not None:
                _insert(mode)


def is_next() -> bool:
    """Whether an op would come to our mode first."""
    return bool(size := _stack_size()) and type(_stack_at(size - 1)) is Mode


def _stack() -> list[Any]:
    return [_stack_at(index) for index in range(_stack_size())]


# `with mode:` would also set flags for the whole process, which other threads and dynamo go by.
def _insert(mode: Mode) -> None:
    above = [_pop_mode() for each in _stack() if not hasattr(each, "_mode_key")]
    for each in (mode, *reversed(above)):
        _push_mode(each)


def _remove(mode: Mode) -> bool:
    stack = _stack()
    if mode not in stack:
        return False
    *above, _ = [_pop_mode() for _ in stack[stack.index(mode) :]]
    for each in reversed(above):
        _push_mode(each)
    return True
