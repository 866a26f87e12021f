"""The target's process: start it, wait for it to call back, and make sure that it ends."""

from __future__ import annotations

import contextlib
import os
import secrets
import select
import signal
import socket
import subprocess
import sys
from collections.abc import Iterator
from typing import IO

from tensorstep.errors import TensorstepError
from tensorstep.session.interpreter import check_interpreter
from tensorstep.system.subprocesses import helper_command
from tensorstep.wire.channel import LOOPBACK, PORT_VARIABLE, SECRET_VARIABLE, Channel, Disconnected
from tensorstep.wire.handshake import greet_target


class TargetProcess:
    def __init__(
        self, python: str | None = None, output: IO[str] | None = None, folder: str | None = None
    ) -> None:
        """Its standard output goes to `output`, or with none, both streams can be read from `self.pipe`."""
        if python is not None:
            check_interpreter(python)
        self._listener = socket.create_server((LOOPBACK, 0))
        self._secret = secrets.token_hex(16)
        variables = {PORT_VARIABLE: str(self._listener.getsockname()[1]), SECRET_VARIABLE: self._secret}
        try:
            self._process = subprocess.Popen(
                helper_command("target", python),
                env={**os.environ, **variables},
                cwd=folder,
                stdin=None if output else subprocess.DEVNULL,
                stdout=output or subprocess.PIPE,
                stderr=None if output else subprocess.STDOUT,
                start_new_session=True,
                creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0) if output is None else 0,
            )
        except OSError as error:
            self._listener.close()
            raise TensorstepError(f"Cannot start {python or 'the target'}: {error.strerror}.") from None
        self.pid, self.pipe = self._process.pid, self._process.stdout
        self._reaped = False

    def accept(self) -> Channel:
        with self._listener:
            while self._process.poll() is None:
                if select.select([self._listener], [], [], 0.05)[0]:
                    channel = Channel(self._listener.accept()[0])
                    with contextlib.suppress(Disconnected):
                        greet_target(channel, self._secret)
                        return channel
        raise Disconnected("The target ended before it connected.")

    def kill(self) -> None:
        """End it, and whatever it started."""
        if self._reaped:
            return
        with contextlib.suppress(OSError):
            if sys.platform == "win32":
                subprocess.run(
                    ["taskkill", "/F", "/T", "/PID", str(self.pid)], capture_output=True, check=False
                )
            else:
                os.killpg(self.pid, signal.SIGKILL)

    def reap(self) -> None:
        """Wait for the end. Workers that it forked would otherwise keep its connection open."""
        self._process.wait()
        self.kill()
        self._reaped = True

    def discard(self) -> None:
        """End one that no session has taken."""
        with self._listener, self._process:
            self.kill()

    def ending(self, patience: float = 2.0) -> str:
        """How it ended, as the rest of a sentence."""
        try:
            code = self._process.wait(patience)
        except subprocess.TimeoutExpired:
            return "dropped its connection"
        if code >= 0:
            return f"exited with code {code}"
        hint = " (the system does this when memory runs out)" if -code == 9 else ""
        name = signal.Signals(-code).name if -code in set(signal.Signals) else f"signal {-code}"
        return f"was killed by {name}{hint}"


_spares: list[TargetProcess] = []


@contextlib.contextmanager
def head_start() -> Iterator[None]:
    """Start a process now for a session that will want one, so that it loads its libraries meanwhile."""
    with contextlib.suppress(TensorstepError):  # the session meets the same error, and reports it
        _spares.append(TargetProcess())
    try:
        yield
    finally:
        while _spares:
            _spares.pop().discard()


def target_process(python: str | None, output: IO[str] | None, folder: str | None) -> TargetProcess:
    if (python, output, folder) == (None, None, None):
        with contextlib.suppress(IndexError):
            return _spares.pop()
    return TargetProcess(python, output, folder)
