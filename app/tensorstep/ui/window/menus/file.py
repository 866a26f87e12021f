"""The File menu."""

from __future__ import annotations

from collections.abc import Callable

from tensorstep.ui.compare.commands import CompareCommands
from tensorstep.ui.extract.command import ExtractCommands
from tensorstep.ui.source.editor import Editor
from tensorstep.ui.state.context import Context
from tensorstep.ui.widgets.actions import Entry
from tensorstep.ui.window.file_commands import FileCommands


def entries(
    context: Context,
    files: FileCommands,
    comparisons: CompareCommands,
    editor: Editor,
    extracts: ExtractCommands,
    shows_pipeline: Callable[[], bool],
    close_window: Callable[[], object],
) -> list[Entry]:
    session_model = context.session_model

    def drawn() -> bool:
        outline = context.cursor.outline
        return bool(
            (outline and outline.leaves) or (session_model.session and session_model.session.info.pipeline)
        )

    def export() -> None:
        files.export(pipeline=shows_pipeline())

    return [
        Entry("open", "&Open…", files.browse, shortcut="Ctrl+O", icon="open"),
        Entry("open folder", "Open &folder…", files.browse_folder),
        Entry("open command", "Open comma&nd…", files.scripts.open_command, shortcut="Ctrl+R"),
        Entry("attach", "A&ttach…", files.attach),
        Entry("compare", "Co&mpare…", comparisons.choose, shortcut="Ctrl+D"),
        Entry("save", "&Save recording…", files.save, lambda: session_model.ready, "Ctrl+S", "save"),
        Entry("budget", "Value &budget…", files.choose_budget),
        Entry("editor", "E&ditor command…", editor.choose),
        Entry("export", "&Export…", export, drawn, "Ctrl+Shift+E"),
        extracts.entry(),
        Entry("close", "&Close", files.close_target, lambda: session_model.session, "Ctrl+W", starts_group=True),
        Entry("quit", "&Quit", close_window, shortcut="Ctrl+Q"),
    ]  # fmt: skip
