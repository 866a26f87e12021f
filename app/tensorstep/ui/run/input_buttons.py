"""The row of buttons under a fault's sentence: each of the op's inputs, and the traceback."""

from __future__ import annotations

from functools import partial
from typing import NamedTuple

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QHBoxLayout, QPushButton, QWidget

from tensorstep.graph.model import shape_text
from tensorstep.queries.node_tensors import node_tensors
from tensorstep.queries.text import count_text, with_pass
from tensorstep.recording.recording import Recording
from tensorstep.ui.widgets.basic import shortened, show_text, tooltip
from tensorstep.ui.widgets.icons import icon
from tensorstep.wire.events import Finding, FindingKind, Place

_MOST_INPUTS = 3


class InputButton(NamedTuple):
    """A button's text, and the input of the faulty op that it opens in the tensor viewer."""

    text: str
    tip: str
    place: Place
    element: tuple[int, ...]
    """The one that went into the first bad value, where that is known."""


def input_buttons_of(recording: Recording, fault: Finding) -> list[InputButton]:
    # A gradient's inputs mean little. Its chain of reasons leads to the forward op's.
    if fault.node is None or (fault.why and recording.program.nodes[fault.node].forward is not None):
        return []
    tensors = node_tensors(recording, recording.program.nodes[fault.node], fault.step, fault.occurrence)
    result = next((each.reading for each in tensors if each.place == fault.place), None)
    input_buttons: dict[Place, InputButton] = {}  # x * x takes one tensor twice
    for side, place, reading, _ in tensors:
        if side.startswith("in") and reading is not None:
            name, stats, shape = recording.program.nodes[place.node].label, reading.stats, reading.shape
            odd = {
                f"{stats.nan:,} NaN": stats.nan,
                f"{stats.inf:,} Inf": stats.inf,
                f"{stats.negatives:,} negative": stats.negatives * ("negative" in fault.explanation),
                count_text(stats.zeros, "zero"): stats.zeros,
            }
            notes = [text for text, count in odd.items() if count and fault.kind is FindingKind.ORIGIN]
            about = notes[0] if notes else shape_text(shape)
            tip = f"Look at {side}, {recording.program.tensor_name(place.port)}: {reading.dtype} [{shape_text(shape)}]"
            index = _broadcast_index(fault.index, result.shape, shape) if result else ()
            label = with_pass(shortened(name, 22), place.occurrence)
            input_buttons.setdefault(place, InputButton(f"{label}: {about}", tip, place, index))
    return list(input_buttons.values())[:_MOST_INPUTS]


def _broadcast_index(index: list[int], result: tuple[int, ...], shape: tuple[int, ...]) -> tuple[int, ...]:
    skipped = len(result) - len(shape)
    if (
        skipped < 0
        or len(index) != len(result)
        or any(a not in (1, b) for a, b in zip(shape, result[skipped:]))
    ):
        return ()
    return tuple(min(at, size - 1) for at, size in zip(index[skipped:], shape))


class InputButtonRow(QWidget):
    chosen = Signal(object)
    """An InputButton."""

    def __init__(self) -> None:
        super().__init__()
        self._input_buttons: list[InputButton] = []
        self._traceback = ""
        self.inputs = [QPushButton(icon("grid"), "") for _ in range(_MOST_INPUTS)]
        self.traceback = QPushButton(icon("code"), "Traceback…")
        self.traceback.clicked.connect(self._show_traceback)
        self.rescue = QPushButton(icon("save"), "Save rescue…")
        self.rescue.setToolTip("Save the last sound weights, the optimizer's state and this step's batch")
        row = QHBoxLayout(self)
        row.setContentsMargins(0, 4, 0, 0)
        for number, button in enumerate(self.inputs):
            button.clicked.connect(partial(self._choose, number))
        for button in (*self.inputs, self.traceback, self.rescue):
            button.setProperty("role", "chip")
            button.setMinimumWidth(40)
            row.addWidget(button)
        row.addStretch()

    def offer(self, input_buttons: list[InputButton], traceback: str, rescue: bool = False) -> None:
        self._input_buttons, self._traceback = input_buttons, traceback
        for number, button in enumerate(self.inputs):
            button.setVisible(number < len(input_buttons))
        for button, input_button in zip(self.inputs, input_buttons):
            button.setText(" ".join(input_button.text.replace("&", "&&").split()))
            button.setToolTip(tooltip(input_button.tip))
        self.traceback.setVisible(bool(traceback))
        self.rescue.setVisible(rescue)
        self.setVisible(bool(input_buttons or traceback or rescue))

    def _choose(self, number: int, *_: object) -> None:
        self.chosen.emit(self._input_buttons[number])

    def _show_traceback(self) -> None:
        text = show_text(self, "Traceback", self._traceback)
        text.moveCursor(text.textCursor().MoveOperation.End)
