"""Choose the step to compare with, and the tolerance."""

from __future__ import annotations

from PySide6.QtCore import QSignalBlocker, Signal
from PySide6.QtWidgets import QComboBox, QDoubleSpinBox, QHBoxLayout, QSpinBox, QWidget

from tensorstep.ui.tensor.selection import ComparisonRequest
from tensorstep.ui.widgets.basic import named
from tensorstep.wire.events import INITIAL_STEP

OFF, PREVIOUS, CHOSEN = range(3)
_TOLERANCE_HELP = "Differences up to this share of the tensor's largest difference count as 0."


class CompareBar(QWidget):
    changed = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.mode = named(QComboBox(), "Compare with")
        self.mode.addItems(["No comparison", "Compare with previous", "Compare with step"])
        self.step = named(QSpinBox(minimum=INITIAL_STEP), "Step to compare with")
        self.step.setSpecialValueText("initial")
        self.tolerance = named(QDoubleSpinBox(maximum=100, decimals=1), "Tolerance")
        self.tolerance.setPrefix("± ")
        self.tolerance.setSuffix(" %")
        self.tolerance.setToolTip(_TOLERANCE_HELP)
        for box in (self.step, self.tolerance):
            box.setKeyboardTracking(False)
        layout = QHBoxLayout(self)
        layout.setContentsMargins(0, 0, 4, 0)
        layout.setSpacing(4)
        for part in (self.mode, self.step, self.tolerance):
            layout.addWidget(part)
        for signal in (self.mode.currentIndexChanged, self.step.valueChanged, self.tolerance.valueChanged):
            signal.connect(self._change)
        self._change()

    @property
    def against(self) -> ComparisonRequest | None:
        mode = self.mode.currentIndex()
        step = self.step.value() if mode == CHOSEN else None
        return None if mode == OFF else ComparisonRequest(step, self.tolerance.value() / 100)

    def set_last_step(self, step: int) -> None:
        with QSignalBlocker(self.step):
            self.step.setMaximum(step)

    def _change(self) -> None:
        self.step.setVisible(self.mode.currentIndex() == CHOSEN)
        self.tolerance.setVisible(self.mode.currentIndex() != OFF)
        self.changed.emit()
