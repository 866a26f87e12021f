"""Open a script or a command by way of its dialog, and remember what was chosen for it."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import Any

from PySide6.QtCore import QObject
from PySide6.QtWidgets import QWidget

from tensorstep.session.state import State
from tensorstep.ui.run.command_dialog import CommandDialog
from tensorstep.ui.run.launch_dialog import LaunchDialog
from tensorstep.ui.state.session_model import SessionModel
from tensorstep.ui.state.settings import Settings
from tensorstep.wire.events import StopReason
from tensorstep.wire.launch import Launch

_SCRIPTS_KEPT = 30


class ScriptCommands(QObject):
    def __init__(
        self,
        window: QWidget,
        session_model: SessionModel,
        settings: Settings,
        after_asking: Callable[[Callable[[], object]], None],
    ) -> None:
        super().__init__(window)
        self._window, self._session_model = window, session_model
        self._settings, self._after_asking = settings, after_asking
        self._chosen: Launch | None = None
        session_model.stopped.connect(self._opened)

    @property
    def can_relaunch(self) -> bool:
        session = self._session_model.session
        return session is not None and session.launch.is_users_code and not session.attached

    def open(self, path: str) -> None:
        path = os.path.abspath(path)
        match self._settings.get("scripts", dict[str, Any]()).get(path):
            case [str(python), list(arguments), str(folder)]:
                self._ask(Launch(path, python=python, arguments=[*map(str, arguments)], folder=folder))
            case _:
                self._ask(Launch(path, python=self._settings.get("python", ""), folder=os.path.dirname(path)))

    def open_command(self, launch: Launch | None = None) -> None:
        """Without one, the dialog begins with the latest."""
        launch = launch or next(iter(self._settings.commands), Launch(""))
        CommandDialog(self._window, self._session_model.file_worker, launch, self._leave_for).open()

    def relaunch(self) -> None:
        if (launch := self._session_model.launch) is not None:
            (self.open_command if launch.command else self._ask)(launch)

    def _ask(self, launch: Launch, problem: str = "") -> None:
        LaunchDialog(self._window, self._session_model.file_worker, launch, self._leave_for, problem).open()

    def _leave_for(self, launch: Launch) -> None:
        self._after_asking(lambda: self._start(launch))

    def _start(self, launch: Launch) -> None:
        session, self._chosen = self._session_model.session, launch
        same = session is not None and session.launch.identity == launch.identity
        self._session_model.open(launch, session.watchpoints if session and same else ())

    def _opened(self) -> None:
        session, status = self._session_model.session, self._session_model.status
        chosen, self._chosen = self._chosen, None
        if session is None or not self.can_relaunch:
            return
        launch = session.launch
        if launch.command:
            if status.reason is StopReason.OPENED:
                self._settings.remember_command(launch)
        elif status.state is State.REFUSED and chosen is launch:
            self._ask(launch, status.message)
        elif status.reason is StopReason.OPENED:
            path, scripts = os.path.abspath(launch.target), self._settings.get("scripts", dict[str, Any]())
            scripts.pop(path, None)
            scripts[path] = [launch.python or "", launch.arguments, launch.folder or os.getcwd()]
            self._settings.set("scripts", dict(list(scripts.items())[-_SCRIPTS_KEPT:]))
            self._settings.set("python", launch.python or "")
