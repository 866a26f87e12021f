"""`tensorstep compare`."""

from __future__ import annotations

import sys
from collections import Counter

from tensorstep.analysis.compare.comparer import Comparer, Request
from tensorstep.cli.output import Exit, say, say_json
from tensorstep.queries.text import count_text
from tensorstep.session.report import Json
from tensorstep.watch.mismatch import percent_text

_LISTED = 8


def run_compare(request: Request, as_json: bool) -> int:
    with Comparer(request, sys.__stderr__) as comparer:
        compared = comparer.run()
        report = compared.to_json()
    if as_json:
        say_json(report)
    else:
        _print(report)
    if compared.found.cause is not None:
        return Exit.FINDING
    if report["error"]:
        return Exit.TARGET_FAILED
    return Exit.NOTHING_FOUND if compared.complete else Exit.CANNOT_TELL


def _print(report: Json) -> None:
    say(report["verdict"])
    cause, ranking, step = report["cause"], report["ranking"][:_LISTED], report["step"]
    if cause and cause["file"]:
        say(f"  {cause['file']}:{cause['line']}")
    if cause and cause.get("library"):
        say(f"  by way of {cause['library']['file']}:{cause['library']['line']}")
    if cause and cause.get("advice"):
        say(f"Try: {cause['advice']}")
    if len(ranking) > bool(cause):
        say()
        if step is None:
            say("Ops by how much of their own error lasts to an output (* is out of tolerance):")
        else:
            say("Ops of this step that differ though their inputs agree, in order (* is out of tolerance):")
        say(f"  {'lasts':>9} {'own':>9}")
        for each in ranking:
            errors = f"{percent_text(each['lasting_error']):>9} {percent_text(each['error']):>9}"
            say(f"  {errors}{'*' if each['beyond_tolerance'] else ' '} {each['node']} ({each['op']})")
    if differences := report["differences"]:
        kinds = Counter(each["kind"] for each in differences)
        say()
        say(f"They differ in {', '.join(count_text(count, kind) for kind, count in kinds.items())}:")
        for each in sorted(differences, key=lambda each: kinds[each["kind"]])[:_LISTED]:
            say(f"  {each['text']}")
        if len(differences) > _LISTED:
            say(f"  and {len(differences) - _LISTED:,} more, which --json lists")
    say()
    say(
        f"{count_text(len(report['tensors']), 'tensor')} paired{'' if step is None else f' in step {step:,}'}."
    )
    for side, names in report["unpaired"].items():
        if names:
            more = f" and {len(names) - 3:,} more" if len(names) > 3 else ""
            say(f"Unpaired in {side.upper()}: {', '.join(names[:3])}{more}.")
    for note in report["notes"]:
        say(note)
