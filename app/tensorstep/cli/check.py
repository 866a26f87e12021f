"""`tensorstep check`."""

from __future__ import annotations

import sys
from typing import Any

from tensorstep.cli.opening import opened
from tensorstep.cli.output import Exit, TargetFailed, place_json, say, say_json
from tensorstep.errors import TensorstepError
from tensorstep.graph.model import Program
from tensorstep.recording.recording import StoredHit
from tensorstep.session.describe import count_text, finding_details, hit_sentence
from tensorstep.session.session import Session
from tensorstep.watch.conditions import CONDITIONS
from tensorstep.watch.rules import covers
from tensorstep.watch.watchpoint import Watchpoint, error_text
from tensorstep.wire.events import Finding
from tensorstep.wire.launch import Launch

_LINES_PER_KIND = 25


def run_check(launch: Launch, watches: list[str], steps: int | None, keep_going: bool, as_json: bool) -> int:
    watchpoints = {text: Watchpoint.parse(text) for text in watches}
    try:
        with opened(launch, output=None if as_json else sys.__stdout__) as session:
            for text, watchpoint in watchpoints.items():
                if not any(covers(watchpoint.rules, node, session.program) for node in session.program.nodes):
                    raise TensorstepError(f"The watchpoint '{text}' matches no node of this target.")
                session.watch(watchpoint)
            session.run(steps or session.info.default_steps, keep_going=keep_going)
            session.wait()
            report = _report(session)
            if not as_json:
                _print(session)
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


def _report(session: Session) -> dict[str, Any]:
    recording, program = session.recording, session.program
    origins = [_finding_json(program, each) for each in recording.findings("origin")]
    errors = [
        {
            **place_json(program, each.step, each.node, None),
            "message": each.explanation,
            "details": each.details,
        }
        for each in recording.findings("error")
    ]
    return {
        "steps": session.status.begun,
        "origin": origins[0] if origins else None,
        "hits": [_hit_json(program, hit) for hit in recording.hits()],
        "error": errors[0] if errors else None,
        "origins": origins,
        "absorbed": [_finding_json(program, each) for each in recording.findings("absorbed")],
        "notes": [each.explanation for each in recording.findings("notice")],
    }


def _finding_json(program: Program, finding: Finding) -> dict[str, Any]:
    return {
        **place_json(program, finding.step, finding.node, finding.slot),
        "pass": finding.occurrence,
        "explanation": finding.explanation,
        "outcome": finding.outcome,
        "index": finding.index,
        "path": [program.nodes[node].name for node in finding.path],
    }


def _hit_json(program: Program, hit: StoredHit) -> dict[str, Any]:
    return {
        **place_json(program, hit.place.step, hit.place.node, hit.place.slot),
        "pass": hit.place.occurrence,
        "watchpoint": hit.watchpoint,
        "condition": hit.condition,
        "actual": hit.actual,
        "threshold": hit.threshold,
        "error": error_text(hit.error) if hit.error else None,
    }


def _print(session: Session) -> None:
    recording, program = session.recording, session.program
    for notice in recording.findings("notice"):
        say(notice.explanation)
    faults, groups = recording.findings("origin", "error"), recording.hit_groups()
    for fault in faults[:_LINES_PER_KIND]:
        say(fault.explanation)
        if details := finding_details(fault, program):
            say(f"  {details}")
    for hit, count in groups[:_LINES_PER_KIND]:
        say(hit_sentence(hit, program) + (f" ({count:,} hits)" if count > 1 else ""))
    for condition in dict.fromkeys(hit.condition for hit, _ in groups[:_LINES_PER_KIND]):
        say(f"  {CONDITIONS[condition].advice}")
    if unlisted := sum(len(each[_LINES_PER_KIND:]) for each in (faults, groups)):
        say(f"There are {unlisted:,} more; --json lists them all.")
    if not faults and not groups:
        absorbed = len(recording.findings("absorbed"))
        harmless = f" NaN or Inf from {count_text(absorbed, 'node')} did no harm." if absorbed else ""
        say(f"Nothing found in {count_text(session.status.begun, 'step')}.{harmless}")
