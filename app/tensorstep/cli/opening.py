"""Open a target for a command that has no window."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from tensorstep.errors import TargetFailed
from tensorstep.session.session import Session
from tensorstep.session.state import Command, State
from tensorstep.wire.launch import Launch


@contextmanager
def opened(launch: Launch, record: Path | None = None, output: IO[str] | None = None) -> Iterator[Session]:
    with Session(launch, record, output or sys.__stderr__) as session:
        if session.wait().state is State.DIED:
            raise TargetFailed(session.status.message)
        yield session


def run_through(session: Session, steps: int, node: int | str | None = None) -> None:
    """Run on past any finding."""
    session.run(steps, node=node, keep_going=True)
    if session.wait().state in (State.FAILED, State.DIED):
        raise TargetFailed(session.status.message)


def learn_graph(session: Session) -> None:
    """A script has no graph until it has run a step."""
    if session.info.grows and session.can(Command.RUN):
        run_through(session, steps=1)
