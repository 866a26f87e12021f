"""Hear of each NaN and Inf that NumPy makes, so that one which later arrives in a tensor can be given its line."""

from __future__ import annotations

import contextlib
import contextvars
import json
import math
import multiprocessing
import os
import sys
import warnings
import weakref
from typing import Any, NamedTuple

import numpy as np

from tensorstep.graph.model import Node, Phase, Program, TensorSpec
from tensorstep.targets.script.frames import Position, is_ours, is_users, positions, user_stack
from tensorstep.watch.op_names import names

_KINDS = ("divide", "over", "under", "invalid")
_MOST_ERRORS, _FRAMES_KEPT = 64, 6
_NEEDS_AN_INF = names("add subtract multiply reduce accumulate matmul dot sin cos tan")
"""These give NaN only if an Inf went in."""
_ARITHMETIC = names("add subtract multiply divide reduce sqrt")
# On x86 a computed NaN has its sign bit set, unlike `np.nan` and a missing value that was read from a file.
_COMPUTED_NAN_IS_NEGATIVE = math.copysign(1, math.inf - float("inf")) < 0


class _Error(NamedTuple):
    message: str
    """Such as "divide by zero encountered in log"."""
    path: tuple[Position, ...]
    in_loader: bool

    @property
    def function(self) -> str:
        return self.message.rpartition(" ")[2]

    @property
    def makes_nan(self) -> bool:
        return self.message.startswith("invalid")


class NumpyErrors:
    """Where NumPy would warn, it calls `write` instead, which takes note and then gives the same warning.

    The script sees its own settings throughout. What it has told NumPy to ignore, raise or call is not heard.
    """

    def __init__(self, program: Program) -> None:
        self._program, self._process = program, os.getpid()
        self._heard: dict[_Error, None] = {}
        """The latest comes last."""
        self._nodes: dict[tuple[_Error, Phase], Node] = {}
        self._pipe: tuple[int, int] | None = None
        self._unread = b""
        # `seterr`, `errstate` and the like all go through these two functions, from NumPy 2 on.
        self._config: Any = sys.modules.get("numpy._core._ufunc_config")
        self._make: Any = getattr(self._config, "_make_extobj", None)
        self._get: Any = getattr(self._config, "_get_extobj_dict", None)
        self._listening = False

    def start(self) -> None:
        if self._make is not None and self._get is not None:
            self._listening = True
            self._config._make_extobj, self._config._get_extobj_dict = self._settings, self._scripts_settings
            self.listen_on_this_thread()

    def listen_on_this_thread(self) -> None:
        if self._listening:
            self._config._extobj_contextvar.set(self._settings())

    def stop(self) -> None:
        if self._listening:
            self._listening = False
            self._config._extobj_contextvar.set(self._settings())
            self._config._make_extobj, self._config._get_extobj_dict = self._make, self._get

    def before_fork(self) -> None:
        if self._pipe is None and self._listening:
            self._pipe = os.pipe()
            for end in self._pipe:
                os.set_blocking(end, False)
                weakref.finalize(self, os.close, end)

    def write(self, text: str) -> None:
        message = text.removeprefix("Warning: ").rstrip()
        frame = sys._getframe(1)
        if self._listening and not is_ours(frame.f_code.co_filename) and _makes_fault(message):
            path = positions(frame, None)
            if own := tuple(each for each in path if is_users(each[0]))[:_FRAMES_KEPT]:
                self._note(_Error(message, own, any(function == "fetch" for _, _, function in path)))
        warnings.warn(message, RuntimeWarning, stacklevel=2)

    def maker(self, values: np.ndarray, phase: Phase) -> tuple[Node, str] | None:
        """The latest call that can have made the NaN or Inf among these values, and what NumPy said of it."""
        self._read_from_workers()
        heard, nans = list(self._heard), values[np.isnan(values)]
        error = next((each for each in reversed(heard) if each.makes_nan == bool(nans.size)), None)
        if error is None:
            return None
        reason = f"NumPy reported “{error.message}”"
        if error.makes_nan:
            is_written = _COMPUTED_NAN_IS_NEGATIVE and not np.signbit(nans.real).any()
            # An optimizer negates its learning rate, and a loader's error is about this very data.
            if is_written and error.function in _ARITHMETIC and not (error.in_loader or phase == "optimizer"):
                return None
            if (earlier := _inf_behind(error, heard[: heard.index(error)])) is not None:
                reason = f"NumPy reported “{earlier.message}”, and then “{error.message}”"
                error = earlier
        phase = phase if phase == "optimizer" else "data"
        if (error, phase) not in self._nodes:
            self._nodes[error, phase] = self._program.add(
                Node(
                    "", f"numpy.{error.function}", scope=(phase, "NumPy"), label=error.function,
                    outputs=(TensorSpec(),), phase=phase, stack=user_stack(error.path),
                )
            )  # fmt: skip
        return self._nodes[error, phase], reason

    def _note(self, error: _Error) -> None:
        is_latest = next(reversed(self._heard), None) == error
        self._heard.pop(error, None)
        self._heard[error] = None
        if len(self._heard) > _MOST_ERRORS:
            del self._heard[next(iter(self._heard))]
        if self._pipe and not is_latest and os.getpid() != self._process and multiprocessing.parent_process():
            with contextlib.suppress(OSError):  # such as a full pipe: the worker's job comes first
                os.write(self._pipe[1], json.dumps(error).encode() + b"\n")

    def _read_from_workers(self) -> None:
        with contextlib.suppress(BlockingIOError, ValueError):
            if self._pipe is not None:
                *lines, self._unread = (self._unread + os.read(self._pipe[0], 1 << 16)).split(b"\n")
                for message, path, in_loader in map(json.loads, lines):
                    self._note(_Error(message, tuple(map(tuple, path)), in_loader))

    def _scripts_settings(self) -> dict[str, Any]:
        settings: dict[str, Any] = self._get()
        if settings["call"] is self:
            settings |= {kind: "warn" for kind in _KINDS if settings[kind] == "log"}
            settings["call"] = None
        return settings

    def _settings(self, **changes: Any) -> Any:
        """What NumPy is given when the script changes its settings."""
        if "call" not in changes and all(each in (None, "ignore") for each in changes.values()) and changes:
            return self._make(**changes)  # the commonest by far
        return contextvars.copy_context().run(self._changed_settings, changes)

    def _changed_settings(self, changes: dict[str, Any]) -> Any:
        current = self._config._extobj_contextvar
        current.set(self._make(**self._scripts_settings()))
        current.set(self._make(**changes))
        wanted = self._get()
        has_callback = wanted["call"] is not None or any(wanted[kind] in ("call", "log") for kind in _KINDS)
        if has_callback or not self._listening:
            return current.get()
        return self._make(call=self, **{kind: "log" for kind in _KINDS if wanted[kind] == "warn"})


def _makes_fault(message: str) -> bool:
    """An invalid cast takes a NaN and gives an integer."""
    return not message.startswith("underflow") and message != "invalid value encountered in cast"


def _inf_behind(error: _Error, earlier: list[_Error]) -> _Error | None:
    """The error that made the Inf which this one turned into NaN."""
    for before in reversed(earlier):
        in_same_function = before.path[0][::2] == error.path[0][::2]
        may_need_one = error.function in _NEEDS_AN_INF or (error.function == "divide" and in_same_function)
        if not before.makes_nan and may_need_one and before.path != error.path:
            return before
        if before.function not in _NEEDS_AN_INF and before.path != error.path:
            break
    return None
