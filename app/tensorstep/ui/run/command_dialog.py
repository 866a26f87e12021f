"""Type a command to watch, with its working folder, environment variables and own packages."""

from __future__ import annotations

import os
from collections.abc import Callable
from functools import partial

from PySide6.QtWidgets import QLineEdit, QPlainTextEdit, QWidget

from tensorstep.session.typed_command import read_command
from tensorstep.ui.run.launch_dialog import LaunchForm
from tensorstep.ui.widgets.basic import named
from tensorstep.ui.worker import Worker
from tensorstep.wire.launch import Launch

_VARIABLES_IN_SIGHT = 4


class CommandDialog(LaunchForm):
    def __init__(
        self, parent: QWidget, file_worker: Worker, launch: Launch, then: Callable[[Launch], object]
    ) -> None:
        super().__init__(parent, file_worker, launch, then)
        self.setWindowTitle("Open command")
        example = "torchrun --nproc-per-node 2 train.py"
        self.command = named(QLineEdit(launch.target, placeholderText=f"Such as: {example}"), "Command")
        self.variables = named(QPlainTextEdit(tabChangesFocus=True), "Environment variables")
        self.variables.setProperty("role", "field")
        self.variables.setPlainText("\n".join(f"{name}={value}" for name, value in launch.variables.items()))
        self.variables.setPlaceholderText(
            f"One on each line, such as: PATH=~/envs/train/bin{os.pathsep}$PATH"
        )
        self.variables.setFixedHeight(self.fontMetrics().lineSpacing() * _VARIABLES_IN_SIGHT + 16)
        hint = "Installed packages whose lines count as yours"
        self.packages = named(QLineEdit(" ".join(launch.packages), placeholderText=hint), "Own packages")
        self.form.addRow("Command", self.command)
        self.add_folder_row()
        self.form.addRow("Variables", self.variables)
        self.form.addRow("Own packages", self.packages)
        self.lay_out(
            "Watch any command",
            "Type it as you would in a terminal. It starts when you press Continue or Step.",
        )
        self.setMinimumWidth(760)
        self.command.setFocus()

    def reader(self) -> Callable[[str], Launch]:
        texts = self.command.text(), self.variables.toPlainText(), self.packages.text()
        return partial(read_command, self.launch, *texts)
