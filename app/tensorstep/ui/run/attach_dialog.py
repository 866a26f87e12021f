"""File > Attach: wait for a job, here or on another machine, to call the window."""

from __future__ import annotations

import threading

from PySide6.QtCore import Qt, Signal, Slot
from PySide6.QtGui import QFontDatabase, QGuiApplication
from PySide6.QtWidgets import QDialog, QDialogButtonBox, QHBoxLayout, QLineEdit, QPushButton, QWidget

from tensorstep.errors import TensorstepError
from tensorstep.ranks.attach import Listener
from tensorstep.ui.state.session_model import SessionModel
from tensorstep.ui.widgets.basic import label, named, shortened, stack
from tensorstep.wire.channel import LOOPBACK, SECRET_VARIABLE


def wait_for_job(window: QWidget, session_model: SessionModel, budget: int) -> None:
    try:
        AttachDialog(window, session_model, budget).open()
    except TensorstepError as error:
        session_model.problem.emit(str(error))


class AttachDialog(QDialog):
    _called = Signal()

    def __init__(self, parent: QWidget, session_model: SessionModel, budget: int) -> None:
        self._listener = listener = Listener(lambda: self._tell_of_call(), budget)
        self._open = threading.Event()
        super().__init__(parent)
        self.setWindowTitle("Attach to a job")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.setMinimumWidth(760)
        self._session_model = session_model
        self.lines: dict[str, QLineEdit] = {}
        self.state, self.problem = label("Waiting for a job…", "heading"), label(role="error", wrap=True)
        self.buttons = QDialogButtonBox(QDialogButtonBox.StandardButton.Cancel)
        self.buttons.rejected.connect(self.reject)
        self._enough = self.buttons.addButton("Open these ranks", QDialogButtonBox.ButtonRole.AcceptRole)
        self._enough.clicked.connect(self._hand_over)
        self._enough.hide()
        attach = f"tensorstep attach train.py --port {listener.port}"
        parts = (
            label("1. If the job is on another machine, log in there with a tunnel back to this one:"),
            self._line("Tunnel", f"ssh -R {listener.port}:{LOOPBACK}:{listener.port} SERVER"),
            label("2. In the job's shell, set the secret:"),
            self._line("Secret", f"export {SECRET_VARIABLE}={listener.secret}"),
            label("3. Start the job, alone or with several ranks:"),
            self._line("Command", attach),
            self._line("Command for ranks", f"torchrun --nproc-per-node 2 -m {attach}"),
            label(f"The window listens on {LOOPBACK} only. If it goes away, the job runs on.", "muted"),
        )
        stack(self, *parts, self.state, self.problem, self.buttons, margin=14, spacing=8)
        self.problem.hide()
        self._called.connect(self._show_callers, Qt.ConnectionType.QueuedConnection)
        self.finished.connect(self._stop_listening)
        session_model.shutting_down.connect(self._stop_listening)
        self._open.set()

    def _line(self, name: str, text: str) -> QWidget:
        self.lines[name] = field = named(QLineEdit(text, readOnly=True, cursorPosition=0), name)
        field.setFont(QFontDatabase.systemFont(QFontDatabase.SystemFont.FixedFont))
        copy = named(QPushButton("Copy", autoDefault=False), f"Copy the {name.lower()}")
        copy.clicked.connect(lambda: QGuiApplication.clipboard().setText(text))
        box = QWidget()
        row = QHBoxLayout(box)
        row.setContentsMargins(16, 0, 0, 0)
        row.addWidget(field)
        row.addWidget(copy)
        return box

    def _tell_of_call(self) -> None:
        if self._open.is_set():
            self._called.emit()

    @Slot()
    def _show_callers(self) -> None:
        listener = self._listener
        here, expected = len(listener.sessions), listener.expected
        self.problem.setText(shortened(listener.refusal, 300))
        self.problem.setVisible(bool(listener.refusal))
        if here >= expected:
            self._hand_over()
        elif here:
            self.state.setText(f"{here:,} of {expected:,} ranks are here…")
            self._enough.show()

    def _hand_over(self) -> None:
        if self._open.is_set():
            self._session_model.adopt_group(self._listener.take())
            self.accept()

    @Slot()
    def _stop_listening(self) -> None:
        if self._open.is_set():
            self._open.clear()
            self._session_model.close_in_background(self._listener.close)
