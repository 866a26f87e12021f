"""A run's results as plain data: what `--json` prints and the Python API returns."""

from __future__ import annotations

from dataclasses import asdict
from typing import Any

from tensorstep.graph.model import Frame, Program
from tensorstep.recording.recording import StoredHit
from tensorstep.session.session import Session
from tensorstep.session.state import State
from tensorstep.watch.watchpoint import error_text
from tensorstep.wire.events import Finding, FindingKind

Json = dict[str, Any]


def place_json(program: Program, step: int, node: int | None, slot: int | None = 0, rank: int = 0) -> Json:
    found = None if node is None else program.nodes[node]
    frame = found.stack[0] if found and found.stack else None
    return {
        "step": max(step, 0),
        "phase": found and found.phase,
        "rank": rank,
        "node": found and found.name,
        "op": found and found.op,
        "slot": slot if found else None,
        **source_json(frame),
    }


def source_json(frame: Frame | None) -> Json:
    return {
        "file": (frame and frame.path) or None,
        "line": frame and frame.line,
        "cell": frame and frame.cell,
    }


def findings_json(session: Session, kind: FindingKind) -> list[Json]:
    return [finding_json(session, each) for each in session.recording.findings(kind)]


def hits_json(session: Session) -> list[Json]:
    return [_hit(session, each) for each in session.recording.hits()]


def gaps(session: Session) -> list[str]:
    """A sentence for each part of the run that went unwatched."""
    found = [each.explanation for each in session.recording.findings(FindingKind.UNWATCHED)]
    if session.cut_short:
        found.append(
            f"The recording was cut short in step {session.status.step:,}: its writer was killed, or is still running."
        )
    return found


def errors(session: Session) -> list[Finding]:
    found = session.recording.findings(FindingKind.ERROR)
    if not found and session.status.state is State.DIED:  # a full disk cannot be noted in the recording
        return [Finding(FindingKind.ERROR, session.status.step, session.status.message)]
    return found


def error_json(session: Session, error: Finding) -> Json:
    return {**located_json(session, error), "message": error.explanation, "details": error.details}


def located_json(session: Session, finding: Finding) -> Json:
    """The place of one whose own line counts for more than its node's."""
    place = _place(session, finding.step, finding.node, None)
    return {**place, **source_json(finding.stack[0])} if finding.stack else place


def reasons_json(finding: Finding) -> list[Json]:
    return [{"text": each.text, **source_json(each.frame)} for each in finding.why]


def _place(session: Session, step: int, node: int | None, slot: int | None) -> Json:
    return place_json(session.program, step, node, slot, session.rank)


def finding_json(session: Session, finding: Finding) -> Json:
    return {
        **_place(session, finding.step, finding.node, finding.slot),
        "pass": finding.occurrence,
        "explanation": finding.explanation,
        "outcome": finding.outcome,
        "index": finding.index,
        "path": [session.program.nodes[node].name for node in finding.path],
        "headline": finding.headline or finding.explanation,
        "why": reasons_json(finding),
        "sample": finding.sample and finding.sample.to_json(),
        "advice": finding.advice or None,
        "stack": [{**source_json(each), "function": each.function} for each in finding.full_stack],
    }


def _hit(session: Session, hit: StoredHit) -> Json:
    return {
        **_place(session, hit.place.step, hit.place.node, hit.place.slot),
        "pass": hit.place.occurrence,
        "watchpoint": hit.watchpoint,
        "condition": hit.condition,
        "actual": hit.actual,
        "threshold": hit.threshold,
        "error": error_text(hit.error) if hit.error else None,
        "spike": hit.spike and asdict(hit.spike),
    }
