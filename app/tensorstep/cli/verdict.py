"""What `check` says and exits with, for one run or for the ranks of a job."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from tensorstep.cli.output import Exit, say, say_json
from tensorstep.errors import TensorstepError
from tensorstep.queries.text import count_text, finding_details, hit_advice, hit_sentence, verdict_text
from tensorstep.ranks import findings
from tensorstep.session.report import Json
from tensorstep.session.session import Session
from tensorstep.wire.events import Finding, FindingKind

_LINES_PER_KIND = 25
_CRASH = ("Fatal Python error", "Windows fatal exception")


def exit_code(report: Json, ended_by: int | None = None) -> int:
    """`ended_by` is a signal that was passed on."""
    if report["error"]:
        return Exit.TARGET_FAILED
    found = report["origin"] or report["hits"] or report.get("divergence")
    if found:
        return Exit.FINDING
    if report["complete"]:
        return Exit.NOTHING_FOUND
    return Exit.CANNOT_TELL if ended_by is None else 128 + ended_by


def report_on(
    sessions: Iterable[Session],
    notes: list[str],
    gaps: list[str],
    as_json: bool,
    list_absorbed: bool,
    ended_by: int | None = None,
) -> int:
    sessions = list(sessions)
    if not sessions:
        raise TensorstepError("No rank left a recording that can be read.")
    report = findings.check_json(sessions, gaps)
    report["notes"] += notes
    if as_json:
        say_json(report)
    else:
        _print_report(sessions, report, list_absorbed)
    return exit_code(report, ended_by)


def _print_report(sessions: Sequence[Session], report: Json, list_absorbed: bool) -> None:
    for note in report["notes"]:
        say(note)
    faults = [*findings.origins(sessions), *findings.errors(sessions)]
    hits = [(session, *group) for session in sessions for group in session.recording.hit_groups()]
    for session, fault in faults[:_LINES_PER_KIND]:
        _print_finding(session, fault)
    for session, hit, count in hits[:_LINES_PER_KIND]:
        say(_whose(session) + hit_sentence(hit, session.program) + f" ({count:,} hits)" * (count > 1))
    for advice in dict.fromkeys(hit_advice(hit) for _, hit, _ in hits[:_LINES_PER_KIND]):
        say(f"  {advice}")
    if unlisted := sum(len(each[_LINES_PER_KIND:]) for each in (faults, hits)):
        say(f"There are {unlisted:,} more; --json lists them all.")
    absorbed = [
        (session, each) for session in sessions for each in session.recording.findings(FindingKind.ABSORBED)
    ]
    harmless = f"NaN or Inf from {count_text(len(absorbed), 'node')} did no harm"
    if report["divergence"]:
        say(report["divergence"]["explanation"])
    elif not faults and not hits:
        ranks = f" on {len(sessions):,} ranks" if len(sessions) > 1 else ""
        aside = f" {harmless}; --absorbed lists them." if absorbed and not list_absorbed else ""
        say(f"{verdict_text(report['steps'], report['complete'], ranks)}{aside}")
    if list_absorbed:
        say(f"{harmless}:" if absorbed else "No NaN or Inf was absorbed.")
        for session, finding in absorbed:
            _print_finding(session, finding)


def _print_finding(session: Session, finding: Finding) -> None:
    say(_whose(session) + finding.explanation)
    if details := finding_details(finding, session.program):
        say(f"  {details}")
    if finding.details.startswith(_CRASH):  # the traceback of an exception was printed by the script
        for line in finding.details.splitlines():
            say(f"  {line}".rstrip())


def _whose(session: Session) -> str:
    return f"Rank {session.rank}: " if session.launch.ranks > 1 or session.ranks else ""
