"""The Watch menu."""

from __future__ import annotations

from tensorstep.session.state import State
from tensorstep.ui.state.session_model import SessionModel
from tensorstep.ui.watching.watch_commands import WatchCommands
from tensorstep.ui.watching.watchpoints_panel import WatchpointsPanel
from tensorstep.ui.widgets.actions import Entry


def entries(session_model: SessionModel, watch: WatchpointsPanel, commands: WatchCommands) -> list[Entry]:
    def any_set() -> bool:
        return session_model.session is not None and len(session_model.session.watchpoints) > 0

    def opened() -> bool:
        return session_model.session is not None and session_model.status.state is not State.OPENING

    return [
        Entry("add watchpoint", "&New watchpoint…", watch.create_one, lambda: session_model.session, "Ctrl+B", "add"),
        Entry("edit watchpoint", "&Edit watchpoint…", watch.edit, lambda: watch.selected, icon="edit"),
        Entry("delete watchpoint", "&Delete watchpoint", watch.delete, lambda: watch.selected, icon="remove"),
        Entry("clear watchpoints", "&Clear all watchpoints", watch.clear, any_set, icon="trash"),
        Entry("toggle breakpoint", "Toggle &breakpoint", commands.toggle_breakpoint, lambda: commands.can_break,
              "F9", "breakpoint", "origin", starts_group=True),
        Entry("recommended watchpoints", "Add reco&mmended watchpoints", commands.add_recommended, opened,
              icon="star"),
        Entry("recheck", "&Recheck", commands.recheck, lambda: commands.can_recheck, icon="recheck"),
        Entry("load watchpoints", "&Load watchpoints…", commands.load, opened, icon="open", starts_group=True),
        Entry("save watchpoints", "&Save watchpoints…", commands.save, any_set, icon="save"),
    ]  # fmt: skip
