"""Choose how a script is run: its interpreter, its arguments and its working folder."""

from __future__ import annotations

import os
import shlex
import subprocess
import sys
from collections.abc import Callable
from dataclasses import replace

from PySide6.QtCore import Qt
from PySide6.QtWidgets import (
    QDialog,
    QDialogButtonBox,
    QFormLayout,
    QHBoxLayout,
    QLineEdit,
    QPushButton,
    QWidget,
)

from tensorstep.errors import TensorstepError
from tensorstep.session.interpreter import chosen_interpreter
from tensorstep.system.subprocesses import FROZEN, split_words
from tensorstep.ui.widgets.basic import ElidedLabel, label, named, shortened, stack
from tensorstep.ui.widgets.file_dialogs import choose_file, choose_folder
from tensorstep.ui.worker import Worker
from tensorstep.wire.launch import Launch, is_notebook

_DEFAULT_PYTHON = "The Python on PATH" if FROZEN else "Tensorstep's own Python"
_join_words = subprocess.list2cmdline if sys.platform == "win32" else shlex.join


class LaunchForm(QDialog):
    """What the dialogs for a script and for a command share. It stays open until what was typed can be used."""

    def __init__(
        self, parent: QWidget, file_worker: Worker, launch: Launch, then: Callable[[Launch], object]
    ) -> None:
        super().__init__(parent)
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.setMinimumWidth(600)
        self._file_worker, self.launch, self._then = file_worker, launch, then
        self.folder = named(QLineEdit(launch.folder or os.getcwd()), "Working folder")
        self.problem = label(role="error", wrap=True)
        self._fields = QWidget()
        self.form = QFormLayout(self._fields)
        self.form.setContentsMargins(0, 4, 0, 0)
        self.finished.connect(lambda: file_worker.cancel("launch"))

    def reader(self) -> Callable[[str], Launch]:
        """Takes what is typed now. It is called off the GUI thread, with the working folder."""
        raise NotImplementedError

    def add_folder_row(self) -> None:
        self.form.addRow("Working folder", _beside(self.folder, self._browse_folder))

    def lay_out(self, heading: str, about: str) -> None:
        title, buttons = ElidedLabel("heading"), QDialogButtonBox(QDialogButtonBox.StandardButton.Cancel)
        title.setText(heading)
        buttons.addButton("Open", QDialogButtonBox.ButtonRole.AcceptRole).setDefault(True)
        buttons.accepted.connect(self._apply)
        buttons.rejected.connect(self.reject)
        stack(self, title, label(about, "muted"), self._fields, self.problem, buttons, margin=14, spacing=8)

    def _browse_folder(self) -> None:
        choose_folder(self, "Working folder", lambda path: self.folder.setText(str(path)))

    def _apply(self) -> None:
        folder, read = _path_in(self.folder), self.reader()

        def checked() -> Launch:
            where = os.path.abspath(os.path.expanduser(folder))
            if not os.path.isdir(where):
                raise TensorstepError(f"{folder} is not a folder.")
            return read(where)

        def go(chosen: Launch) -> None:
            self.accept()
            self._then(chosen)

        self._file_worker.submit("launch", checked, go, lambda text: self.problem.setText(shortened(text)))


class LaunchDialog(LaunchForm):
    def __init__(
        self,
        parent: QWidget,
        file_worker: Worker,
        launch: Launch,
        then: Callable[[Launch], object],
        problem: str = "",
    ) -> None:
        super().__init__(parent, file_worker, launch, then)
        self.setWindowTitle("Launch script")
        self.python = named(QLineEdit(launch.python or "", placeholderText=_DEFAULT_PYTHON), "Interpreter")
        self.arguments = named(QLineEdit(_join_words(launch.arguments), placeholderText="None"), "Arguments")
        self.problem.setText(shortened(problem))
        self.form.addRow("Interpreter", _beside(self.python, self._browse_python))
        self.form.addRow("Arguments", self.arguments)
        if not is_notebook(launch.target):  # which runs in its own folder
            self.add_folder_row()
        self.lay_out(
            launch.name, "Choose the Python that you run it with. Tensorstep need not be installed there."
        )

    def reader(self) -> Callable[[str], Launch]:
        launch, python, arguments = self.launch, _path_in(self.python), self.arguments.text()
        return lambda folder: replace(
            launch,
            target=os.path.abspath(launch.target),
            python=chosen_interpreter(python or None),
            arguments=split_words(arguments),
            folder=folder,
        )

    def _browse_python(self) -> None:
        choose_file(self, "Interpreter", [], lambda path: self.python.setText(str(path)), keep_links=True)


def _path_in(field: QLineEdit) -> str:
    return field.text().strip().strip("\"'")


def _beside(field: QLineEdit, browse: Callable[[], None]) -> QHBoxLayout:
    row, button = QHBoxLayout(), QPushButton("Browse…", autoDefault=False)
    button.clicked.connect(browse)
    row.addWidget(field)
    row.addWidget(button)
    return row
