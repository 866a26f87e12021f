"""The Output panel: the end of what the target has printed."""

from __future__ import annotations

import re

from PySide6.QtGui import QTextCursor
from PySide6.QtWidgets import QWidget

from tensorstep.session.session import Session
from tensorstep.ui.state.session_model import SessionModel
from tensorstep.ui.widgets.basic import EmptyState, code_view, stack

LINES_KEPT, _LONGEST_LINE = 5000, 1000
_ESCAPES = re.compile(
    r"\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b\n]*(?:\x07|\x1b\\)|[\x00-\x08\x0b\x0c\x0e-\x1f]"
)


def settle_lines(text: str) -> tuple[list[str], str]:
    """The lines as a terminal would leave them, and the raw start of the last, which is still being written."""
    lines = text.split("\n")[-LINES_KEPT:]
    # A progress bar returns to the start of its line, and writes over it.
    drawn = [line.rstrip("\r").rpartition("\r")[2] for line in lines]
    unfinished = drawn[-1][: 4 * _LONGEST_LINE] + "\r" * text.endswith("\r")
    plain = (_ESCAPES.sub("", line) for line in drawn)
    return [line[:_LONGEST_LINE] + "…" * (len(line) > _LONGEST_LINE) for line in plain], unfinished


class OutputPanel(QWidget):
    def __init__(self, session_model: SessionModel) -> None:
        super().__init__()
        self._session_model = session_model
        self._seen, self._unfinished, self._at_end = 0, "", True
        self.text = code_view("Output")
        self.text.setMaximumBlockCount(LINES_KEPT)
        self._empty = EmptyState(self.text)
        stack(self, self.text)
        bar = self.text.verticalScrollBar()
        bar.valueChanged.connect(self._note_place)
        bar.rangeChanged.connect(lambda _, end: bar.setValue(end) if self._at_end else None)
        session_model.session_changed.connect(self._reset)
        session_model.output_changed.connect(self._read)
        self._reset()

    def _note_place(self, value: int) -> None:
        self._at_end = value == self.text.verticalScrollBar().maximum()

    def _reset(self) -> None:
        self.text.clear()
        self._seen, self._unfinished, self._at_end = 0, "", True
        self._empty.setText("What your code prints shows here.")

    def _read(self) -> None:
        seen, unfinished = self._seen, self._unfinished

        def read(session: Session) -> tuple[int, list[str], str]:
            pieces = session.recording.output(seen)
            newest = pieces[-1][0] if pieces else seen
            return newest, *settle_lines(unfinished + "".join(text for _, text in pieces))

        # If an earlier answer has arrived meanwhile, this one repeats it.
        self._session_model.read(
            "output", read, lambda new: self._add(*new) if seen == self._seen else self._read()
        )

    def _add(self, newest: int, lines: list[str], unfinished: str) -> None:
        if newest == self._seen:
            return
        self._seen, self._unfinished = newest, unfinished
        self._empty.setText("")
        cursor = QTextCursor(self.text.document())
        cursor.movePosition(QTextCursor.MoveOperation.End)
        cursor.movePosition(QTextCursor.MoveOperation.StartOfBlock, QTextCursor.MoveMode.KeepAnchor)
        cursor.insertText("\n".join(lines))
