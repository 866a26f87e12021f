"""Dialogs with text to paste into a bug report: the versions, and an unexpected error."""

from __future__ import annotations

import platform
from importlib import metadata

from PySide6 import __version__ as pyside_version
from PySide6.QtCore import Qt, qVersion
from PySide6.QtGui import QGuiApplication
from PySide6.QtWidgets import QDialog, QDialogButtonBox, QLabel, QPlainTextEdit, QWidget

from tensorstep import __version__
from tensorstep.system.log import log_path
from tensorstep.ui.state.settings import settings_path
from tensorstep.ui.widgets.basic import code_view, label, stack
from tensorstep.ui.worker import Worker

_LIBRARIES = ("numpy", "onnx", "onnxruntime", "onnxruntime-gpu", "protobuf", "pygraphviz", "pyqtgraph")
_FAULTS_LISTED = 20


class _ReportDialog(QDialog):
    def __init__(self, parent: QWidget, title: str, subject: str, *lines: QLabel) -> None:
        super().__init__(parent)
        self.setWindowTitle(title)
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.text = code_view(subject.capitalize())
        buttons = QDialogButtonBox(QDialogButtonBox.StandardButton.Close)
        self.copy = buttons.addButton(f"Cop&y {subject}", QDialogButtonBox.ButtonRole.ActionRole)
        self.copy.clicked.connect(self._copy)
        buttons.rejected.connect(self.reject)
        stack(self, *lines, self.text, buttons, margin=14, spacing=8)
        buttons.button(QDialogButtonBox.StandardButton.Close).setFocus()

    def _copy(self) -> None:
        QGuiApplication.clipboard().setText(self.text.toPlainText())


class AboutDialog(_ReportDialog):
    def __init__(self, parent: QWidget, file_worker: Worker) -> None:
        about = label("A debugger for neural networks. Free under the Apache License 2.0.", "muted")
        super().__init__(parent, "About Tensorstep", "versions", label("Tensorstep", "title"), about)
        self.resize(620, 440)
        file_worker.submit("versions", _versions, self.text.setPlainText)
        self.finished.connect(lambda: file_worker.cancel("versions"))


class ErrorDialog(_ReportDialog):
    def __init__(self, parent: QWidget, headline: str, logged: bool) -> None:
        where = f"They are also in {log_path()}" if logged else f"They could not be written to {log_path()}"
        advice = f"You can go on, but save the run if it matters. Please report the details below. {where}"
        lines = (
            label("Tensorstep ran into an error of its own", "heading"),
            label(headline, "error", wrap=True),
            label(advice, "muted", wrap=True),
        )
        super().__init__(parent, "Unexpected error", "details", *lines)
        self.text.setLineWrapMode(QPlainTextEdit.LineWrapMode.NoWrap)
        self.resize(760, 440)
        self._listed: list[str] = []

    def add(self, details: str) -> None:
        if len(self._listed) < _FAULTS_LISTED:
            self._listed.append(details)
            self.text.setPlainText("\n".join(self._listed))


def _versions() -> str:
    installed = {name: each.version for name in _LIBRARIES for each in metadata.distributions(name=name)}
    rows = {
        "Tensorstep": __version__,
        "Python": platform.python_version(),
        "Qt": f"{qVersion()} (PySide {pyside_version})",
        **installed,
        "System": platform.platform(),
        "Settings": settings_path(),
        "Log": log_path(),
    }
    return "\n".join(f"{name:<{max(map(len, rows))}}  {value}" for name, value in rows.items())
