"""Watch a block of the running program."""

from __future__ import annotations

import os
import socket
import sys
import weakref
from collections.abc import Iterable
from dataclasses import replace
from typing import ClassVar, Literal

import numpy as np

from tensorstep.api.card import Card
from tensorstep.api.results import Results
from tensorstep.errors import TensorstepError
from tensorstep.session.block import BlockSession
from tensorstep.targets.block import Block
from tensorstep.watch.watchpoint import Watchpoint
from tensorstep.wire.diagnoses import checked_kinds
from tensorstep.wire.events import FindingKind
from tensorstep.wire.launch import DEFAULT_BUDGET, Launch, RunRequest


def watch(
    *watchpoints: str,
    stats: Literal["light", "full"] = "light",
    keep_going: bool = False,
    budget: int = DEFAULT_BUDGET,
    guard: bool = False,
    ignore: Iterable[str] = (),
) -> Watch:
    """For a `with` statement. A finding leaves the block, unless `keep_going`. Watchpoints are written as for `--watch`."""
    if stats not in ("light", "full"):
        raise TensorstepError(f"stats is 'light' or 'full', not {stats!r}.")
    full = stats == "full"
    launch = Launch(
        sys._getframe(1).f_code.co_filename,
        full_stats=full,
        keep_recent=full,
        budget=budget,
        guard=guard,
        ignore=checked_kinds([ignore] if isinstance(ignore, str) else ignore),
    )
    return Watch(launch, map(_parse, watchpoints), RunRequest(keep_going=keep_going))


class Watch(Results):
    """A watched block, and afterwards its results. One that lies inside another becomes a part of it."""

    _outermost: ClassVar[Watch | None] = None

    def __init__(self, launch: Launch, watchpoints: Iterable[Watchpoint], request: RunRequest) -> None:
        self._launch, self._request = launch, request
        self._watchpoints = [replace(each, id=number) for number, each in enumerate(watchpoints, 1)]
        self._block: Block | None = None
        self._own: BlockSession | None = None

    @property
    def _sessions(self) -> list[BlockSession]:
        if self._own is None:
            raise TensorstepError("Nothing has been watched yet: write `with watch() as run:`.")
        return [self._own]

    def __enter__(self) -> Watch:
        if self._block is not None:
            raise TensorstepError("This block is being watched already: call `watch()` again for another.")
        if (outer := Watch._outermost) is not None and outer._process == os.getpid():
            for each in self._watchpoints:
                outer._add(each)
            self._own = outer._own
            return outer
        ours, theirs = socket.socketpair()
        try:
            self._block = Block(self._launch, theirs)
        except BaseException:
            ours.close()
            theirs.close()
            raise
        self._own = BlockSession(self._launch, ours, self._watchpoints, self._request)
        self._process: int = os.getpid()
        Watch._outermost = self
        try:
            self._block.start()
        except BaseException:
            self._close(self._block, self._own)
            raise
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> bool:
        block, session = self._block, self._own
        if block is None or session is None or self._process != os.getpid():
            return False
        try:
            left_by_us = block.conclude(error)
        finally:
            self._close(block, session)
        for each in session.watchpoints:
            if session.program.nodes and not each.covers_any(session.program):
                session.add_finding(FindingKind.NOTICE, f"Watchpoint {each.id} matched no node that ran.")
        if block.watches:
            Card(session).show()
        return left_by_us

    def watch(self, watchpoint: str) -> int:
        """Inside the block: add a watchpoint, written as for `--watch`. Returns its number."""
        return self._add(_parse(watchpoint))

    def value(self, tensor: str, step: int | None = None) -> np.ndarray:
        self._refuse_inside("value")
        return super().value(tensor, step)

    def save(self, path: str | os.PathLike[str]) -> None:
        self._refuse_inside("save")
        super().save(path)

    def _add(self, watchpoint: Watchpoint) -> int:
        if self._block is None or self._own is None:
            raise TensorstepError("A watchpoint is given to `watch()`, or added inside the block.")
        added = self._own.watch(watchpoint)
        self._own.await_delivery()
        self._block.obey()
        return added.id

    def _refuse_inside(self, name: str) -> None:
        if Watch._outermost is not None and Watch._outermost._own is self._own:
            raise TensorstepError(f"Call `{name}` after the block, and not inside it.")

    def _close(self, block: Block, session: BlockSession) -> None:
        self._block = Watch._outermost = None
        block.close()
        session.end_threads()
        weakref.finalize(session, session.recording.close)
        session.set_rank(rank=session.info.rank, ranks=session.info.ranks)


def _parse(watchpoint: str) -> Watchpoint:
    if not isinstance(watchpoint, str):
        raise TensorstepError(
            f"A watchpoint is one string, as for --watch, not a {type(watchpoint).__name__}."
        )
    return Watchpoint.parse(watchpoint)
