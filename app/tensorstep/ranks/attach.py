"""Jobs that call the window: the listener, and the session that each rank then gets."""

from __future__ import annotations

import threading
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import IO

from tensorstep.errors import TensorstepError
from tensorstep.ranks.acceptor import Acceptor
from tensorstep.ranks.group import Group
from tensorstep.session.session import Session
from tensorstep.session.state import Command, State
from tensorstep.wire.channel import Channel, Disconnected, Message
from tensorstep.wire.events import StopReason
from tensorstep.wire.launch import DEFAULT_BUDGET, Launch

_HEARTBEAT_SECONDS = 5


class AttachedSession(Session):
    """One rank of a job that the user started. Terminating or closing it only lets go of the job."""

    attached = True

    def __init__(self, launch: Launch, channel: Channel) -> None:
        self._channel = channel
        self._farewell = "The window has let go of the job, which runs on."
        super().__init__(launch, temporary=True)

    def can(self, command: Command) -> bool:
        return command is not Command.RESTART and super().can(command)

    def end_job(self) -> None:
        """Have the rank unwind and exit."""
        self._farewell = "The job was told to end."
        self._connection.send({"type": "end"})
        self._connection.later(self.terminate)

    def _open(self, record: Path | None, output: IO[str] | None) -> None:
        self._connection.channel, over = self._channel, threading.Event()
        self._begin_recording(record)

        def beat() -> None:
            while not over.wait(_HEARTBEAT_SECONDS):
                self._connection.send({"type": "heartbeat"})

        heart = threading.Thread(target=beat, name="tensorstep-heartbeat", daemon=True)
        heart.start()
        try:
            if not self._ending:
                self._converse(self._channel)
        except Disconnected:
            if self._ending:
                self._set(state=State.TERMINATED, reason=StopReason.END, message=self._farewell)
            else:
                self._died("The connection to the job was lost: it has ended, or it runs on by itself")
        finally:
            over.set()
            heart.join()


class Listener:
    """Waits for the ranks of a job to attach. `on_change` is called, on any thread, when one has come or was refused."""

    def __init__(self, on_change: Callable[[], object], budget: int = DEFAULT_BUDGET) -> None:
        self.refusal = ""
        """Why the latest caller was turned away."""
        self.sessions: dict[int, Session] = {}
        self._on_change, self._budget = on_change, budget
        self._lock = threading.Lock()
        self._closed = False
        self._acceptor = Acceptor(self._admit, self._tell)
        self.port, self.secret = self._acceptor.port, self._acceptor.secret

    @property
    def expected(self) -> int:
        return max((each.launch.ranks for each in list(self.sessions.values())), default=1)

    def take(self) -> Group:
        """Let no more in, and hand over the ranks that have come."""
        with self._lock:
            self._closed, sessions, self.sessions = True, self.sessions, {}
        return Group(sessions.values())

    def close(self) -> None:
        """Ranks that were not taken run on by themselves."""
        self.take().close()
        self._acceptor.close()

    def _tell(self, refusal: str) -> None:
        self.refusal = refusal
        self._on_change()

    def _admit(self, channel: Channel, hello: Message) -> None:
        launch = replace(Launch.from_json(hello.get("launch", {})), budget=self._budget)
        rank = launch.rank or 0
        with self._lock:
            # A job that was started again takes the place of its first try.
            for gone in [each for each in self.sessions.values() if each.status.state is State.DIED]:
                self.sessions.pop(gone.rank).close()
            others = self.sessions.values()
            if self._closed or rank in self.sessions or any(each.launch.job != launch.job for each in others):
                raise TensorstepError("The connection was refused, because the window has another job.")
            self.sessions[rank] = AttachedSession(launch, channel)
        self._tell("")
