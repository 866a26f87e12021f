"""Run one rank of a job, and stop together with the others at the end of the step of the first finding."""

from __future__ import annotations

import time

from tensorstep.ranks.conclusion import LOST_PEER
from tensorstep.ranks.peers import POLL_SECONDS, Peers, Stage
from tensorstep.session.session import Session
from tensorstep.session.state import Command, State
from tensorstep.wire.events import Finding, FindingKind

_SECONDS_TO_END_THE_STEP = 30
_SECONDS_FOR_THE_OTHERS = 4
_SECONDS_OF_SILENCE = 3


class RankRun:
    def __init__(self, session: Session, peers: Peers) -> None:
        self._session, self._peers = session, peers
        self._found = False
        self.interrupted = False
        """Set this, as from a signal handler, to stop now."""
        session.filter_finding = self._filter_finding

    def run(self, steps: int | None, keep_going: bool) -> None:
        """Afterwards the session can be closed without harm to the other ranks."""
        session, peers = self._session, self._peers
        session.run(steps, keep_going=keep_going)
        while session.wait(POLL_SECONDS).busy and not self.interrupted and peers.stop_after() is None:
            pass
        if session.ended_by is not None:  # the script has the signal, and may be saving a checkpoint
            session.wait()
        if session.status.busy:
            session.pause()
            self._await_pause()
        status = session.status
        if status.reason.is_finding and status.state is State.PAUSED:
            self._found = True
            peers.post(stop_after=status.step + 1)
        # The others may be waiting in a collective of this step, and have a NaN to trace when it is done.
        if status.state is State.PAUSED and (left := (peers.stop_after() or 0) - status.completed) > 0:
            session.run(min(left, steps - status.completed) if steps else left, keep_going=True)
            self._await_pause()
        if session.status.state in (State.FAILED, State.DIED, State.TERMINATED) or self.interrupted:
            peers.post(stop_after=session.status.step + 1)
        # A script that has ended holds nothing open for the others, just as without a debugger.
        if session.status.state is not State.FINISHED:
            peers.post(Stage.HALTED)
            peers.wait_for(Stage.HALTED, _SECONDS_FOR_THE_OTHERS)
            peers.post(Stage.LEAVING)

    def _await_pause(self) -> None:
        """A target that waits in a collective for a rank which has stopped will never pause, so it is ended."""
        session, peers = self._session, self._peers
        began = heard = time.monotonic()
        last = session.status
        while (status := session.wait(POLL_SECONDS)).busy:
            now = time.monotonic()
            if status is not last:
                last, heard = status, now
            if status.completed >= (peers.stop_after() or 0):
                peers.post(Stage.HALTED)
            deserted = self.interrupted or (status.begun and self._one_has_left())
            if now > began + _SECONDS_TO_END_THE_STEP or (deserted and now > heard + _SECONDS_OF_SILENCE):
                peers.post(Stage.LEAVING)
                session.terminate()
                session.wait()
            elif self.interrupted and session.can(Command.PAUSE):
                session.pause()

    def _one_has_left(self) -> bool:
        return any(status.stage >= Stage.LEAVING for status in self._peers.statuses().values())

    def _filter_finding(self, finding: Finding) -> Finding:
        """A failure that only follows from a finding, or from another rank's stop, is not one of its own."""
        if finding.kind is not FindingKind.ERROR:
            return finding
        if self._found:
            text = f"After its finding, rank {self._peers.rank} could not end the step. {finding.explanation}"
        elif LOST_PEER.search(finding.explanation) and self._another_stopped():
            text = f"Rank {self._peers.rank} stopped because another rank did."
        else:
            return finding
        return Finding(FindingKind.NOTICE, finding.step, text, details=finding.details)

    def _another_stopped(self) -> bool:
        # A script that raises may close its connections a moment before its failure is known.
        deadline = time.monotonic() + _SECONDS_OF_SILENCE
        while not self._peers.spans_machines and time.monotonic() < deadline:
            statuses = self._peers.statuses().values()
            if any(status.stop_after is not None or status.stage == Stage.LEAVING for status in statuses):
                return True
            time.sleep(POLL_SECONDS)
        return self._peers.spans_machines
