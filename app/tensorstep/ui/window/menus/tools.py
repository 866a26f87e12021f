"""The Tools menu."""

from __future__ import annotations

from typing import TYPE_CHECKING

from tensorstep.ui.window.menus.entry import Entry

if TYPE_CHECKING:
    from tensorstep.ui.window.main_window import MainWindow


def entries(window: MainWindow) -> list[Entry]:
    fusion = window.fusion
    return [
        Entry("plan fusion", "&Plan fusion", fusion.plan, shortcut="Ctrl+U", why_not=fusion.why_not),
        Entry("score selection", "&Score this selection", fusion.score_selection,
              lambda: not fusion.why_not() and not fusion.working and window.shared_cursor.selected, "Ctrl+Shift+U"),
    ]  # fmt: skip
