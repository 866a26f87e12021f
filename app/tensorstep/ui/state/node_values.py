"""What the recording says of all nodes at the cursor's step: real shapes, and the statistic to colour by."""

from __future__ import annotations

from collections.abc import Mapping

from PySide6.QtCore import QObject, QTimer, Signal

from tensorstep.graph.model import Port, TensorSpec
from tensorstep.queries.colour_scale import Shading
from tensorstep.queries.node_measures import real_specs, shading_at
from tensorstep.session.session import Session
from tensorstep.session.state import State
from tensorstep.ui.state.cursor import Navigator
from tensorstep.ui.state.session_model import Runner

_RUNNING_MS = 500


class NodeValues(QObject):
    real_changed = Signal()
    shading_changed = Signal()

    def __init__(self, runner: Runner, navigator: Navigator) -> None:
        super().__init__(runner)
        self._runner, self._navigator = runner, navigator
        self.real: Mapping[Port, TensorSpec] = {}
        self.measure = ""
        """A key of MEASURES, or "" to colour by the kind of op."""
        self.shading: Shading | None = None
        self._soon = QTimer(self, singleShot=True, interval=_RUNNING_MS)
        self._soon.timeout.connect(self._read_shading)
        runner.session_changed.connect(self._reset)
        runner.shutting_down.connect(self._soon.stop)
        for signal in (runner.rows_changed, runner.stopped, navigator.step_changed):
            signal.connect(self._renew)

    def colour_by(self, measure: str) -> None:
        self.measure = measure
        self._read_shading()

    def _reset(self) -> None:
        self._take_real({})
        self._take_shading(None)

    def _renew(self) -> None:
        if self._runner.status.state is not State.RUNNING:
            self._read_shading()
            self._read_real()
        elif self.measure and not self._soon.isActive():
            self._soon.start()

    def _read_shading(self) -> None:
        self._soon.stop()
        measure, step, status = self.measure, self._navigator.step, self._runner.status
        if status.state is State.RUNNING and step == status.step:
            # Half a step would make the graph flicker.
            step = max(step - 1, 0)
        if measure:
            self._runner.read(
                "shading", lambda session: shading_at(session.recording, measure, step), self._take_shading
            )
        else:
            self._runner.reads.cancel("shading")
            self._take_shading(None)

    def _read_real(self) -> None:
        step, known = self._navigator.step, self.real

        def read(session: Session) -> Mapping[Port, TensorSpec]:
            # Compared here, so that the same shapes cost the GUI thread nothing.
            return known if (real := real_specs(session.recording, step)) == known else real

        if self._runner.status.begun:
            self._runner.read("real specs", read, self._take_real)

    def _take_real(self, real: Mapping[Port, TensorSpec]) -> None:
        if real is not self.real:
            self.real = real
            self.real_changed.emit()

    def _take_shading(self, shading: Shading | None) -> None:
        self.shading = shading
        self.shading_changed.emit()
