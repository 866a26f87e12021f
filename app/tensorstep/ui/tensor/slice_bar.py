"""Choose a plane of a tensor: by typing a slice, or with a stepper for each dimension."""

from __future__ import annotations

from functools import partial

from PySide6.QtCore import QSignalBlocker, Qt, Signal
from PySide6.QtWidgets import (
    QDoubleSpinBox,
    QFrame,
    QHBoxLayout,
    QLineEdit,
    QScrollArea,
    QToolButton,
    QWidget,
)

from tensorstep.errors import TensorstepError
from tensorstep.ui.widgets.basic import label, named, restyle, stack
from tensorstep.ui.widgets.icons import icon
from tensorstep.watch.slices import Part, Plane, parse, text_of

_HELP = "A NumPy slice, such as [0, :, 1:9:2] or [..., -1]. Press Enter to apply it."
_FIELD_WIDTH = 150


class Stepper(QWidget):
    """One dimension: held at a position, or spread over the rows or the columns."""

    def __init__(self, axis: int, size: int) -> None:
        super().__init__()
        self.spread = named(QToolButton(), f"Show all of dimension {axis}")
        self.spread.setCheckable(True)
        self.spread.setToolButtonStyle(Qt.ToolButtonStyle.ToolButtonTextBesideIcon)
        self.spread.setText(f"d{axis}")
        # QSpinBox stops at 2**31.
        self.position = QDoubleSpinBox(decimals=0, maximum=max(size - 1, 0))
        self.position.setKeyboardTracking(False)
        self.position.setAccessibleName(f"Position in dimension {axis}")
        self.position.setToolTip(f"Dimension {axis}: 0 to {size - 1:,}")
        self._size = label(f"{size:,}", "muted")
        layout = QHBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.setSpacing(3)
        for part in (self.spread, self.position, self._size):
            layout.addWidget(part)

    def show_part(self, part: Part, direction: str) -> None:
        """`direction` is rows, columns or empty."""
        self.spread.setChecked(bool(direction))
        self.spread.setIcon(icon(direction or "layers", "accent" if direction else "muted"))
        self.spread.setToolTip(
            f"Shown as the {direction}. Click to hold it at one position."
            if direction
            else "Held at one position. Click to show all of it."
        )
        self.position.setVisible(not direction)
        self._size.setVisible(bool(direction))
        if isinstance(part, int):
            with QSignalBlocker(self.position):
                self.position.setValue(part)


class SliceBar(QWidget):
    chosen = Signal(object)
    """A Plane."""

    def __init__(self) -> None:
        super().__init__()
        self._shape: tuple[int, ...] = ()
        self._plane = Plane(())
        self.field = named(QLineEdit(placeholderText="[0, :, 1:9:2]"), "Slice")
        self.field.setToolTip(_HELP)
        self.field.setFixedWidth(_FIELD_WIDTH)
        self.field.returnPressed.connect(self._read)
        self.remark = label(role="error", wrap=True)
        self.remark.setContentsMargins(8, 0, 8, 4)
        self.remark.hide()
        self.steppers: list[Stepper] = []
        strip = QWidget()
        self._strip = QHBoxLayout(strip)
        self._strip.setContentsMargins(0, 0, 0, 0)
        self._strip.setSpacing(12)
        self._strip.addStretch()
        self._scroller = QScrollArea(widgetResizable=True)
        self._scroller.setFrameShape(QFrame.Shape.NoFrame)
        self._scroller.setVerticalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self._scroller.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self._scroller.setWidget(strip)
        self._scroller.horizontalScrollBar().rangeChanged.connect(self._fit)
        row = QHBoxLayout()
        row.setContentsMargins(8, 3, 8, 3)
        row.setSpacing(8)
        for part in (label("Slice", "muted"), self.field, self._scroller):
            row.addWidget(part)
        stack(self, self.remark).insertLayout(0, row)
        self._fit()

    def show_plane(self, plane: Plane, shape: tuple[int, ...]) -> None:
        if shape != self._shape:
            self._rebuild(shape)
        self._plane = plane
        directions = dict(zip(plane.axes, ("rows", "columns")))
        for axis, stepper in enumerate(self.steppers):
            stepper.show_part(plane.parts[axis], directions.get(axis, ""))
        self.field.setText(text := text_of(plane.parts, shape))
        needed = self.field.fontMetrics().horizontalAdvance(text) + 24
        self.field.setFixedWidth(min(max(needed, _FIELD_WIDTH), 2 * _FIELD_WIDTH))
        self._say("")

    def _rebuild(self, shape: tuple[int, ...]) -> None:
        for stepper in self.steppers:
            stepper.hide()
            self._strip.removeWidget(stepper)
            stepper.deleteLater()
        self._shape, self.steppers = shape, [Stepper(axis, size) for axis, size in enumerate(shape)]
        before: QWidget = self.field
        for axis, stepper in enumerate(self.steppers):
            self._strip.insertWidget(axis, stepper)
            stepper.setEnabled(0 not in shape)
            stepper.spread.clicked.connect(partial(self._toggle, axis))
            stepper.position.valueChanged.connect(partial(self._hold, axis))
            for control in (stepper.spread, stepper.position):
                self.setTabOrder(before, control)
                before = control

    def _fit(self) -> None:
        bar = self._scroller.horizontalScrollBar()
        extra = bar.sizeHint().height() if bar.maximum() else 0
        self._scroller.setFixedHeight(self.field.sizeHint().height() + 4 + extra)

    def _say(self, text: str, error: bool = False) -> None:
        restyle(self.field, "invalid", error)
        restyle(self.remark, "role", "error" if error else "muted")
        self.remark.setText(text)
        self.remark.setVisible(bool(text))

    def _read(self) -> None:
        try:
            parts = parse(self.field.text(), self._shape)
        except TensorstepError as error:
            self._say(str(error), error=True)
            return
        self.chosen.emit(plane := Plane.of(parts))
        if held := [f"d{axis}" for axis, part in enumerate(parts) if part != plane.parts[axis]]:
            self._say(f"A grid has two dimensions, so this is the first position of {', '.join(held)}.")

    def _hold(self, axis: int, position: float) -> None:
        parts = list(self._plane.parts)
        parts[axis] = int(position)
        self.chosen.emit(Plane(tuple(parts)))

    def _toggle(self, axis: int, _: bool = False) -> None:
        parts, axes = list(self._plane.parts), self._plane.axes
        # A third range takes the place of the rows.
        for each in [axis] if axis in axes else axes[:-1]:
            parts[each] = int(self.steppers[each].position.value())
        if axis not in axes:
            parts[axis] = range(self._shape[axis])
        self.chosen.emit(Plane(tuple(parts)))
