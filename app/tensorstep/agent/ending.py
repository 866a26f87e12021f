"""Ending the user's code early in the way that an exception would, so that it can clean up."""

from __future__ import annotations

import _thread
import contextlib
import faulthandler
import os
import signal
import sys
import threading
from collections.abc import Callable

# Ignored by default, and of no use to a training script.
_WAKE = getattr(signal, "SIGURG", None)


class Terminated(SystemExit):
    """Raised in the user's code when the run is to end. `finally`, `with` and `atexit` do their work."""

    def __init__(self) -> None:
        super().__init__(128 + signal.SIGTERM)


class Interrupter:
    """Gets the main thread to call `unwind` even while it runs no op, as when it sleeps or waits for data."""

    def __init__(self, unwind: Callable[[], None]) -> None:
        self._signal: int | None = None
        if _WAKE is not None:
            with contextlib.suppress(ValueError):  # only the main thread may set a handler
                signal.signal(_WAKE, lambda *_: unwind())
                self._signal = _WAKE

    def interrupt(self) -> None:
        if self._signal is None:
            _thread.interrupt_main()
        else:
            signal.pthread_kill(threading.main_thread().ident or 0, self._signal)


def outlast_launcher() -> None:
    """A launcher that is ending sends SIGTERM to its children, which would cut their clean-up short."""
    if sys.platform != "win32" and signal.getsignal(signal.SIGTERM) is signal.SIG_DFL:
        # Unlike `signal.signal`, this works on any thread, and the main one may be waiting for another rank.
        faulthandler.register(signal.SIGTERM, os.open(os.devnull, os.O_WRONLY), all_threads=False)
