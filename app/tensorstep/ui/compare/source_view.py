"""The source line of the selected op."""

from __future__ import annotations

from PySide6.QtWidgets import QWidget

from tensorstep.graph.item import Item
from tensorstep.graph.model import Frame
from tensorstep.ui.compare.links import SIDES, Links
from tensorstep.ui.source.code import Code
from tensorstep.ui.source.highlighting import HighlightedSource, listing_of
from tensorstep.ui.widgets.basic import ElidedLabel, EmptyState, row_of, stack
from tensorstep.ui.worker import Worker


class SourceView(QWidget):
    def __init__(self, links: Links, worker: Worker) -> None:
        super().__init__()
        self._links, self._worker = links, worker
        self.title, self.code = ElidedLabel("heading"), Code()
        self.frame: Frame | None = None
        """The line that is shown."""
        stack(self, row_of(self.title, margins=(10, 6, 8, 4)), self.code).setStretchFactor(self.code, 1)
        self._empty = EmptyState(self)

    def show_nodes(self, a: Item | None, b: Item | None, pair: int | None) -> None:
        links, source = self._links, self._links.compared.source
        is_cause = pair is not None and pair == links.found.cause
        frames = [source.frame] if source and source.frame and is_cause else []
        # Of two runs B is under suspicion. Of an export, A has the source.
        for side in SIDES if links.compared.step is None else reversed(SIDES):
            if (item := (a, b)[side]) is not None and item.kind == "leaf":
                frames += links.programs[side].nodes[item.node].stack[:1]
        self._empty.setText("" if frames else "The selection has no source line.")
        self.code.setVisible(bool(frames))
        if not frames:
            self._worker.cancel("source")
            self.title.setText("")
            return
        frame = frames[0]
        cell = next((each.cells[frame.file] for each in links.programs if frame.file in each.cells), None)

        def show(listing: HighlightedSource) -> None:
            self.frame = frame
            self.title.setText(f"{frame.where} {listing.remark}".strip())
            self.code.show_line(listing, frame.line, "origin" if is_cause else "accent")

        self._worker.submit("source", lambda: listing_of(frame, cell), show)
