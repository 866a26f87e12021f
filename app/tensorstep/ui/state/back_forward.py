"""Back and forward through the places that the user has been."""

from __future__ import annotations

from collections import deque
from functools import partial
from typing import NamedTuple

from PySide6.QtCore import QEvent, QObject, Qt, Signal
from PySide6.QtGui import QMouseEvent
from PySide6.QtWidgets import QAbstractScrollArea

from tensorstep.ui.canvas.graph_view import GraphView
from tensorstep.ui.canvas.viewpoint import Viewpoint
from tensorstep.ui.state.cursor import Cursor, CursorState

_VISITS_KEPT = 100
_PRESSES = (QEvent.Type.MouseButtonPress, QEvent.Type.MouseButtonDblClick)


class _Visit(NamedTuple):
    state: CursorState
    viewpoint: Viewpoint | None


class BackForward(QObject):
    """Remembers where the cursor and the view have been, as a browser does with pages. GUI thread."""

    changed = Signal()

    def __init__(self, cursor: Cursor, view: GraphView) -> None:
        super().__init__(view)
        self._cursor, self._view = cursor, view
        self.behind, self.ahead = deque[_Visit](maxlen=_VISITS_KEPT), deque[_Visit]()
        cursor.leaving.connect(self._leave)
        cursor.target_changed.connect(self._forget)

    def back(self) -> None:
        self._go(self.behind, self.ahead)

    def forward(self) -> None:
        self._go(self.ahead, self.behind)

    def listen_to(self, *views: QAbstractScrollArea) -> None:
        """Obey the mouse's back and forward buttons over these."""
        for view in views:
            view.viewport().installEventFilter(self)

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() in _PRESSES and isinstance(event, QMouseEvent):
            moves = {Qt.MouseButton.BackButton: self.back, Qt.MouseButton.ForwardButton: self.forward}
            if event.button() in moves:
                moves[event.button()]()
                return True
        return False

    def _here(self) -> _Visit:
        return _Visit(self._cursor.state, self._view.viewpoint)

    def _leave(self) -> None:
        # What was left before it could be drawn was only passed through.
        if self._view.shows(self._cursor.graph, self._cursor.expanded):
            self.behind.append(self._here())
        self.ahead.clear()
        self.changed.emit()

    def _go(self, source: deque[_Visit], target: deque[_Visit]) -> None:
        if source and self._cursor.outline is not None:
            target.append(self._here())
            state, viewpoint = source.pop()
            self._cursor.return_to(state, partial(self._view.return_to, viewpoint))
            self.changed.emit()

    def _forget(self) -> None:
        self.behind.clear()
        self.ahead.clear()
        self.changed.emit()
