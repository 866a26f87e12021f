"""Errors along B's order of execution. A log scale has no place for 0 and ∞, so each gets a row of its own."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import Qt, Signal
from PySide6.QtGui import QKeyEvent
from PySide6.QtWidgets import QWidget

from tensorstep.ui.compare.links import MEANINGS, OWN, TOTAL, Links
from tensorstep.ui.history.history_plot import StepAxis
from tensorstep.ui.widgets.basic import ElidedLabel, label, row_of, stack
from tensorstep.ui.widgets.theme import SERIES, theme
from tensorstep.watch.mismatch import percent_text

_COLORS = {TOTAL: SERIES[0], OWN: SERIES[1]}
_MOST_TICKS = 4
_DOTS_UP_TO = 60
_MARGIN = 0.2
"""The share of the scale's height between its ends and the rows of 0 and ∞."""


class ErrorPlot(pg.PlotWidget):
    chosen = Signal(int)
    """The index of a pair."""

    def __init__(self, links: Links) -> None:
        super().__init__(axisItems={"bottom": StepAxis("bottom")}, enableMenu=False)
        self._links, self._count, self._index = links, len(links.found.pairs), -1
        errors = {title: links.errors[title] for title in (TOTAL, OWN) if title in links.shadings}
        sizes = np.concatenate([np.zeros(0), *errors.values()])
        powers = np.log10(sizes[np.isfinite(sizes) & (sizes > 0)])
        low, high = (math.floor(powers.min()), math.ceil(powers.max())) if powers.size else (-4, 0)
        high = max(high, low + 1)
        zero, endless = low - _MARGIN * (high - low), high + _MARGIN * (high - low)
        with np.errstate(divide="ignore"):
            self.heights = {title: np.log10(each).clip(zero, endless) for title, each in errors.items()}
        ticks: list[tuple[float, str]] = [
            (power, percent_text(10.0**power) if -8 <= power <= 3 else f"1e{power}")
            for power in range(high, low - 1, -math.ceil((high - low) / _MOST_TICKS))
        ]
        ticks += [(zero, "0")] * bool((sizes == 0).any()) + [(endless, "∞")] * bool(np.isinf(sizes).any())
        self.setAccessibleName("Error along the order of execution")
        self.setToolTip("Click to select a tensor. The wheel zooms, and dragging pans.")
        plot = self.getPlotItem()
        plot.hideButtons()
        plot.setMouseEnabled(True, False)
        plot.layout.setContentsMargins(2, 6, 10, 0)
        plot.getAxis("left").setTicks([ticks])
        plot.getAxis("left").setGrid(60)
        last, room = max(self._count - 1, 1), 0.02 * self._count + 0.3
        plot.setLimits(xMin=-room, xMax=last + room, minXRange=min(last, 4))
        levels = [low, high, *(level for level, _ in ticks)]
        plot.setRange(xRange=(-room, last + room), padding=0)
        plot.setRange(yRange=(min(levels), max(levels)), padding=0.07)
        self._cursor_line = pg.InfiniteLine(angle=90)
        self._cursor_line.hide()
        self.scene().sigMouseClicked.connect(self._clicked)
        theme.changed.connect(self._draw)
        self._draw()

    def with_key(self) -> QWidget:
        """The plot under a line that names its curves."""
        title, keys = ElidedLabel("heading"), []
        title.setText("Along the execution order")
        for name in self.heights:
            dot = label("●")
            dot.setStyleSheet(f"color: {_COLORS[name]}; padding-left: 6px")
            keys += [dot, label(name, "muted")]
            keys[-1].setToolTip(MEANINGS[name])
        stack(box := QWidget(), row_of(title, *keys, margins=(10, 4, 10, 4)), self).setStretchFactor(self, 1)
        return box

    def show_pair(self, index: int | None) -> None:
        self._cursor_line.setVisible(index is not None)
        if index is not None:
            self._index = index
            self._cursor_line.setValue(index)
            left, right = self.getPlotItem().viewRange()[0]
            if not left <= index <= right:
                self.getPlotItem().vb.translateBy(x=index - (left + right) / 2)

    def _draw(self) -> None:
        colors, plot, order = theme.colors, self.getPlotItem(), np.arange(self._count)
        plot.clear()
        self.setBackground(colors.base)
        for side in ("left", "bottom"):
            plot.getAxis(side).setPen(colors.border)
            plot.getAxis(side).setTextPen(colors.muted)
        self._cursor_line.setPen(pg.mkPen(colors.muted, style=Qt.PenStyle.DashLine))
        plot.addItem(self._cursor_line, ignoreBounds=True)

        def dots(title: str, which: Any, color: str | None, size: float, **more: Any) -> None:
            heights = self.heights[title][which]
            plot.addItem(
                pg.ScatterPlotItem(order[which], heights, brush=color, size=size, **{"pen": None} | more)
            )

        few = self._count <= _DOTS_UP_TO
        if TOTAL in self.heights:
            # The line passes over exact tensors, such as shapes, which would make a comb of it.
            off = self._links.errors[TOTAL] > 0
            plot.plot(order[off], self.heights[TOTAL][off], pen=_COLORS[TOTAL], antialias=self._count < 5000)
            dots(TOTAL, order if few or off.sum() < 2 else ~off, _COLORS[TOTAL], 7 if few else 5)
        if OWN in self.heights:
            dots(OWN, ~np.isnan(self.heights[OWN]), _COLORS[OWN], 5 if few else 3.5)
        for title in self.heights:
            dots(title, np.isinf(self._links.errors[title]), colors.origin, 9, symbol="x")
        if (cause := self._links.found.cause) is not None:
            title = OWN if self._links.found.pairs[cause].own else TOTAL
            dots(title, [cause], None, 15, pen=pg.mkPen(colors.origin, width=2))

    def _clicked(self, event: Any) -> None:
        if not self._count:
            return
        box = self.getPlotItem().vb
        point, (wide, tall) = box.mapSceneToView(event.scenePos()), box.viewPixelSize()
        across = (np.arange(self._count) - point.x()) / wide
        # Height counts for less, so that a click between the curves stays where it is along the axis.
        distances = [np.hypot(across, (each - point.y()) / tall / 4) for each in self.heights.values()]
        self.chosen.emit(int(np.nanmin(distances, axis=0).argmin()))

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() in (Qt.Key.Key_Left, Qt.Key.Key_Right) and self._count:
            index = self._index + (1 if event.key() == Qt.Key.Key_Right else -1)
            self.chosen.emit(min(max(index, 0), self._count - 1))
        else:
            event.ignore()
