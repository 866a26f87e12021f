"""The Watch menu."""

from __future__ import annotations

from typing import TYPE_CHECKING

from tensorstep.ui.menus.entry import Entry

if TYPE_CHECKING:
    from tensorstep.ui.window import MainWindow


def entries(window: MainWindow) -> list[Entry]:
    runner, watch = window.runner, window.watchpoints
    return [
        Entry("add watchpoint", "&New watchpoint…", watch.create_one, lambda: runner.session, "Ctrl+B", "add"),
        Entry("edit watchpoint", "&Edit watchpoint…", watch.edit, lambda: watch.selected, icon="edit"),
        Entry("delete watchpoint", "&Delete watchpoint", watch.delete, lambda: watch.selected, icon="remove"),
        Entry("clear watchpoints", "&Clear all watchpoints", watch.clear,
              lambda: runner.session and len(runner.session.watchpoints), icon="trash"),
    ]  # fmt: skip
