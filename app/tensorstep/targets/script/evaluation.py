"""Run what the user typed, on a thread of its own, so that it meets none of the paused thread's state."""

from __future__ import annotations

import _thread
import ast
import contextlib
import ctypes
import io
import random
import threading
import traceback
from dataclasses import dataclass, field
from typing import Any

import numpy as np

_FILE = "<console>"
_POLL_SECONDS, _SECONDS_TO_GIVE_UP = 0.02, 1.0
_LONGEST_TEXT = 20_000


@dataclass
class Evaluation:
    source: str
    names: dict[str, Any]
    value: Any = None
    text: str = ""
    """What it printed, and then its value."""
    error: str = ""
    writes: bool = False
    """It may have changed an object, as opposed to binding a name."""
    _done: threading.Event = field(default_factory=threading.Event)

    def run(self, interrupted: threading.Event) -> None:
        printed, states = io.StringIO(), (random.getstate(), np.random.get_state())
        interrupted.clear()
        with contextlib.redirect_stdout(printed), contextlib.redirect_stderr(printed):
            # Not a `Thread`, since those are traced from their start.
            thread = _thread.start_new_thread(self._evaluate, ())
            while not (self._done.wait(_POLL_SECONDS) or interrupted.is_set()):
                pass
            if not self._done.is_set():
                ctypes.pythonapi.PyThreadState_SetAsyncExc(
                    ctypes.c_ulong(thread), ctypes.py_object(KeyboardInterrupt)
                )
                if not self._done.wait(_SECONDS_TO_GIVE_UP):
                    self.error = (
                        "KeyboardInterrupt: it is waiting in a call, and will stop once that returns."
                    )
        random.setstate(states[0])
        np.random.set_state(states[1])
        self.text = (printed.getvalue() + self.text).rstrip("\n")[:_LONGEST_TEXT]

    def _evaluate(self) -> None:
        try:
            tree = ast.parse(self.source, _FILE)
            self.writes = any(map(_writes, ast.walk(tree)))
            last = tree.body.pop() if tree.body and isinstance(tree.body[-1], ast.Expr) else None
            exec(compile(tree, _FILE, "exec"), self.names)
            if isinstance(last, ast.Expr):
                self.value = eval(compile(ast.Expression(last.value), _FILE, "eval"), self.names)
                self.text = "" if self.value is None else repr(self.value)
        except BaseException as error:
            self.error = "".join(traceback.format_exception_only(error)).rstrip()[-_LONGEST_TEXT:]
        finally:
            self._done.set()


def _writes(part: ast.AST) -> bool:
    if isinstance(part, ast.Call) and isinstance(part.func, ast.Attribute):
        name = part.func.attr
        in_place = name.endswith("_") and not name.endswith("__") and name != "requires_grad_"
        return in_place or name in ("step", "zero_grad", "backward", "load_state_dict", "train", "eval")
    return isinstance(part, (ast.Attribute, ast.Subscript)) and not isinstance(part.ctx, ast.Load)
