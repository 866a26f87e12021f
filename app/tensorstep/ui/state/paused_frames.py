"""The frames of the paused script, and the one that the console and the variables are about."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from PySide6.QtCore import QObject, Signal

from tensorstep.graph.model import Frame
from tensorstep.session.state import State
from tensorstep.ui.state.cursor import Cursor
from tensorstep.ui.state.session_model import SessionModel
from tensorstep.wire.events import Place, StopReason
from tensorstep.wire.launch import Capability

Json = dict[str, Any]


class PausedFrames(QObject):
    changed = Signal()
    """Another frame is chosen, or its variables may have changed."""
    noted = Signal(str)
    """What the user should know about the names at this pause."""

    def __init__(self, session_model: SessionModel, cursor: Cursor) -> None:
        super().__init__(session_model)
        self._session_model, self._cursor = session_model, cursor
        self.frames: list[Frame] = []
        """Innermost first. Empty while the script runs."""
        self.chosen = 0
        session_model.status_changed.connect(self._forget)
        session_model.stopped.connect(self._read)

    def choose(self, number: int) -> None:
        self.chosen = number
        self._cursor.line_requested.emit(self.frames[number])
        self.changed.emit()

    def ask(self, tag: str, request: str, done: Callable[[Json], object], **arguments: Any) -> None:
        frame, status = self.chosen, self._session_model.status
        self._session_model.pull(
            tag,
            lambda session: session.ask_console(request, frame=frame, **arguments),
            lambda answer: done(answer) if self.frames else None,
            lambda problem: (
                self._session_model.message.emit(problem) if status is self._session_model.status else None
            ),
        )

    def open_tensor(self, name: str, **which: Any) -> None:
        def show(answer: Json) -> None:
            self._session_model.refresh()
            self._cursor.tensor_requested.emit(Place(*answer["place"]))

        self.ask("console tensor", "show", show, name=name, **which)

    def _forget(self) -> None:
        if self.frames and self._session_model.status.state not in (State.PAUSED, State.FAILED):
            self.frames = []
            self.changed.emit()

    def _read(self) -> None:
        status = self._session_model.status
        is_inside = status.state in (State.PAUSED, State.FAILED) and status.reason is not StopReason.OPENED
        if is_inside and self._session_model.offers(Capability.CONSOLE):
            self._session_model.pull(
                "frames",
                lambda session: session.ask_console("frames"),
                lambda answer: self._take(answer) if status is self._session_model.status else None,
                lambda _: None,  # it has gone on since
            )

    def _take(self, answer: Json) -> None:
        self.frames, self.chosen = [Frame(*each) for each in answer["frames"]], 0
        if self.frames and self._session_model.status.reason is StopReason.LINE:
            self._cursor.line_requested.emit(self.frames[0])
        self.changed.emit()
        self.noted.emit(answer["note"])
