"""The list of keys: those of the table of commands, and those that panels take themselves."""

from __future__ import annotations

from typing import NamedTuple

from PySide6.QtCore import Qt
from PySide6.QtGui import QKeySequence
from PySide6.QtWidgets import QDialog, QDialogButtonBox, QHeaderView, QLineEdit, QWidget

from tensorstep.ui.widgets.actions import Actions
from tensorstep.ui.widgets.basic import Cell, EmptyState, RowsModel, named, stack, table


class Shortcut(NamedTuple):
    does: str
    keys: str
    where: str


_ARROWS, _ZOOM = ("Left", "Right", "Up", "Down"), ("+", "-", "0")
_PANEL_KEYS: dict[str, dict[str, tuple[str, ...]]] = {
    "Anywhere": {
        "Go to the next or the previous control": ("Tab", "Shift+Tab"),
        "Open the selection's context menu": ("Menu",),
    },
    "Graph": {
        "Pan": _ARROWS,
        "Pan by a page": ("PgUp", "PgDown"),
        "Zoom in, zoom out, fit": _ZOOM,
        "Go to the start of the graph": ("Home",),
        "Open or close the selected scope": ("Return", "Space"),
    },
    "Search field": {"Next or previous match": ("Return", "Shift+Return"), "Clear the search": ("Esc",)},
    "Console": {
        "Run, or go on with a block": ("Return",),
        "Begin a new line": ("Shift+Return",),
        "Complete the name": ("Tab",),
        "Recall earlier input": ("Up", "Down"),
        "Interrupt": ("Ctrl+C",),
    },
    "Data pipeline": {"Select the next stage": _ARROWS, "Zoom in, zoom out, fit": _ZOOM},
    "Tensor values": {
        "Move by one element": _ARROWS,
        "Move by a page": ("PgUp", "PgDown"),
        "Go to the start or the end of the row": ("Home", "End"),
        "Go to the first or the last row": ("Ctrl+Up", "Ctrl+Down"),
        "Go to the first or the last element": ("Ctrl+Home", "Ctrl+End"),
        "Extend the selection": ("Shift+Right", "Shift+Down"),
        "Select all": ("Ctrl+A",),
        "Copy the selection": ("Ctrl+C",),
    },
    "Tensor heat map": {
        "Move the pointer": _ARROWS,
        "Show the values under the pointer": ("Return", "Space"),
    },
    "Tensor histogram": {"Read the previous or the next bar": ("Left", "Right")},
    "Comparison": {
        "Select the previous or the next tensor in the plot": ("Left", "Right"),
        "Compare again with other settings": ("Ctrl+D",),
        "Close the comparison": ("Ctrl+W",),
    },
}


class ShortcutsDialog(QDialog):
    def __init__(self, parent: QWidget, commands: Actions) -> None:
        super().__init__(parent)
        self.setWindowTitle("Keyboard shortcuts")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.resize(720, 560)
        self._all = _shortcuts(commands)
        self.search = QLineEdit(placeholderText="Search commands and keys", clearButtonEnabled=True)
        named(self.search, "Search shortcuts").textChanged.connect(self._filter)
        self.rows = RowsModel(
            ("To", "Press", "Where"),
            lambda row: (Cell(row.does), Cell(row.keys), Cell(row.where, "muted")),
            self,
        )
        self.list = table(self.rows, "Shortcuts")
        self._empty = EmptyState(self.list)
        self._filter("")
        self.list.resizeColumnsToContents()
        self.list.horizontalHeader().setStretchLastSection(False)
        self.list.horizontalHeader().setSectionResizeMode(0, QHeaderView.ResizeMode.Stretch)
        buttons = QDialogButtonBox(QDialogButtonBox.StandardButton.Close)
        buttons.rejected.connect(self.reject)
        stack(self, self.search, self.list, buttons, margin=14, spacing=8)

    def _filter(self, text: str) -> None:
        words = text.casefold().split()
        self.rows.set_rows([row for row in self._all if all(w in " ".join(row).casefold() for w in words)])
        self._empty.setText("" if self.rows.rows else "No shortcut matches.")


def _shortcuts(commands: Actions) -> list[Shortcut]:
    listed = []
    for entry in commands.entries:
        if entry.shortcut:
            does = ": ".join(filter(None, (entry.submenu, entry.text.removesuffix("…"))))
            where = f"{commands.menu_of[entry.id]} menu"
            listed.append(Shortcut(does.replace("&", ""), _shown(entry.shortcut), where.replace("&", "")))
    for where, uses in _PANEL_KEYS.items():
        listed += [Shortcut(does, ", ".join(map(_shown, keys)), where) for does, keys in uses.items()]
    return listed


def _shown(keys: str) -> str:
    return QKeySequence(keys).toString(QKeySequence.SequenceFormat.NativeText)
