"""A finished comparison: the verdict, both graphs, the lists, the values and the plot, with one selection."""

from __future__ import annotations

import math
from functools import partial

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QComboBox, QSplitter, QWidget

from tensorstep.drawing.layout_process import LayoutProcess
from tensorstep.graph.outline import Item
from tensorstep.ui.canvas.marks import Marks
from tensorstep.ui.canvas.style import Style
from tensorstep.ui.compare.graph_pane import GraphPane
from tensorstep.ui.compare.legend import ErrorLegend
from tensorstep.ui.compare.links import MEANINGS, OWN, SIDE_NAMES, SIDES, A, B, Links, culprit
from tensorstep.ui.compare.lists import Lists
from tensorstep.ui.compare.pair_viewer import NO_PAIR, NOTHING_SELECTED, PairViewer
from tensorstep.ui.compare.plot import ErrorPlot
from tensorstep.ui.compare.source_view import SourceView
from tensorstep.ui.widgets.banner_frame import BannerFrame
from tensorstep.ui.widgets.basic import label, named, row_of, stack, tooltip
from tensorstep.ui.widgets.icons import icon
from tensorstep.ui.widgets.theme import theme
from tensorstep.ui.worker import Worker
from tensorstep.watch.mismatch import percent_text

ACROSS, DOWN = Qt.Orientation.Horizontal, Qt.Orientation.Vertical
_NODES_SEARCHED = 10_000


class Results(QWidget):
    def __init__(self, links: Links, names: tuple[str, str], worker: Worker) -> None:
        super().__init__()
        self.links, layouts = links, LayoutProcess()
        self.graphs = [
            GraphPane(SIDE_NAMES[side], names[side], links.outlines[side], layouts) for side in SIDES
        ]
        self.banner, self.lists = BannerFrame(), Lists(links)
        self.plot, self.viewer = ErrorPlot(links), PairViewer(links, worker)
        self.colouring = named(QComboBox(), "Colour the graphs by")
        for title in links.shadings:
            self.colouring.addItem(icon("colour"), title)
        self.ramp = ErrorLegend(self)
        self.lists.setCornerWidget(corner := row_of(self.colouring, self.ramp, margins=(0, 0, 6, 0)))
        corner.setVisible(bool(links.shadings))
        graphs = _split(ACROSS, dict.fromkeys(self.graphs, 1))
        graphs.setHandleWidth(4)  # a hairline would pass for a scope's border
        left = _split(DOWN, {graphs: 5, self.lists: 3})
        self.source = SourceView(links, worker)
        has_source = any(node.stack for program in links.programs for node in program.nodes[:_NODES_SEARCHED])
        right = _split(DOWN, {self.source: 5, self.viewer: 7, (plot := self.plot.with_key()): 3})
        self.source.setVisible(has_source)
        plot.setVisible(not links.compared.is_export)  # an export's fault has one place
        self.figure = label(role="title")
        self.banner.row.insertWidget(2, self.figure)
        body = _split(ACROSS, {left: 8, right: 5})
        stack(self, self.banner, body).setStretchFactor(body, 1)
        for side, graph in enumerate(self.graphs):
            graph.chosen.connect(partial(self._choose_item, side))
            graph.toggled.connect(partial(self._toggle_counterpart, side))
        self.lists.pair_chosen.connect(self.select_pair)
        self.lists.nodes_chosen.connect(self._select_nodes)
        self.plot.chosen.connect(lambda index: self.select_pair(index, self.colouring.currentText() == OWN))
        self.colouring.currentIndexChanged.connect(self._colour)
        self.banner.button.clicked.connect(self.show_cause)
        self._tell_verdict()
        self._colour()

    def show_cause(self) -> None:
        """Without one, the output that is furthest off."""
        if self.links.found.cause is not None:
            self.select_pair(self.links.found.cause, True)
        elif self.links.cause is not None:
            self._select_nodes(None, self.links.cause)
        elif self.links.worst_output is not None:
            self.select_pair(self.links.worst_output, False)

    def select_pair(self, index: int, at_culprit: bool) -> None:
        pair = self.links.found.pairs[index]
        self._show(
            self._leaf(A, pair.a.node), self._leaf(B, culprit(pair) if at_culprit else pair.b.node), index
        )

    def shutdown(self) -> None:
        """This waits for the layout that is under way."""
        for graph in self.graphs:
            graph.view.shutdown()

    def _tell_verdict(self) -> None:
        found, cause, output = self.links.found, self.links.cause, self.links.worst_output
        is_off = output is not None and found.pairs[output].total.beyond
        tone = "good" if found.pairs and not is_off else "info"
        if output is not None:
            error = found.pairs[output].total
            self.figure.setText(f"{percent_text(error.relative)} off")
            self.figure.setToolTip(tooltip(f"The worst output is {found.pairs[output].name}: {error.text}."))
        self.figure.setVisible(output is not None and math.isfinite(found.pairs[output].total.relative))
        if not self.links.compared.complete:
            tone = "info"
        if cause is not None or self.links.compared.error:
            tone = "origin"
        first, stop, rest = found.verdict.partition(". ")
        if (source := self.links.compared.source) is not None and source.advice:
            rest += f" Try: {source.advice}"
        self.banner.say(tone, first + stop.strip(), rest, "Show" * (cause is not None))

    def _leaf(self, side: int, node: int | None) -> Item | None:
        return None if node is None else self.links.outlines[side].item_of.get(node)

    def _select_nodes(self, a: int | None, b: int | None) -> None:
        side, node = (A, a) if b is None else (B, b)
        self._choose_item(side, self._leaf(side, node), None if b is None else self._leaf(A, a))

    def _choose_item(self, side: int, item: Item | None, other: Item | None = None) -> None:
        index = None
        if item is not None:
            index = self.links.pair_of(side, item)
            other = other or self.links.counterpart(side, item, index)
        a, b = (item, other) if side == A else (other, item)
        self._show(a, b, index)

    def _toggle_counterpart(self, side: int, scope: Item, opened: bool) -> None:
        other = self.links.counterpart(side, scope, None)
        if other is not None and other.kind == scope.kind:
            self.graphs[1 - side].set_open(other, opened)

    def _show(self, a: Item | None, b: Item | None, index: int | None) -> None:
        for graph, item in zip(self.graphs, (a, b)):
            graph.select(item)
        self.source.show_nodes(a, b, index)
        self.lists.show_pair(index)
        self.plot.show_pair(index)
        self.viewer.show_pair(index, NO_PAIR if a or b else NOTHING_SELECTED)

    def _colour(self) -> None:
        title = self.colouring.currentText()
        self.colouring.setToolTip(f"What the graphs are coloured by. {MEANINGS.get(title, '')}")
        for side, graph in enumerate(self.graphs):
            shading = self.links.shadings[title][side] if title else None
            graph.view.set_marks(Marks(origin=self.links.cause if side == B else None, shading=shading))
        self.ramp.follow(shading, Style(theme.colors))


def _split(direction: Qt.Orientation, shares: dict[QWidget, int]) -> QSplitter:
    splitter = QSplitter(direction, handleWidth=1)
    for number, part in enumerate(shares):
        splitter.addWidget(part)
        splitter.setStretchFactor(number, 1)
    # Sizes far beyond the room count as proportions.
    splitter.setSizes([1000 * share for share in shares.values()])
    return splitter
