"""Bring back the window's layout, and each target's watchpoints and launch settings."""

from __future__ import annotations

import os
from dataclasses import replace
from functools import partial
from typing import Any

from PySide6.QtCore import QObject
from PySide6.QtWidgets import QMainWindow

from tensorstep.errors import TensorstepError
from tensorstep.queries.text import count_text
from tensorstep.session.session import Session
from tensorstep.session.state import State
from tensorstep.ui.state.session_model import SessionModel
from tensorstep.ui.state.settings import Settings
from tensorstep.ui.window.docks import Docks
from tensorstep.ui.window.full_screen import FullScreen
from tensorstep.watch.watchpoint import Watchpoint
from tensorstep.wire.launch import Capability, Launch, provider_text

_KINDS = {"inputs": str, "dims": dict, "threads": int, "provider": str, "typed": dict, "text": str}


class SavedLayout(QObject):
    """Restores the window's size and docks from the settings, and stores them again. GUI thread."""

    def __init__(
        self, window: QMainWindow, docks: Docks, full_screen: FullScreen, settings: Settings
    ) -> None:
        super().__init__(window)
        self._window, self._docks, self._full_screen, self._settings = window, docks, full_screen, settings
        window.restoreGeometry(settings.get_bytes("geometry"))
        docks.take_layout(settings.get_bytes("layout"))
        full_screen.beginning.connect(self.save)

    def save(self) -> None:
        if not self._full_screen.on:
            self._settings.set_bytes("geometry", self._window.saveGeometry())
            self._settings.set_bytes("layout", self._docks.layout)


class SavedTargetState(QObject):
    """Restores each target's watchpoints and launch settings, and stores changes to them. GUI thread.

    It waits until the target has opened, so that nothing stored can keep it from opening.
    """

    def __init__(self, session_model: SessionModel, settings: Settings) -> None:
        super().__init__(session_model)
        self._session_model, self._settings = session_model, settings
        self._session: Session | None = None
        """The one whose saved state has been brought back, and so may be overwritten."""
        self._kept: list[Watchpoint] = []
        session_model.status_changed.connect(self._recall)
        session_model.launch_changed.connect(self._keep_launch)
        for signal in (
            session_model.watchpoints_changed,
            session_model.session_changed,
            session_model.shutting_down,
        ):
            signal.connect(self._keep_watchpoints)

    def _recall(self) -> None:
        session, state = self._session_model.session, self._session_model.status.state
        if session is self._session:
            return
        self._session = None
        # A recording holds its own watchpoints, and a job that was attached to is not a file to come back to.
        if session is None or session.attached or state in (State.OPENING, State.REFUSED, State.RECORDED):
            return
        self._session = session
        stored = self._settings.of_target(session.launch.identity)
        self._recall_watchpoints(session, stored.get("watchpoints"))
        if _choices(session.launch):
            self._keep_launch()
        elif session.info.can(Capability.SET_INPUTS) and (choices := _checked(stored.get("launch"))):
            self._session_model.pull("last launch", partial(_apply, choices), self._applied)

    def _recall_watchpoints(self, session: Session, text: object) -> None:
        self._kept = []
        if isinstance(text, str) and text:
            from tensorstep.session.watchpoint_file import read_watchpoints

            try:
                self._kept = read_watchpoints(text.encode(errors="replace"), "settings.ini")
            except TensorstepError as error:
                self._session_model.message.emit(f"Last time's watchpoints were left out. {error}")
        if added := session.watchpoints.add_missing(self._kept):
            self._session_model.message.emit(
                f"Brought back {count_text(len(added), 'watchpoint')} from last time."
            )

    def _keep_watchpoints(self) -> None:
        if self._session is None:
            return
        listed = [replace(each, id=0) for each in self._session.watchpoints]
        if listed != self._kept:
            from tensorstep.session.watchpoint_file import watchpoints_text

            self._kept = listed
            try:
                text = watchpoints_text(listed) if listed else ""
            except TensorstepError as error:
                self._session_model.message.emit(f"These watchpoints will not come back next time. {error}")
            else:
                self._settings.note_for_target(self._session.launch.identity, watchpoints=text)

    def _keep_launch(self) -> None:
        if self._session is not None and self._session.info.can(Capability.SET_INPUTS):
            self._settings.note_for_target(
                self._session.launch.identity, launch=_choices(self._session.launch)
            )

    def _applied(self, problems: list[str]) -> None:
        assert self._session is not None
        self._session_model.message.emit(
            " ".join(problems) or f"As last time: {_described(self._session.launch)}."
        )


def _choices(launch: Launch) -> dict[str, Any]:
    inputs = launch.inputs and os.path.abspath(launch.inputs)
    choices = {name: getattr(launch, name) for name in _KINDS} | {"inputs": inputs}
    return {name: value for name, value in choices.items() if value}


def _checked(stored: object) -> dict[str, Any]:
    given = stored if isinstance(stored, dict) else {}
    choices = {name: given[name] for name, kind in _KINDS.items() if type(given.get(name)) is kind}
    parts = [
        (each, kind)
        for name, kind in (("dims", int), ("typed", str))
        for each in choices.get(name, {}).values()
    ]
    return choices if all(type(each) is kind for each, kind in parts) else {}


def _apply(choices: dict[str, Any], session: Session) -> list[str]:
    """Returns what the target said of those that it did not take. Inputs go last, as each call replaces them."""
    problems = []
    for names in (["threads"], ["provider"], ["inputs", "dims", "typed", "text"]):
        if part := {name: choices[name] for name in names if name in choices}:
            try:
                session.set_inputs(**part)
            except TensorstepError as error:
                problems.append(f"Left out last time's {names[0]}. {error}")
    return problems


def _described(launch: Launch) -> str:
    parts = [
        launch.inputs and os.path.basename(launch.inputs),
        *(f"{name} = {size:,}" for name, size in launch.dims.items()),
        launch.text and "the text",
        *launch.typed,
        launch.threads and count_text(launch.threads, "thread"),
        launch.provider and provider_text(launch.provider),
    ]
    return ", ".join(str(each) for each in parts if each)
