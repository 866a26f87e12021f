"""Tell the user's own frames from those of libraries."""

from __future__ import annotations

import linecache
import os
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from types import CodeType, FrameType

from tensorstep.graph.model import Frame
from tensorstep.targets.script.cells import TIMED, cell_frame
from tensorstep.targets.script.own_packages import installed_package, is_console_script, started_package

_OURS = os.path.dirname(os.path.dirname(os.path.dirname(__file__))) + os.sep
_STDLIB = sysconfig.get_path("stdlib") + os.sep
_MOST_FRAMES = 24
_LONGEST_LINE = 300
_MOST_CODES = 10_000

Position = tuple[str, int, str]
"""A file, a line and a function."""


_resumed: dict[FrameType, tuple[Position, ...]] = {}
_positions: dict[int, dict[int, Position | None]] = {}
"""By the id of a code object and the offset in it, as Python searches for a line each time. None for our own,
and for detours."""
_codes: list[CodeType] = []
"""Those of `_positions`, kept so that no other gets their ids."""
_framework_folders: list[str] = []
_detour_files: set[str] = set()
_handovers: set[CodeType] = set()
_own_packages: set[str | None] = set()


def add_framework_folders(folders: Iterable[str]) -> None:
    """A framework that was built from source lies outside site-packages."""
    _framework_folders.extend(folders)
    is_users.cache_clear()


def hide_detour(handover: CodeType, file: str) -> None:
    """A library's function may give itself to `handover`, and be called again by code in `file`.

    Only the second call is then part of an op's position, so that a detour gives the op no other identity.
    """
    _handovers.add(handover)
    _detour_files.add(file)


def add_own_packages(names: Iterable[str]) -> None:
    """These, and the one that was started, are the user's code though they are installed."""
    _own_packages.update(names, [started_package()])
    is_users.cache_clear()


def is_ours(file: str) -> bool:
    return file.startswith(_OURS)


def only_passes_calls_on(file: str) -> bool:
    return is_ours(file) or file in _detour_files


@cache
def is_users(file: str) -> bool:
    if file.startswith(("<ipython-input-", *TIMED)):
        return True
    if (package := installed_package(file)) is not None:
        return package in _own_packages
    if file == getattr(sys.modules["__main__"], "__file__", None) and not file.startswith((_STDLIB, _OURS)):
        return not is_console_script(file)
    return not file.startswith(("<", _OURS, _STDLIB, *(folder + os.sep for folder in _framework_folders)))


def walk(frame: FrameType | None, stop: FrameType | None = None) -> Iterator[FrameType]:
    while frame is not None and frame is not stop:
        yield frame
        frame = frame.f_back


def positions(frame: FrameType | None, stop: FrameType | None) -> tuple[Position, ...]:
    """Innermost first, and without our own. This runs for every op, and what it gives is the op's identity."""
    found = []
    while frame is not None and frame is not stop:
        try:
            position = _positions[id(frame.f_code)][frame.f_lasti]
        except KeyError:
            position = _new_position(frame)
        if position:
            found.append(position)
        elif frame in _resumed:
            return (*found, *_resumed[frame])
        frame = frame.f_back
    return tuple(found)


def _new_position(frame: FrameType) -> Position | None:
    code = frame.f_code
    if len(_codes) >= _MOST_CODES:  # a script may compile code without end
        _positions.clear()
        _codes.clear()
    if id(code) not in _positions:
        _codes.append(code)
    is_hidden = only_passes_calls_on(code.co_filename) or _hands_over(frame)
    position = None if is_hidden else (code.co_filename, frame.f_lineno, code.co_name)
    _positions.setdefault(id(code), {})[frame.f_lasti] = position
    return position


def _hands_over(frame: FrameType) -> bool:
    if is_users(frame.f_code.co_filename):
        return False
    called = [each.f_code for each in walk(caller(), frame) if each.f_back is frame]
    return not _handovers.isdisjoint([frame.f_code, *called])


@contextmanager
def resumed_at(frame: FrameType, path: tuple[Position, ...]) -> Iterator[None]:
    """What this frame of ours calls counts as called from `path`, where the script made the same call earlier."""
    _resumed[frame] = path
    try:
        yield
    finally:
        del _resumed[frame]


def user_stack(inner: Iterable[Position], outer: tuple[Frame, ...] = ()) -> tuple[Frame, ...]:
    own = [_frame(file, line, function) for file, line, function in inner if line and is_users(file)]
    return (*filter(None, own), *outer)[:_MOST_FRAMES]


def full_stack(calls: Iterable[Position]) -> tuple[Frame, ...]:
    """With the frames of libraries, up to the outermost of the user's."""
    calls = [each for each in calls if each[1]]
    end = max((number + 1 for number, each in enumerate(calls) if is_users(each[0])), default=len(calls))
    return tuple(filter(None, (_frame(*each) for each in calls[:end])))


def _frame(file: str, line: int, function: str) -> Frame | None:
    frame = cell_frame(file, line, function)
    if frame is None and not file.startswith("<"):
        frame = Frame(os.path.abspath(file), line, function, linecache.getline(file, line).strip())
    return frame and frame._replace(code=frame.code[:_LONGEST_LINE])


def caller() -> FrameType:
    """The frame that called the function which calls this."""
    # A function that held its own frame would form a cycle, and keep its tensors until the next collection.
    return sys._getframe(2)
