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
from tensorstep.system.subprocesses import FROZEN
from tensorstep.ui.widgets.basic import ElidedLabel, label, named, shortened, split_words, stack
from tensorstep.ui.widgets.file_dialogs import choose_file, choose_folder
from tensorstep.ui.worker import Worker
from tensorstep.wire.launch import Launch

_DEFAULT_PYTHON = "The Python on PATH" if FROZEN else "Tensorstep's own Python"
_join_words = subprocess.list2cmdline if sys.platform == "win32" else shlex.join


class LaunchDialog(QDialog):
    def __init__(
        self,
        parent: QWidget,
        file_worker: Worker,
        launch: Launch,
        then: Callable[[Launch], object],
        problem: str = "",
    ) -> None:
        super().__init__(parent)
        self.setWindowTitle("Launch script")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.setMinimumWidth(600)
        self._chores, self._launch, self._then = file_worker, launch, then
        self.python = named(QLineEdit(launch.python or "", placeholderText=_DEFAULT_PYTHON), "Interpreter")
        self.arguments = named(QLineEdit(_join_words(launch.arguments), placeholderText="None"), "Arguments")
        self.folder = named(QLineEdit(launch.folder or os.getcwd()), "Working folder")
        self.problem = label(shortened(problem), "error", wrap=True)
        title, fields = ElidedLabel("heading"), QWidget()
        title.setText(os.path.basename(launch.target))
        form = QFormLayout(fields)
        form.setContentsMargins(0, 4, 0, 0)
        form.addRow("Interpreter", _beside(self.python, self._browse_python))
        form.addRow("Arguments", self.arguments)
        form.addRow("Working folder", _beside(self.folder, self._browse_folder))
        buttons = QDialogButtonBox(QDialogButtonBox.StandardButton.Cancel)
        buttons.addButton("Open", QDialogButtonBox.ButtonRole.AcceptRole).setDefault(True)
        buttons.accepted.connect(self._apply)
        buttons.rejected.connect(self.reject)
        self.finished.connect(lambda: file_worker.cancel("launch"))
        about = label(
            "Choose the Python that you run it with. Tensorstep need not be installed there.", "muted"
        )
        stack(self, title, about, fields, self.problem, buttons, margin=14, spacing=8)

    def _browse_python(self) -> None:
        choose_file(self, "Interpreter", [], lambda path: self.python.setText(str(path)), keep_links=True)

    def _browse_folder(self) -> None:
        choose_folder(self, "Working folder", lambda path: self.folder.setText(str(path)))

    def _apply(self) -> None:
        python, folder = (each.text().strip().strip("\"'") for each in (self.python, self.folder))
        launch, arguments = self._launch, self.arguments.text()

        def checked() -> Launch:
            where = os.path.abspath(os.path.expanduser(folder))
            if not os.path.isdir(where):
                raise TensorstepError(f"{folder} is not a folder.")
            return replace(
                launch,
                target=os.path.abspath(launch.target),
                python=chosen_interpreter(python or None),
                arguments=split_words(arguments),
                folder=where,
            )

        def go(chosen: Launch) -> None:
            self.accept()
            self._then(chosen)

        self._chores.submit("launch", checked, go, lambda text: self.problem.setText(shortened(text)))


def _beside(field: QLineEdit, browse: Callable[[], None]) -> QHBoxLayout:
    row, button = QHBoxLayout(), QPushButton("Browse…", autoDefault=False)
    button.clicked.connect(browse)
    row.addWidget(field)
    row.addWidget(button)
    return row
