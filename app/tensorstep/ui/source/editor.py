"""Open a line in the user's editor. A desktop's plain "open" is never used, as it may run a `.py` file."""

from __future__ import annotations

import os
import re
import subprocess
import sys

from PySide6.QtCore import QObject, QProcess, Qt
from PySide6.QtWidgets import QInputDialog, QWidget

from tensorstep.errors import TensorstepError
from tensorstep.graph.model import Frame
from tensorstep.system.subprocesses import split_words
from tensorstep.ui.state.session_model import SessionModel
from tensorstep.ui.state.settings import Settings

_HOW = "{file} and {line} are filled in, as in:  code --goto {file}:{line}\nLeave it empty for the desktop's text editor."


class Editor(QObject):
    def __init__(self, window: QWidget, session_model: SessionModel, settings: Settings) -> None:
        super().__init__(window)
        self._window, self._session_model, self._settings = window, session_model, settings

    def open(self, frame: Frame) -> None:
        template = self._settings.get("editor", "")
        self._session_model.file_worker.submit("editor", lambda: _start(template, frame))

    def choose(self) -> None:
        dialog = QInputDialog(self._window)
        dialog.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        dialog.setWindowTitle("Editor command")
        dialog.setLabelText(_HOW)
        dialog.setTextValue(self._settings.get("editor", ""))
        dialog.textValueSelected.connect(lambda text: self._settings.set("editor", text.strip()))
        dialog.open()


def _start(template: str, frame: Frame) -> None:
    values = {"{file}": os.path.abspath(frame.file), "{line}": str(frame.line)}
    if not os.path.isfile(frame.file):
        raise TensorstepError(f"{frame.file} is not on this machine.")
    # Words are split first and no shell is involved, so a file's name stays one argument.
    words = split_words(template) or _text_editor()
    words += [] if "{file}" in template else ["{file}"]
    program, *arguments = (re.sub(r"\{file\}|\{line\}", lambda name: values[name[0]], word) for word in words)
    if "{file}" in words[0] or not QProcess.startDetached(program, arguments)[0]:
        raise TensorstepError(
            f"Cannot start {words[0]} as an editor: name yours under File > Editor command."
        )


def _text_editor() -> list[str]:
    """What the desktop opens plain text with."""
    if sys.platform == "win32":
        return ["notepad.exe"]
    if sys.platform == "darwin":
        return ["open", "-t"]
    try:
        query = ["xdg-mime", "query", "default", "text/plain"]
        entry = subprocess.run(query, capture_output=True, text=True, timeout=5, check=True).stdout.strip()
    except (OSError, subprocess.SubprocessError):
        entry = ""
    if not entry:
        raise TensorstepError("This desktop names no text editor: name yours under File > Editor command.")
    return ["gtk-launch", entry]
