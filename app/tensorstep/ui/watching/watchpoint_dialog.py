"""Create or edit a watchpoint. Everything in it comes from the conditions' declarations."""

from __future__ import annotations

from dataclasses import replace

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QComboBox, QDialog, QDialogButtonBox, QFormLayout, QLineEdit, QWidget

from tensorstep.errors import TensorstepError
from tensorstep.ui.widgets.basic import label, named, restyle
from tensorstep.watch.conditions import COLLECTIONS, CONDITIONS, Condition, Parameter
from tensorstep.watch.watchpoint import Watchpoint, default_rules


class WatchpointDialog(QDialog):
    submitted = Signal(object)

    def __init__(self, parent: QWidget, editing: Watchpoint | None = None) -> None:
        super().__init__(parent)
        self.setWindowTitle(f"Watchpoint {editing.id}" if editing else "New watchpoint")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self._editing = editing
        self.collection = named(QComboBox(), "Collection")
        self.condition = named(QComboBox(), "Condition")
        self.parameter = named(QComboBox(), "Parameter")
        self.fields = [named(QLineEdit(), name) for name in ("Threshold", "Range start", "Range end")]
        self.detects, self.problem = label(role="muted", wrap=True), label(role="error", wrap=True)
        for text in (self.detects, self.problem):
            text.setMinimumHeight(2 * text.fontMetrics().lineSpacing() + 2)
            text.setAlignment(Qt.AlignmentFlag.AlignTop)
        self.buttons = QDialogButtonBox(
            QDialogButtonBox.StandardButton.Ok | QDialogButtonBox.StandardButton.Cancel
        )
        self._form = form = QFormLayout(self)
        # The dialog shrinks again when a condition has fewer fields.
        form.setSizeConstraint(QFormLayout.SizeConstraint.SetFixedSize)
        self.condition.setMinimumWidth(380)
        form.addRow("&Watch", self.collection)
        form.addRow("&Condition", self.condition)
        form.addRow("", self.detects)
        form.addRow("&Hit when", self.parameter)
        for field in self.fields:
            form.addRow(field.accessibleName(), field)
            field.textChanged.connect(self._validate)
        form.addRow("", self.problem)
        form.addRow(self.buttons)
        self.collection.currentIndexChanged.connect(self._list_conditions)
        self.condition.currentIndexChanged.connect(self._list_parameters)
        self.parameter.currentIndexChanged.connect(self._show_fields)
        self.buttons.accepted.connect(self._submit)
        self.buttons.rejected.connect(self.reject)
        for collection in COLLECTIONS:
            self.collection.addItem(
                collection.capitalize() + ("es" if collection.endswith("s") else "s"), collection
            )
        if editing is not None:
            self._fill(editing)

    @property
    def _condition(self) -> Condition | None:
        return CONDITIONS.get(self.condition.currentData())

    @property
    def _parameters(self) -> tuple[Parameter, ...]:
        """The chosen one, then those that support it."""
        if self._condition is None or self.parameter.currentIndex() < 0:
            return ()
        chosen = self._condition.parameters[self.parameter.currentIndex()]
        return (chosen, *chosen.supports)

    def _fill(self, watchpoint: Watchpoint) -> None:
        self.collection.setCurrentIndex(self.collection.findData(watchpoint.condition.collection))
        self.condition.setCurrentIndex(self.condition.findData(watchpoint.condition.id))
        if watchpoint.parameter is not None:
            self.parameter.setCurrentIndex(self.parameter.findData(watchpoint.parameter.name))
        for field, parameter in zip(self.fields, self._parameters):
            field.setText(self._text(watchpoint.parameters[parameter.name]))

    def _list_conditions(self) -> None:
        self.condition.clear()
        for each in CONDITIONS.values():
            if each.collection == self.collection.currentData():
                self.condition.addItem(each.title, each.id)

    def _list_parameters(self) -> None:
        self.parameter.clear()
        if (condition := self._condition) is not None:
            self.detects.setText(condition.detects)
            for each in condition.parameters:
                self.parameter.addItem(f"{each.label}   ({each.name})", each.name)
            self._form.setRowVisible(self.parameter, bool(condition.parameters))
        self._show_fields()

    def _show_fields(self) -> None:
        parameters = self._parameters
        for number, field in enumerate(self.fields):
            self._form.setRowVisible(field, number < len(parameters))
        for field, parameter in zip(self.fields, parameters):
            field.setPlaceholderText(parameter.allowed)
            field.setText("" if parameter.default is None else self._text(parameter.default))
        self._validate()

    def _text(self, value: float) -> str:
        return repr(value).removesuffix(".0").replace(".", self.locale().decimalPoint())

    def _number(self, field: QLineEdit, parameter: Parameter) -> float:
        text = field.text().strip().replace(self.locale().decimalPoint(), ".").replace("−", "-")
        try:
            return parameter.validate(float(text))
        except (ValueError, TensorstepError):
            raise TensorstepError(f"{field.accessibleName()} must be {parameter.allowed}.") from None

    def _build(self) -> Watchpoint:
        values = {each.name: self._number(field, each) for field, each in zip(self.fields, self._parameters)}
        made = Watchpoint.create(self.condition.currentData(), values)
        if self._editing is None:
            return made
        untouched = self._editing.rules == default_rules(self._editing.condition)
        return replace(
            self._editing,
            condition=made.condition,
            parameters=made.parameters,
            rules=made.rules if untouched else self._editing.rules,
        )

    def _validate(self) -> None:
        complaints = []
        for field, parameter in zip(self.fields, self._parameters):
            try:
                self._number(field, parameter)
                restyle(field, "invalid", False)
            except TensorstepError as error:
                # An empty field is unfinished, not wrong.
                complaints.append(str(error) if field.text() else "")
                restyle(field, "invalid", bool(field.text()))
        if not complaints:
            try:
                self._build()
            except TensorstepError as error:
                complaints.append(str(error))
        self.problem.setText(next(filter(None, complaints), ""))
        self.buttons.button(QDialogButtonBox.StandardButton.Ok).setEnabled(not complaints)

    def _submit(self) -> None:
        self.submitted.emit(self._build())
        self.accept()
