"""Pause the script before a line of the user's runs: at a breakpoint, at `breakpoint()`, or after a step by line."""

from __future__ import annotations

import os
import sys
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import cache
from types import CodeType, FrameType
from typing import Any

from tensorstep.agent.target import AgentApi
from tensorstep.errors import headline
from tensorstep.targets.script.frames import caller, is_users, user_stack, walk

_OTHER_TRACER = "Line breakpoints are off, since another debugger or a coverage tool is tracing this process."
_waiting: set[int] = set()
"""The threads that are in `call_and_wait`."""


class Lines:
    """Python's trace function is set only while there is a breakpoint or a step, and only their frames hear of lines."""

    active: Lines | None = None
    """The one that is tracing, if any is."""

    def __init__(self, agent: AgentApi, untraced: Callable[[], AbstractContextManager[None]]) -> None:
        self._agent, self._untraced, self._process = agent, untraced, os.getpid()
        self._conditions: dict[str, dict[int, str]] = {}
        self._holds_breakpoint: dict[CodeType, bool] = {}
        self._stops_anywhere = False
        self._stops_in: set[FrameType] = set()
        self._stepper = 0
        self._hook: Any = None

    def set_breakpoints(self, breakpoints: list[list[Any]]) -> None:
        self._conditions, self._holds_breakpoint = {}, {}
        for file, line, condition in breakpoints:
            self._conditions.setdefault(_real(file), {})[line] = condition
        if self._hook is None and os.environ.get("PYTHONBREAKPOINT") != "0":
            self._hook, sys.breakpointhook = sys.breakpointhook, self._breakpoint
        self._arm()

    def step(self, move: str) -> None:
        """An empty `move` ends the stepping."""
        frames = users_frames() if move else []
        self._stops_anywhere = move == "into" or bool(move and not frames)
        self._stepper = _waiting_thread() or threading.get_ident()
        self._stops_in = set(frames[move == "out" :])
        self._arm()

    def remove(self) -> None:
        self._conditions = {}
        self.step("")
        if self._hook is not None:
            sys.breakpointhook, self._hook = self._hook, None

    def _arm(self) -> None:
        was_active, wanted = (
            Lines.active is self,
            bool(self._conditions or self._stops_anywhere or self._stops_in),
        )
        if wanted and sys.gettrace() not in (None, self.on_call):
            self._agent.notice(_OTHER_TRACER)
        elif wanted or was_active:
            Lines.active, tracer = (self, self.on_call) if wanted else (None, None)
            for frame in users_frames():
                frame.f_trace = (
                    self._on_line if wanted and (frame in self._stops_in or self._wants(frame)) else None
                )
            threading.settrace(tracer)
            sys.settrace(tracer)

    def on_call(self, frame: FrameType, event: str, _: Any) -> Any:
        return self._on_line if self._wants(frame) else None

    def _wants(self, frame: FrameType) -> bool:
        code = frame.f_code
        if (holds := self._holds_breakpoint.get(code)) is None:
            lines = self._conditions.get(_file_of(code), ())
            holds = self._holds_breakpoint[code] = bool(lines) and any(
                line in lines for *_, line in code.co_lines()
            )
        return holds or (self._stops_anywhere and is_users(code.co_filename))

    def _on_line(self, frame: FrameType, event: str, _: Any) -> Any:
        if event == "line" and os.getpid() == self._process and not self._agent.is_paused:
            is_stepping = (
                self._stops_anywhere or frame in self._stops_in
            ) and threading.get_ident() == self._stepper
            condition = self._conditions.get(_file_of(frame.f_code), {}).get(frame.f_lineno)
            if is_stepping or (condition is not None and self._is_met(condition, frame)):
                self._pause()
        return frame.f_trace if Lines.active else None

    def _is_met(self, condition: str, frame: FrameType) -> bool:
        try:
            with self._untraced():
                return not condition or bool(eval(condition, {**frame.f_globals, **frame.f_locals}))
        except Exception as error:
            self._agent.notice(
                f"The breakpoint's condition `{condition}` failed, so the run paused: {headline(error)}."
            )
            return True

    def _breakpoint(self, *_: Any, **__: Any) -> None:
        if os.getpid() == self._process:
            self._pause()

    def _pause(self) -> None:
        with self._untraced():
            self._agent.pause_at_line()


def call_and_wait(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """For a call whose work may be done by threads that Python did not start. The run may pause on one of those."""
    thread, lines = threading.get_ident(), Lines.active
    if thread in _waiting:
        return function(*args, **kwargs)
    _waiting.add(thread)
    try:
        return function(*args, **kwargs)
    finally:
        _waiting.discard(thread)
        # A thread can set only its own trace function.
        if Lines.active is not lines and sys.gettrace() in (None, lines and lines.on_call):
            sys.settrace(Lines.active.on_call if Lines.active else None)


def users_frames() -> list[FrameType]:
    """Those of this thread, and of one that waits for it. Innermost first."""
    frames = [*walk(caller())]
    if (waiting := _waiting_thread()) is not None:
        frames += walk(sys._current_frames().get(waiting))
    return [each for each in frames if is_users(each.f_code.co_filename)]


def _waiting_thread() -> int | None:
    """The one that this thread works for, or None if there is none or several."""
    started = {each.ident for each in threading.enumerate() if not isinstance(each, threading._DummyThread)}
    waiting = started & _waiting
    return waiting.pop() if len(waiting) == 1 and threading.get_ident() not in started else None


def _file_of(code: CodeType) -> str:
    return _as_shown(code.co_filename)


@cache
def _as_shown(file: str) -> str:
    """A notebook's cell goes by the name that the window has for it."""
    frames = user_stack([(file, 1, "")])
    return _real(frames[0].file if frames else file)


def _real(file: str) -> str:
    return os.path.normcase(os.path.realpath(file))
