"""The Nodes panel: search, the tree, and the selected watchpoint's checkboxes."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from PySide6.QtCore import QItemSelectionModel, QModelIndex, Qt, Signal
from PySide6.QtWidgets import QCheckBox, QTreeView, QWidget

from tensorstep.graph.outline import Item
from tensorstep.ui.nodes.node_tree_model import NodeTreeModel, Ticks
from tensorstep.ui.nodes.search_bar import SearchBar
from tensorstep.ui.state.cursor import Cursor
from tensorstep.ui.state.highlights import Highlights
from tensorstep.ui.state.session_model import SessionModel
from tensorstep.ui.widgets.basic import EmptyState, named, panel_bar, stack
from tensorstep.watch.rules import ticked
from tensorstep.watch.watchpoint import Watchpoint

_MATCHES_OPENED = 100
_ROWS_OPENED = 150
"""Qt asks the model about every row of an open scope, so the tree follows the canvas only this far."""


class NodeTree(QWidget):
    """Shows the scopes and nodes as a tree, and holds the selection when it is of several items. GUI thread."""

    picks_changed = Signal()

    watchpoint_wanted = Signal(object)
    """With these rules, since a box was ticked while no watchpoint was selected."""

    def __init__(self, session_model: SessionModel, cursor: Cursor, highlights: Highlights) -> None:
        super().__init__()
        self._session_model, self._cursor, self._highlights = session_model, cursor, highlights
        self._syncing = False
        self._search = highlights.search
        self._opened_here: set[str] = set()
        self.search_bar = SearchBar(highlights.search, cursor)
        self.search, self.kind = self.search_bar.text, self.search_bar.kind
        self.all = named(QCheckBox(), "Watch all nodes")
        self._all_bar = panel_bar(self.all)
        self.model = NodeTreeModel(self)
        self.view = named(QTreeView(headerHidden=True, uniformRowHeights=True, indentation=14), "Nodes")
        self.view.setModel(self.model)
        self.view.setSelectionMode(QTreeView.SelectionMode.ExtendedSelection)
        self.view.setContextMenuPolicy(Qt.ContextMenuPolicy.ActionsContextMenu)
        self.view.setTextElideMode(Qt.TextElideMode.ElideMiddle)
        self._empty = EmptyState(self.view)
        stack(self, self.search_bar, self._all_bar, self.view)

        self.all.clicked.connect(self._tick_all)
        self.model.ticked.connect(self._tick)
        self.view.expanded.connect(lambda index: self._user_toggled(index, True))
        self.view.collapsed.connect(lambda index: self._user_toggled(index, False))
        self.view.selectionModel().currentChanged.connect(self._user_selected)
        for signal in (self.view.selectionModel().selectionChanged, self.model.modelReset):
            signal.connect(self.picks_changed)
        cursor.outline_changed.connect(self._reload)
        highlights.search.matches_changed.connect(self._reload)
        highlights.search.answered.connect(self._explain_emptiness)
        cursor.expansion_changed.connect(self._show_expansion)
        cursor.selection_changed.connect(self._show_selection)
        cursor.watchpoint_selected.connect(self._count_ticks)
        session_model.watchpoints_changed.connect(self._count_ticks)
        session_model.watchpoints_changed.connect(self._show_marks)
        highlights.changed.connect(self._show_marks)
        self._reload()

    @property
    def picked(self) -> list[Item]:
        """The selected item, and any that Ctrl+click or Shift+click added."""
        items = [self.model.item(index) for index in self.view.selectionModel().selectedRows()]
        return items or [*filter(None, [self._cursor.selected])]

    def toggle_pick(self, key: str) -> None:
        """As a Ctrl+click on the item's row."""
        outline, selection = self.model.outline, self.view.selectionModel()
        if outline is None or (item := outline.by_key.get(key)) is None:
            return
        if not (index := self.model.index_of(item)).isValid():
            self._session_model.message.emit(
                "The search hides this node. Clear it to add the node to the selection."
            )
            return
        selection.select(index, QItemSelectionModel.SelectionFlag.Toggle)
        rows = selection.selectedRows()
        last = index if index in rows else rows[-1] if rows else QModelIndex()
        with self._quietly():
            selection.setCurrentIndex(last, QItemSelectionModel.SelectionFlag.NoUpdate)
            self._cursor.select(self.model.item(last) if rows else None)

    @property
    def _watchpoint(self) -> Watchpoint | None:
        session = self._session_model.session
        return session.watchpoints.get(self._cursor.watchpoint) if session else None

    @contextmanager
    def _quietly(self) -> Iterator[None]:
        before, self._syncing = self._syncing, True
        try:
            yield
        finally:
            self._syncing = before

    def _reload(self) -> None:
        outline, matches = self._cursor.outline, self._search.matches
        scrolled, before = self.view.verticalScrollBar().value(), self.model.outline
        grown = before and outline and before is not outline and before.graph == outline.graph
        with self._quietly():
            self.model.show_outline(outline, matches)
            if outline is not None and matches is not None:
                found = [
                    outline.item_of[node]
                    for node in sorted(matches)[:_MATCHES_OPENED]
                    if node in outline.item_of
                ]
                for item in {above for leaf in found for above in leaf.ancestors()}:
                    self.view.expand(self.model.index_of(item))
        self._explain_emptiness()
        self._show_expansion()
        self.view.verticalScrollBar().setValue(scrolled)
        self._show_selection()
        if grown:
            self.view.doItemsLayout()
            self.view.verticalScrollBar().setValue(scrolled)
        self._count_ticks()

    def _explain_emptiness(self) -> None:
        outline, matches = self._cursor.outline, self._search.matches
        if matches is not None and not matches:
            self._empty.setText(f"No node matches.\n\n{self._search.problem}".strip())
        else:
            self._empty.setText("" if outline and outline.leaves else "No graph yet.")

    def _show_expansion(self) -> None:
        outline = self.model.outline
        if outline is None:
            return
        wanted = self._worth_opening(outline.root)
        keys = {item.key for item in wanted}
        with self._quietly():
            if self._search.matches is None:
                for item in [outline.items[each] for each in self.model.loaded]:
                    if item.parent is not None and item.key not in keys:
                        self.view.collapse(self.model.index_of(item))
            # With the layout put off, each call only takes note, where it would lay out all rows again.
            self.view.scheduleDelayedItemsLayout()
            for item in wanted:
                if item.children and (index := self.model.index_of(item)).isValid():
                    self.model.fetchMore(index)
                    self.view.expand(index)

    def _worth_opening(self, root: Item) -> list[Item]:
        """The open scopes, outer ones first, while there are few rows; and those that the user is in."""
        expanded, selected = self._cursor.expanded, self._cursor.selected
        self._opened_here &= expanded
        needed = self._opened_here | {
            each.key for each in ([selected, *selected.ancestors()] if selected else ())
        }
        opened, rows = [root], 0
        for scope in opened:
            for child in scope.children:
                if child.key in expanded and (
                    child.key in needed or rows + len(child.children) <= _ROWS_OPENED
                ):
                    opened.append(child)
                    rows += len(child.children)
        return opened[1:]

    def _show_selection(self) -> None:
        if self._syncing:
            return
        item = self._cursor.selected
        with self._quietly():
            index = self.model.index_of(item) if item and self.model.outline else QModelIndex()
            moved = index != self.view.currentIndex()
            self.view.selectionModel().setCurrentIndex(
                index, QItemSelectionModel.SelectionFlag.ClearAndSelect
            )
            if moved:
                self.view.scrollTo(index)

    def _show_marks(self) -> None:
        marks = self._highlights.marks
        tones = [
            (marks.current, "current"),
            *((node, "hit") for node in marks.hits),
            (marks.origin, "origin"),
        ]
        self.model.marked = {node: tone for node, tone in tones if node is not None}
        session = self._session_model.session
        self.model.breakpoints = [each.rules for each in session.watchpoints.breakpoints] if session else []
        self.view.viewport().update()

    def _user_toggled(self, index: QModelIndex, opened: bool) -> None:
        if not self._syncing:
            key = self.model.item(index).key
            self._opened_here.add(key)
            if opened != (key in self._cursor.expanded):
                self._cursor.toggle(key)

    def _user_selected(self, index: QModelIndex) -> None:
        if not self._syncing and index.isValid():
            with self._quietly():
                self._cursor.select(self.model.item(index))

    def _count_ticks(self) -> None:
        watchpoint, outline, matches = self._watchpoint, self.model.outline, self._search.matches
        if outline is None:
            self._session_model.recording_worker.cancel("ticks")
            self._show_ticks(None)
            return
        if watchpoint is not None:
            self.all.setText(f"Watchpoint {watchpoint.id}: all {'nodes' if matches is None else 'matches'}")
        rules = () if watchpoint is None else watchpoint.rules
        self._session_model.read("ticks", lambda _: Ticks.of(outline, rules, matches), self._show_ticks)

    def _show_ticks(self, ticks: Ticks | None) -> None:
        if ticks is None or ticks.outline is self.model.outline:
            self.model.ticks = ticks
            self._all_bar.setVisible(ticks is not None and self._watchpoint is not None)
            self.all.setCheckState((ticks and ticks.state(ticks.outline.root)) or Qt.CheckState.Unchecked)
            self.view.viewport().update()

    def _tick_all(self) -> None:
        if (ticks := self.model.ticks) is not None:
            self._tick(ticks.outline.root, ticks.state(ticks.outline.root) != Qt.CheckState.Checked)

    def _tick(self, item: Item, include: bool) -> None:
        watchpoint, session, outline = self._watchpoint, self._session_model.session, self.model.outline
        if watchpoint is not None and session is not None and outline is not None:
            rules = ticked(watchpoint.rules, outline, item, include, self._search.matches)
            session.watchpoints.update(replace(watchpoint, rules=rules))
            self._session_model.refresh()
        elif outline is not None:
            self.watchpoint_wanted.emit(ticked((), outline, item, True, self._search.matches))
