"""Move the cursor through what has been recorded, by step and by op. Only a dump is made to jump ahead."""

from __future__ import annotations

from PySide6.QtCore import QObject, Signal

from tensorstep.queries.op_order import walk_ops
from tensorstep.session.session import Session
from tensorstep.session.state import Command
from tensorstep.session.stored_steps import lies_ahead, nearest_step, read_step
from tensorstep.ui.state.cursor import Cursor
from tensorstep.ui.state.session_model import SessionModel
from tensorstep.wire.events import Place
from tensorstep.wire.launch import RunRequest


class StepNavigation(QObject):
    """Moves the cursor to earlier and later steps and ops of the recording. GUI thread."""

    moved = Signal()

    def __init__(self, session_model: SessionModel, cursor: Cursor) -> None:
        super().__init__(session_model)
        self._session_model, self._cursor = session_model, cursor
        self._retracing = False
        """Whether the cursor has walked to an op before the one that ran last."""
        self._distance = 0
        """Key presses that the walk has yet to answer."""
        self._jump: tuple[Session, int, int] | None = None
        """The step that a dump is jumping to, and the one that the slider has reached since."""
        session_model.status_changed.connect(self._stop_retracing)
        session_model.stopped.connect(self._jump_on)
        cursor.step_changed.connect(self.moved)

    @property
    def steps_behind(self) -> int:
        return max(self._session_model.status.step - self._cursor.step, 0)

    @property
    def in_past(self) -> bool:
        return bool(self.steps_behind or self._retracing or self._distance)

    @property
    def can_walk(self) -> bool:
        status = self._session_model.status
        return status.begun > 0 and (self.in_past or not status.busy)

    @property
    def last_step(self) -> int:
        """The furthest that the cursor can go."""
        session = self._session_model.session
        if session is not None and session.info.stored_steps and session.can(Command.ASK):
            return session.info.stored_steps[-1]
        return self._session_model.status.step

    def to_step(self, step: int) -> None:
        self._stop_retracing()
        session = self._session_model.session
        if session is not None and session.info.stored_steps:
            step = nearest_step(session.info.stored_steps, step, self._cursor.step)
            if self._jump is not None:
                self._jump = (*self._jump[:2], step)
                return
            if lies_ahead(session, step) and session.can(Command.RUN):
                self._jump = (session, step, step)
                self._session_model.run(RunRequest(to_step=step))
                return
            self._session_model.pull("read step", lambda session: read_step(session, step), lambda _: None)
        self._cursor.set_step(min(max(step, 0), self._session_model.status.step))
        self.moved.emit()

    def by_steps(self, distance: int) -> None:
        self.to_step(self._cursor.step + distance)

    def to_latest(self) -> None:
        self.to_step(self._session_model.status.step)

    def by_ops(self, distance: int) -> None:
        self._distance = distance = self._distance + distance
        if not distance:
            self._session_model.recording_worker.cancel("walk ops")
            return
        step, node, last_step = self._cursor.step, self._cursor.node, self._session_model.status.step
        occurrence = self._cursor.occurrence

        def walk(session: Session) -> tuple[Place | None, bool]:
            recording = session.recording
            found = walk_ops(recording, step, node.id if node else None, occurrence, distance, last_step)
            if found is None:
                return None, distance > 0
            return found, walk_ops(recording, found.step, found.node, found.occurrence, 1, last_step) is None

        self._session_model.read("walk ops", walk, lambda answer: self._arrive(*answer))

    def _jump_on(self) -> None:
        jump, self._jump = self._jump, None
        if jump is not None and jump[0] is self._session_model.session and jump[1] != jump[2]:
            self.to_step(jump[2])

    def _arrive(self, place: Place | None, is_last: bool) -> None:
        self._distance, self._retracing = 0, not is_last and (place is not None or self._retracing)
        if place is None:
            self._session_model.message.emit(f"No {'later' if is_last else 'earlier'} op was recorded.")
        else:
            self._cursor.go_to(place)
        self.moved.emit()

    def _stop_retracing(self) -> None:
        if self._retracing or self._distance:
            self._session_model.recording_worker.cancel("walk ops")
            self._retracing, self._distance = False, 0
            self.moved.emit()
