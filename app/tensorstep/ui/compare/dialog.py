"""Choose what to compare, on which inputs, and how closely."""

from __future__ import annotations

import math
import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from PySide6.QtCore import Qt
from PySide6.QtWidgets import (
    QButtonGroup,
    QComboBox,
    QDialog,
    QDialogButtonBox,
    QFormLayout,
    QLineEdit,
    QPushButton,
    QRadioButton,
    QWidget,
)

from tensorstep.analysis.compare.comparer import Request
from tensorstep.analysis.compare.models import LEVELS
from tensorstep.errors import TensorstepError
from tensorstep.recording.schema import SUFFIX
from tensorstep.session.interpreter import with_script_options
from tensorstep.ui.widgets.basic import ElidedLabel, label, named, row_of, shortened, stack
from tensorstep.ui.widgets.file_dialogs import choose_file, choose_folder
from tensorstep.wire.launch import is_script, read_dims

_TARGETS = f"Models, recordings and scripts (*.onnx *{SUFFIX} *.py)"


class CompareDialog(QDialog):
    def __init__(
        self, parent: QWidget, request: Request, symbols: dict[str, int], then: Callable[[Request], object]
    ) -> None:
        """`request` fills the fields, and `symbols` are the sizes that its A has unless others are given."""
        super().__init__(parent)
        self.setWindowTitle("Compare")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.setMinimumWidth(640)
        self._launch, self._then = request.a, then
        self._usual_sizes = _sizes_text(symbols)
        self.a = _field(
            "A", request.a.target, "The model or recording that is taken to be right, or an export script"
        )
        self.b = _field("B", request.b or "", "The one under suspicion")
        self.other_file, self.optimised = (
            QRadioButton("&File"),
            QRadioButton("A under the runtime's &optimisations"),
        )
        (self.optimised if request.b is None else self.other_file).setChecked(True)
        self.level = named(QComboBox(), "Level of optimisation")
        self.level.addItems(LEVELS)
        self.level.setCurrentText(request.level)
        self.inputs = _field(
            "Inputs", request.a.inputs or "", "Made up, unless you give .npz, .npy or a folder"
        )
        self.sizes = _field("Symbolic sizes", _sizes_text(request.a.dims), "")
        self.rtol, self.atol = (
            _field(name, "" if limit is None else repr(limit), "To suit the dtype")
            for name, limit in (("Relative tolerance", request.rtol), ("Absolute tolerance", request.atol))
        )
        self.problem = label(role="error", wrap=True)
        buttons = QDialogButtonBox(QDialogButtonBox.StandardButton.Cancel)
        buttons.addButton("Compare", QDialogButtonBox.ButtonRole.AcceptRole).setDefault(True)
        buttons.accepted.connect(self._apply)
        buttons.rejected.connect(self.reject)
        about = label(
            "Find the op at which two models, two runs, or a PyTorch model and its export part.", "muted"
        )
        stack(self, about, self._make_form(), self.problem, buttons, margin=14, spacing=8)
        self.b.textChanged.connect(lambda: self.other_file.setChecked(True))
        for signal in (self.a.textChanged, self.inputs.textChanged, self.optimised.toggled):
            signal.connect(self._enable)
        self._enable()
        (self.b if request.a.target else self.a).setFocus()

    def _make_form(self) -> QWidget:
        form = QFormLayout(box := QWidget())
        form.setContentsMargins(0, 4, 0, 0)
        form.addRow("A", row_of(self.a, self._browser(self.a, _TARGETS), self._folder_browser(self.a)))
        # Radio buttons exclude each other only within a parent or a group.
        group = QButtonGroup(self)
        for each in (self.other_file, self.optimised):
            group.addButton(each)
        form.addRow(
            "B",
            row_of(self.other_file, self.b, self._browser(self.b, _TARGETS), self._folder_browser(self.b)),
        )
        form.addRow("", row_of(self.optimised, self.level, ElidedLabel()))
        self._inputs_row = row_of(self.inputs, self._browser(self.inputs, "NumPy files (*.npz *.npy)"))
        form.addRow("Inputs", self._inputs_row)
        form.addRow("Symbolic sizes", self.sizes)
        form.addRow(
            "Tolerance", row_of(label("rtol", "muted"), self.rtol, label("  atol", "muted"), self.atol)
        )
        return box

    def _browser(self, field: QLineEdit, kinds: str) -> QPushButton:
        name = field.accessibleName()
        button = named(QPushButton("Browse…", autoDefault=False), f"Browse for {name}")
        button.clicked.connect(
            lambda: choose_file(self, name, [kinds], lambda path: field.setText(str(path)))
        )
        return button

    def _folder_browser(self, field: QLineEdit) -> QPushButton:
        name = field.accessibleName()
        button = named(QPushButton("Dump…", autoDefault=False), f"Browse for a dump as {name}")
        button.clicked.connect(lambda: choose_folder(self, name, lambda path: field.setText(str(path))))
        return button

    def _enable(self) -> None:
        runs = not (_path(self.a).lower().endswith(SUFFIX) or os.path.isdir(_path(self.a)))
        if not runs:
            self.other_file.setChecked(True)
        exports = is_script(_path(self.a))
        if exports and not _path(self.b):
            self.optimised.setChecked(True)
        self.optimised.setText(
            "The ONNX file that A exp&orts" if exports else "A under the runtime's &optimisations"
        )
        self.optimised.setEnabled(runs)
        self._inputs_row.setEnabled(runs := runs and not exports)
        self.level.setEnabled(self.optimised.isChecked() and not exports)
        self.sizes.setEnabled(runs and not _path(self.inputs))
        known = self._usual_sizes if _path(self.a) == self._launch.target else ""
        self.sizes.setPlaceholderText(shortened(known, 200) or "Such as batch=2, length=128")

    def _apply(self) -> None:
        try:
            request = self._read()
        except TensorstepError as error:
            self.problem.setText(shortened(str(error), 300))
        else:
            self.accept()
            self._then(request)

    def _read(self) -> Request:
        a, b = _path(self.a), None if self.optimised.isChecked() else _path(self.b)
        for side, path in (("A", a), ("B", b)):
            if path == "":
                raise TensorstepError(f"Choose a model or a recording as {side}.")
        inputs = _path(self.inputs) if self.inputs.isEnabled() else ""
        sizes = self.sizes.text().split(",") if self.sizes.isEnabled() else []
        dims = read_dims([each.strip() for each in sizes if each.strip()], "Symbolic sizes")
        launch = self._launch if a == self._launch.target else replace(self._launch, typed={}, text=None)
        if is_script(a):
            launch = with_script_options(replace(launch, target=a), launch.python, launch.arguments)
        launch = replace(launch, target=a, inputs=inputs or None, dims=dims)
        return Request(launch, b, self.level.currentText(), _limit(self.rtol), _limit(self.atol))


def _field(name: str, text: str, hint: str) -> QLineEdit:
    return named(QLineEdit(text, placeholderText=hint), name)


def _sizes_text(sizes: dict[str, int]) -> str:
    return ", ".join(f"{name}={size}" for name, size in sizes.items())


def _path(field: QLineEdit) -> str:
    return os.path.expanduser(field.text().strip().strip("\"'"))


def _limit(field: QLineEdit) -> float | None:
    if not (text := field.text().strip()):
        return None
    with suppress(ValueError):
        if 0 <= (limit := float(text)) < math.inf:
            return limit
    raise TensorstepError(
        f"The {field.accessibleName().lower()} is a number from 0 up, such as 1e-3, not '{text}'."
    )
