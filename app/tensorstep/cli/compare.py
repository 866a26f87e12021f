"""`tensorstep compare`."""

from __future__ import annotations

import sys

from tensorstep.analysis.compare.comparer import Comparer, Request
from tensorstep.analysis.compare.report import report_lines
from tensorstep.cli.output import Exit, say, say_json

_LISTED = 8


def run_compare(request: Request, as_json: bool) -> int:
    with Comparer(request, sys.__stderr__) as comparer:
        compared = comparer.run()
        report = compared.to_json()
    if as_json:
        say_json(report)
    else:
        for line in report_lines(report, _LISTED):
            say(line)
    if compared.found.cause is not None:
        return Exit.FINDING
    if report["error"]:
        return Exit.TARGET_FAILED
    return Exit.NOTHING_FOUND if compared.complete else Exit.CANNOT_TELL
