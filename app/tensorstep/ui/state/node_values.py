"""What the recording says of all nodes at the cursor's step: real shapes, and the statistic to colour by."""

from __future__ import annotations

from collections.abc import Mapping

from PySide6.QtCore import QObject, QTimer, Signal

from tensorstep.graph.model import Port, TensorSpec
from tensorstep.queries.colour_scale import Shading
from tensorstep.queries.node_measures import real_specs, shading_at
from tensorstep.session.session import Session
from tensorstep.session.state import Command, State
from tensorstep.ui.state.cursor import Cursor
from tensorstep.ui.state.session_model import SessionModel
from tensorstep.wire.events import FindingKind
from tensorstep.wire.launch import Capability

_RUNNING_MS = 500


class NodeValues(QObject):
    """Keeps every node's real shapes and colouring up to date with the cursor's step.

    It lives on the GUI thread, and reads on the recording worker.
    """

    real_changed = Signal()
    shading_changed = Signal()

    def __init__(self, session_model: SessionModel, cursor: Cursor) -> None:
        super().__init__(session_model)
        self._session_model, self._cursor = session_model, cursor
        self.real: Mapping[Port, TensorSpec] = {}
        self._examined = False
        self.measure = ""
        """A key of MEASURES, or "" to colour by the kind of op."""
        self.shading: Shading | None = None
        self._soon = QTimer(self, singleShot=True, interval=_RUNNING_MS)
        self._soon.timeout.connect(self._read_shading)
        session_model.session_changed.connect(self._reset)
        session_model.shutting_down.connect(self._soon.stop)
        for signal in (session_model.rows_changed, session_model.stopped, cursor.step_changed):
            signal.connect(self._renew)

    def colour_by(self, measure: str) -> None:
        self.measure = measure
        self._read_shading()

    def infer_shapes(self) -> None:
        """Call it once the graph is drawn. Until the first run, the inferred shapes stand in for the real ones."""
        session_model = self._session_model
        if self._examined or not (
            session_model.offers(Capability.EXAMINE) and session_model.can(Command.RUN)
        ):
            return
        self._examined = True

        def examine(session: Session) -> dict[Port, TensorSpec]:
            answer = session.call("examine")
            if answer["refusal"]:
                session.add_finding(FindingKind.NOTICE, answer["refusal"])
            return {
                Port(node, slot): TensorSpec("", dtype, None if shape is None else tuple(shape))
                for node, slot, dtype, shape in answer["shapes"]
            }

        session_model.pull(
            "examine",
            examine,
            lambda specs: None if session_model.status.begun or not specs else self._take_real(specs),
            lambda _: None,  # the target has ended, which the banner says
        )

    def _reset(self) -> None:
        self._examined = False
        self._take_real({})
        self._take_shading(None)

    def _renew(self) -> None:
        if self._session_model.status.state is not State.RUNNING:
            self._read_shading()
            self._read_real()
        elif self.measure and not self._soon.isActive():
            self._soon.start()

    def _read_shading(self) -> None:
        self._soon.stop()
        measure, step, status = self.measure, self._cursor.step, self._session_model.status
        if status.state is State.RUNNING and step == status.step:
            # Half a step would make the graph flicker.
            step = max(step - 1, 0)
        if measure and self._session_model.is_traced(step):
            self._session_model.read(
                "shading", lambda session: shading_at(session.recording, measure, step), self._take_shading
            )
        else:
            self._session_model.recording_worker.cancel("shading")
            self._take_shading(None)

    def _read_real(self) -> None:
        step, known = self._cursor.step, self.real

        def read(session: Session) -> Mapping[Port, TensorSpec]:
            # Compared here, so that the same shapes cost the GUI thread nothing.
            return known if (real := real_specs(session.recording, step)) == known else real

        if self._session_model.status.begun:
            self._session_model.read("real specs", read, self._take_real)

    def _take_real(self, real: Mapping[Port, TensorSpec]) -> None:
        if real is not self.real:
            self.real = real
            self.real_changed.emit()

    def _take_shading(self, shading: Shading | None) -> None:
        self.shading = shading
        self.shading_changed.emit()
