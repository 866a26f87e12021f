"""`tensorstep check` as one rank of a job, and on a folder of ranks."""

from __future__ import annotations

import signal
import sys
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from tensorstep.cli.opening import opened
from tensorstep.cli.output import Exit, say, say_json
from tensorstep.cli.watching import Watching
from tensorstep.errors import TensorstepError
from tensorstep.session import across
from tensorstep.session.crew import Crew, Stage
from tensorstep.session.describe import count_text, finding_details, hit_sentence
from tensorstep.session.group import Group
from tensorstep.session.rank_run import RankRun
from tensorstep.session.ranks import clear_higher_ranks, rank_file
from tensorstep.session.report import Json
from tensorstep.session.session import Session
from tensorstep.wire.launch import Launch

_LINES_PER_KIND = 25
_SECONDS_WHEN_INTERRUPTED = 15


def check_folder(launch: Launch, watching: Watching, as_json: bool, record: Path | None) -> int:
    if record is not None:
        raise TensorstepError(f"{launch.target} is recorded already: copy the folder to have it twice.")
    with opened(launch) as first, Group.around(first) as group:
        group.wait()
        for session in group:
            watching.apply(session)
        return _report(group, as_json)


def check_as_rank(
    launch: Launch,
    watching: Watching,
    steps: int | None,
    keep_going: bool,
    as_json: bool,
    record: Path | None,
) -> int:
    """The first rank on each machine reports for all of them, once their recordings are whole."""
    if record is not None and record.exists() and not record.is_dir():
        raise TensorstepError(f"{record} is a file, and a job with ranks records into a folder.")
    crew = Crew(launch)
    folder = record or crew.folder
    try:
        clear_higher_ranks(folder, launch.ranks)
        output = None if as_json else sys.__stdout__
        with opened(launch, rank_file(folder, crew.rank), output) as session:
            watching.apply(session)
            run = RankRun(session, crew)
            signal.signal(signal.SIGTERM, lambda *_: setattr(run, "interrupted", True))
            run.run(steps or session.info.default_steps, keep_going)
            if record is not None:
                session.keep_recent_values()
            own_code = _exit_code(across.check_json([session]))
        crew.post(Stage.RECORDED)
        crew.wait_for(Stage.RECORDED, _SECONDS_WHEN_INTERRUPTED if run.interrupted else float("inf"))
        ranks = sorted([crew.rank, *crew.notes()])
        if ranks[0] != crew.rank:
            crew.wait_for_report()
            return own_code
        files = [replace(launch, target=str(rank_file(folder, rank)), rank=rank) for rank in ranks]
        with Group(map(Session, files)) as group:
            code = _report(across.opened(group), as_json)
        return code or (128 + signal.SIGTERM if run.interrupted else 0)
    finally:
        # The launcher ends all ranks once one has exited, and would list this one as killed.
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        crew.leave()


def _report(sessions: Iterable[Session], as_json: bool) -> int:
    sessions = list(sessions)
    if not sessions:
        raise TensorstepError("No rank left a recording that can be read.")
    report = across.check_json(sessions)
    if as_json:
        say_json(report)
    else:
        _print(sessions, report)
    return _exit_code(report)


def _exit_code(report: Json) -> int:
    if report["error"]:
        return Exit.TARGET_FAILED
    return Exit.FINDING if report["origin"] or report["hits"] or report["divergence"] else Exit.NOTHING_FOUND


def _print(sessions: list[Session], report: Json) -> None:
    for note in report["notes"]:
        say(note)
    faults = [*across.origins(sessions), *across.errors(sessions)]
    for session, fault in faults[:_LINES_PER_KIND]:
        say(f"Rank {session.rank}: {fault.explanation}")
        if details := finding_details(fault, session.program):
            say(f"  {details}")
    hits = [(session, *group) for session in sessions for group in session.recording.hit_groups()]
    for session, hit, count in hits[:_LINES_PER_KIND]:
        say(f"Rank {session.rank}: {hit_sentence(hit, session.program)}" + f" ({count:,} hits)" * (count > 1))
    if unlisted := sum(len(each[_LINES_PER_KIND:]) for each in (faults, hits)):
        say(f"There are {unlisted:,} more; --json lists them all.")
    if report["divergence"]:
        say(report["divergence"]["explanation"])
    elif not faults and not hits:
        say(f"Nothing found in {count_text(report['steps'], 'step')} on {count_text(len(sessions), 'rank')}.")
