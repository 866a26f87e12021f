"""The View menu."""

from __future__ import annotations

from typing import TYPE_CHECKING

from tensorstep.ui.menus.entry import Entry

if TYPE_CHECKING:
    from tensorstep.ui.window import MainWindow


def entries(window: MainWindow) -> list[Entry]:
    navigator = window.navigator

    def drawn() -> bool:
        return navigator.outline is not None

    def theme(mode: str) -> Entry:
        return Entry(f"theme {mode}", f"&{mode.capitalize()}", lambda: window.set_theme(mode), submenu="&Theme",
                     checked=lambda: window.settings.get("theme", "system") == mode)  # fmt: skip

    return [
        Entry("search", "&Search nodes", window.focus_search, drawn, "Ctrl+F", "search"),
        Entry("previous node", "&Previous node", lambda: navigator.walk(-1), drawn, "Alt+Up", "up"),
        Entry("next node", "&Next node", lambda: navigator.walk(1), drawn, "Alt+Down", "down"),
        Entry("fit", "&Fit to window", window.graph.view.fit, drawn, "Ctrl+0", "fit", starts_group=True),
        *map(theme, ("system", "light", "dark")),
    ]  # fmt: skip
