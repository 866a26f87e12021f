"""The selected pair's values: A's, B's, or their difference."""

from __future__ import annotations

from PySide6.QtWidgets import QButtonGroup, QGridLayout, QToolButton, QWidget

from tensorstep.graph.model import shape_text
from tensorstep.ui.compare.links import Links
from tensorstep.ui.compare.pair_values import DIFFERENCE, PairFetcher, PairValues
from tensorstep.ui.tensor.pages import Pages
from tensorstep.ui.tensor.selection import ShownTensor, when_text
from tensorstep.ui.tensor.summary import HEADINGS, stats_cells
from tensorstep.ui.widgets.basic import (
    Cell,
    ElidedLabel,
    EmptyState,
    Rule,
    label,
    named,
    restyle,
    row_of,
    shortened,
    stack,
    tooltip,
)
from tensorstep.ui.worker import Worker
from tensorstep.wire.events import Place

NOTHING_SELECTED = "Select a node, a row or a point of the plot to see its values in A and in B."
NO_PAIR = "This node makes no tensor that has a pair on the other side."
_SHOWN = {"A": "Show A's values", "B": "Show B's values", "B − A": "Show the difference"}


class PairViewer(QWidget):
    def __init__(self, links: Links, worker: Worker) -> None:
        super().__init__()
        self._links, self.fetcher = links, PairFetcher(worker, self)
        self.index: int | None = None
        self.setAccessibleName("Values of the pair")
        self.title, self.about, self.remark = ElidedLabel("heading"), label(role="muted"), label(wrap=True)
        self.pages, self.shown = Pages(self.fetcher, readout=ElidedLabel()), QButtonGroup(self)
        self._figures = [[label() for _ in HEADINGS] for _ in _SHOWN]
        self._body = QWidget()
        head = (
            row_of(self.title, self.about, margins=(10, 6, 8, 0)),
            row_of(self.remark, margins=(10, 0, 8, 4)),
        )
        stack(self._body, *head, Rule(), self._make_figures(), self.pages).setStretchFactor(self.pages, 1)
        stack(self, self._body)
        self.notice = EmptyState(self)
        self.shown.idClicked.connect(self._turn)
        self.show_pair(None)

    def _make_figures(self) -> QWidget:
        """A row for each thing that can be shown: its button, then its statistics."""
        grid = QGridLayout(box := named(QWidget(), "Statistics"))
        grid.setContentsMargins(6, 3, 8, 0)
        grid.setVerticalSpacing(0)
        for across, heading in enumerate(HEADINGS, 1):
            grid.addWidget(label(heading, "muted"), 0, across)
            grid.setColumnStretch(across, 2 if across <= 3 else 1)
        for number, ((text, meaning), figures) in enumerate(zip(_SHOWN.items(), self._figures)):
            button = named(QToolButton(), meaning)
            button.setText(text)
            button.setToolTip(meaning)
            button.setProperty("role", "choice")
            button.setCheckable(True)
            button.setChecked(number == DIFFERENCE)
            button.setFixedWidth(button.fontMetrics().horizontalAdvance("B − A") + 22)
            self.shown.addButton(button, number)
            for across, part in enumerate((button, *figures)):
                grid.addWidget(part, number + 1, across)
        return box

    def show_pair(self, index: int | None, if_none: str = NOTHING_SELECTED) -> None:
        self.notice.setText(if_none if index is None else "")
        self._body.setVisible(index is not None)
        if index == self.index:
            return
        self.index, links, worker = index, self._links, self.fetcher.target_worker
        for tag in ("pair", "tensor-copy"):
            worker.cancel(tag)
        self._take(None)
        if index is None:
            return
        pair = links.found.pairs[index]
        self.title.setText(pair.name)
        own = f"Given A's inputs, {pair.own.text}." if pair.own and pair.own.size else ""
        total = f"With all that it inherits, {pair.total.text}." if pair.total.size else "A and B agree."
        self.remark.setText(
            shortened(own if own and pair.own and pair.own.size >= pair.total.size / 10 else total, 300)
        )
        self.remark.setToolTip(tooltip(f"{own}\n{total}".strip()))
        self._explain("Reading the values…")
        worker.submit(
            "pair", lambda: PairValues(pair, *links.compared.values(pair)), self._take, self._explain
        )

    def _take(self, values: PairValues | None) -> None:
        self.fetcher.values, about = values, ""
        rows = [[Cell()] * len(HEADINGS)] * len(_SHOWN)
        if values is not None and self.index is not None:
            a, b, both = values.tensors
            summaries = a.stats, b.stats, both.comparison and both.comparison.difference
            rows = [stats_cells(each, 4) if each else [Cell("–")] * len(HEADINGS) for each in summaries]
            shapes = " → ".join(dict.fromkeys(shape_text(each.shape) for each in (a, b)))
            place = self._links.found.pairs[self.index].b
            about = " · ".join([shapes, *[when_text(place)] * (self._links.compared.step is not None)])
        self.about.setText(about)
        for figures, cells in zip(self._figures, rows):
            for figure, cell in zip(figures, cells):
                figure.setText(cell.text)
                figure.setToolTip(cell.tip)
                restyle(figure, "role", "error" if cell.tone else "")
        self._turn()

    def _turn(self) -> None:
        if self.fetcher.values is not None:
            self.pages.show_tensor(self.fetcher.values.tensors[self.shown.checkedId()])

    def _explain(self, why_no_values: str) -> None:
        self.pages.show_tensor(ShownTensor(Place(0, 0), "", missing=why_no_values))
