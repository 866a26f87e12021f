"""A plot of tensors' statistics over steps. NaN and Inf are marked, where pyqtgraph would leave a silent gap."""

from __future__ import annotations

import html
from collections.abc import Iterable
from typing import Any

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import Qt, QTimer
from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QComboBox, QWidget

from tensorstep.graph.model import Port
from tensorstep.queries.curves import STATISTICS, Curve, curve
from tensorstep.queries.text import step_text
from tensorstep.session.session import Session
from tensorstep.ui.state.cursor import Cursor
from tensorstep.ui.state.session_model import SessionModel
from tensorstep.ui.widgets.basic import action, named, panel_bar, shortened, stack
from tensorstep.ui.widgets.theme import SERIES, theme
from tensorstep.wire.events import INITIAL_STEP

_DOTS_UP_TO = 60
_REFRESH_MS = 300


class StepAxis(pg.AxisItem):
    def tickSpacing(self, low: float, high: float, size: float) -> list[tuple[float, float]]:
        return [
            (max(round(spacing), 1), offset) for spacing, offset in super().tickSpacing(low, high, size)[:2]
        ]

    def tickStrings(self, values: list[float], scale: float, spacing: float) -> list[str]:
        # The margin beside a long run reaches to steps that never were.
        return [step_text(round(value)) if value >= INITIAL_STEP else "" for value in values]


class HistoryPlot(QWidget):
    def __init__(
        self, session_model: SessionModel, cursor: Cursor, statistics: Iterable[str] = STATISTICS
    ) -> None:
        super().__init__()
        self._session_model, self._cursor = session_model, cursor
        self._ports: list[Port] = []
        self._pinned: list[Port] = []
        self.curves: dict[str, Curve] = {}
        self.statistic = named(QComboBox(), "Plotted statistic")
        self.statistic.addItems(list(statistics))
        self.statistic.currentIndexChanged.connect(self._read)
        self.log = action(self, "Log", "", self._draw, checkable=True)
        self.log.setToolTip("Plot magnitudes on a logarithmic scale")
        self.pin = action(
            self, "Keep these curves while other tensors are selected", "pin", self._pin, checkable=True
        )
        self.canvas = named(
            pg.PlotWidget(axisItems={"bottom": StepAxis("bottom")}, enableMenu=False), "Plot over steps"
        )
        plot = self.canvas.getPlotItem()
        plot.hideButtons()
        plot.setMouseEnabled(False, False)
        plot.getAxis("left").enableAutoSIPrefix(False)
        # "initial" reaches beyond the axis, and would be left out for that.
        plot.getAxis("bottom").setStyle(hideOverlappingLabels=False)
        plot.layout.setContentsMargins(2, 6, 8, 0)
        self._legend = plot.addLegend(offset=(4, 1), verSpacing=0)
        self._legend.layout.setContentsMargins(2, 0, 6, 0)
        self._cursor_line = pg.InfiniteLine(angle=90)
        self.canvas.scene().sigMouseClicked.connect(self._clicked)
        stack(self, panel_bar(self.statistic, None, self.log, self.pin), self.canvas)
        theme.changed.connect(self._draw)
        session_model.session_changed.connect(self._reset)
        self._timer = QTimer(self, singleShot=True, interval=_REFRESH_MS)
        self._timer.timeout.connect(self._read)
        session_model.rows_changed.connect(self._catch_up)
        session_model.stopped.connect(self._catch_up)
        cursor.step_changed.connect(lambda: self._cursor_line.setValue(cursor.step))
        self._draw()

    def show_ports(self, ports: list[Port]) -> None:
        if ports != self._ports:
            self._ports = ports
            self._read()

    def showEvent(self, event: QShowEvent) -> None:
        self._read()

    def _catch_up(self) -> None:
        if not self.isVisible():
            return
        if not self._session_model.status.busy:
            self._timer.stop()
            self._read()
        elif not self._timer.isActive():
            self._timer.start()

    def _reset(self) -> None:
        self.pin.setChecked(False)
        self._ports, self._pinned = [], []
        self._take({})

    def _pin(self) -> None:
        self._pinned = self._ports if self.pin.isChecked() else []
        self._read()

    def _read(self) -> None:
        ports, statistic = (
            list(dict.fromkeys(self._pinned + self._ports))[: len(SERIES)],
            self.statistic.currentText(),
        )

        def read(session: Session) -> dict[str, Curve]:
            return {
                session.program.tensor_name(port): curve(session.recording.history(port), statistic)
                for port in ports
            }

        self._session_model.read("plot", read, self._take)

    def _take(self, curves: dict[str, Curve]) -> None:
        self.curves = curves
        self._draw()

    def _draw(self) -> None:
        colors, plot, log = theme.colors, self.canvas.getPlotItem(), self.log.isChecked()
        plot.clear()
        self.canvas.setBackground(colors.base)
        self._legend.setLabelTextColor(colors.muted)
        # Without a box, the key's symbols pass for data.
        self._legend.setPen(colors.border)
        for side in ("left", "bottom"):
            plot.getAxis(side).setPen(colors.border)
            plot.getAxis(side).setTextPen(colors.muted)
        plot.getAxis("left").setLogMode(log)
        with np.errstate(all="ignore"):
            # pyqtgraph's own range arithmetic overflows near the largest doubles.
            heights = [
                np.log10(np.abs(each.values)) if log else each.values.clip(-1e150, 1e150)
                for each in self.curves.values()
            ]
        finite = np.concatenate([np.zeros(0), *(each[np.isfinite(each)] for each in heights)])
        low, high = (finite.min(), finite.max()) if finite.size else (0.0, 1.0)
        span = high - low or abs(high) or 1.0
        for (name, each), values, color in zip(self.curves.items(), heights, SERIES):
            dots = {"symbol": "o", "symbolSize": 5, "symbolPen": None, "symbolBrush": color}
            plot.plot(
                each.steps,
                np.where(np.isfinite(values), values, np.nan),
                name=html.escape(shortened(name, 36)) if len(self.curves) > 1 else None,
                # Wider than one device pixel is too slow for a long run.
                pen=pg.mkPen(color, width=self.devicePixelRatioF() if len(values) <= _DOTS_UP_TO else 1),
                connect="finite",
                antialias=True,
                **(dots if len(values) <= _DOTS_UP_TO and np.isfinite(values).any() else {}),
            )
        last, marks_on_the_left = max(self._session_model.status.step, 1), False
        for name, symbol, color, level in (("NaN", "x", colors.origin, 0.1), ("Inf", "t1", colors.hit, 0.2)):
            marked = np.concatenate(
                [np.zeros(0), *(getattr(each, f"{name.lower()}_steps") for each in self.curves.values())]
            )
            if marked.size:
                marks_on_the_left |= bool(marked.min() < last / 2)
                top = np.full(marked.size, high + level * span)
                plot.plot(
                    marked,
                    top,
                    name=name,
                    pen=None,
                    symbol=symbol,
                    symbolSize=10,
                    symbolPen=None,
                    symbolBrush=color,
                )
        # The key must not lie over the marks, which are along the top.
        self._legend.setOffset((-4, -4) if marks_on_the_left else (4, 1))
        self._legend.setVisible(bool(self._legend.items))
        self._cursor_line.setPen(pg.mkPen(colors.muted, style=Qt.PenStyle.DotLine))
        self._cursor_line.setValue(self._cursor.step)
        plot.addItem(self._cursor_line, ignoreBounds=True)
        first = min([0, *(each.steps.min() for each in self.curves.values() if each.steps.size)])
        plot.setRange(
            xRange=(first, last),
            yRange=(low - 0.05 * span, high + 0.25 * span),
            padding=0.04,
        )

    def _clicked(self, event: Any) -> None:
        step = round(self.canvas.getPlotItem().vb.mapSceneToView(event.scenePos()).x())
        self._cursor.set_step(min(max(step, 0), self._session_model.status.step))
