"""The Watchpoints panel. The selected one's nodes are ticked in the node tree."""

from __future__ import annotations

from dataclasses import replace

from PySide6.QtCore import QSignalBlocker, Qt, Signal
from PySide6.QtGui import QAction
from PySide6.QtWidgets import QListWidget, QListWidgetItem, QWidget

from tensorstep.session.state import State
from tensorstep.ui.state.cursor import Cursor
from tensorstep.ui.state.session_model import SessionModel
from tensorstep.ui.watching.watch_commands import WatchCommands
from tensorstep.ui.watching.watchpoint_dialog import WatchpointDialog
from tensorstep.ui.widgets.basic import EmptyState, Role, ask, named, panel_bar, shortened, stack, tooltip
from tensorstep.ui.widgets.notice import Notice
from tensorstep.watch.rules import Rule
from tensorstep.watch.watchpoint import Watchpoint

_OFFER = "Watch for the usual faults, such as dead layers and vanishing gradients?"


class WatchpointsPanel(QWidget):
    created = Signal()

    def __init__(self, session_model: SessionModel, cursor: Cursor, commands: WatchCommands) -> None:
        super().__init__()
        self._session_model, self._cursor = session_model, cursor
        self.list = named(QListWidget(), "Watchpoints")
        self.list.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.list.setWordWrap(True)
        self.list.setSpacing(2)
        self.list.setResizeMode(QListWidget.ResizeMode.Adjust)
        self._empty = EmptyState(self.list)
        self._bar = panel_bar()
        self.recommendation = Notice("Add recommended")
        self._answered = False
        stack(self, self._bar, self.recommendation, self.list).setStretch(2, 1)
        self.recommendation.button.clicked.connect(commands.add_recommended)
        self.recommendation.dismissed.connect(lambda: self._answer(True))
        commands.added.connect(self.created)
        self.list.itemSelectionChanged.connect(self._user_selected)
        self.list.itemChanged.connect(self._switched)
        self.list.itemActivated.connect(self.edit)
        session_model.watchpoints_changed.connect(self._show)
        session_model.session_changed.connect(lambda: self._answer(False))
        cursor.watchpoint_selected.connect(self._show)
        self._show()

    @property
    def selected(self) -> Watchpoint | None:
        session = self._session_model.session
        return session.watchpoints.get(self._cursor.watchpoint) if session else None

    def offer(self, actions: list[QAction]) -> None:
        self._bar.addActions(actions)

    def create_one(self) -> None:
        self._ask(None)

    def create_for(self, rules: tuple[Rule, ...]) -> None:
        dialog = WatchpointDialog(self, None)
        dialog.setWindowTitle("New watchpoint on the ticked nodes")
        dialog.submitted.connect(lambda made: self._store(replace(made, rules=rules)))
        dialog.open()

    def edit(self) -> None:
        self._ask(self.selected)

    def delete(self) -> None:
        if self.selected is not None:
            self._remove(self.selected.id)

    def clear(self) -> None:
        ids = (
            [each.id for each in self._session_model.session.watchpoints]
            if self._session_model.session
            else []
        )
        ask(self, "Clear watchpoints", "Delete all watchpoints?", Delete_all=lambda: self._remove(*ids))

    def _ask(self, editing: Watchpoint | None) -> None:
        dialog = WatchpointDialog(self, editing)
        dialog.submitted.connect(self._store)
        dialog.open()

    def _store(self, watchpoint: Watchpoint) -> None:
        if (session := self._session_model.session) is not None:
            stored = session.watchpoints.update(watchpoint) if watchpoint.id else session.watch(watchpoint)
            self._cursor.select_watchpoint(stored.id)
            self._session_model.refresh()
            if not watchpoint.id:
                self.created.emit()

    def _remove(self, *ids: int) -> None:
        if self._session_model.session is not None:
            self._session_model.session.watchpoints.remove(*ids)
            self._cursor.select_watchpoint(None)
            self._session_model.refresh()

    def _answer(self, answered: bool) -> None:
        self._answered = answered
        self._show()

    def _show(self) -> None:
        watchpoints = list(self._session_model.session.watchpoints) if self._session_model.session else []
        self._answered |= bool(watchpoints)
        opened = self._session_model.status.state not in (State.OPENING, State.REFUSED)
        view_only = self._session_model.session is not None and self._session_model.session.info.cannot_run
        self.recommendation.tell(_OFFER if opened and not view_only and not self._answered else "")
        # Rows are reused, because this also runs inside the signal of a row that was just clicked.
        with QSignalBlocker(self.list):
            while self.list.count() > len(watchpoints):
                self.list.takeItem(self.list.count() - 1)
            for row, each in enumerate(watchpoints):
                item = self.list.item(row) or QListWidgetItem(self.list)
                where = shortened(" ".join(each.where_text.splitlines()), 120)
                title = " ".join(filter(None, (each.condition.title, where and f"at {where}")))
                text = "\n".join(filter(None, (title, each.limit_text)))
                item.setText(f"#{each.id}  {text}")
                item.setToolTip(tooltip(f"{text}\n{each.condition.detects}"))
                item.setData(Role.UserRole, each.id)
                item.setCheckState(Qt.CheckState.Checked if each.enabled else Qt.CheckState.Unchecked)
                item.setSelected(each.id == self._cursor.watchpoint)
        hint = "NaN and Inf are always traced. Press + to pause on other conditions."
        if view_only:
            hint = "Nothing runs here, so there is nothing to watch."
        self._empty.setText("" if watchpoints else hint)

    def _user_selected(self) -> None:
        items = self.list.selectedItems()
        self._cursor.select_watchpoint(items[0].data(Role.UserRole) if items else None)

    def _switched(self, item: QListWidgetItem) -> None:
        session = self._session_model.session
        if (
            session is not None
            and (watchpoint := session.watchpoints.get(item.data(Role.UserRole))) is not None
        ):
            self._store(replace(watchpoint, enabled=item.checkState() == Qt.CheckState.Checked))
