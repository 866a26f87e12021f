"""The error of each attempt at a repair against its size."""

from __future__ import annotations

import math
from collections.abc import Sequence

import pyqtgraph as pg
from PySide6.QtCore import Qt

from tensorstep.analysis.repair.repairer import Attempt
from tensorstep.ui.widgets.theme import SERIES, theme
from tensorstep.watch.mismatch import percent_text

_LEAST, _MOST = 1e-6, 10.0


class RepairPlot(pg.PlotWidget):
    def __init__(self) -> None:
        super().__init__(enableMenu=False)
        self.setAccessibleName("Error against size")
        plot = self.getPlotItem()
        plot.hideButtons()
        plot.setMouseEnabled(False, False)
        plot.layout.setContentsMargins(2, 6, 10, 0)
        shares = [step * 10.0**power for power in range(-6, 1) for step in (1, 2, 5)]
        plot.getAxis("left").setTicks(
            [
                [(math.log10(each), percent_text(each)) for each in shares[::3]],
                [(math.log10(each), percent_text(each)) for each in shares],
            ]
        )
        plot.getAxis("bottom").enableAutoSIPrefix(False)
        self._shown: tuple[Sequence[Attempt], Attempt | None, float] = ((), None, 0.01)
        theme.changed.connect(self._draw)
        self._draw()

    def show_attempts(self, attempts: Sequence[Attempt], chosen: Attempt | None, goal: float) -> None:
        self._shown = attempts, chosen, goal
        self._draw()

    def _draw(self) -> None:
        (attempts, chosen, goal), colors, plot = self._shown, theme.colors, self.getPlotItem()
        plot.clear()
        self.setBackground(colors.base)
        for side, title in (("left", "Error"), ("bottom", "Size in MB")):
            plot.getAxis(side).setPen(colors.border)
            plot.getAxis(side).setTextPen(colors.muted)
            plot.getAxis(side).setLabel(title, color=colors.muted)
        plot.addItem(
            pg.InfiniteLine(_height(goal), angle=0, pen=pg.mkPen(colors.muted, style=Qt.PenStyle.DashLine))
        )
        # Most attempts only measure a few ops, so the line joins those that no smaller one beats.
        best: list[Attempt] = []
        for each in sorted(attempts, key=lambda each: (each.size, each.error)):
            if not best or each.error < best[-1].error:
                best.append(each)
        plot.plot(
            *_points(best), pen=SERIES[0], symbol="o", symbolSize=6, symbolPen=None, symbolBrush=SERIES[0]
        )
        ring = pg.mkPen(colors.current, width=2)
        plot.addItem(pg.ScatterPlotItem(*_points([chosen] if chosen else []), size=15, brush=None, pen=ring))
        heights = [_height(each.error) for each in (*attempts[:1], *filter(None, [chosen]))]
        plot.setYRange(min([_height(goal), *heights]) - 1, max([_height(goal), *heights]) + 0.1)


def _height(error: float) -> float:
    return math.log10(min(max(error, _LEAST), _MOST))


def _points(attempts: Sequence[Attempt]) -> tuple[list[float], list[float]]:
    return [each.size / 1e6 for each in attempts], [_height(each.error) for each in attempts]
