"""The ranks of one job, with a session each."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace

from tensorstep.session.session import Session


class Group:
    """Takes over its sessions."""

    def __init__(self, sessions: Iterable[Session]) -> None:
        self._sessions = sorted(sessions, key=lambda session: session.rank)
        for session in self._sessions:
            session.group = self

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

    def __enter__(self) -> Group:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def wait(self) -> None:
        for session in self:
            session.wait()

    def close(self) -> None:
        for session in self:
            session.close()
