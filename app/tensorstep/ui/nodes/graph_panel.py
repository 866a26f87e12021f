"""The Graph tab: the canvas, kept in step with the cursor."""

from __future__ import annotations

from pathlib import Path

from PySide6.QtCore import QPoint, Qt, Signal
from PySide6.QtGui import QAction
from PySide6.QtWidgets import QMenu, QWidget

from tensorstep.drawing.layout_process import LayoutProcess
from tensorstep.drawing.look import DEFAULT_LOOK, Look
from tensorstep.graph.outline import Item
from tensorstep.session.state import State
from tensorstep.ui.canvas.export import export_graph
from tensorstep.ui.canvas.graph_view import GraphView
from tensorstep.ui.nodes.graph_bar import GraphBar
from tensorstep.ui.nodes.graph_note import GraphNote
from tensorstep.ui.nodes.node_tree import NodeTree
from tensorstep.ui.state.back_forward import BackForward
from tensorstep.ui.state.cursor import Cursor
from tensorstep.ui.state.highlights import Highlights
from tensorstep.ui.state.session_model import SessionModel
from tensorstep.ui.state.settings import Settings
from tensorstep.ui.widgets.actions import Actions
from tensorstep.ui.widgets.basic import EmptyState, stack

_WAITING = {
    State.OPENING: "Opening…",
    State.PAUSED: "Nothing has run yet. The graph is drawn as it runs.\n\n"
    "Continue (F5) runs until something goes wrong.\nStep (F10) runs one training step, and Next op (F11) one op.",
    State.RUNNING: "Running, and waiting for the first op…",
}


class GraphPanel(QWidget):
    """Tells the canvas what the cursor and the highlights say, and moves the cursor on a click. GUI thread."""

    menu_wanted = Signal(QMenu)
    """The window adds what can be done with the selection."""

    def __init__(
        self,
        session_model: SessionModel,
        cursor: Cursor,
        highlights: Highlights,
        layouts: LayoutProcess,
        settings: Settings,
    ) -> None:
        super().__init__()
        self._session_model, self._cursor = session_model, cursor
        self._highlights, self._layouts = highlights, layouts
        self.view = GraphView(layouts)
        self._settings = settings
        self._menu_groups: list[list[QAction]] = []
        self.view.set_look(_stored_look(settings))
        self.view.want_minimap(settings.get("minimap", True))
        self.back_forward = BackForward(cursor, self.view)
        self.bar = GraphBar()
        self.note = GraphNote(self.view, session_model, cursor, highlights)
        self._empty = EmptyState(self.view)
        stack(self, self.bar, self.view)
        self.bar.breadcrumb.chosen.connect(self._go_up)
        highlights.values.real_changed.connect(lambda: self.view.set_real(highlights.values.real))
        self.view.drawn.connect(highlights.values.infer_shapes)
        self.view.clicked.connect(self._clicked)
        self.view.toggled.connect(cursor.toggle)
        self.view.context_requested.connect(self._offer_menu)
        cursor.outline_changed.connect(self._draw)
        cursor.expansion_changed.connect(self._draw)
        cursor.selection_changed.connect(self._show_selection)
        highlights.changed.connect(lambda: self.view.set_marks(highlights.marks))
        session_model.status_changed.connect(self._explain_emptiness)

    def offer(self, commands: Actions, tree: NodeTree) -> None:
        """The tree holds a selection of several items, and the canvas shares it."""
        self.bar.offer(commands)
        self.view.picks_several = True
        self.view.picks_toggled.connect(tree.toggle_pick)
        tree.picks_changed.connect(lambda: self.view.set_picked([item.key for item in tree.picked]))
        self._menu_groups = [
            commands.some("trace inputs", "trace outputs", "clear trace"),
            commands.some("expand inside", "collapse inside"),
            commands.some("score selection"),
        ]

    def set_look(self, look: Look) -> None:
        for field, value in look._asdict().items():
            self._settings.set(f"graph_{field}", value)
        turned = look.direction != self.view.look.direction
        self.view.set_look(look)
        if turned:
            self.view.start_afresh()

    def toggle_minimap(self) -> None:
        self.view.want_minimap(not self.view.minimap.wanted)
        self._settings.set("minimap", self.view.minimap.wanted)

    def expand_to(self, depth: int) -> None:
        self._cursor.expand_to(depth)
        self.view.start_afresh()

    def export(self, path: Path) -> None:
        outline, expanded, marks = self._cursor.outline, self._cursor.expanded, self._highlights.marks
        look, real = self.view.look, self._highlights.values.real
        if outline is not None:
            self._session_model.file_worker.submit(
                f"export {path}",
                lambda: export_graph(outline, expanded, marks, path, self._layouts, look=look, real=real),
                lambda note: self._session_model.message.emit(f"Saved {path.name}. {note}".strip()),
            )

    def shutdown(self) -> None:
        self.view.shutdown()

    def _draw(self) -> None:
        self.view.show_outline(self._cursor.outline, self._cursor.expanded)
        self._explain_emptiness()

    def _explain_emptiness(self) -> None:
        state = self._session_model.status.state
        waiting = _WAITING.get(state, "There is no graph.")
        if self._session_model.session is not None and self._session_model.session.program.nodes:
            waiting = _WAITING[State.OPENING] if state is State.OPENING else ""
        elif self._session_model.session is not None and self._session_model.session.info.cannot_run:
            waiting = "There is no graph."
        self._empty.setText("" if self._cursor.outline and self._cursor.outline.leaves else waiting)

    def _show_selection(self) -> None:
        item = self._cursor.selected
        self.view.set_selected(item.key if item else None)
        self.bar.breadcrumb.show_path(self._whole_name(), item)
        if item is not None and not self._cursor.regrown:
            self.view.reveal(item.key)

    def _whole_name(self) -> str:
        session = self._session_model.session
        return session.launch.name if session else ""

    def _go_up(self, item: Item | None) -> None:
        self._cursor.select(item)
        if item is None:
            self.view.fit()

    def _clicked(self, key: str) -> None:
        outline = self._cursor.outline
        self._cursor.select(outline.by_key.get(key) if outline and key else None)

    def _offer_menu(self, key: str, position: QPoint) -> None:
        if key not in self.view.picked:
            self._clicked(key)
        menu = QMenu(self)
        menu.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        for group in self._menu_groups:
            menu.addActions([each for each in group if each.isEnabled()])
            menu.addSeparator()
        self.menu_wanted.emit(menu)
        menu.popup(position)


def _stored_look(settings: Settings) -> Look:
    return Look(
        settings.get("graph_full", DEFAULT_LOOK.full),
        "ports" if settings.get("graph_style", "") == "ports" else "compact",
        "right" if settings.get("graph_direction", "") == "right" else "down",
    )
