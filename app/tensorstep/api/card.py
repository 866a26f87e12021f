"""A block's report: as text, and in a notebook as a small card."""

from __future__ import annotations

import sys
from html import escape
from typing import Any

from tensorstep.graph.model import Frame
from tensorstep.ranks import findings
from tensorstep.ranks.report_text import report_lines
from tensorstep.session.session import Session
from tensorstep.system.terminal import printable

# Text takes the page's own colour, and all else is translucent, so that it suits light and dark themes.
_FAULT, _HIT, _QUIET = "229,72,77", "230,150,20", "128,128,128"
_CODE = "margin:0;padding:1px 8px;background:{};color:inherit;font-family:monospace;white-space:pre-wrap"
_LINES_AROUND = 2


class Card:
    def __init__(self, session: Session) -> None:
        report = findings.check_json([session])
        self._lines = [printable(line) for line in report_lines([session], report, flags=False)]
        faults = [*findings.origins([session]), *findings.errors([session])]
        nodes = [each.finding.node for each in faults] + [
            hit.place.node for hit, _ in session.recording.hit_groups()
        ]
        stack = session.program.nodes[nodes[0]].stack if nodes and nodes[0] is not None else ()
        self._frame = stack[0] if stack else None
        self._cells = session.program.cells
        self._colour = _FAULT if faults else _HIT if nodes else _QUIET

    def show(self) -> None:
        ipython: Any = sys.modules.get("IPython")
        if ipython is not None and hasattr(ipython.get_ipython(), "kernel"):
            ipython.display.display(self)
        else:
            print(self, flush=True)

    def __repr__(self) -> str:
        return "\n".join(self._lines)

    def _repr_html_(self) -> str:
        source = f": {self._frame.code}" if self._frame else ""
        sentences = "".join(
            f'<div style="margin-top:4px">{escape(line.strip().removesuffix(source))}</div>'
            for line in self._lines
        )
        # The two classes keep MathJax from reading dollar signs as formulas.
        return (
            f'<div class="tex2jax_ignore mathjax_ignore" style="max-width:52em;padding:8px 12px;'
            f"font-family:sans-serif;border:1px solid rgba({_QUIET},.35);border-left:4px solid rgb({self._colour});"
            f'border-radius:4px"><b>Tensorstep</b>{sentences}{self._listing(self._frame) if self._frame else ""}</div>'
        )

    def _listing(self, frame: Frame) -> str:
        lines = {frame.line: frame.code}
        if frame.file in self._cells:
            numbered = enumerate(self._cells[frame.file].split("\n"), 1)
            lines = {number: text for number, text in numbered if abs(number - frame.line) <= _LINES_AROUND}
        rows = "".join(
            f'<div style="{_CODE.format(f"rgba({self._colour},.22)" if number == frame.line else "none")}">'
            f'<span style="opacity:.65">{number:3}</span>  {escape(text)}</div>'
            for number, text in lines.items()
        )
        return (
            f'<div style="margin-top:8px;padding:4px 0;border-radius:4px;background:rgba({_QUIET},.1)">'
            f'<div style="padding:2px 8px;opacity:.75">{escape(frame.where)}</div>{rows}</div>'
        )
