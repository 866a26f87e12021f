"""The Graph tab: the canvas, kept in step with the cursor."""

from __future__ import annotations

from pathlib import Path

from PySide6.QtCore import QPoint, Qt, Signal
from PySide6.QtWidgets import QMenu, QWidget

from tensorstep.drawing.layout_process import LayoutProcess
from tensorstep.session.state import State
from tensorstep.ui.canvas.export import export_graph
from tensorstep.ui.canvas.graph_view import GraphView
from tensorstep.ui.marker import Marker
from tensorstep.ui.navigator import Navigator
from tensorstep.ui.runner import Runner
from tensorstep.ui.widgets import ElidedLabel, EmptyState, action, panel_bar, stack

_WAITING = {
    State.OPENING: "Opening…",
    State.PAUSED: "Nothing of the script has run yet. Its graph is drawn as it runs.\n\n"
    "Continue (F5) runs until something goes wrong.\nStep (F10) runs one training step, and Next op (F11) one op.",
    State.RUNNING: "The script is running, and has not reached its first op yet…",
}


class GraphPanel(QWidget):
    menu_wanted = Signal(QMenu)
    """The window adds what can be done with the selection."""

    def __init__(self, runner: Runner, navigator: Navigator, marker: Marker, layouts: LayoutProcess) -> None:
        super().__init__()
        self._runner, self._navigator, self._marker, self._layouts = runner, navigator, marker, layouts
        self.view = GraphView(layouts)
        self._where = ElidedLabel("muted")
        self._empty = EmptyState(self.view)
        self.view_actions = [
            action(self, "Zoom out", "zoom-out", self.view.zoom_out),
            action(self, "Zoom in", "zoom-in", self.view.zoom_in),
            action(self, "Fit to window", "fit", self.view.fit),
        ]
        stack(self, panel_bar(self._where, *self.view_actions), self.view)
        self.view.clicked.connect(self._clicked)
        self.view.toggled.connect(navigator.toggle)
        self.view.context_requested.connect(self._offer_menu)
        navigator.outline_changed.connect(self._draw)
        navigator.expansion_changed.connect(self._draw)
        navigator.selection_changed.connect(self._show_selection)
        marker.changed.connect(lambda: self.view.set_marks(marker.marks))
        runner.status_changed.connect(self._explain_emptiness)

    def export(self, path: Path) -> None:
        outline, expanded, marks = self._navigator.outline, self._navigator.expanded, self._marker.marks
        if outline is not None:
            self._runner.chores.submit(
                f"export {path}",
                lambda: export_graph(outline, expanded, marks, path, self._layouts),
                lambda _: self._runner.message.emit(f"Saved {path.name}."),
            )

    def shutdown(self) -> None:
        self.view.shutdown()

    def _draw(self) -> None:
        self.view.show_outline(self._navigator.outline, self._navigator.expanded)
        self._explain_emptiness()

    def _explain_emptiness(self) -> None:
        state = self._runner.status.state
        waiting = _WAITING.get(state, "There is no graph.")
        if self._runner.session is not None and self._runner.session.program.nodes:
            waiting = _WAITING[State.OPENING] if state is State.OPENING else ""
        self._empty.setText("" if self._navigator.outline and self._navigator.outline.leaves else waiting)

    def _show_selection(self) -> None:
        item = self._navigator.selected
        self.view.set_selected(item.key if item else None)
        self._where.setText(
            " › ".join(each.label for each in [item, *item.ancestors()][::-1]) if item else ""
        )
        if item is not None and not self._navigator.regrown:
            self.view.reveal(item.key)

    def _clicked(self, key: str) -> None:
        outline = self._navigator.outline
        self._navigator.select(outline.by_key.get(key) if outline and key else None)

    def _offer_menu(self, key: str, position: QPoint) -> None:
        self._clicked(key)
        menu = QMenu(self)
        menu.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.menu_wanted.emit(menu)
        menu.popup(position)
