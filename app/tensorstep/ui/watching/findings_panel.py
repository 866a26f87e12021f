"""The Findings panel: origins, failures, notices, and the NaN and Inf that did no harm."""

from __future__ import annotations

from tensorstep.ui.state.highlights import Highlights
from tensorstep.ui.widgets.basic import Cell, shortened
from tensorstep.ui.widgets.card_list import CardList
from tensorstep.ui.widgets.notice import Notice
from tensorstep.wire.events import Finding, FindingKind

_LOOKS = {
    FindingKind.ABSORBED: ("check", "current"),
    FindingKind.DIAGNOSIS: ("warning", "hit"),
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
        self._highlights, self.muted = highlights, Notice("Unmute")
        layout = self.layout()
        assert layout is not None
        layout.addWidget(self.muted)
        self.muted.button.clicked.connect(lambda: highlights.set_muted([]))
        highlights.findings_read.connect(self._say_muted)

    def _say_muted(self) -> None:
        muted = self._highlights.muted
        self.muted.tell(f"Muted for this target: {', '.join(muted)}." if muted else "", dismissable=False)


def _card(finding: Finding) -> Cell:
    picture, tone = _LOOKS.get(finding.kind, ("warning", "origin"))
    title, _, reason = " ".join(finding.explanation.splitlines()).partition(": ")
    if finding.headline and finding.why:
        title, reason = finding.headline, finding.why[0].text
    outcome = (
        f"Harmless: {finding.outcome}"
        if finding.kind is FindingKind.ABSORBED
        else finding.outcome or finding.advice
    )
    lines = [shortened(each, 95) for each in (title, reason, outcome) if each]
    return Cell(
        "\n".join(lines), tone, icon=picture, tip="\n".join(filter(None, (finding.explanation, outcome)))
    )
