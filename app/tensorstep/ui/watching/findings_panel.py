"""The Findings panel: origins, failures, notices, and the NaN and Inf that did no harm."""

from __future__ import annotations

from tensorstep.ui.state.highlights import Highlights
from tensorstep.ui.widgets.basic import Cell, shortened
from tensorstep.ui.widgets.card_list import CardList
from tensorstep.wire.events import Finding, FindingKind

_LOOKS = {
    FindingKind.ABSORBED: ("check", "current"),
    FindingKind.NOTICE: ("info", "accent"),
    FindingKind.UNWATCHED: ("warning", "hit"),
}
_NONE = "Nothing found. Each NaN or Inf is listed here, whether it did harm or was absorbed."


class FindingsPanel(CardList):
    def __init__(self, highlights: Highlights) -> None:
        super().__init__("Findings", 3, _card)
        self.chosen.connect(highlights.choose)
        highlights.findings_read.connect(lambda: self.show_rows(highlights.findings, _NONE))
        self.show_rows([], _NONE)


def _card(finding: Finding) -> Cell:
    picture, tone = _LOOKS.get(finding.kind, ("warning", "origin"))
    title, _, reason = " ".join(finding.explanation.splitlines()).partition(": ")
    outcome = f"Harmless: {finding.outcome}" if finding.kind is FindingKind.ABSORBED else finding.outcome
    lines = [shortened(each, 95) for each in (title, reason, outcome) if each]
    return Cell(
        "\n".join(lines), tone, icon=picture, tip="\n".join(filter(None, (finding.explanation, outcome)))
    )
