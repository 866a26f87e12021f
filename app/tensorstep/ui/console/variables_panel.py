"""The Variables panel: the chosen frame's values, read only as they are unfolded."""

from __future__ import annotations

from functools import partial
from typing import Any

from PySide6.QtGui import QColor, QShowEvent
from PySide6.QtWidgets import QHeaderView, QTreeWidget, QTreeWidgetItem, QWidget

from tensorstep.ui.state.cursor import Cursor
from tensorstep.ui.state.paused_frames import PausedFrames
from tensorstep.ui.widgets.basic import EmptyState, Role, named, stack, tooltip
from tensorstep.ui.widgets.icons import icon
from tensorstep.ui.widgets.theme import theme

Path = tuple[str, ...]
_TENSOR_TIP = "\nClick to go to the op that made it, and double-click to open its values."


class VariablesPanel(QWidget):
    def __init__(self, frames: PausedFrames, cursor: Cursor) -> None:
        super().__init__()
        self._frames, self._cursor = frames, cursor
        self._items: dict[Path, QTreeWidgetItem] = {}
        self._open: set[Path] = set()
        self.tree = named(QTreeWidget(columnCount=2), "Variables")
        self.tree.setHeaderHidden(True)
        self.tree.setUniformRowHeights(True)
        self.tree.header().setSectionResizeMode(0, QHeaderView.ResizeMode.ResizeToContents)
        self._empty = EmptyState(self.tree)
        stack(self, self.tree)
        self.tree.itemExpanded.connect(self._unfold)
        self.tree.itemCollapsed.connect(lambda item: self._open.discard(_path(item)))
        self.tree.itemClicked.connect(self._go_to_maker)
        self.tree.itemActivated.connect(self._open_values)
        frames.changed.connect(self._read)
        theme.changed.connect(self._read)
        self._read()

    def showEvent(self, event: QShowEvent) -> None:
        self._read()

    def _read(self) -> None:
        self._empty.setText(
            "" if self._frames.frames else "The variables of a paused script are listed here."
        )
        if not self._frames.frames:
            self._fill((), {"members": []})
        elif self.isVisible():
            self._ask(())

    def _ask(self, path: Path) -> None:
        self._frames.ask(f"variables {path}", "members", partial(self._fill, path), path=list(path))

    def _fill(self, path: Path, answer: dict[str, Any]) -> None:
        if not path:
            self._items = {}
            self.tree.clear()
        parent = self._items.get(path)
        if path and (parent is None or parent.childCount()):
            return
        for member in answer["members"]:
            item = self._items[(*path, member["name"])] = QTreeWidgetItem([member["name"], member["text"]])
            self.tree.addTopLevelItem(item) if parent is None else parent.addChild(item)
            item.setData(0, Role.UserRole, member)
            item.setToolTip(1, tooltip(member["text"] + _TENSOR_TIP * member["is_tensor"]))
            if member["is_bad"]:
                item.setForeground(1, QColor(theme.colors.origin))
            if member["is_bad"] or member["is_tensor"]:
                item.setIcon(0, icon("warning", "origin") if member["is_bad"] else icon("grid", "muted"))
            if member["has_members"]:
                item.setChildIndicatorPolicy(QTreeWidgetItem.ChildIndicatorPolicy.ShowIndicator)
                item.setExpanded((*path, member["name"]) in self._open)

    def _unfold(self, item: QTreeWidgetItem) -> None:
        self._open.add(_path(item))
        self._ask(_path(item))

    def _go_to_maker(self, item: QTreeWidgetItem) -> None:
        if (node := item.data(0, Role.UserRole)["node"]) is not None:
            self._cursor.select_node(node)

    def _open_values(self, item: QTreeWidgetItem) -> None:
        if item.data(0, Role.UserRole)["is_tensor"]:
            self._frames.open_tensor(".".join(_path(item)), path=list(_path(item)))


def _path(item: QTreeWidgetItem | None) -> Path:
    return () if item is None else (*_path(item.parent()), item.text(0))
