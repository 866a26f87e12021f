"""What `check` says and exits with, for one run or for the ranks of a job."""

from __future__ import annotations

from collections.abc import Iterable

from tensorstep.cli.output import Exit, say, say_json
from tensorstep.errors import TensorstepError
from tensorstep.ranks import findings
from tensorstep.ranks.report_text import report_lines
from tensorstep.session.report import Json
from tensorstep.session.session import Session


def exit_code(report: Json, ended_by: int | None = None, strict: bool = False) -> int:
    """`ended_by` is a signal that was passed on."""
    if report["error"]:
        return Exit.TARGET_FAILED
    found = report["origin"] or report["hits"] or report.get("divergence") or (strict and report["diagnoses"])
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
        for line in report_lines(sessions, report, list_absorbed):
            say(line)
    return exit_code(report, ended_by, sessions[0].launch.strict)
