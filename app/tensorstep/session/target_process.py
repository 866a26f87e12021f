"""The process of a target, which calls its session back."""

from __future__ import annotations

import contextlib
import secrets
import select
import socket
from collections.abc import Iterator
from typing import IO

from tensorstep.errors import TensorstepError
from tensorstep.session.interpreter import check_interpreter
from tensorstep.session.process import Process
from tensorstep.system.subprocesses import helper_command
from tensorstep.wire.channel import LOOPBACK, PORT_VARIABLE, SECRET_VARIABLE, Channel, Disconnected
from tensorstep.wire.handshake import greet_target


class TargetProcess(Process):
    def __init__(
        self,
        python: str | None = None,
        output: IO[str] | None = None,
        folder: str | None = None,
    ) -> None:
        if python is not None:
            check_interpreter(python)
        self._listener = socket.create_server((LOOPBACK, 0))
        self._secret = secrets.token_hex(16)
        address = {PORT_VARIABLE: str(self._listener.getsockname()[1]), SECRET_VARIABLE: self._secret}
        try:
            super().__init__(helper_command("target", python), address, output, folder)
        except TensorstepError:
            self._listener.close()
            raise

    def accept(self) -> Channel:
        with self._listener:
            while self.exit_code is None:
                if select.select([self._listener], [], [], 0.05)[0]:
                    channel = Channel(self._listener.accept()[0])
                    with contextlib.suppress(Disconnected):
                        greet_target(channel, self._secret)
                        return channel
        raise Disconnected("The target ended before it connected.")

    def close(self, end_children: bool) -> None:
        self._listener.close()
        super().close(end_children)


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
            spare = _spares.pop()
            spare.kill()
            spare.wait()
            spare.close(end_children=False)


def target_process(python: str | None, output: IO[str] | None, folder: str | None) -> TargetProcess:
    if (python, output, folder) == (None, None, None):
        with contextlib.suppress(IndexError):
            return _spares.pop()
    return TargetProcess(python, output, folder)
