"""`tensorstep check`."""

from __future__ import annotations

import sys
from pathlib import Path

from tensorstep.cli.opening import opened, refuse_to_overwrite
from tensorstep.cli.output import Exit, TargetFailed, say, say_json
from tensorstep.cli.ranks import check_as_rank, check_folder
from tensorstep.cli.watching import Watching
from tensorstep.graph.model import Program
from tensorstep.recording.schema import is_recording
from tensorstep.session.describe import count_text, finding_details, hit_sentence
from tensorstep.session.ranks import rank_targets
from tensorstep.session.report import check_json, errors, place_json
from tensorstep.session.session import Session
from tensorstep.session.state import State
from tensorstep.watch.conditions import CONDITIONS
from tensorstep.wire.events import Finding
from tensorstep.wire.launch import Launch
from tensorstep.wire.ranks import as_rank

_LINES_PER_KIND = 25


def run_check(
    launch: Launch,
    watching: Watching,
    steps: int | None,
    keep_going: bool,
    as_json: bool,
    record: Path | None = None,
    list_absorbed: bool = False,
) -> int:
    if launch.rank is None and rank_targets(launch.target):
        return check_folder(launch, watching, as_json, record)
    if _can_be_a_rank(launch) and (one_of_many := as_rank(launch)).job:
        return check_as_rank(one_of_many, watching, steps, keep_going, as_json, record)
    if record is not None:
        refuse_to_overwrite(record, launch.target, launch.inputs)
    try:
        with opened(launch, record, None if as_json else sys.__stdout__) as session:
            watching.apply(session)
            if session.status.state is not State.RECORDED:
                session.run(steps or session.info.default_steps, keep_going=keep_going)
                session.wait()
                if record is not None:
                    session.keep_recent_values()
            elif record is not None:
                session.save(record)
            report = check_json(session)
            unmatched = watching.unmatched(session)
            report["notes"] += unmatched
            if not as_json:
                _print(session, list_absorbed)
                for note in unmatched:
                    say(note)
    except TargetFailed as failure:
        if not as_json:
            raise
        error = {**place_json(Program(), 0, None), "message": str(failure)}
        report = {"steps": 0, "origin": None, "hits": [], "error": error}
    if as_json:
        say_json(report)
    if report["error"]:
        return Exit.TARGET_FAILED
    return Exit.FINDING if report["origin"] or report["hits"] else Exit.NOTHING_FOUND


def _can_be_a_rank(launch: Launch) -> bool:
    path = Path(launch.target)
    return path.is_file() and not is_recording(path)


def _print(session: Session, list_absorbed: bool) -> None:
    recording, program = session.recording, session.program
    for notice in recording.findings("notice"):
        say(notice.explanation)
    faults, groups = [*recording.findings("origin"), *errors(session)], recording.hit_groups()
    for fault in faults[:_LINES_PER_KIND]:
        _print_finding(fault, program)
    for hit, count in groups[:_LINES_PER_KIND]:
        say(hit_sentence(hit, program) + (f" ({count:,} hits)" if count > 1 else ""))
    for condition in dict.fromkeys(hit.condition for hit, _ in groups[:_LINES_PER_KIND]):
        say(f"  {CONDITIONS[condition].advice}")
    if unlisted := sum(len(each[_LINES_PER_KIND:]) for each in (faults, groups)):
        say(f"There are {unlisted:,} more; --json lists them all.")
    absorbed = recording.findings("absorbed")
    harmless = f"NaN or Inf from {count_text(len(absorbed), 'node')} did no harm"
    if not faults and not groups:
        aside = f" {harmless}; --absorbed lists them." if absorbed and not list_absorbed else ""
        say(f"Nothing found in {count_text(session.status.begun, 'step')}.{aside}")
    if list_absorbed:
        say(f"{harmless}:" if absorbed else "No NaN or Inf was absorbed.")
        for finding in absorbed:
            _print_finding(finding, program)


def _print_finding(finding: Finding, program: Program) -> None:
    say(finding.explanation)
    if details := finding_details(finding, program):
        say(f"  {details}")
