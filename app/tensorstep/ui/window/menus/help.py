"""The Help menu."""

from __future__ import annotations

from typing import TYPE_CHECKING

from tensorstep.ui.window.menus.entry import Entry

if TYPE_CHECKING:
    from tensorstep.ui.window.main_window import MainWindow


def entries(window: MainWindow) -> list[Entry]:
    def shortcuts() -> None:
        from tensorstep.ui.window.shortcuts_dialog import ShortcutsDialog

        ShortcutsDialog(window, window.commands).open()

    def about() -> None:
        from tensorstep.ui.window.report_dialogs import AboutDialog

        AboutDialog(window, window.session_model.file_worker).open()

    return [
        Entry("shortcuts", "&Keyboard shortcuts", shortcuts, shortcut="F1"),
        Entry("about", "&About Tensorstep", about),
    ]
