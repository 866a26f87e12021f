"""The console's input: several lines, a history, and completion."""

from __future__ import annotations

import codeop
import re
import warnings

from PySide6.QtCore import QStringListModel, Qt, Signal
from PySide6.QtGui import QKeyEvent, QTextCursor
from PySide6.QtWidgets import QCompleter, QPlainTextEdit

from tensorstep.ui.widgets.basic import code_font

Key = Qt.Key
_MOST_LINES = 6


class Prompt(QPlainTextEdit):
    entered = Signal(str)
    completion_wanted = Signal(str)
    interrupted = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.setAccessibleName("Python to run in the paused frame")
        self.setFont(code_font(self))
        self.setTabChangesFocus(True)
        self.history: list[str] = []
        self._recalled = 0
        self._matches = QStringListModel(self)
        self.completer = QCompleter(self._matches, self)
        self.completer.setWidget(self)
        self.completer.activated.connect(self._complete)
        self.textChanged.connect(self._fit)
        self._fit()

    def offer(self, word: str, matches: list[str]) -> None:
        if word != self._word or not matches:
            return
        if len(matches) == 1:
            self._complete(matches[0])
            return
        self._matches.setStringList(matches)
        area = self.cursorRect()
        area.setWidth(self.fontMetrics().horizontalAdvance("m" * 40))
        self.completer.complete(area)

    def focusNextPrevChild(self, forward: bool) -> bool:
        """Tab moves on only from an empty prompt."""
        return not (forward and self.toPlainText()) and super().focusNextPrevChild(forward)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        key, cursor, popup = event.key(), self.textCursor(), self.completer.popup()
        is_control = bool(event.modifiers() & Qt.KeyboardModifier.ControlModifier)
        if popup is not None and popup.isVisible():
            if key in (Key.Key_Return, Key.Key_Enter, Key.Key_Tab, Key.Key_Escape):
                event.ignore()  # the completer takes it
                return
            popup.hide()
        if key in (Key.Key_Return, Key.Key_Enter):
            self._enter(event.modifiers())
        elif key == Key.Key_Tab and self._word:
            self.completion_wanted.emit(self._word)
        elif key == Key.Key_Tab:
            self.insertPlainText("    ")
        elif key == Key.Key_C and is_control and not cursor.hasSelection():
            self.interrupted.emit()
        elif key == Key.Key_Up and cursor.blockNumber() == 0:
            self._recall(1)
        elif key == Key.Key_Down and cursor.blockNumber() == self.blockCount() - 1:
            self._recall(-1)
        else:
            super().keyPressEvent(event)

    @property
    def _word(self) -> str:
        cursor = self.textCursor()
        found = re.search(r"[^\W\d][\w.]*$", cursor.block().text()[: cursor.positionInBlock()][-200:])
        return found[0] if found else ""

    def _enter(self, modifiers: Qt.KeyboardModifier) -> None:
        source, line = self.toPlainText(), self.textCursor().block().text()
        if modifiers & Qt.KeyboardModifier.ShiftModifier or not (
            modifiers & Qt.KeyboardModifier.ControlModifier or _is_whole(source)
        ):
            indent = len(line) - len(line.lstrip()) + 4 * line.rstrip().endswith(":")
            self.insertPlainText("\n" + " " * indent)
        elif source := source.strip():
            self.history += [source] * (self.history[-1:] != [source])
            self._recalled = 0
            self.clear()
            self.entered.emit(source)

    def _recall(self, back: int) -> None:
        if 0 <= (number := self._recalled + back) <= len(self.history):
            self._recalled = number
            self.setPlainText(self.history[-number] if number else "")
            self.moveCursor(QTextCursor.MoveOperation.End)

    def _complete(self, match: str) -> None:
        self.insertPlainText(match[len(self._word) :])

    def _fit(self) -> None:
        self.setFixedHeight(min(self.blockCount(), _MOST_LINES) * self.fontMetrics().lineSpacing() + 12)


def _is_whole(source: str) -> bool:
    """As in Python's own console, a block ends with an empty line."""
    if "\n" in source and not source.rpartition("\n")[2].strip():
        return True
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return codeop.compile_command(source) is not None
    except (SyntaxError, ValueError, OverflowError, RecursionError, MemoryError):
        return True  # several statements, or an error, which the script's own Python words
