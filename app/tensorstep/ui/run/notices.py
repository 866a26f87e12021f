"""A strip for what the target says about how the run is done."""

from __future__ import annotations

from tensorstep.ui.run.banner import Banner
from tensorstep.ui.state.highlights import Highlights
from tensorstep.ui.state.session_model import SessionModel
from tensorstep.ui.widgets.basic import shortened
from tensorstep.ui.widgets.notice import Notice
from tensorstep.wire.events import FindingKind

_SHOWN = 2
_KINDS = (FindingKind.UNWATCHED, FindingKind.NOTICE)


class Notices(Notice):
    """Each stays until it is dismissed, and after that in the Findings panel."""

    def __init__(self, session_model: SessionModel, highlights: Highlights, banner: Banner) -> None:
        super().__init__("", beside=True)
        self._highlights, self._banner = highlights, banner
        self._shown: list[str] = []
        self._dismissed: set[str] = set()
        session_model.session_changed.connect(self._dismissed.clear)
        highlights.findings_read.connect(self._show)
        banner.told.connect(self._show)
        self.dismissed.connect(self._put_away)

    def _show(self) -> None:
        said = (each.explanation for each in self._highlights.findings if each.kind in _KINDS)
        above = "" if self._banner.isHidden() else self._banner.details.text()
        new = [text for text in dict.fromkeys(said) if text not in self._dismissed and text not in above]
        self._shown = new[:_SHOWN]
        self.tell("\n".join(shortened(text, 300) for text in self._shown), button=False)

    def _put_away(self) -> None:
        self._dismissed.update(self._shown)
        self._show()
