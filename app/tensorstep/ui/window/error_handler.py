"""Unexpected errors in the window's process, from slots, painting, jobs and other threads."""

from __future__ import annotations

import sys
import threading
import traceback
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from PySide6.QtCore import QObject, Qt, Signal, Slot
from PySide6.QtWidgets import QApplication, QMainWindow

if TYPE_CHECKING:
    from tensorstep.ui.window.report_dialogs import ErrorDialog

_REPEATS_LOGGED = (10, 1000, 100_000)
_MESSAGE_MS = 6000


class ErrorHandler(QObject):
    """Each place that fails is shown once, and there is one dialog at most: painting fails at every frame."""

    # Only text crosses, since an error keeps its frames alive, and with them perhaps an open painter.
    _new = Signal(str, str, bool)
    _repeated = Signal(str)

    def __init__(self, window: QMainWindow) -> None:
        super().__init__(window)
        self._window = window
        self._counts: Counter[tuple[object, ...]] = Counter()
        self._dialog: ErrorDialog | None = None
        self._new.connect(self._show, Qt.ConnectionType.QueuedConnection)
        self._repeated.connect(self._mention, Qt.ConnectionType.QueuedConnection)

    @contextmanager
    def caught(self) -> Iterator[None]:
        """Not part of the window itself, as the hooks would hide errors from whoever else has set them."""
        before = sys.excepthook, threading.excepthook
        sys.excepthook = lambda kind, error, frames: self._take(error)
        threading.excepthook = lambda failure: self._take(failure.exc_value or failure.exc_type())
        try:
            yield
        finally:
            sys.excepthook, threading.excepthook = before

    def _take(self, error: BaseException) -> None:
        from tensorstep import errors
        from tensorstep.system import log

        frames = [(frame.f_code, line) for frame, line in traceback.walk_tb(error.__traceback__)]
        place, headline = (type(error), *frames[-3:]), errors.headline(error)
        self._counts[place] += 1
        if (count := self._counts[place]) == 1:
            details = log.details(error)
            self._new.emit(headline, details, log.write(details))
            print(f"tensorstep: An unexpected error came up; see {log.log_path()}", file=sys.stderr)
        else:
            self._repeated.emit(headline)
            if count in _REPEATS_LOGGED:
                log.write(f"{count:,} times so far: {headline}")
        traceback.clear_frames(error.__traceback__)

    @Slot(str, str, bool)
    def _show(self, headline: str, details: str, logged: bool) -> None:
        from tensorstep.ui.window.report_dialogs import ErrorDialog

        if self._dialog is None:
            self._dialog = ErrorDialog(self._window, headline, logged)
            self._dialog.finished.connect(self._forget_dialog)
            # Another dialog would keep the keys and clicks from this one.
            self._dialog.setModal(QApplication.activeModalWidget() is not None)
            self._dialog.show()
        self._dialog.add(details)

    def _forget_dialog(self) -> None:
        self._dialog = None

    @Slot(str)
    def _mention(self, headline: str) -> None:
        bar, text = self._window.statusBar(), f"The same unexpected error came up again: {headline}"
        if not bar.currentMessage().startswith(text.partition(":")[0]):
            bar.showMessage(text, _MESSAGE_MS)
