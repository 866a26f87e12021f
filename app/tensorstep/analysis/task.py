"""The processes and scratch files of one piece of long work."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO

from tensorstep.errors import TargetFailed, TensorstepError
from tensorstep.session.session import Session
from tensorstep.session.state import Command, State
from tensorstep.wire.launch import Launch


class Task(ExitStack):
    """Closing it ends and removes them. `cancel` may be called from any thread."""

    def __init__(self) -> None:
        super().__init__()
        self._sessions: list[Session] = []
        self._cancelled = False

    @property
    def alive(self) -> bool:
        return all(session.can(Command.ASK) for session in self._sessions)

    def scratch(self) -> Path:
        """Make it before the sessions, so that it goes after them, when no process has its files mapped."""
        return Path(self.enter_context(tempfile.TemporaryDirectory(prefix="tensorstep-")))

    def open(self, launch: Launch, record: Path | None = None, output: IO[str] | None = None) -> Session:
        self._sessions.append(session := self.enter_context(Session(launch, record, output)))
        if self._cancelled:
            session.terminate()
        if session.wait().state is State.DIED:
            raise TargetFailed(session.status.message)
        return session

    @contextmanager
    def noticing_death(self, session: Session) -> Iterator[None]:
        """A request that fails because its process died is the target's failure, not bad input."""
        try:
            yield
        except TensorstepError:
            if not self._cancelled and session.wait().state is State.DIED:
                raise TargetFailed(session.status.message) from None
            raise

    def cancel(self) -> None:
        self._cancelled = True
        for session in self._sessions:
            session.terminate()

    def check_cancelled(self) -> None:
        if self._cancelled:
            raise TensorstepError("It was cancelled.")
