"""The Layers tab: a heat map of all layers by steps, kept up to date only while it is seen."""

from __future__ import annotations

from PySide6.QtCore import QTimer
from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QComboBox, QWidget

from tensorstep.queries.layer_map import MEASURES, LayerMap
from tensorstep.session.session import Session
from tensorstep.ui.history.layer_chart import LayerChart, Shading
from tensorstep.ui.state.cursor import Cursor
from tensorstep.ui.state.session_model import SessionModel
from tensorstep.ui.widgets.basic import ElidedLabel, EmptyState, named, panel_bar, stack

_REFRESH_MS = 400
_WITHOUT_TRAINING = "Largest magnitude"


class LayersPanel(QWidget):
    def __init__(self, session_model: SessionModel, cursor: Cursor) -> None:
        super().__init__()
        self._session_model = session_model
        self._chosen = False
        """Whether the user has picked a measure for this run."""
        self.measure = named(QComboBox(), "Measure shown")
        self.measure.addItems(list(MEASURES))
        self._meaning = ElidedLabel("muted")
        self._meaning.setContentsMargins(8, 0, 0, 0)
        self.chart = LayerChart(cursor)
        self.notice = EmptyState(self.chart)
        stack(self, panel_bar(self.measure, self._meaning), self.chart).setStretch(1, 1)
        self._timer = QTimer(self, singleShot=True, interval=_REFRESH_MS)
        self._timer.timeout.connect(self._read)
        self.measure.currentIndexChanged.connect(self._start_over)
        self.measure.activated.connect(self._note_choice)
        self.chart.resized.connect(self._read)
        session_model.rows_changed.connect(self._read_soon)
        session_model.stopped.connect(self._read)
        session_model.session_changed.connect(self._reset)
        self._start_over()

    def showEvent(self, event: QShowEvent) -> None:
        self._read()

    def _note_choice(self) -> None:
        self._chosen = True

    def _reset(self) -> None:
        self._chosen = False
        self.measure.setCurrentIndex(0)
        self._start_over()

    def _start_over(self) -> None:
        self._map = LayerMap(MEASURES[self.measure.currentText()])
        self._meaning.setText(f"{self._map.measure.meaning}. Click to go there.")
        self._session_model.recording_worker.cancel("layers")
        self.chart.show_shading(None)
        self.notice.setText("Reading the record…")
        self._read()

    def _read_soon(self) -> None:
        if self.isVisible() and not self._timer.isActive():
            self._timer.start()

    def _read(self) -> None:
        layer_map, room, last_step = self._map, self.chart.room, self._session_model.status.step

        def read(session: Session) -> tuple[Shading | None, bool]:
            whole = layer_map.catch_up(session.recording, last_step)
            picture = layer_map.picture(*room)
            return Shading(picture) if picture.filled.any() else None, whole

        def show(answer: tuple[Shading | None, bool]) -> None:
            if layer_map is self._map:
                self._show(*answer)

        if self.isVisible():
            self._session_model.read("layers", read, show)

    def _show(self, shading: Shading | None, whole: bool) -> None:
        self.chart.show_shading(shading)
        if shading is not None:
            self.notice.setText("")
        if not whole:
            self._read()
        elif shading is None:
            self._explain_emptiness()

    def _explain_emptiness(self) -> None:
        name, status, session = (
            self.measure.currentText(),
            self._session_model.status,
            self._session_model.session,
        )
        if session and session.info.cannot_run:
            self.notice.setText("Nothing runs here, so there are no steps to show.")
        elif not status.completed:
            self.notice.setText("Run some steps to see every layer over time.")
        elif session and session.info.untraced:
            self.notice.setText(
                f"Steps at full speed record no {name.lower()}. Curves has the norms of weights and gradients."
            )
        elif not self._chosen and name != _WITHOUT_TRAINING and session and session.info.single_shot:
            self.measure.setCurrentText(_WITHOUT_TRAINING)
        else:
            self.notice.setText(f"This run has recorded no {name.lower()}. Choose another measure.")
