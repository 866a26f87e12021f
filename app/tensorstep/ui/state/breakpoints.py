"""The line breakpoints of the open script, which come back the next time."""

from __future__ import annotations

from functools import partial
from typing import Any

from PySide6.QtCore import QObject, Signal

from tensorstep.session.breakpoints import line_with_code
from tensorstep.session.state import State
from tensorstep.ui.state.session_model import SessionModel
from tensorstep.ui.state.settings import Settings
from tensorstep.wire.launch import Capability


class Breakpoints(QObject):
    changed = Signal()

    def __init__(self, session_model: SessionModel, settings: Settings) -> None:
        super().__init__(session_model)
        self._session_model, self._settings = session_model, settings
        self.conditions: dict[tuple[str, int], str] = {}
        """By file and line. An empty one always pauses."""
        self._told: set[int] = set()
        session_model.session_changed.connect(self._recall)
        for signal in (session_model.status_changed, session_model.ranks_changed):
            signal.connect(self._tell_new_sessions)

    @property
    def available(self) -> bool:
        return self._session_model.offers(Capability.CONSOLE)

    def in_file(self, file: str) -> dict[int, str]:
        return {line: condition for (name, line), condition in self.conditions.items() if name == file}

    def toggle(self, file: str, line: int) -> None:
        if self.conditions.pop((file, line), None) is None:
            self.set(file, line, "")
        else:
            self._store()

    def set(self, file: str, line: int, condition: str) -> None:
        def place(found: int) -> None:
            self.conditions[file, found] = condition
            self._store()

        self._session_model.file_worker.submit(
            f"breakpoint {line}", partial(line_with_code, file, line), place
        )

    def clear(self) -> None:
        self.conditions = {}
        self._store()

    @property
    def _listed(self) -> list[list[Any]]:
        return [[*place, condition] for place, condition in self.conditions.items()]

    def _recall(self) -> None:
        launch = self._session_model.launch
        stored = self._settings.of_target(launch.identity).get("breakpoints") if launch else None
        sound = (
            (each for each in stored if isinstance(each, list) and [*map(type, each)] == [str, int, str])
            if isinstance(stored, list)
            else ()
        )
        self.conditions, self._told = {(file, line): condition for file, line, condition in sound}, set()
        self.changed.emit()

    def _store(self) -> None:
        if (launch := self._session_model.launch) is not None:
            self._settings.note_for_target(launch.identity, breakpoints=self._listed)
            self._session_model.group.set_breakpoints(self._listed)
        self.changed.emit()

    def _tell_new_sessions(self) -> None:
        group = self._session_model.group
        opened = {id(each) for each in group if each.status.state is not State.OPENING}
        if self.available and not opened <= self._told:
            self._told = opened
            group.set_breakpoints(self._listed)
