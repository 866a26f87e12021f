"""What the ranks of a job found, as one result."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable
from typing import NamedTuple, get_args

from tensorstep.errors import TensorstepError
from tensorstep.graph.model import Phase
from tensorstep.ranks.diagnoses import diagnoses, diagnosis_json
from tensorstep.ranks.divergence import Divergence, first_divergence
from tensorstep.session import report
from tensorstep.session.session import Session
from tensorstep.session.state import State
from tensorstep.wire.events import Finding, FindingKind

_SECONDS_TO_OPEN = 60


class Found(NamedTuple):
    session: Session
    finding: Finding

    @property
    def received(self) -> bool:
        node = self.finding.node
        return node is not None and self.session.program.nodes[node].collective


def origins(sessions: Iterable[Session]) -> list[Found]:
    """Earliest first. A NaN that came from another rank gives way to its birth there, if that was recorded."""
    sessions = list(sessions)
    harmful, sent = (
        [Found(session, each) for session in sessions for each in session.recording.findings(kind)]
        for kind in (FindingKind.ORIGIN, FindingKind.SENT)
    )
    if len(sessions) == 1:
        return harmful
    made = {(each.session.rank, each.finding.place): each for each in harmful if not each.received}
    unexplained = []
    for arrival in (each for each in harmful if each.received):
        before = [each for each in sent if not each.received and each.finding.step <= arrival.finding.step]
        latest = max((each.finding.step for each in before), default=None)
        known = any(each.finding.step <= arrival.finding.step for each in made.values())
        for each in before:
            if each.finding.step == (arrival.finding.step if known else latest):
                made.setdefault((each.session.rank, each.finding.place), each)
        if not (before or known):
            unexplained.append(arrival)
    return sorted([*made.values(), *unexplained], key=_time)


def errors(sessions: Iterable[Session]) -> list[Found]:
    found = [Found(session, each) for session in sessions for each in report.errors(session)]
    return sorted(found, key=lambda each: (each.finding.step, each.received))


def first(sessions: Iterable[Session]) -> Found | None:
    """The one thing to look at. It waits for ranks that are still opening."""
    readable = opened(sessions)
    if faults := [*origins(readable), *errors(readable)]:
        return faults[0]
    divergence = first_divergence(readable)
    return divergence and Found(divergence.session, divergence.finding)


def opened(sessions: Iterable[Session]) -> list[Session]:
    """Without those that were refused, as the recording of a rank that was killed at its start is."""
    sessions = list(sessions)
    for session in sessions:
        if session.status.state is State.OPENING:
            with contextlib.suppress(TensorstepError):
                session.wait(_SECONDS_TO_OPEN)
    return [each for each in sessions if each.status.state not in (State.OPENING, State.REFUSED)]


def missing_ranks(sessions: Iterable[Session]) -> str:
    """A sentence if the job had more ranks than these."""
    sessions = list(sessions)
    ranks = sessions[0].launch.ranks
    return f"This covers {len(sessions):,} of the job's {ranks:,} ranks." if len(sessions) < ranks else ""


def hits_json(sessions: Iterable[Session]) -> list[report.Json]:
    return sorted((hit for each in sessions for hit in report.hits_json(each)), key=lambda hit: hit["step"])


def divergence_json(divergence: Divergence | None) -> report.Json | None:
    if divergence is None:
        return None
    session, finding, other_rank, _ = divergence
    place = report.place_json(session.program, finding.step, finding.node, 0, session.rank)
    return {**place, "other_rank": other_rank, "explanation": finding.explanation}


def notes(sessions: Iterable[Session]) -> list[str]:
    """How the run was done, and then what went unwatched."""
    sessions = list(sessions)
    notices = [
        notice.explanation for each in sessions for notice in each.recording.findings(FindingKind.NOTICE)
    ]
    return list(dict.fromkeys([*notices, *(gap for each in sessions for gap in report.gaps(each))]))


def check_json(sessions: Iterable[Session], gaps: Iterable[str] = ()) -> report.Json:
    """`gaps` says what went unwatched that no session knows of."""
    sessions = list(sessions)
    gaps = list(gaps)
    found = [report.finding_json(*each) for each in origins(sessions)]
    failed = [report.error_json(*each) for each in errors(sessions)]
    return {
        "steps": max(each.status.begun for each in sessions),
        "origin": found[0] if found else None,
        "hits": hits_json(sessions),
        "error": failed[0] if failed else None,
        "origins": found,
        "absorbed": [one for each in sessions for one in report.findings_json(each, FindingKind.ABSORBED)],
        "ranks": [session.rank for session in sessions],
        "divergence": divergence_json(first_divergence(sessions)),
        "diagnoses": [diagnosis_json(*each) for each in diagnoses(sessions)],
        "edited": any(each.info.edited for each in sessions),
        "complete": not (gaps or any(map(report.gaps, sessions))),
        "notes": list(filter(None, dict.fromkeys([*notes(sessions), *gaps, missing_ranks(sessions)]))),
    }


def _time(found: Found) -> tuple[int, bool, int]:
    phase = found.session.program.nodes[found.finding.node or 0].phase
    return found.finding.step, found.received, get_args(Phase).index(phase)
