"""The Watch menu."""

from __future__ import annotations

from tensorstep.session.state import State
from tensorstep.ui.source.panel import SourcePanel
from tensorstep.ui.state.context import Context
from tensorstep.ui.watching.watch_commands import WatchCommands
from tensorstep.ui.watching.watchpoints_panel import WatchpointsPanel
from tensorstep.ui.widgets.actions import Entry


def entries(
    context: Context, watch: WatchpointsPanel, commands: WatchCommands, source: SourcePanel
) -> list[Entry]:
    session_model, lines = context.session_model, source.lines

    def toggle_breakpoint() -> None:
        if lines.can_break and (source.code.text.hasFocus() or not commands.can_break):
            lines.toggle()
        else:
            commands.toggle_breakpoint()

    def any_set() -> bool:
        return session_model.session is not None and len(session_model.session.watchpoints) > 0

    def opened() -> bool:
        return session_model.session is not None and session_model.status.state is not State.OPENING

    return [
        Entry("add watchpoint", "&New watchpoint…", watch.create_one, lambda: session_model.session, "Ctrl+B", "add"),
        Entry("edit watchpoint", "&Edit watchpoint…", watch.edit, lambda: watch.selected, icon="edit"),
        Entry("delete watchpoint", "&Delete watchpoint", watch.delete, lambda: watch.selected, icon="remove"),
        Entry("clear watchpoints", "&Clear all watchpoints", watch.clear, any_set, icon="trash"),
        Entry("toggle breakpoint", "Toggle &breakpoint", toggle_breakpoint, lambda: commands.can_break or lines.can_break,
              "F9", "breakpoint", "origin", starts_group=True),
        Entry("conditional breakpoint", "Line breakpoint with a c&ondition…", lines.edit_condition,
              lambda: lines.can_break, "Shift+F9"),
        Entry("clear breakpoints", "Clear l&ine breakpoints", context.breakpoints.clear,
              lambda: context.breakpoints.conditions),
        Entry("recommended watchpoints", "Add reco&mmended watchpoints", commands.add_recommended, opened,
              icon="star"),
        Entry("recheck", "&Recheck", commands.recheck, lambda: commands.can_recheck, icon="recheck"),
        Entry("load watchpoints", "&Load watchpoints…", commands.load, opened, icon="open", starts_group=True),
        Entry("save watchpoints", "&Save watchpoints…", commands.save, any_set, icon="save"),
    ]  # fmt: skip
