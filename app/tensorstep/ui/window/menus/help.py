"""The Help menu."""

from __future__ import annotations

from collections.abc import Callable

from PySide6.QtWidgets import QWidget

from tensorstep.ui.widgets.actions import Actions, Entry
from tensorstep.ui.worker import Worker


def entries(window: QWidget, commands: Callable[[], Actions], file_worker: Worker) -> list[Entry]:
    def shortcuts() -> None:
        from tensorstep.ui.window.shortcuts_dialog import ShortcutsDialog

        ShortcutsDialog(window, commands()).open()

    def about() -> None:
        from tensorstep.ui.window.report_dialogs import AboutDialog

        AboutDialog(window, file_worker).open()

    return [
        Entry("shortcuts", "&Keyboard shortcuts", shortcuts, shortcut="F1"),
        Entry("about", "&About Tensorstep", about),
    ]
