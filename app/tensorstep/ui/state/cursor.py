"""The one cursor: which graph, step, node and slot every panel shows, and which scopes are open."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from PySide6.QtCore import QObject, QTimer, Signal

from tensorstep.graph.model import Node, Port
from tensorstep.graph.outline import Item, Outline
from tensorstep.session.session import Session
from tensorstep.session.state import State
from tensorstep.ui.state.session_model import SessionModel
from tensorstep.wire.events import Place, StopReason

_REGROW_MS = 1000


class CursorState(NamedTuple):
    """What Back and Forward restore of the cursor."""

    graph: int | None
    expanded: frozenset[str]
    selected_key: str
    slot: int
    occurrence: int | None


class Cursor(QObject):
    """The graph, step, node and slot that every panel shows. Panels move it, and follow its signals.

    It lives on the GUI thread; the outline of the graph is built on the recording worker.
    """

    leaving = Signal()
    """The state is about to change."""
    target_changed = Signal()
    outline_changed = Signal()
    expansion_changed = Signal()
    selection_changed = Signal()
    step_changed = Signal()
    watchpoint_selected = Signal()
    tensor_requested = Signal(object)
    """A Place whose values the user wants to see."""
    line_requested = Signal(object)
    """A Frame to show in place of the selected node's line, or None to go back to that."""

    def __init__(self, session_model: SessionModel) -> None:
        super().__init__(session_model)
        self._session_model = session_model
        self.outline: Outline | None = None
        self.graph: int | None = None
        """None shows all graphs."""
        self.expanded: frozenset[str] = frozenset()
        self.selected: Item | None = None
        self.step = 0
        self.slot = 0
        self.occurrence: int | None = None
        self.watchpoint: int | None = None
        self.regrown = False
        """True while `selection_changed` only tells of the same selection in a graph that has grown."""
        self._regrowth = QTimer(self, singleShot=True, interval=_REGROW_MS)
        self._regrowth.timeout.connect(self._rebuild)
        self._following = True
        self._target = ""
        self._selected_key = ""
        self._pending: Place | None = None
        self._arrive: Callable[[], object] | None = None
        session_model.session_changed.connect(self._reset)
        session_model.nodes_changed.connect(self._grow)
        session_model.status_changed.connect(self._follow)
        session_model.stopped.connect(self._land)

    @property
    def node(self) -> Node | None:
        if self.outline is None or self.selected is None or self.selected.kind != "leaf":
            return None
        return self.outline.nodes[self.selected.node]

    @property
    def port(self) -> Port | None:
        node = self.node
        return Port(node.id, self.slot) if node is not None and self.slot < len(node.outputs) else None

    @property
    def state(self) -> CursorState:
        return CursorState(self.graph, self.expanded, self._selected_key, self.slot, self.occurrence)

    def return_to(self, state: CursorState, arrive: Callable[[], object]) -> None:
        """`arrive` is called once the panels have been told."""
        self.line_requested.emit(None)
        before = self.graph
        self.graph, expanded, self._selected_key, self.slot, self.occurrence = state
        self._pending = self._arrive = None
        if self.outline is None or not before == self.graph == self.outline.graph:
            self.expanded, self._arrive = expanded, arrive
            self._rebuild()
            return
        self.selected = self.outline.by_key.get(self._selected_key) if self._selected_key else None
        self._expand(expanded)
        self.selection_changed.emit()
        arrive()

    def show_graph(self, graph: int | None) -> None:
        if graph != self.graph:
            self.leaving.emit()
            self.graph, self._arrive = graph, None
            self._rebuild()

    def set_expanded(self, keys: frozenset[str]) -> None:
        if keys != self.expanded:
            self.leaving.emit()
            self._expand(keys)

    def expand_to(self, depth: int) -> None:
        if self.outline is not None:
            self.set_expanded(self.outline.expansion_to(depth))

    def expand_inside(self, opened: bool) -> None:
        """Open the selected scope and every scope in it, or close them all."""
        keys, level = set[str](), [self.selected] if self.selected else []
        while level:
            keys.update(each.key for each in level)
            level = [child for each in level for child in each.children if child.children]
        self.set_expanded(self.expanded | keys if opened else self.expanded - keys)

    def toggle(self, key: str) -> None:
        self.set_expanded(self.expanded ^ {key})

    def select(
        self, item: Item | None, slot: int = 0, occurrence: int | None = None, open_up: bool = True
    ) -> None:
        self.line_requested.emit(None)
        self._select(item, slot, occurrence, open_up)

    def _select(self, item: Item | None, slot: int, occurrence: int | None, open_up: bool = True) -> None:
        key, above = item.key if item else "", item.ancestors() if item and open_up else ()
        expanded = self.expanded | {each.key for each in above}
        if (key, expanded) != (self._selected_key, self.expanded):
            self.leaving.emit()
        self.selected, self.slot, self.occurrence = item, slot, occurrence
        self._selected_key, self._pending = key, None
        self._expand(expanded)
        self.selection_changed.emit()

    def select_node(self, node: int, slot: int = 0, occurrence: int | None = None) -> None:
        """Switches graph if it must, and waits for the outline if the node is new."""
        session = self._session_model.session
        if self.outline is not None and node in self.outline.item_of:
            self.select(self.outline.item_of[node], slot, occurrence)
        elif session is not None:
            self._pending = Place(self.step, node, slot, occurrence or 0)
            self.line_requested.emit(None)
            if self.graph is not None:
                self.show_graph(session.program.main_graph_of(session.program.nodes[node].graph))

    def go_to(self, place: Place) -> None:
        self.set_step(max(place.step, 0))
        self.select_node(place.node, place.slot, place.occurrence)

    def set_step(self, step: int) -> None:
        self._following = step >= self._session_model.status.step
        if step != self.step:
            self.step = step
            self.step_changed.emit()

    def walk(self, direction: int) -> None:
        """To the next or the previous node in breadth-first order."""
        outline, node = self.outline, self.node

        def neighbour(_: Session) -> int | None:
            order = outline.breadth_first if outline else []
            position = order.index(node.id) + direction if node else 0
            return order[position] if 0 <= position < len(order) else None

        def arrive(found: int | None) -> None:
            if found is None:
                self._session_model.message.emit(f"This is the {'last' if direction > 0 else 'first'} node.")
            else:
                self.select_node(found)

        self._session_model.read("walk", neighbour, arrive)

    def select_watchpoint(self, watchpoint: int | None) -> None:
        if watchpoint != self.watchpoint:
            self.watchpoint = watchpoint
            self.watchpoint_selected.emit()

    def _expand(self, keys: frozenset[str]) -> None:
        if keys != self.expanded:
            self.expanded = keys
            self.expansion_changed.emit()

    def _reset(self) -> None:
        session = self._session_model.session
        target = session.launch.target if session else ""
        if target != self._target:
            # A restart keeps the user's place.
            self.graph, self.expanded, self._selected_key, self.watchpoint = None, frozenset(), "", None
            self.target_changed.emit()
        self._target, self._following, self.step = target, True, 0
        self.outline = self.selected = self._pending = self._arrive = None
        for signal in (self.outline_changed, self.selection_changed, self.step_changed):
            signal.emit()

    def _grow(self) -> None:
        """A running script adds nodes faster than they can be laid out."""
        if self._session_model.status.state is not State.RUNNING or self.outline is None:
            self._rebuild()
        elif not self._regrowth.isActive():
            self._regrowth.start()

    def _rebuild(self) -> None:
        self._regrowth.stop()
        graph = self.graph

        def build(session: Session) -> Outline:
            outline = Outline(session.program, graph if graph in session.program.main_graphs else None)
            _ = outline.by_key, outline.consumers, outline.backward, outline.repeats
            return outline

        self._session_model.read("outline", build, self._take)

    def _take(self, outline: Outline) -> None:
        before, arrive, self._arrive = self.outline, self._arrive, None
        grown = before is not None and before.graph == outline.graph and bool(before.leaves)
        # The start of a growing graph says nothing of what will be worth opening.
        partial = (
            self._session_model.status.state is State.RUNNING and before is not None and not before.leaves
        )
        if not (grown or partial or arrive) and (
            not self.expanded or (before and before.graph != outline.graph)
        ):
            self.expanded |= outline.first_expansion()
        self.outline, self.selected = (
            outline,
            outline.by_key.get(self._selected_key) if self._selected_key else None,
        )
        self.outline_changed.emit()
        if self._pending is not None and self._pending.node in outline.item_of:
            self._select(outline.item_of[self._pending.node], *self._pending[2:])
        else:
            self.regrown = grown
            self.selection_changed.emit()
            self.regrown = False
        if arrive is not None:
            arrive()

    def _follow(self) -> None:
        if self._following:
            self.set_step(self._session_model.status.step)

    def _land(self) -> None:
        status = self._session_model.status
        if self._regrowth.isActive():
            self._rebuild()
        if status.state in (State.TERMINATED, State.DIED):
            return
        if status.focus is not None:
            self.go_to(status.focus)
        else:
            self.set_step(status.step)
            at_an_op = status.reason in (StopReason.OP, StopReason.PAUSE)
            if at_an_op and status.current is not None and self._session_model.is_traced(status.step):
                self.select_node(status.current, 0, status.occurrence or None)
