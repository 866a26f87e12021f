"""The File menu."""

from __future__ import annotations

from typing import TYPE_CHECKING

from tensorstep.ui.window.menus.entry import Entry

if TYPE_CHECKING:
    from tensorstep.ui.window.main_window import MainWindow


def entries(window: MainWindow) -> list[Entry]:
    runner, files = window.runner, window.files

    def drawn() -> bool:
        outline = window.navigator.outline
        return bool((outline and outline.leaves) or (runner.session and runner.session.info.pipeline))

    def export() -> None:
        files.export(pipeline=window.tabs.currentWidget() is window.pipeline_host)

    return [
        Entry("open", "&Open…", files.browse, shortcut="Ctrl+O", icon="open"),
        Entry("open folder", "Open &folder…", files.browse_folder),
        Entry("attach", "A&ttach…", files.attach),
        Entry("compare", "Co&mpare…", window.comparisons.choose, shortcut="Ctrl+D"),
        Entry("save", "&Save recording…", files.save, lambda: runner.ready, "Ctrl+S", "save"),
        Entry("budget", "Value &budget…", files.choose_budget),
        Entry("editor", "E&ditor command…", window.editor.choose),
        Entry("export", "&Export…", export, drawn, "Ctrl+Shift+E"),
        Entry("extract", "E&xtract as a model…", window.extracts.extract_selection,
              lambda: window.extracts.possible and window.navigator.selected, icon="extract"),
        Entry("close", "&Close", files.close_target, lambda: runner.session, "Ctrl+W", starts_group=True),
        Entry("quit", "&Quit", window.close, shortcut="Ctrl+Q"),
    ]  # fmt: skip
