"""Choose a model's inputs: a file, typed values or text, and the sizes in which the rest is made up."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any

from PySide6.QtCore import Qt
from PySide6.QtWidgets import (
    QComboBox,
    QDialog,
    QDialogButtonBox,
    QFormLayout,
    QHBoxLayout,
    QLineEdit,
    QPushButton,
    QRadioButton,
    QScrollArea,
    QSpinBox,
    QWidget,
)

from tensorstep.errors import TensorstepError
from tensorstep.graph.model import shape_text
from tensorstep.session.session import Session
from tensorstep.session.state import State
from tensorstep.ui.state.session_model import SessionModel
from tensorstep.ui.widgets.basic import label, named, shortened, stack
from tensorstep.ui.widgets.file_dialogs import choose_file, choose_folder
from tensorstep.wire.launch import Capability, provider_text, read_typed

_INPUTS_LISTED = 8


class InputsDialog(QDialog):
    def __init__(
        self, parent: QWidget, session_model: SessionModel, session: Session, then: Callable[[], object]
    ) -> None:
        super().__init__(parent)
        self.setWindowTitle("Model inputs")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.setMinimumWidth(520)
        self._session_model, self._session, self._then = session_model, session, then
        self.made_up = QRadioButton("&Make up inputs (seeded; valid indices, masks of ones)")
        self.from_file = QRadioButton("&Read them from .npz, .npy or a test_data_set folder")
        (self.from_file if session.launch.inputs else self.made_up).setChecked(True)
        self.path = named(QLineEdit(session.launch.inputs or ""), "Inputs file")
        self.path.textEdited.connect(lambda: self.from_file.setChecked(True))
        self.sizes: dict[str, QSpinBox] = {}
        self.text = named(
            QLineEdit(session.launch.text or "", placeholderText="For the model's tokenizer"), "Text"
        )
        typed = "; ".join(f"{name}={values}" for name, values in session.launch.typed.items())
        self.typed = named(
            QLineEdit(typed, placeholderText="Such as input_ids=1, 2, 3; scale=0.5"), "Typed inputs"
        )
        self.provider = named(QComboBox(), "Execution provider")
        session_model.pull("providers", lambda session: session.call("providers"), self._list_providers)
        self.problem = label(role="error", wrap=True)
        self.buttons = QDialogButtonBox(
            QDialogButtonBox.StandardButton.Ok | QDialogButtonBox.StandardButton.Cancel
        )
        self.buttons.accepted.connect(self._apply)
        self.buttons.rejected.connect(self.reject)
        self.finished.connect(lambda: session_model.target_worker.cancel("inputs"))
        self.finished.connect(lambda: session_model.target_worker.cancel("providers"))
        parts = (
            label(self._listing(), "muted"),
            self.made_up,
            self._dimensions(),
            self.from_file,
            self._browser(),
            self._provider_row(),
        )
        stack(self, *parts, self.problem, self.buttons, margin=14, spacing=8)

    def _listing(self) -> str:
        specs = [
            node.outputs[0] for node in self._session.program.nodes if node.kind == "input" and not node.graph
        ]
        lines = [
            shortened(f"{spec.name}: {spec.dtype} [{shape_text(spec.shape)}]", 80)
            for spec in specs[:_INPUTS_LISTED]
        ]
        return "\n".join(lines + [f"and {len(specs) - len(lines)} more"] * (len(specs) > len(lines)))

    def _dimensions(self) -> QWidget:
        box = QWidget()
        form = QFormLayout(box)
        form.setContentsMargins(22, 0, 0, 0)
        for name, size in (self._session.info.symbols | self._session.launch.dims).items():
            self.sizes[name] = named(QSpinBox(minimum=0, maximum=2**31 - 1), name)
            self.sizes[name].setValue(size)
            form.addRow(label(shortened(name, 40)), self.sizes[name])
        box.setEnabled(self.made_up.isChecked())
        self.made_up.toggled.connect(box.setEnabled)
        if len(self.sizes) <= _INPUTS_LISTED:
            return box
        scroller = QScrollArea(widgetResizable=True)
        scroller.setWidget(box)
        return scroller

    def _browser(self) -> QWidget:
        box = QWidget()
        row = QHBoxLayout(box)
        row.setContentsMargins(22, 0, 0, 0)
        file, folder = QPushButton("File…", autoDefault=False), QPushButton("Folder…", autoDefault=False)
        file.clicked.connect(
            lambda: choose_file(self, "Inputs", ["NumPy files (*.npz *.npy)"], self._take_path)
        )
        folder.clicked.connect(lambda: choose_folder(self, "Inputs", self._take_path))
        for part in (self.path, file, folder):
            row.addWidget(part)
        return box

    def _provider_row(self) -> QWidget:
        box = QWidget()
        form = QFormLayout(box)
        form.setContentsMargins(0, 6, 0, 0)
        form.addRow("&Text", self.text)
        form.setRowVisible(self.text, self._session.info.can(Capability.TAKE_TEXT))
        form.addRow("T&yped values", self.typed)
        form.addRow("Execution &provider", self.provider)
        return box

    def _list_providers(self, answer: dict[str, Any]) -> None:
        for name in answer["installed"]:
            self.provider.addItem(provider_text(name), name)
        self.provider.setCurrentIndex(self.provider.findData(answer["chosen"]))

    def _take_path(self, path: Path) -> None:
        self.path.setText(str(path))
        self.from_file.setChecked(True)

    def _apply(self) -> None:
        inputs = self.path.text().strip().strip("\"'") if self.from_file.isChecked() else None
        dims = {} if self.from_file.isChecked() else {name: box.value() for name, box in self.sizes.items()}
        if inputs == "":
            self.problem.setText("Choose the file that holds the inputs.")
            return

        try:
            typed = read_typed(filter(str.strip, self.typed.text().split(";")), "Typed values")
        except TensorstepError as error:
            self.problem.setText(str(error))
            return
        if typed or self.text.text():  # they bring their own sizes
            dims = {name: size for name, size in dims.items() if size != self._session.info.symbols.get(name)}
        provider = self.provider.currentData() or self._session.launch.provider
        choices = {"inputs": inputs, "dims": dims, "typed": typed, "text": self.text.text() or None}

        def applied(_: object) -> None:
            self._session_model.launch_changed.emit()
            if self._session.status.state is State.FAILED:  # a failed run cannot go on
                self._session_model.restart()
            self.accept()
            self._then()

        self._session_model.pull(
            "inputs",
            lambda session: session.set_inputs(provider=provider, **choices),
            applied,
            self.problem.setText,
        )
