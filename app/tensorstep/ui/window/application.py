"""Start Qt and show the window."""

from __future__ import annotations

import gc
import os
import signal
import sys
from pathlib import Path

from PySide6.QtCore import QEvent, QObject, QTimer, qInstallMessageHandler
from PySide6.QtGui import QFileOpenEvent, QIcon
from PySide6.QtWidgets import QApplication

from tensorstep.drawing.layout_process import LayoutProcess
from tensorstep.errors import TensorstepError
from tensorstep.ranks.group import Group
from tensorstep.session.session import Session
from tensorstep.session.state import State
from tensorstep.system.paths import RESOURCES
from tensorstep.ui.window.error_handler import ErrorHandler
from tensorstep.ui.window.main_window import MainWindow

_FULL_COLLECTION_EVERY = 120
_QUICK_TO_COMPRESS = 80


def run_window(
    group: Group,
    layouts: LayoutProcess,
    screenshot: Path | None = None,
    steps: int | None = None,
    offered: str | None = None,
) -> None:
    """Takes over the group, which was started early so that it opens its target while Qt loads."""
    qInstallMessageHandler(_log)
    app = QApplication(sys.argv[:1])
    app.setApplicationName("Tensorstep")
    app.setDesktopFileName("tensorstep")
    app.setWindowIcon(QIcon(str(RESOURCES / "icons" / "tensorstep.svg")))
    window = MainWindow(layouts, remembers=screenshot is None)
    window.controls.step_limit = steps
    _collect_garbage_on_this_thread(window)
    for each in (signal.SIGINT, signal.SIGTERM):
        signal.signal(each, lambda *_: app.exit())
    problems: list[str] = []
    if screenshot is not None:
        _shoot_when_drawn(window, next(iter(group), None), screenshot, problems)
    if group:
        window.session_model.adopt_group(group)
    window.show()
    if offered:
        window.files.open(offered)
    if sys.platform == "darwin":  # elsewhere files come as arguments, and a filter would only cost time
        app.installEventFilter(OpenedFiles(window))
    try:
        with ErrorHandler(window).caught():
            app.exec()
    finally:
        window.shutdown()
        gc.freeze()  # spares the exit a walk over every node
    if problems:
        raise TensorstepError(problems[0])


class OpenedFiles(QObject):
    """macOS tells of a double-clicked file with an event."""

    def __init__(self, window: MainWindow) -> None:
        super().__init__(window)
        self._window = window

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        # It also repeats the command line's files in this way.
        if isinstance(event, QFileOpenEvent) and event.file() not in map(os.path.abspath, sys.argv):
            self._window.files.open(event.file())
        return False


def _log(kind: object, context: object, message: str) -> None:
    # The offscreen platform complains that it has no window manager.
    if not message.startswith("This plugin does not support"):
        print(message, file=sys.stderr)


def _collect_garbage_on_this_thread(window: MainWindow) -> None:
    """Left to itself, the collector runs on whichever thread allocates, and may destroy widgets there."""
    gc.disable()
    gc.freeze()

    def collect() -> None:
        overdue = gc.get_count()[2] > _FULL_COLLECTION_EVERY
        if overdue or gc.get_count()[0] > 700:
            gc.collect(2 if overdue else 1)

    timer = QTimer(window, interval=500)
    timer.timeout.connect(collect)
    timer.start()


def _shoot_when_drawn(window: MainWindow, session: Session | None, path: Path, problems: list[str]) -> None:
    def shoot() -> None:
        if session is not None and session.status.state in (State.REFUSED, State.DIED):
            problems.append(session.status.message)
        elif session is not None and not (
            (window.shared_cursor.outline or (session.launch.command and window.session_model.ready))
            and window.graph.view.settled
            and window.session_model.recording_worker.idle
        ):
            return
        elif not window.grab().save(os.fspath(path), None if path.suffix else "PNG", _QUICK_TO_COMPRESS):
            problems.append(f"Cannot write the screenshot {path}.")
        timer.stop()
        QApplication.exit()

    timer = QTimer(window, interval=5)
    timer.timeout.connect(shoot)
    timer.start()
