"""The ranks of one job, with a session each."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from tensorstep.session.session import Session
from tensorstep.session.state import Command
from tensorstep.session.stored_steps import lies_ahead
from tensorstep.wire.launch import Launch, RunRequest

if TYPE_CHECKING:  # `tensorstep.api` is also used with Python 3.10
    from typing import Self


class Group:
    """The sessions of one job, which it moves together and closes. Most targets are a group of one."""

    launch: Launch | None = None
    """What would start all of it again, where that is not the launch of each session."""

    def __init__(self, sessions: Iterable[Session]) -> None:
        self._sessions: list[Session] = []
        self.listeners: list[Callable[[], object]] = []
        """Told, on any thread, when the sessions or their ranks have changed, and when a job is over."""
        self._numbers: list[int] = []
        self._replace(sessions)

    @classmethod
    def around(cls, session: Session) -> Group:
        """An open session, and new ones for the other ranks of its target, which may still be opening."""
        others = [
            Session(replace(session.launch, rank=rank)) for rank in session.ranks if rank != session.rank
        ]
        return cls([session, *others])

    def __iter__(self) -> Iterator[Session]:
        return iter(self._sessions)

    def __len__(self) -> int:
        return len(self._sessions)

    def __getitem__(self, rank: int) -> Session:
        return next(session for session in self if session.rank == rank)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def goes_on(self) -> bool:
        """Whether more may come of it, even if all its sessions have ended."""
        return False

    def hand_over(self, shown: Session, other: Session) -> None:
        """The user turns from one rank to another."""

    def run(self, leader: Session, request: RunRequest) -> None:
        """Run one rank, and have the others go as far, with its watchpoints."""
        for other in self:
            if other is not leader and other.can(Command.RUN) and (own := _following(leader, other, request)):
                other.watchpoints.add_missing(leader.watchpoints)
                other.run(**own.to_json())
        leader.run(**request.to_json())

    def pause(self) -> None:
        for session in self:
            session.pause()

    def set_full_speed(self, on: bool) -> None:
        for session in self:
            session.set_full_speed(on)

    def set_breakpoints(self, breakpoints: list[list[Any]]) -> None:
        for session in self:
            session.set_breakpoints(breakpoints)

    def terminate(self) -> None:
        for session in self:
            session.terminate()

    def set_budget(self, budget: int) -> None:
        for session in self:
            session.set_budget(budget)

    def wait(self) -> None:
        for session in self:
            session.wait()

    def close(self) -> None:
        for session in self:
            session.close()

    def _replace(self, sessions: Iterable[Session]) -> None:
        ordered = sorted(sessions, key=lambda session: session.rank)
        if (ordered, numbers := [each.rank for each in ordered]) != (self._sessions, self._numbers):
            self._sessions, self._numbers = ordered, numbers
            self._tell_listeners()

    def _tell_listeners(self) -> None:
        for listener in tuple(self.listeners):
            listener()


def _following(leader: Session, other: Session, request: RunRequest) -> RunRequest | None:
    """What another rank has to do, if anything, while the leader carries out the request."""
    ahead = other.status.completed - leader.status.completed
    if not other.info.stored_steps:
        # Live ranks wait for each other in collectives, so one cannot move by an op unless the rest finish the step.
        moves_little = request.ops or request.line
        if moves_little and ahead > 0:
            return None
        return RunRequest(1 if moves_little else request.steps, keep_going=request.keep_going)
    if request.ops or request.node is not None:
        return None
    if request.to_step is not None:
        return RunRequest(to_step=request.to_step) if lies_ahead(other, request.to_step) else None
    left = request.steps and request.steps - ahead
    return RunRequest(left) if left is None or left > 0 else None
