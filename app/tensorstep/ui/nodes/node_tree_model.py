"""The outline as a lazy Qt model, whose checkboxes show a watchpoint's rules."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from itertools import accumulate
from typing import Any, NamedTuple

from PySide6.QtCore import QAbstractItemModel, QModelIndex, QObject, Qt, Signal

from tensorstep.graph.outline import Item, Outline
from tensorstep.ui.canvas.item_text import size_text
from tensorstep.ui.widgets.basic import ROOT_INDEX, AnyIndex, Cell, Role, cell_data
from tensorstep.watch.rules import Rule, covers

_ICONS = {"graph": "graph", "body": "graph", "scope": "scope", "aggregate": "aggregate", "group": "aggregate"}
_LEAF_ICONS = {"op": "op", "input": "port", "output": "port", "weight": "weight", "constant": "constant"}


class Ticks(NamedTuple):
    """Running counts over the outline's leaves, so that any scope's state is two subtractions."""

    outline: Outline
    watchable: list[int]
    watched: list[int]

    @classmethod
    def of(cls, outline: Outline, rules: Sequence[Rule], matches: Collection[int] | None) -> Ticks:
        nodes = outline.nodes_under(outline.root)
        watchable = [node.watchable and (matches is None or node.id in matches) for node in nodes]
        watched = (able and covers(rules, node, outline.program) for node, able in zip(nodes, watchable))
        return cls(outline, list(accumulate(watchable, initial=0)), list(accumulate(watched, initial=0)))

    def state(self, item: Item) -> Qt.CheckState | None:
        total, watched = (counts[item.last] - counts[item.first] for counts in (self.watchable, self.watched))
        if not total:
            return None
        if watched == total:
            return Qt.CheckState.Checked
        return Qt.CheckState.PartiallyChecked if watched else Qt.CheckState.Unchecked


class NodeTreeModel(QAbstractItemModel):
    ticked = Signal(object, bool)

    def __init__(self, parent: QObject | None = None) -> None:
        super().__init__(parent)
        self.outline: Outline | None = None
        self.ticks: Ticks | None = None
        self.loaded: dict[int, list[Item]] = {}
        self.marked: dict[int, str] = {}
        """The tone of nodes that stand out."""
        self.breakpoints: list[Sequence[Rule]] = []
        self._rows: dict[int, int] = {}
        self._matched: list[int] | None = None

    def show_outline(self, outline: Outline | None, matches: Collection[int] | None = None) -> None:
        self.beginResetModel()
        self.outline, self.ticks, self.loaded, self._rows, self._matched = outline, None, {}, {}, None
        if outline is not None:
            if matches is not None:
                self._matched = list(accumulate((node in matches for node in outline.leaves), initial=0))
            self._load(outline.root, self._children(outline.root))
        self.endResetModel()

    def item(self, index: AnyIndex) -> Item:
        assert self.outline is not None
        return self.outline.items[index.internalId()] if index.isValid() else self.outline.root

    def index_of(self, item: Item) -> QModelIndex:
        """Loads the way to it. Invalid if a search hides it."""
        if item.parent is None or not self._shown(item):
            return QModelIndex()
        if item.id not in self._rows:
            self.fetchMore(self.index_of(item.parent))
        return self.createIndex(self._rows[item.id], 0, item.id)

    def index(self, row: int, column: int, parent: AnyIndex = ROOT_INDEX) -> QModelIndex:
        if column or not 0 <= row < self.rowCount(parent):
            return QModelIndex()
        return self.createIndex(row, 0, self.loaded[self.item(parent).id][row].id)

    def parent(self, index: AnyIndex = ROOT_INDEX) -> QModelIndex:  # type: ignore[override]
        above = self.item(index).parent if index.isValid() else None
        return QModelIndex() if above is None else self.index_of(above)

    def rowCount(self, parent: AnyIndex = ROOT_INDEX) -> int:
        return 0 if self.outline is None else len(self.loaded.get(self.item(parent).id, ()))

    def columnCount(self, parent: AnyIndex = ROOT_INDEX) -> int:
        return 1

    def hasChildren(self, parent: AnyIndex = ROOT_INDEX) -> bool:
        return bool(self.item(parent).children) if parent.isValid() else self.rowCount() > 0

    def canFetchMore(self, parent: AnyIndex) -> bool:
        return parent.isValid() and self.hasChildren(parent) and self.item(parent).id not in self.loaded

    def fetchMore(self, parent: AnyIndex) -> None:
        if self.canFetchMore(parent):
            item = self.item(parent)
            children, self.loaded[item.id] = self._children(item), []
            self.beginInsertRows(parent, 0, len(children) - 1)
            self._load(item, children)
            self.endInsertRows()

    def flags(self, index: AnyIndex) -> Qt.ItemFlag:
        if not index.isValid():
            return Qt.ItemFlag.NoItemFlags
        flags = Qt.ItemFlag.ItemIsEnabled | Qt.ItemFlag.ItemIsSelectable
        checkable = self.ticks is not None and self.ticks.state(self.item(index)) is not None
        return flags | Qt.ItemFlag.ItemIsUserCheckable if checkable else flags

    def data(self, index: AnyIndex, role: int = Role.DisplayRole) -> Any:
        if not index.isValid() or self.outline is None:
            return None
        item = self.item(index)
        if role == Role.CheckStateRole:
            return self.ticks.state(item) if self.ticks else None
        text = " ".join(item.label.splitlines())
        if item.kind != "leaf":
            picture = "repeat" if item.key in self.outline.repeats else _ICONS[item.kind]
            return cell_data(
                Cell(text, icon=picture, tip=f"{item.label}\n{size_text(item, self.outline)}"), role
            )
        node, tone = self.outline.nodes[item.node], self.marked.get(item.node, "")
        picture = {"origin": "warning", "hit": "hit", "current": "continue"}.get(tone, _LEAF_ICONS[node.kind])
        tip = f"{node.name}\n{node.op}"
        if tone != "origin" and any(covers(rules, node, self.outline.program) for rules in self.breakpoints):
            picture, tone, tip = "breakpoint", tone or "origin", f"{tip}\nBreakpoint"
        return cell_data(Cell(text, tone, icon=picture, tip=tip), role)

    def setData(self, index: AnyIndex, value: Any, role: int = Role.EditRole) -> bool:
        if role != Role.CheckStateRole or not self.flags(index) & Qt.ItemFlag.ItemIsUserCheckable:
            return False
        self.ticked.emit(self.item(index), Qt.CheckState(value) == Qt.CheckState.Checked)
        return True

    def _shown(self, item: Item) -> bool:
        return self._matched is None or self._matched[item.last] > self._matched[item.first]

    def _children(self, item: Item) -> list[Item]:
        return (
            item.children
            if self._matched is None
            else [child for child in item.children if self._shown(child)]
        )

    def _load(self, item: Item, children: list[Item]) -> None:
        self.loaded[item.id] = children
        self._rows.update((child.id, row) for row, child in enumerate(children))
