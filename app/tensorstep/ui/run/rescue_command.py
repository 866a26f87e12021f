"""Save rescue: ask for a folder, and have each paused rank write its rescue there."""

from __future__ import annotations

from functools import partial
from pathlib import Path

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QInputDialog, QWidget

from tensorstep.session.session import Session
from tensorstep.session.state import Command
from tensorstep.ui.state.session_model import SessionModel
from tensorstep.ui.widgets.file_dialogs import choose_folder
from tensorstep.wire.events import FindingKind
from tensorstep.wire.launch import Capability

_TITLE = "Save rescue"


def can_rescue(session: Session | None) -> bool:
    return (
        session is not None
        and session.info.can(Capability.RESCUE)
        and session.info.trains
        and session.can(Command.ASK)
        and not session.status.busy
    )


class RescueCommand:
    """It lives on the GUI thread, and waits for the target on the target worker."""

    def __init__(self, window: QWidget, session_model: SessionModel) -> None:
        self._window, self._session_model = window, session_model

    def ask(self) -> None:
        session = self._session_model.session
        if session is not None and session.attached:  # its files may be on another machine
            dialog = QInputDialog(self._window)
            dialog.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
            dialog.setWindowTitle(_TITLE)
            dialog.setLabelText("Folder on the job's machine:")
            dialog.setTextValue(session.launch.rescue or "rescue")
            dialog.textValueSelected.connect(self._save)
            dialog.open()
        else:
            choose_folder(self._window, _TITLE, self._save)

    def _save(self, folder: Path | str) -> None:
        session_model = self._session_model
        session_model.message.emit("Saving the rescue…")
        for session in session_model.group:
            if can_rescue(session):
                session_model.target_worker.submit(
                    f"rescue {session.rank} {folder}",
                    partial(_rescue, session, str(folder)),
                    session_model.message.emit,
                    session_model.problem.emit,
                )
            else:
                session_model.problem.emit(f"Rank {session.rank} is not paused, so it has saved no rescue.")


def _rescue(session: Session, folder: str) -> str:
    saved = session.call(Capability.RESCUE, folder=folder)
    session.add_finding(FindingKind.NOTICE, saved["text"])
    return f"Saved {saved['folder']}."
