"""The one table of commands. Menus, toolbars and shortcuts all come from it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from PySide6.QtCore import QObject
from PySide6.QtGui import QAction, QKeySequence
from PySide6.QtWidgets import QMenu

from tensorstep.session.state import Command
from tensorstep.ui.icons import icon

if TYPE_CHECKING:
    from tensorstep.ui.window import MainWindow

MENUS = ("&File", "&Run", "&Watch", "&View")


@dataclass(frozen=True)
class Entry:
    id: str
    menu: str
    """A menu of MENUS, then any submenu after a slash."""
    text: str
    run: Callable[[], object]
    enabled: Callable[[], object] = lambda: True
    shortcut: str = ""
    icon: str = ""
    tone: str = "text"
    checked: Callable[[], bool] | None = None
    starts_group: bool = False


def entries(window: MainWindow) -> list[Entry]:
    runner, navigator, run, watch = window.runner, window.navigator, window.controls, window.watchpoints

    def can(command: Command) -> Callable[[], bool]:
        return lambda: runner.can(command)

    def drawn() -> bool:
        return navigator.outline is not None

    def can_run_to() -> bool:
        return runner.can(Command.RUN) and navigator.node is not None and navigator.node.kind != "constant"

    def takes_inputs() -> bool:
        return runner.can(Command.RUN) and runner.session is not None and runner.session.info.takes_inputs

    def theme(mode: str) -> Entry:
        return Entry(
            f"theme {mode}", "&View/&Theme", f"&{mode.capitalize()}", lambda: window.set_theme(mode),
            checked=lambda: window.settings.get("theme", "system") == mode,
        )  # fmt: skip

    return [
        Entry("open", "&File", "&Open…", window.files.browse, shortcut="Ctrl+O", icon="open"),
        Entry("export svg", "&File/&Export", "&SVG…", window.files.export_svg, drawn),
        Entry(
            "close",
            "&File",
            "&Close",
            window.files.close_target,
            lambda: runner.session,
            "Ctrl+W",
            starts_group=True,
        ),
        Entry("quit", "&File", "&Quit", window.close, shortcut="Ctrl+Q"),
        Entry("continue", "&Run", "&Continue", run.resume, can(Command.RUN), "F5", "continue", "current"),
        Entry("pause", "&Run", "&Pause", run.pause, can(Command.PAUSE), "F6", "pause", "accent"),
        Entry(
            "step", "&Run", "&Step", run.step, can(Command.RUN), "F10", "step", "accent", starts_group=True
        ),
        Entry("next op", "&Run", "&Next op", run.next_op, can(Command.RUN), "F11", "next-op", "accent"),
        Entry(
            "run to",
            "&Run",
            "Run to selected n&ode",
            run.run_to_selected,
            can_run_to,
            "Ctrl+F10",
            "run-to",
            "accent",
        ),
        Entry(
            "go to current",
            "&Run",
            "&Go to current node",
            run.go_to_current,
            lambda: runner.status.current is not None,
            "Ctrl+G",
            "locate",
        ),
        Entry("inputs", "&Run", "&Inputs…", run.choose_inputs, takes_inputs, "Ctrl+I", starts_group=True),
        Entry(
            "restart",
            "&Run",
            "&Restart",
            window.files.restart,
            can(Command.RESTART),
            "Ctrl+Shift+F5",
            "restart",
        ),
        Entry(
            "terminate",
            "&Run",
            "&Terminate",
            run.terminate,
            can(Command.TERMINATE),
            "Shift+F5",
            "stop",
            "origin",
        ),
        Entry(
            "add watchpoint",
            "&Watch",
            "&New watchpoint…",
            watch.create_one,
            lambda: runner.session,
            "Ctrl+B",
            "add",
        ),
        Entry(
            "edit watchpoint", "&Watch", "&Edit watchpoint…", watch.edit, lambda: watch.selected, icon="edit"
        ),
        Entry(
            "delete watchpoint",
            "&Watch",
            "&Delete watchpoint",
            watch.delete,
            lambda: watch.selected,
            icon="remove",
        ),
        Entry(
            "clear watchpoints",
            "&Watch",
            "&Clear all watchpoints",
            watch.clear,
            lambda: runner.session and len(runner.session.watchpoints),
            icon="trash",
        ),
        Entry("search", "&View", "&Search nodes", window.focus_search, drawn, "Ctrl+F", "search"),
        Entry("previous node", "&View", "&Previous node", lambda: navigator.walk(-1), drawn, "Alt+Up", "up"),
        Entry("next node", "&View", "&Next node", lambda: navigator.walk(1), drawn, "Alt+Down", "down"),
        Entry(
            "fit", "&View", "&Fit to window", window.graph.view.fit, drawn, "Ctrl+0", "fit", starts_group=True
        ),
        *map(theme, ("system", "light", "dark")),
    ]


class Actions(QObject):
    def __init__(self, window: MainWindow) -> None:
        super().__init__(window)
        self.entries = entries(window)
        self.menus: dict[str, QMenu] = {name: window.menuBar().addMenu(name) for name in MENUS}
        self._actions = {entry.id: self._build(entry) for entry in self.entries}
        self.update()

    def __getitem__(self, name: str) -> QAction:
        return self._actions[name]

    def some(self, *names: str) -> list[QAction]:
        return [self._actions[name] for name in names]

    def update(self) -> None:
        for entry in self.entries:
            self._actions[entry.id].setEnabled(bool(entry.enabled()))
            if entry.checked is not None:
                self._actions[entry.id].setChecked(entry.checked())

    def _build(self, entry: Entry) -> QAction:
        action = QAction(entry.text, self, checkable=entry.checked is not None)
        action.setShortcut(QKeySequence(entry.shortcut))
        keys = action.shortcut().toString(QKeySequence.SequenceFormat.NativeText)
        action.setToolTip(action.toolTip() + (f" ({keys})" if keys else ""))
        if entry.icon:
            action.setIcon(icon(entry.icon, entry.tone))
        action.triggered.connect(lambda: self._trigger(entry))
        parent, _, submenu = entry.menu.partition("/")
        if entry.menu not in self.menus:
            self.menus[entry.menu] = self.menus[parent].addMenu(submenu)
        if entry.starts_group:
            self.menus[entry.menu].addSeparator()
        self.menus[entry.menu].addAction(action)
        return action

    def _trigger(self, entry: Entry) -> None:
        entry.run()
        self.update()
