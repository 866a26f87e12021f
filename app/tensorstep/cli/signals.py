"""Pass the signals that Tensorstep gets on to the user's code, as if it had been started by itself."""

from __future__ import annotations

import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from tensorstep.ranks.job import Job
from tensorstep.session.session import Session

# Whether each goes to the whole group: a terminal sends its signals so, and `kill` sends to one process.
_ENDING = {"SIGINT": True, "SIGHUP": True, "SIGQUIT": True, "SIGTERM": False}
_OTHERS = ("SIGUSR1", "SIGUSR2", "SIGTSTP")
_SIGNALS_BEFORE_KILLING = 2


@contextmanager
def passing_signals(session: Session | Job) -> Iterator[None]:
    """The third signal that asks for an end kills at once."""
    count = 0
    if sys.platform == "win32":
        yield
        return

    def pass_on(number: int, _: Any) -> None:
        nonlocal count
        name, process = signal.Signals(number).name, session.process
        if process is None:
            raise SystemExit(128 + number)
        if name in _ENDING:
            count += 1
            session.send_signal(number, _ENDING[name])
            if count > _SIGNALS_BEFORE_KILLING:
                process.kill()
        elif number == signal.SIGTSTP:  # which a process group without a terminal would ignore
            process.send_signal(signal.SIGSTOP, to_group=True)
            os.kill(os.getpid(), signal.SIGSTOP)
            process.send_signal(signal.SIGCONT, to_group=True)
        else:
            process.send_signal(number)

    numbers = [signal.Signals[name] for name in (*_ENDING, *_OTHERS)]
    before = {
        each: signal.signal(each, pass_on) for each in numbers if signal.getsignal(each) != signal.SIG_IGN
    }
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
