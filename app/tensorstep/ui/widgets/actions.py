"""Qt's actions and menus, made from the table of commands."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from PySide6.QtCore import QObject
from PySide6.QtGui import QAction, QKeySequence
from PySide6.QtWidgets import QMenu, QMenuBar

from tensorstep.ui.widgets.icons import icon


@dataclass(frozen=True)
class Entry:
    """One command, from which its menu item, toolbar button and shortcut are made."""

    id: str
    text: str
    run: Callable[[], object]
    enabled: Callable[[], object] = lambda: True
    shortcut: str = ""
    icon: str = ""
    tone: str = "text"
    checked: Callable[[], bool] | None = None
    submenu: str = ""
    starts_group: bool = False
    why_not: Callable[[], str] = lambda: ""
    """A few words that disable the command and stand beside its text, or none."""


class Actions(QObject):
    """Fills a menu bar from lists of entries, and finds each command's QAction by its id. GUI thread."""

    def __init__(self, bar: QMenuBar, menus: Mapping[str, Sequence[Entry]]) -> None:
        super().__init__(bar)
        self.entries: list[Entry] = []
        self.menus: dict[str, QMenu] = {}
        self.menu_of: dict[str, str] = {}
        self._actions: dict[str, QAction] = {}
        for title, entries in menus.items():
            self.menus[title] = bar.addMenu(title)
            for entry in entries:
                self._add(entry, title)
        self.update()

    def __getitem__(self, name: str) -> QAction:
        return self._actions[name]

    def some(self, *names: str) -> list[QAction]:
        return [self._actions[name] for name in names]

    def update(self) -> None:
        for entry in self.entries:
            reason = entry.why_not()
            self._actions[entry.id].setEnabled(not reason and bool(entry.enabled()))
            self._actions[entry.id].setText(f"{entry.text} ({reason})" if reason else entry.text)
            if entry.checked is not None:
                self._actions[entry.id].setChecked(entry.checked())

    def _add(self, entry: Entry, title: str) -> None:
        action = self._actions[entry.id] = QAction(entry.text, self, checkable=entry.checked is not None)
        self.entries.append(entry)
        self.menu_of[entry.id] = title
        action.setShortcut(QKeySequence(entry.shortcut))
        keys = action.shortcut().toString(QKeySequence.SequenceFormat.NativeText)
        action.setToolTip(action.toolTip() + (f" ({keys})" if keys else ""))
        if entry.icon:
            action.setIcon(icon(entry.icon, entry.tone))
        action.triggered.connect(lambda: self._trigger(entry))
        path = f"{title}/{entry.submenu}".rstrip("/")
        if path not in self.menus:
            self.menus[path] = self.menus[title].addMenu(entry.submenu)
        if entry.starts_group:
            self.menus[path].addSeparator()
        self.menus[path].addAction(action)

    def _trigger(self, entry: Entry) -> None:
        entry.run()
        self.update()
