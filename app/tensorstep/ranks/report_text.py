"""A run's report in sentences."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from tensorstep.queries.text import (
    count_text,
    diagnosis_lines,
    finding_details,
    hit_advice,
    hit_causes,
    hit_sentence,
    origin_lines,
    verdict_text,
)
from tensorstep.ranks import findings
from tensorstep.ranks.diagnoses import diagnoses
from tensorstep.session.report import Json
from tensorstep.session.session import Session
from tensorstep.wire.events import Finding, FindingKind

_LINES_PER_KIND = 25
_CRASH = ("Fatal Python error", "Windows fatal exception")


def report_lines(
    sessions: Sequence[Session], report: Json, list_absorbed: bool = False, flags: bool = True
) -> Iterator[str]:
    """`flags` says whether the reader has a command line, on which to ask for more."""
    yield from report["notes"]
    faults = [*findings.origins(sessions), *findings.errors(sessions)]
    hits = [(session, *group) for session in sessions for group in session.recording.hit_groups()]
    for session, fault in faults[:_LINES_PER_KIND]:
        yield from _finding_lines(session, fault)
    for session, hit, count in hits[:_LINES_PER_KIND]:
        yield _whose(session) + hit_sentence(hit, session.program) + f" ({count:,} hits)" * (count > 1)
        yield from (f"  {cause}" for cause in hit_causes(hit))
    for advice in dict.fromkeys(hit_advice(hit) for _, hit, _ in hits[:_LINES_PER_KIND]):
        yield f"  {advice}"
    if unlisted := sum(len(each[_LINES_PER_KIND:]) for each in (faults, hits)):
        yield f"There are {unlisted:,} more" + ("; --json lists them all." if flags else ".")
    absorbed = [
        (session, each) for session in sessions for each in session.recording.findings(FindingKind.ABSORBED)
    ]
    harmless = f"NaN or Inf from {count_text(len(absorbed), 'node')} did no harm"
    silent = diagnoses(sessions)
    for _, finding in silent:
        yield from diagnosis_lines(finding)
    if silent and report["complete"] and not (faults or hits or report["divergence"]):
        yield f"No NaN or Inf did harm in {count_text(report['steps'], 'step')}."
    elif not (faults or hits or report["divergence"]):
        ranks = f" on {len(sessions):,} ranks" if len(sessions) > 1 else ""
        aside = f" {harmless}{'; --absorbed lists them' * flags}." if absorbed and not list_absorbed else ""
        yield f"{verdict_text(report['steps'], report['complete'], ranks)}{aside}"
    if list_absorbed:
        yield f"{harmless}:" if absorbed else "No NaN or Inf was absorbed."
        for session, finding in absorbed:
            yield from _finding_lines(session, finding)


def _finding_lines(session: Session, finding: Finding) -> Iterator[str]:
    if finding.headline:
        first, *rest = origin_lines(finding, session.program)
        yield from (_whose(session) + first, *rest)
        return
    yield _whose(session) + finding.explanation
    if details := finding_details(finding, session.program):
        yield f"  {details}"
    if finding.details.startswith(_CRASH):  # the traceback of an exception was printed by the script
        for line in finding.details.splitlines():
            yield f"  {line}".rstrip()


def _whose(session: Session) -> str:
    return f"Rank {session.rank}: " if session.launch.ranks > 1 or session.ranks else ""
