"""What Python does when a script ends, for the times when Tensorstep stands between the two."""

from __future__ import annotations

import contextlib
import gc
import io
import signal
import sys
import traceback
from typing import Any

from tensorstep.graph.model import Frame
from tensorstep.targets.script.frames import is_ours, is_users, only_passes_calls_on, user_stack


def raising_call(error: BaseException) -> tuple[str, list[Any], tuple[Frame, ...]]:
    """The function that an exception came out of, or `raise` if that is the user's; its arguments; the user's frames."""
    frames = [
        each
        for each in traceback.walk_tb(error.__traceback__)
        if not only_passes_calls_on(each[0].f_code.co_filename)
    ]
    path = [(frame.f_code.co_filename, line, frame.f_code.co_name) for frame, line in reversed(frames)]
    code, variables = frames[-1][0].f_code, frames[-1][0].f_locals
    given = [variables.get(name) for name in code.co_varnames[: code.co_argcount]]
    return "raise" if is_users(code.co_filename) else code.co_name, given, user_stack(path)


def exit_code_of(error: BaseException | None) -> int | str | None:
    if error is None or isinstance(error, SystemExit):
        return error.code if error else 0
    return 128 + signal.SIGINT if isinstance(error, KeyboardInterrupt) else 1


def traceback_text(error: BaseException) -> str:
    """Without our own frames."""
    report = traceback.TracebackException.from_exception(error)
    pending = [report]
    while pending:
        each = pending.pop()
        each.stack[:] = [frame for frame in each.stack if not is_ours(frame.filename)]
        pending += [other for other in (each.__cause__, each.__context__) if other is not None]
    return "".join(report.format())


def print_as_python_would(error: BaseException) -> None:
    if sys.excepthook is sys.__excepthook__:
        print(traceback_text(error), end="", file=sys.stderr, flush=True)
        return
    frames = error.__traceback__
    while frames is not None and is_ours(frames.tb_frame.f_code.co_filename):
        frames = frames.tb_next
    try:
        sys.excepthook(type(error), error.with_traceback(frames), frames)
    except Exception as second:
        print(f"Error in sys.excepthook:\n{traceback_text(second)}", end="", file=sys.stderr, flush=True)


def flush_open_files() -> None:
    """The process stays to be asked about its values, and the script's files should be whole meanwhile."""
    for each in gc.get_objects():
        if type(each) in (io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom):
            with contextlib.suppress(OSError, ValueError, RuntimeError):
                each.flush()
