"""The File menu."""

from __future__ import annotations

from typing import TYPE_CHECKING

from tensorstep.ui.window.menus.entry import Entry

if TYPE_CHECKING:
    from tensorstep.ui.window.main_window import MainWindow


def entries(window: MainWindow) -> list[Entry]:
    session_model, files = window.session_model, window.files

    def drawn() -> bool:
        outline = window.shared_cursor.outline
        return bool(
            (outline and outline.leaves) or (session_model.session and session_model.session.info.pipeline)
        )

    def export() -> None:
        files.export(pipeline=window.tabs.currentWidget() is window.pipeline_host)

    return [
        Entry("open", "&Open…", files.browse, shortcut="Ctrl+O", icon="open"),
        Entry("open folder", "Open &folder…", files.browse_folder),
        Entry("attach", "A&ttach…", files.attach),
        Entry("compare", "Co&mpare…", window.comparisons.choose, shortcut="Ctrl+D"),
        Entry("save", "&Save recording…", files.save, lambda: session_model.ready, "Ctrl+S", "save"),
        Entry("budget", "Value &budget…", files.choose_budget),
        Entry("editor", "E&ditor command…", window.editor.choose),
        Entry("export", "&Export…", export, drawn, "Ctrl+Shift+E"),
        Entry("extract", "E&xtract as a model…", window.extracts.extract_selection,
              lambda: window.extracts.possible and window.shared_cursor.selected, icon="extract"),
        Entry("close", "&Close", files.close_target, lambda: session_model.session, "Ctrl+W", starts_group=True),
        Entry("quit", "&Quit", window.close, shortcut="Ctrl+Q"),
    ]  # fmt: skip
