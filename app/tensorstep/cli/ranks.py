"""`tensorstep check` as one rank of a job, and on a folder of ranks."""

from __future__ import annotations

import signal
import sys
from dataclasses import replace
from pathlib import Path

from tensorstep.cli.opening import opened
from tensorstep.cli.signals import passing_signals
from tensorstep.cli.verdict import exit_code, report_on
from tensorstep.cli.watching import Watching
from tensorstep.errors import TensorstepError
from tensorstep.ranks import findings
from tensorstep.ranks.group import Group
from tensorstep.ranks.peers import Peers, Stage
from tensorstep.ranks.run import RankRun
from tensorstep.recording.rank_files import clear_higher_ranks, rank_file
from tensorstep.session.session import Session
from tensorstep.session.state import Command, State
from tensorstep.system.files import refuse_to_overwrite
from tensorstep.wire.launch import Launch
from tensorstep.wire.ranks import ranks_on_this_machine

_SECONDS_WHEN_INTERRUPTED = 15


def check_folder(
    launch: Launch,
    watching: Watching,
    steps: int | None,
    keep_going: bool,
    as_json: bool,
    record: Path | None,
    list_absorbed: bool,
) -> int:
    """The recordings of a job's ranks, or a dump of them."""
    with opened(launch) as first, Group.around(first) as group:
        if record is not None and first.status.state is State.RECORDED:
            raise TensorstepError(f"{launch.target} is recorded already: copy the folder to have it twice.")
        if record is not None:
            refuse_to_overwrite(record, launch.target)
            _make_folder(record)
        if first.status.state is State.RECORDED:
            group.wait()
        sessions = findings.opened(group)
        gaps = [
            f"Rank {each.rank} is left out. {each.status.message}" for each in group if each not in sessions
        ]
        gaps += filter(None, [findings.missing_ranks(sessions)] if sessions else [])
        notes = []
        for session in sessions:
            watching.apply(session)
            if session is first and first.info.cannot_run:
                raise TensorstepError(first.info.cannot_run)
            if session.can(Command.RUN):
                session.run(steps, keep_going=keep_going)
            elif session.info.cannot_run:
                notes.append(session.info.cannot_run)
        for session in sessions:
            session.wait()
            if record is not None:
                session.save(rank_file(record, session.rank))
        notes += watching.unmatched([first]) if first.process else []
        return report_on(sessions, notes, gaps, as_json, list_absorbed)


def _refuse_file(record: Path) -> None:
    if record.exists() and not record.is_dir():
        raise TensorstepError(f"{record} is a file, and a job with ranks records into a folder.")


def _make_folder(record: Path) -> None:
    _refuse_file(record)
    try:
        record.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise TensorstepError(f"Cannot make the folder {record}: {error.strerror}.") from None


def check_as_rank(
    launch: Launch,
    watching: Watching,
    steps: int | None,
    keep_going: bool,
    as_json: bool,
    record: Path | None,
    list_absorbed: bool,
) -> int:
    """The first rank on each machine reports for all of them, once their recordings are whole."""
    if record is not None:
        _refuse_file(record)
    peers = Peers(launch)
    folder = record or peers.folder
    try:
        clear_higher_ranks(folder, launch.ranks)
        output = None if as_json else sys.__stdout__
        with opened(launch, rank_file(folder, peers.rank), output) as session:
            watching.apply(session)
            run = RankRun(session, peers)
            signal.signal(signal.SIGTERM, lambda *_: setattr(run, "interrupted", True))
            with passing_signals(session):
                run.run(steps or session.info.default_steps, keep_going)
                if record is not None:
                    session.keep_recent_values()
                session.terminate()
                session.join()
            unmatched = watching.unmatched([session])
            own_code = exit_code(findings.check_json([session]), session.ended_by)
        peers.post(Stage.RECORDED)
        peers.wait_for(
            Stage.RECORDED, _SECONDS_WHEN_INTERRUPTED if run.interrupted or session.ended_by else float("inf")
        )
        ranks = sorted([peers.rank, *peers.statuses()])
        if ranks[0] != peers.rank:
            peers.wait_for_report()
            return own_code
        files = [replace(launch, target=str(rank_file(folder, rank)), rank=rank) for rank in ranks]
        with Group(map(Session, files)) as group:
            readable = findings.opened(group)
            lost = set(ranks_on_this_machine(launch)) - {each.rank for each in readable}
            gaps = [f"Rank {rank} left no recording." for rank in sorted(lost)]
            return report_on(readable, unmatched, gaps, as_json, list_absorbed, session.ended_by)
    finally:
        # The launcher ends all ranks once one has exited, and would list this one as killed.
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        peers.leave()
