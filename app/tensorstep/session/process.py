"""A process that Tensorstep starts: its output, its signals, and making sure that it ends."""

from __future__ import annotations

import contextlib
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from typing import IO

from tensorstep.errors import TensorstepError

_SECONDS_FOR_LEFTOVERS = 2.0
_POLL_SECONDS = 0.02


class Process:
    """Leads a process group of its own, so it gets each signal once, from us. Any thread may call it."""

    def __init__(
        self, command: Sequence[str], variables: Mapping[str, str], output: IO[str] | None, folder: str | None
    ) -> None:
        """With `output`, it shares our standard input and error. Without, `read_output` gets both its streams."""
        piped = {} if output else {"PYTHONIOENCODING": "utf-8"}  # a pipe on Windows has the ANSI code page
        try:
            self._process = subprocess.Popen(
                command,
                env={**piped, **os.environ, **variables},
                cwd=folder,
                stdin=None if output else subprocess.DEVNULL,
                stdout=output or subprocess.PIPE,
                stderr=None if output else subprocess.STDOUT,
                start_new_session=True,
                creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0) if output is None else 0,
            )
        except OSError as error:
            missing = f" ({error.filename})" if error.filename not in (None, command[0]) else ""
            raise TensorstepError(f"Cannot start {command[0]}: {error.strerror}{missing}.") from None
        self.pid = self._process.pid
        self.overdue = False
        """It had to be killed because its time to end ran out."""
        self._reader: threading.Thread | None = None
        self._deadline = float("inf")
        self._timers: list[threading.Timer] = []
        self._lock = threading.RLock()  # a signal handler may come in while it is held
        self._gone = False

    @property
    def exit_code(self) -> int | None:
        return self._process.poll()

    def read_output(self, take: Callable[[bytes], object]) -> None:
        def read(pipe: IO[bytes]) -> None:
            with pipe:
                while data := os.read(pipe.fileno(), 1 << 14):
                    take(data)

        if self._process.stdout is not None:
            self._reader = threading.Thread(
                target=read, args=(self._process.stdout,), name="tensorstep-output", daemon=True
            )
            self._reader.start()

    def send_signal(self, number: int, to_group: bool = False) -> None:
        if sys.platform != "win32" and not self._gone:
            with contextlib.suppress(OSError):
                (os.killpg if to_group else os.kill)(self.pid, number)

    def kill_after(self, seconds: float) -> None:
        """Unless it has ended by then."""
        with self._lock:
            if self.exit_code is None and time.monotonic() + seconds < self._deadline:
                self._deadline = time.monotonic() + seconds
                self._timers.append(timer := threading.Timer(seconds, self._kill_overdue))
                timer.daemon = True
                timer.start()
        if sys.platform != "win32":
            self.send_signal(signal.SIGCONT, to_group=True)

    def kill(self) -> None:
        """End it now, and whatever it started."""
        if sys.platform != "win32":
            self.send_signal(signal.SIGKILL, to_group=True)
        elif not self._gone:
            subprocess.run(["taskkill", "/F", "/T", "/PID", str(self.pid)], capture_output=True, check=False)

    def wait(self) -> int:
        code = self._process.wait()
        with self._lock:
            timers, self._timers = self._timers, []
        for timer in timers:
            timer.cancel()
            timer.join()
        return code

    def _kill_overdue(self) -> None:
        self.overdue = True
        self.kill()

    def close(self, end_children: bool) -> None:
        """Once it has ended. What it started lives on, as it would without us, unless `end_children`."""
        if end_children and sys.platform != "win32":
            self.send_signal(signal.SIGTERM, to_group=True)
            deadline = time.monotonic() + _SECONDS_FOR_LEFTOVERS
            with contextlib.suppress(OSError):
                while time.monotonic() < deadline:
                    os.killpg(self.pid, 0)
                    time.sleep(_POLL_SECONDS)
                self.kill()
        self._gone = True
        if self._reader is not None:
            # A child that lives on keeps the pipe open, and its reader with it.
            self._reader.join(_SECONDS_FOR_LEFTOVERS)
        elif self._process.stdout is not None:
            self._process.stdout.close()
