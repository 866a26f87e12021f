"""A process that a watched command or script started, or forked: it calls the session, and runs as it was going to."""

from __future__ import annotations

import atexit
import contextlib
import multiprocessing.process
import os
import sys
from functools import wraps
from typing import Any

from tensorstep.agent.ending import Terminated
from tensorstep.agent.inbox import Inbox
from tensorstep.errors import TensorstepError
from tensorstep.targets.host import agent_for, note_crashes
from tensorstep.targets.registry import open_running_code
from tensorstep.targets.script.cells import name_notebook, notebook_of_front_end, running_shell
from tensorstep.targets.script.exits import exit_code_of, flush_open_files
from tensorstep.targets.script.frames import walk
from tensorstep.targets.script.target import ScriptTarget
from tensorstep.wire.channel import FOLLOW_VARIABLE
from tensorstep.wire.handshake import call_session
from tensorstep.wire.launch import Launch, is_notebook


class _Process:
    """The agent of this process, from the import of its framework, or its fork, to its exit."""

    def __init__(self, address: str) -> None:
        port, secret, folder = address.split(" ", 2)
        self._pid = os.getpid()
        self._channel, answer = call_session(int(port), secret, pid=self._pid)
        note_crashes(os.path.join(folder, f"{self._pid}.crash"))
        self.target = open_running_code(Launch.from_json(answer))
        inbox = Inbox(self._channel, farewell="end")
        self._agent = agent_for(self.target, self._channel, inbox)
        self._concluded = False
        self.failure: BaseException | None = None
        """An exception that was caught only to end the process."""
        inbox.start()
        self._agent.start()
        self.target.hook_frameworks(self._agent)
        if (shell := running_shell()) is not None:
            self._follow_cells(shell)

    def _follow_cells(self, shell: Any) -> None:
        # The kernel of `jupyter execute` is not told its notebook, but starts in its folder.
        named = [os.path.basename(word) for word in self.target.launch.command if is_notebook(word)]
        unattended = bool(named) and not notebook_of_front_end()
        if unattended and len(here := {*filter(os.path.isfile, named)}) == 1:
            name_notebook(here.pop())

        def end_cell(result: Any) -> None:
            if self._agent.detached or os.getpid() != self._pid:
                return
            if unattended:  # where someone types the cells, an exception ends nothing
                self.failure = getattr(result, "error_in_exec", None)
            with contextlib.suppress(Terminated):
                self.target.end_cell()
                self._agent.report_now()

        shell.events.register("post_run_cell", end_cell)

    def conclude(self, failed: bool = True) -> None:
        """The process is about to exit. This returns once the session has all that it wants."""
        if self._concluded or os.getpid() != self._pid:
            return
        self._concluded = True
        failure = (self.failure if failed else None) or _uncaught_exception()
        if self._agent.detached or self._agent.is_ending:  # Jupyter interrupts its kernel as it shuts down
            return
        if failure is not None:
            flush_open_files()
            self._agent.finish_with_failure(*self.target.describe_failure(failure))
        else:
            self.target.end_last_step()
            self._agent.finish()


_current: _Process | None = None
_target: ScriptTarget | None = None
"""Of this process, or of the one that forked it."""


def follow() -> None:
    """This process has imported a framework. From now on, it is watched, and so are its forks."""
    if _target is None:
        _connect()
        if _current is not None:
            follow_forks(_current.target)
            if _current.target.is_helper(sys.argv[0] if sys.argv else ""):
                _current.conclude()


def follow_forks(target: ScriptTarget) -> None:
    global _target
    _target = target
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=_forked)
    atexit.register(_conclude)
    _wrap_exits()


def _connect() -> None:
    global _current
    _current = None
    with contextlib.suppress(TensorstepError, KeyError):  # the run is over, and this process has outlived it
        _current = _Process(os.environ[FOLLOW_VARIABLE])


def _forked() -> None:
    global _target
    files = [frame.f_code.co_filename for frame in walk(sys._getframe())]
    if _target is None or any(_target.is_helper(file) or file.endswith("subprocess.py") for file in files):
        _target = None
        return
    _target.release()
    _connect()
    _target = None if _current is None else _current.target


def _conclude(failed: bool = True) -> None:
    if _current is not None:
        _current.conclude(failed)


def _uncaught_exception() -> BaseException | None:
    """pytest and IPython leave theirs in the same place, but those did not come out of the outermost frame."""
    error = getattr(sys, "last_value", None)
    if error is None or error.__traceback__ is None:
        return None
    outer = walk(error.__traceback__.tb_frame.f_back)
    return error if all(frame.f_code.co_filename.startswith("<") for frame in outer) else None


def _wrap_exits() -> None:
    """`atexit` hears of neither `os._exit` nor of why a process is ending."""
    exit_now, exit_later, bootstrap = os._exit, sys.exit, multiprocessing.process.BaseProcess._bootstrap  # type: ignore[attr-defined]

    @wraps(exit_now)
    def conclude_and_exit(status: int) -> None:
        try:
            _conclude(failed=bool(status))
        finally:
            exit_now(status)

    @wraps(exit_later)
    def note_and_exit(status: Any = None, /) -> None:
        if _current is not None:
            handled = sys.exc_info()[1]
            _current.failure = handled if status and isinstance(handled, Exception) else None
        exit_later(status)

    @wraps(bootstrap)
    def run_child(process: Any, *args: Any, **kwargs: Any) -> Any:
        code = getattr(getattr(process, "_target", None), "__code__", None)
        if _target is not None and code is not None and _target.is_helper(code.co_filename):
            _conclude()
        run = process.run

        def run_and_conclude() -> None:
            try:
                run()
            except BaseException as error:
                if _current is not None and exit_code_of(error) and not isinstance(error, SystemExit):
                    _current.failure = error
                raise
            finally:
                _conclude()

        process.run = run_and_conclude
        return bootstrap(process, *args, **kwargs)

    os._exit, sys.exit = conclude_and_exit, note_and_exit  # type: ignore[assignment]
    multiprocessing.process.BaseProcess._bootstrap = run_child  # type: ignore[attr-defined]
