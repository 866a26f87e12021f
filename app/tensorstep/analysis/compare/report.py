"""A comparison as text, for the command line and for a file."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from tensorstep.queries.text import count_text
from tensorstep.session.report import Json
from tensorstep.watch.mismatch import percent_text


def report_lines(report: Json, most: int | None) -> Iterator[str]:
    """`most` limits each list."""
    yield (report["verdict"])
    cause, ranking, step = report["cause"], report["ranking"][:most], report["step"]
    if cause and cause["file"]:
        yield (f"  {cause['file']}:{cause['line']}")
    if cause and cause.get("library"):
        yield (f"  by way of {cause['library']['file']}:{cause['library']['line']}")
    if cause and cause.get("advice"):
        yield (f"Try: {cause['advice']}")
    if len(ranking) > bool(cause):
        yield ""
        if step is None:
            yield ("Ops by how much of their own error lasts to an output (* is out of tolerance):")
        else:
            yield (
                "Ops of this step that differ though their inputs agree, in order (* is out of tolerance):"
            )
        yield (f"  {'lasts':>9} {'own':>9}")
        for each in ranking:
            errors = f"{percent_text(each['lasting_error']):>9} {percent_text(each['error']):>9}"
            yield (f"  {errors}{'*' if each['beyond_tolerance'] else ' '} {each['node']} ({each['op']})")
    if differences := report["differences"]:
        kinds = Counter(each["kind"] for each in differences)
        yield ""
        yield (f"They differ in {', '.join(count_text(count, kind) for kind, count in kinds.items())}:")
        for each in sorted(differences, key=lambda each: kinds[each["kind"]])[:most]:
            yield (f"  {each['text']}")
        if most and len(differences) > most:
            yield (f"  and {len(differences) - most:,} more, which --json lists")
    yield ""
    yield (
        f"{count_text(len(report['tensors']), 'tensor')} paired{'' if step is None else f' in step {step:,}'}."
    )
    # An exporter always splits and merges ops, so there the unpaired tensors say nothing.
    is_listed = not report["is_export"]
    for side, names in report["unpaired"].items() if is_listed else ():
        if names:
            more = f" and {len(names) - 3:,} more" if len(names) > 3 else ""
            yield (f"Unpaired in {side.upper()}: {', '.join(names[:3])}{more}.")
    yield from report["notes"]
