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
from tensorstep.ui.state.cursor import Cursor
from tensorstep.ui.state.session_model import SessionModel
from tensorstep.ui.tensor.compare_bar import CompareBar
from tensorstep.ui.tensor.neighbours import Neighbours
from tensorstep.ui.tensor.pages import Pages
from tensorstep.ui.tensor.selection import Position, ShownTensor, load, when_text
from tensorstep.ui.tensor.summary import Summary
from tensorstep.ui.widgets.basic import (
    ElidedLabel,
    EmptyState,
    Rule,
    action,
    ask_for_text,
    label,
    named,
    row_of,
    stack,
)
from tensorstep.ui.widgets.file_dialogs import choose_destination
from tensorstep.ui.widgets.icons import icon
from tensorstep.wire.events import Place
from tensorstep.wire.launch import Capability

NOTHING_SELECTED = "Select a node in the graph, or click a tensor's value, to see what it holds."
_FILE_TYPES: dict[str, tuple[str, Callable[[Session, Place, Path], None]]] = {
    "npy": ("NumPy array", save_npy),
    "csv": ("CSV table", save_csv),
}


class TensorPanel(QWidget):
    """Shows the values of the tensor at the cursor.

    It lives on the GUI thread, and loads on the target worker, because values may have to come from the target.
    """

    def __init__(self, session_model: SessionModel, cursor: Cursor) -> None:
        super().__init__()
        self._session_model, self._cursor = session_model, cursor
        self.shown_tensor: ShownTensor | None = None
        self._wanted: Place | Position | None = None
        self._followed: Position | None = None
        """Where the cursor was when last followed. Only a move from there replaces what is shown."""
        self._stale = False
        self._element: tuple[Place, tuple[int, ...]] | None = None
        self.setAccessibleName("Tensor viewer")
        bar = self._make_bar()
        self.neighbours = Neighbours(session_model)
        self.summary, self.pages = Summary(), Pages(session_model, self.neighbours)
        self.remark = label(role="error", wrap=True)
        self.remark.setContentsMargins(10, 2, 10, 2)
        self._body = QWidget()
        stack(self._body, bar, Rule(), self.summary, self.remark, self.pages).setStretchFactor(self.pages, 1)
        stack(self, self._body)
        self.notice = EmptyState(self)
        self.neighbours.chosen.connect(self._go_to)
        self.compare.changed.connect(self._load)
        cursor.selection_changed.connect(self._follow)
        cursor.step_changed.connect(self._follow)
        session_model.stopped.connect(self._catch_up)
        session_model.session_changed.connect(self._reset)
        self._show(None)

    def _make_bar(self) -> QWidget:
        self.title, self.about = ElidedLabel("heading"), label(role="muted")
        self.title.setMinimumWidth(60)
        self.about.setContentsMargins(0, 0, 8, 0)
        self.compare = CompareBar()
        self.pin = action(self, "Pin this tensor while the cursor moves", "pin", self._pin, checkable=True)
        self.edit = action(self, "Change the selected element, and go on with it", "edit", self._edit)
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
        for each in (self.edit, self.pin, self.copy):
            buttons.append(named(QToolButton(), each.text()))
            buttons[-1].setDefaultAction(each)
        self.edit_button = buttons[0]
        return row_of(self.title, self.about, self.compare, *buttons, self.save, margins=(10, 3, 6, 3))

    def show_place(self, place: Place, index: tuple[int, ...] = ()) -> None:
        """With an `index`, that element is selected."""
        self._element = (place, index) if index else None
        self._wanted, self._followed = place, self._position()
        self._load()

    def showEvent(self, event: QShowEvent) -> None:
        self._follow()
        if self._stale:
            self._load()

    def _position(self) -> Position | None:
        cursor = self._cursor
        return None if cursor.port is None else Position(cursor.port, cursor.step, cursor.occurrence)

    def _follow(self) -> None:
        position, status = self._position(), self._session_model.status
        if not self.isVisible() or self.pin.isChecked() or position == self._followed:
            return
        # Chasing a running target would slow it down, and show nothing for long enough to be read.
        chasing = status.state is State.RUNNING and self._cursor.step >= status.step
        if not (chasing and position and self._followed and position.port == self._followed.port):
            self._wanted = self._followed = position
            self._load()

    def _catch_up(self) -> None:
        self._stale = True
        self._follow()
        if self._stale and self.isVisible():
            self._load()

    def _pin(self) -> None:
        if not self.pin.isChecked():
            self._followed = None
            self._follow()
        elif self.shown_tensor is not None:
            self._wanted = self.shown_tensor.place
            self._load()

    def _reset(self) -> None:
        self._wanted = self._followed = None
        self.pin.setChecked(False)
        self.pages.forget_slices()
        self._load()

    def _go_to(self, place: Place) -> None:
        self._cursor.select_node(place.node, place.slot, place.occurrence)
        self.show_place(place)

    def _load(self) -> None:
        self._stale, wanted = False, self._wanted
        if wanted is None:
            self._session_model.target_worker.cancel("tensor")
            self._show(None)
            return
        if self.shown_tensor is None and self._session_model.ready:
            self.notice.setText("Reading the values…")
        self.compare.set_last_step(self._session_model.status.step)
        against = self.compare.against
        self._session_model.pull(
            "tensor", lambda session: load(session, wanted, against), self._show, self._fail
        )

    def _fail(self, reason: str) -> None:
        self._show(None)
        self.notice.setText(reason)

    def _show(self, tensor: ShownTensor | None) -> None:
        self.shown_tensor = tensor
        self.notice.setText("" if tensor else NOTHING_SELECTED)
        self._body.setVisible(tensor is not None)
        self.summary.show_tensor(tensor)
        self.pages.show_tensor(tensor)
        if tensor is None:
            self.neighbours.clear()
            return
        self.neighbours.show_tensor(tensor, self._cursor.step)
        spec = [] if tensor.shape is None else [tensor.dtype, shape_text(tensor.shape)]
        self.title.setText(tensor.name)
        self.about.setText(" · ".join([*spec, when_text(tensor.place)]))
        self.remark.setText(tensor.not_compared)
        self.remark.setVisible(bool(tensor.not_compared))
        for part in (self.copy, self.save):
            part.setEnabled(not tensor.missing)
        status = self._session_model.status
        self.edit_button.setVisible(self._session_model.offers(Capability.EDIT_TENSORS))
        is_current = (tensor.place.node, tensor.place.step) == (status.current, status.step)
        self.edit.setEnabled(is_current and status.state is State.PAUSED and not tensor.missing)
        element, self._element = self._element, None
        if element is not None and element[0] == tensor.place and not tensor.missing:
            self.pages.reveal(element[1])

    def _edit(self) -> None:
        tensor, index = self.shown_tensor, self.pages.plane.position(*self.pages.grid.current)
        if tensor is None:
            return

        def change(text: str) -> None:
            self._session_model.pull(
                "tensor edit",
                lambda session: session.call(
                    Capability.EDIT_TENSORS, place=tensor.place, index=index, text=text
                ),
                lambda _: self.show_place(tensor.place, tuple(index)),
                self._session_model.problem.emit,
            )

        now = self.pages.readout.text().partition(" = ")[2]
        ask_for_text(self, "Change a value", f"The new value of {tensor.name}{list(index)}:", now, change)

    def _choose_file(self, suffix: str) -> None:
        tensor, session, session_model = self.shown_tensor, self._session_model.session, self._session_model
        if tensor is None or session is None:
            return
        kind, write = _FILE_TYPES[suffix]

        def save(path: Path) -> None:
            session_model.message.emit(f"Saving {path.name}…")
            work = partial(write, session, tensor.place, path)
            session_model.file_worker.submit(
                f"tensor-save {path}", work, lambda _: session_model.message.emit(f"Saved {path}.")
            )

        choose_destination(
            self, "Save tensor", kind, f"{tensor.name}-{when_text(tensor.place)}.{suffix}", save
        )
