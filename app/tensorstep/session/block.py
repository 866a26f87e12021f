"""The session for a block of the running program."""

from __future__ import annotations

import contextlib
import socket
import threading
from collections.abc import Iterable
from pathlib import Path
from typing import IO

from tensorstep.errors import TensorstepError
from tensorstep.session.session import Session
from tensorstep.session.state import Command
from tensorstep.watch.watchpoint import Watchpoint
from tensorstep.wire.channel import Channel, Disconnected
from tensorstep.wire.events import FindingKind
from tensorstep.wire.launch import Launch, RunRequest


class BlockSession(Session):
    """Runs the block, and ends it at its first pause. It drives itself, since its owner's thread is in the block."""

    def __init__(
        self, launch: Launch, link: socket.socket, watchpoints: Iterable[Watchpoint], request: RunRequest
    ) -> None:
        self._channel = Channel(link)
        super().__init__(launch, watchpoints=watchpoints)
        self._driver = threading.Thread(
            target=self._drive, args=(request,), name="tensorstep-block", daemon=True
        )
        self._driver.start()

    def await_delivery(self) -> None:
        """Until the agent has got all that was sent to it."""
        with contextlib.suppress(TensorstepError):
            self._connection.request({"type": "ping"}, None)

    def end_threads(self) -> None:
        """Once the agent has gone. The recording stays open."""
        self._driver.join()
        self.join()
        self._connection.close()

    def _drive(self, request: RunRequest) -> None:
        with contextlib.suppress(TensorstepError):  # the status has its message
            self.wait()
            self.run(**request.to_json())
            self.wait()
            if self.launch.keep_recent:
                self.keep_recent_values()
        if self.can(Command.TERMINATE):
            self.terminate()

    def _open(self, record: Path | None, output: IO[str] | None) -> None:
        self._connection.channel = self._channel
        self._begin_recording(record)
        with contextlib.suppress(Disconnected):
            self._converse(self._channel)
        if not self._ending:
            self.add_finding(FindingKind.UNWATCHED, f"The watching broke off in step {self.status.step}.")
