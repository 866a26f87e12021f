"""What the Watch menu does to many watchpoints at once, and to breakpoints."""

from __future__ import annotations

from pathlib import Path

from PySide6.QtCore import QObject, Signal
from PySide6.QtWidgets import QWidget

from tensorstep.queries.text import count_text
from tensorstep.session.recheck import Rechecked, recheck
from tensorstep.session.session import Session
from tensorstep.ui.state.cursor import Cursor
from tensorstep.ui.state.session_model import SessionModel
from tensorstep.ui.widgets.file_dialogs import choose_destination, choose_file
from tensorstep.watch.recommended import recommended
from tensorstep.watch.watchpoint import Watchpoint


class WatchCommands(QObject):
    """Loads, saves and rechecks watchpoints, and toggles breakpoints. GUI thread."""

    added = Signal()
    recheck_begun = Signal()
    recheck_changed = Signal()
    """A recheck has begun or ended."""

    def __init__(self, window: QWidget, session_model: SessionModel, cursor: Cursor) -> None:
        super().__init__(window)
        self._window, self._session_model, self._cursor = window, session_model, cursor
        self.rechecking = False
        self.rechecked: Rechecked | None = None
        session_model.session_changed.connect(self._forget_recheck)

    @property
    def can_recheck(self) -> bool:
        session_model = self._session_model
        return (
            session_model.ready
            and session_model.status.begun > 0
            and not session_model.status.busy
            and not self.rechecking
        )

    @property
    def can_break(self) -> bool:
        return self._cursor.node is not None and self._cursor.node.watchable

    def toggle_breakpoint(self) -> None:
        session, node = self._session_model.session, self._cursor.node
        if session is not None and node is not None:
            session.watchpoints.toggle_breakpoint(node, session.program)
            self._session_model.refresh()

    def add_recommended(self) -> None:
        if (session := self._session_model.session) is not None:
            self._session_model.file_worker.submit(
                "recommended",
                lambda: recommended(session.program, session.launch.guard, session.info.runs_user_code),
                lambda made: self._add(session, made),
            )

    def load(self) -> None:
        choose_file(self._window, "Load watchpoints", ["Watchpoint files (*.toml)"], self._load)

    def save(self) -> None:
        choose_destination(
            self._window, "Save watchpoints", "Watchpoint file", "watchpoints.toml", self._save
        )

    def recheck(self) -> None:
        if self.can_recheck:
            self.rechecking = True
            self._session_model.pull("recheck", recheck, self._end_recheck, self._recheck_failed)
            self.recheck_begun.emit()
            self.recheck_changed.emit()

    def _load(self, path: Path) -> None:
        from tensorstep.session.watchpoint_file import load_watchpoints

        if (session := self._session_model.session) is not None:
            self._session_model.file_worker.submit(
                "load watchpoints", lambda: load_watchpoints(path), lambda made: self._add(session, made)
            )

    def _save(self, path: Path) -> None:
        from tensorstep.session.watchpoint_file import save_watchpoints

        listed = list(self._session_model.session.watchpoints) if self._session_model.session else []
        self._session_model.file_worker.submit(
            f"save {path}",
            lambda: save_watchpoints(listed, path),
            lambda _: self._session_model.message.emit(
                f"Saved {count_text(len(listed), 'watchpoint')} to {path.name}."
            ),
        )

    def _add(self, session: Session, watchpoints: list[Watchpoint]) -> None:
        if session is self._session_model.session:
            count = len(session.watchpoints.add_missing(watchpoints))
            self._session_model.refresh()
            self._session_model.message.emit(
                f"Added {count_text(count, 'watchpoint')}." if count else "These watchpoints are already set."
            )
            self.added.emit()

    def _end_recheck(self, outcome: Rechecked | None) -> None:
        self.rechecking, self.rechecked = False, outcome
        self.recheck_changed.emit()

    def _forget_recheck(self) -> None:
        self._end_recheck(None)

    def _recheck_failed(self, message: str) -> None:
        self._forget_recheck()
        self._session_model.problem.emit(message)
