"""A script or a command, with every Python process under it."""

from __future__ import annotations

import contextlib
import shutil
import signal
import tempfile
import threading
import time
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import IO, Any

import psutil

from tensorstep.errors import TensorstepError
from tensorstep.ranks import following
from tensorstep.ranks.acceptor import Acceptor
from tensorstep.ranks.conclusion import conclude, secondary_as_notice
from tensorstep.ranks.group import Group
from tensorstep.ranks.members import CommandSession, FollowedSession
from tensorstep.ranks.numbering import Numbering
from tensorstep.ranks.shut_out import SECONDS_BETWEEN_LOOKS, ShutOut
from tensorstep.session.process import Process
from tensorstep.session.session import Session
from tensorstep.session.state import State
from tensorstep.watch.watchpoint import Watchpoint
from tensorstep.wire.channel import Channel, Message
from tensorstep.wire.events import FindingKind, StopReason
from tensorstep.wire.launch import Launch, RunRequest, grace_period


class Job(Group):
    """Starts the user's code, and gives each process that imports a framework a session. Those that train are its ranks.

    Until one does, `main` stands in for them. Any thread may call a job. A thread of its own follows what its
    sessions do, and tells `listeners` when the ranks have changed.
    """

    def __init__(
        self,
        launch: Launch,
        record: Path | None = None,
        output: IO[str] | None = None,
        watchpoints: Iterable[Watchpoint] = (),
        interactive: bool = False,
    ) -> None:
        """An `interactive` job records to temporary files, and keeps a process that failed alive to be looked at."""
        self.launch = launch
        self.over = False
        """The main process and every rank have ended."""
        self.changed = threading.Condition()
        self._numbering, self._interactive = Numbering(record), interactive
        self._keeps_values = interactive or record is not None or launch.keep_recent
        self._followers: list[FollowedSession] = []
        self._trainers: list[Session] = []
        self._request: RunRequest | None = None
        self._paused = self._closed = self._patient = False
        self._shut_out = ShutOut()
        self._deadline: float | None = None
        self._output_copied: dict[Session, int] = {}
        self._news = threading.Event()
        self._folder = Path(tempfile.mkdtemp(prefix="tensorstep-"))
        self._acceptor = Acceptor(self._admit, lambda _: None)
        variables = following.follow_variables(
            self._acceptor.port, self._acceptor.secret, self._folder, launch.variables
        )
        kind = CommandSession if launch.command else Session
        self.main = kind(
            launch, output=output, watchpoints=watchpoints, temporary=interactive, environment=variables
        )
        self._leader = self.main
        super().__init__([self.main])
        self._enrol(self.main)
        self._thread = threading.Thread(target=self._supervise, name="tensorstep-job", daemon=True)
        self._thread.start()

    @property
    def process(self) -> Process | None:
        return self.main.process

    @property
    def ended_by(self) -> int | None:
        return self.main.ended_by

    @property
    def expects_more(self) -> bool:
        """Whether a process that may yet train has not: one that a process group lacks, or a rank's sibling."""
        return len(self) < max(each.info.ranks for each in self) or any(self._late_siblings())

    @property
    def ranks_may_shift(self) -> bool:
        """Whether a process that has not trained yet would take a number that another was given by order."""
        return any(rank.info.rank is None and late.pid < rank.pid for rank, late in self._late_siblings())

    def _late_siblings(self) -> Iterator[tuple[FollowedSession, FollowedSession]]:
        """Each rank, with each child of its parent that runs, or is about to, and does not train."""
        followers, ranks = self._followers, self._trainers
        for late in followers:
            if late not in ranks and (late.status.busy or late.status.reason is StopReason.OPENED):
                parent = _ancestors(late)[:1]
                for rank in followers if parent else ():
                    if rank in ranks and _ancestors(rank)[:1] == parent:
                        yield rank, late

    @property
    def goes_on(self) -> bool:
        return self._request is not None and not (self.over or self._closed)

    def hand_over(self, shown: Session, other: Session) -> None:
        other.watchpoints.mirror(shown.watchpoints)
        self._leader = other

    def set_budget(self, budget: int) -> None:
        self.main.launch = replace(self.main.launch, budget=budget)  # for the processes that are yet to come
        super().set_budget(budget)

    def run(self, leader: Session, request: RunRequest) -> None:
        self._leader, self._request, self._paused = leader, request, False
        for each in (self.main, *self):
            each.watchpoints.mirror(leader.watchpoints)
        super().run(leader, request)
        self._news.set()

    def pause(self) -> None:
        self._paused = True
        super().pause()

    def set_full_speed(self, on: bool) -> None:
        self.launch = replace(self.launch or self.main.launch, guard=on, trace=not on, from_step=0)
        for session in (self.main, *self._followers):
            session.set_full_speed(on)

    def set_breakpoints(self, breakpoints: list[list[Any]]) -> None:
        for session in (self.main, *self._followers):
            session.set_breakpoints(breakpoints)

    def send_signal(self, number: int, to_group: bool = False) -> None:
        for each in self._followers:
            each.ended_by = number
        self._deadline = self._deadline or time.monotonic() + grace_period()
        self.main.send_signal(number, to_group)

    def terminate(self, patient: bool = False) -> None:
        """Unwind every process. With `patient`, a script that has ended by itself may take as long as it likes."""
        with self.changed:
            if not self._closed:
                self._closed, self._patient = True, patient
                self._deadline = self._deadline or time.monotonic() + grace_period()
        self._news.set()

    def join(self) -> None:
        """Until every process has ended, after `terminate`."""
        self._thread.join()

    def close(self) -> None:
        self.terminate()
        self.join()
        self._acceptor.close()
        for each in (*self._followers, self.main):
            each.close()
        shutil.rmtree(self._folder, ignore_errors=True)

    def waits_for_ranks(self, session: Session) -> bool:
        """Whether it started other ranks, and so may never pause itself."""
        pid = session.pid if isinstance(session, FollowedSession) else self.process and self.process.pid
        return any(pid in _ancestors(each) for each in self._trainers if isinstance(each, FollowedSession))

    def _enrol(self, session: Session) -> None:
        session.listeners.append(lambda _: self._news.set())
        session.filter_finding = lambda finding: secondary_as_notice(finding, session, self._trainers)
        self._news.set()

    def _admit(self, channel: Channel, hello: Message) -> None:
        launch = replace(self.main.launch, rank=None, ranks=1, job="")
        with self.changed:
            if self._closed or self.over:
                raise TensorstepError("The run is over.")
            watchpoints = list(self._leader.watchpoints)
            session = FollowedSession(
                launch, channel, int(hello["pid"]), self._folder, watchpoints, self._interactive
            )
            session.ended_by = self.ended_by
            self._shut_out.called_in.add(session.pid)
            self._followers = [*self._followers, session]
        self._enrol(session)

    def _supervise(self) -> None:
        while not self._closed:
            self._news.wait(SECONDS_BETWEEN_LOOKS if self._deadline is None else 0.1)
            self._news.clear()
            if self.main.launch.command and self.process is not None and self.main.status.busy:
                self._shut_out.look_under(self.process.pid)
            self._update()
        self._end_processes()
        self._update()
        self._tell_listeners()

    def _end_processes(self) -> None:
        """A shell between us and the ranks is ended first, so that it starts no next command."""
        live = [each for each in self._followers if not each.released]
        for each in live:
            each.prepare_to_end()
        if isinstance(self.main, CommandSession):
            self.main.terminate()
            _end_launchers(self.main.process, live)
        for session in sorted([*live, self.main], key=lambda each: each.info.trains):
            session.terminate(self._patient)
        for each in self._followers:
            if not each.await_exit(self._deadline or 0):
                text = f"Process {each.pid} had not ended after {grace_period():g} seconds, so it was killed."
                self._sessions[0].add_finding(FindingKind.NOTICE, text)
            each.join()
        self.main.join()

    def _update(self) -> None:
        sessions = [
            each
            for each in (self.main, *self._followers)
            if each.status.state not in (State.OPENING, State.REFUSED)
        ]
        ended = not self.main.status.busy and self.main.status.state is not State.PAUSED
        self._choose_ranks(sessions, ended)
        self._copy_output()
        for each in sessions if not self._closed else ():
            self._move_on(each, ended)
        live = [each for each in self._trainers if each.status.busy or each.status.state is State.PAUSED]
        if ended and not (live or self.over or self._closed):
            if self.main.status.state is not State.REFUSED:
                conclude(list(self), sessions, self._folder, self._shut_out)
            self.over = True
            self._tell_listeners()
        with self.changed:
            self.changed.notify_all()

    def _choose_ranks(self, sessions: list[Session], ended: bool) -> None:
        new = [each for each in sessions if each not in self._trainers and _trains(each)]
        self._trainers = sorted([*self._trainers, *new], key=lambda each: getattr(each, "pid", 0))
        for each in new:
            each.watchpoints.add_missing(self._leader.watchpoints)
            if self._paused:
                each.pause()
        # Code that only computes with tensors still has a graph to show.
        busiest = max(sessions, key=lambda each: len(each.program.nodes), default=None) if ended else None
        ranks = self._trainers or [busiest or self.main]
        if sessions and (self._trainers or ranks[0].status.begun or ended or self._closed):
            try:
                self._numbering.assign(ranks, [each for each in sessions if each not in ranks])
            except TensorstepError as error:
                self._numbering = Numbering(None)
                ranks[0].add_finding(FindingKind.ERROR, str(error))
        self._replace(ranks)

    def _move_on(self, session: Session, ended: bool) -> None:
        state, is_rank = session.status.state, session in self._sessions
        is_at_line = session.status.reason is StopReason.LINE
        if state is State.PAUSED and self._request is not None and not (is_rank or is_at_line):
            # Stepping by op would hold up a launcher where nobody sees it.
            request = self._request
            session.run(request.steps or request.ops or None, keep_going=request.keep_going)
        if not isinstance(session, FollowedSession) or session.released:
            return
        if state is State.FINISHED or (state is State.FAILED and not (self._interactive and is_rank)):
            if self._keeps_values and session.program.nodes:
                session.keep_recent_values()
            session.release()
        elif ended and state is State.RUNNING and self.ended_by is not None:
            self._pass_signal_to_orphan(session)
        elif self.over and state is State.RUNNING and session not in self._trainers:
            session.release()
        if not is_rank and not session.status.busy and not session.program.nodes and state is State.FINISHED:
            with self.changed:
                self._followers = [each for each in self._followers if each is not session]
            session.close()

    def _pass_signal_to_orphan(self, session: FollowedSession) -> None:
        """A shell dies of SIGTERM, and does not pass it on."""
        if session.os_process is None:
            return
        with contextlib.suppress(psutil.Error):
            if time.monotonic() > (self._deadline or 0):
                session.os_process.kill()
            elif self.ended_by == signal.SIGTERM and not session.signalled:
                session.signalled = True
                session.os_process.terminate()

    def _copy_output(self) -> None:
        """All processes print into the main one's pipe, and each rank's recording gets all of it."""
        for each in self._sessions if self._interactive else ():
            if each is not self.main and (
                pieces := self.main.recording.output(self._output_copied.get(each, 0))
            ):
                self._output_copied[each] = pieces[-1][0]
                each.add_output("".join(text for _, text in pieces).encode())


def _trains(session: Session) -> bool:
    return session.info.trains or session.status.reason.is_finding


def _ancestors(session: FollowedSession) -> list[int]:
    with contextlib.suppress(psutil.Error):
        return [each.pid for each in session.os_process.parents()] if session.os_process else []
    return []


def _end_launchers(command: Process | None, live: list[FollowedSession]) -> None:
    """Send SIGTERM to those between the command and the watched processes that have no agent to unwind them."""
    if command is None or command.exit_code is not None:
        return
    lines = [
        line[: line.index(command.pid) + 1] for each in live if command.pid in (line := _ancestors(each))
    ]
    for pid in {command.pid, *(pid for line in lines for pid in line)} - {each.pid for each in live}:
        with contextlib.suppress(psutil.Error):
            psutil.Process(pid).terminate()
