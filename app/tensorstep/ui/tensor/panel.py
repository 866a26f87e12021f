"""The tensor viewer: it follows the cursor, loads the tensor there, and hands it to the pages."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from pathlib import Path

from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QMenu, QToolButton, QWidget

from tensorstep.graph.model import shape_text
from tensorstep.session.session import Session
from tensorstep.session.state import State
from tensorstep.session.tensor_export import save_csv, save_npy
from tensorstep.ui.state.cursor import Navigator
from tensorstep.ui.state.session_model import Runner
from tensorstep.ui.tensor.compare_bar import CompareBar
from tensorstep.ui.tensor.neighbours import Neighbours
from tensorstep.ui.tensor.pages import Pages
from tensorstep.ui.tensor.selection import Cursor, Subject, load, when_text
from tensorstep.ui.tensor.summary import Summary
from tensorstep.ui.widgets.basic import ElidedLabel, EmptyState, Rule, action, label, named, row_of, stack
from tensorstep.ui.widgets.file_dialogs import choose_destination
from tensorstep.ui.widgets.icons import icon
from tensorstep.wire.events import Place

NOTHING_SELECTED = "Select a node in the graph, or click a tensor's value, to see what it holds."
_FILE_TYPES: dict[str, tuple[str, Callable[[Session, Place, Path], None]]] = {
    "npy": ("NumPy array", save_npy),
    "csv": ("CSV table", save_csv),
}


class TensorPanel(QWidget):
    def __init__(self, runner: Runner, navigator: Navigator) -> None:
        super().__init__()
        self._runner, self._navigator = runner, navigator
        self.subject: Subject | None = None
        self._wanted: Place | Cursor | None = None
        self._cursor: Cursor | None = None
        """Where the navigator was when last heeded. Only a move from there replaces what is shown."""
        self._stale = False
        self._element: tuple[Place, tuple[int, ...]] | None = None
        self.setAccessibleName("Tensor viewer")
        bar = self._make_bar()
        self.neighbours = Neighbours(runner)
        self.summary, self.pages = Summary(), Pages(runner, self.neighbours)
        self.remark = label(role="error", wrap=True)
        self.remark.setContentsMargins(10, 2, 10, 2)
        self._body = QWidget()
        stack(self._body, bar, Rule(), self.summary, self.remark, self.pages).setStretchFactor(self.pages, 1)
        stack(self, self._body)
        self.notice = EmptyState(self)
        self.neighbours.chosen.connect(self._go_to)
        self.compare.changed.connect(self._load)
        navigator.selection_changed.connect(self._follow)
        navigator.step_changed.connect(self._follow)
        runner.stopped.connect(self._catch_up)
        runner.session_changed.connect(self._reset)
        self._show(None)

    def _make_bar(self) -> QWidget:
        self.title, self.about = ElidedLabel("heading"), label(role="muted")
        self.title.setMinimumWidth(60)
        self.about.setContentsMargins(0, 0, 8, 0)
        self.compare = CompareBar()
        self.pin = action(self, "Pin this tensor while the cursor moves", "pin", self._pin, checkable=True)
        self.copy = action(self, "Copy the selected cells", "copy", lambda: self.pages.copy())
        self.save = named(QToolButton(), "Save the whole tensor")
        self.save.setToolTip(self.save.accessibleName())
        self.save.setIcon(icon("save"))
        self.save.setPopupMode(QToolButton.ToolButtonPopupMode.InstantPopup)
        self.save.setMenu(menu := QMenu(self.save))
        for suffix, (kind, _) in _FILE_TYPES.items():
            menu.addAction(
                action(menu, f"Save as {kind} (.{suffix})…", "", partial(self._choose_file, suffix))
            )
        buttons = []
        for each in (self.pin, self.copy):
            buttons.append(named(QToolButton(), each.text()))
            buttons[-1].setDefaultAction(each)
        return row_of(self.title, self.about, self.compare, *buttons, self.save, margins=(10, 3, 6, 3))

    def show_place(self, place: Place, index: tuple[int, ...] = ()) -> None:
        """With an `index`, that element is selected."""
        self._element = (place, index) if index else None
        self._wanted, self._cursor = place, self._navigator_cursor()
        self._load()

    def showEvent(self, event: QShowEvent) -> None:
        self._follow()
        if self._stale:
            self._load()

    def _navigator_cursor(self) -> Cursor | None:
        navigator = self._navigator
        return (
            None if navigator.port is None else Cursor(navigator.port, navigator.step, navigator.occurrence)
        )

    def _follow(self) -> None:
        cursor, status = self._navigator_cursor(), self._runner.status
        if not self.isVisible() or self.pin.isChecked() or cursor == self._cursor:
            return
        # Chasing a running target would slow it down, and show nothing for long enough to be read.
        chasing = status.state is State.RUNNING and self._navigator.step >= status.step
        if not (chasing and cursor and self._cursor and cursor.port == self._cursor.port):
            self._wanted = self._cursor = cursor
            self._load()

    def _catch_up(self) -> None:
        self._stale = True
        self._follow()
        if self._stale and self.isVisible():
            self._load()

    def _pin(self) -> None:
        if not self.pin.isChecked():
            self._cursor = None
            self._follow()
        elif self.subject is not None:
            self._wanted = self.subject.place
            self._load()

    def _reset(self) -> None:
        self._wanted = self._cursor = None
        self.pin.setChecked(False)
        self.pages.forget_slices()
        self._load()

    def _go_to(self, place: Place) -> None:
        self._navigator.select_node(place.node, place.slot, place.occurrence)
        self.show_place(place)

    def _load(self) -> None:
        self._stale, wanted = False, self._wanted
        if wanted is None:
            self._runner.pulls.cancel("tensor")
            self._show(None)
            return
        if self.subject is None and self._runner.ready:
            self.notice.setText("Reading the values…")
        self.compare.set_last_step(self._runner.status.step)
        against = self.compare.against
        self._runner.pull("tensor", lambda session: load(session, wanted, against), self._show, self._fail)

    def _fail(self, reason: str) -> None:
        self._show(None)
        self.notice.setText(reason)

    def _show(self, subject: Subject | None) -> None:
        self.subject = subject
        self.notice.setText("" if subject else NOTHING_SELECTED)
        self._body.setVisible(subject is not None)
        self.summary.show_subject(subject)
        self.pages.show_subject(subject)
        if subject is None:
            self.neighbours.clear()
            return
        self.neighbours.show_subject(subject, self._navigator.step)
        spec = [] if subject.shape is None else [subject.dtype, shape_text(subject.shape)]
        self.title.setText(subject.name)
        self.about.setText(" · ".join([*spec, when_text(subject.place)]))
        self.remark.setText(subject.not_compared)
        self.remark.setVisible(bool(subject.not_compared))
        for part in (self.copy, self.save):
            part.setEnabled(not subject.missing)
        element, self._element = self._element, None
        if element is not None and element[0] == subject.place and not subject.missing:
            self.pages.reveal(element[1])

    def _choose_file(self, suffix: str) -> None:
        subject, session, runner = self.subject, self._runner.session, self._runner
        if subject is None or session is None:
            return
        kind, write = _FILE_TYPES[suffix]

        def save(path: Path) -> None:
            runner.message.emit(f"Saving {path.name}…")
            work = partial(write, session, subject.place, path)
            runner.chores.submit(f"tensor-save {path}", work, lambda _: runner.message.emit(f"Saved {path}."))

        choose_destination(
            self, "Save tensor", kind, f"{subject.name}-{when_text(subject.place)}.{suffix}", save
        )
