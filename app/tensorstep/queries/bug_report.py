"""A finding as Markdown, to paste into a bug report."""

from __future__ import annotations

import re

import tensorstep
from tensorstep.graph.model import Program
from tensorstep.queries.text import diagnosis_lines, finding_details, origin_lines
from tensorstep.wire.events import Finding


def bug_report(finding: Finding, program: Program, target: str, device: str) -> str:
    """Whatever comes from the user's files stands in code blocks, where it stays text."""
    plain = (
        diagnosis_lines(finding)
        if finding.diagnosis
        else [finding.explanation, finding_details(finding, program)]
    )
    parts = [
        f"**Found by Tensorstep {tensorstep.__version__}**",
        _block(origin_lines(finding, program) if finding.headline else plain),
    ]
    if finding.full_stack:
        calls = [f"{each.where} in {each.function}: {each.code}" for each in reversed(finding.full_stack)]
        parts += ["Calls, the most recent last:", _block(calls)]
    if finding.details:
        parts += ["Traceback:", _block(finding.details.splitlines())]
    return "\n\n".join([*parts, "Run:", _block([target, device])]) + "\n"


def _block(lines: list[str]) -> str:
    text = "\n".join(filter(None, lines))
    fence = "`" * max([3, *(len(each) + 1 for each in re.findall("`+", text))])
    return f"{fence}text\n{text}\n{fence}"
