"""The graph on screen. It reports clicks, and is told what is open, selected and marked."""

from __future__ import annotations

from collections.abc import Callable

from PySide6.QtCore import QEvent, QPoint, QPointF, Qt, Signal
from PySide6.QtGui import QContextMenuEvent, QHelpEvent, QKeyEvent, QMouseEvent
from PySide6.QtWidgets import QToolTip

from tensorstep.drawing.picture import HEADING_HEIGHT
from tensorstep.graph.outline import Item
from tensorstep.ui.canvas.groups import Nodes
from tensorstep.ui.canvas.item_text import canvas_tip
from tensorstep.ui.canvas.painter import TEXT_ZOOM
from tensorstep.ui.canvas.picture_view import PictureView
from tensorstep.ui.canvas.viewpoint import Viewpoint

CLICK_SLACK = 3
_SIGN_REACH = 26
_TOGGLE_KEYS = (Qt.Key.Key_Return, Qt.Key.Key_Enter, Qt.Key.Key_Space)


class GraphView(PictureView):
    """Adds the graph's clicks, keys and tooltips to the picture. It knows nothing of sessions. GUI thread."""

    clicked = Signal(str)
    """The item's key, or "" for the background."""
    picks_toggled = Signal(str)
    """Ctrl+click, which adds an item to the selection or takes it out."""
    toggled = Signal(str)
    context_requested = Signal(str, QPoint)

    _under_pointer: str | None = None
    _click_toggled = False
    picks_several = False
    _adding = False

    def reveal(self, key: str | Nodes) -> None:
        # Moving what was just clicked would make the second half of a double-click miss.
        if key != self._under_pointer:
            super().reveal(key)

    def _item_at(self, position: QPoint) -> Item | None:
        if self.picture is None or self.outline is None:
            return None
        point = self._to_scene(position)
        box = self.picture.box_at(point.x(), point.y(), CLICK_SLACK / self.zoom)
        return None if box is None else self.outline.by_key[self.picture.boxes[box].key]

    def _click(self, position: QPoint) -> None:
        item, self._held = self._item_at(position), None
        self._click_toggled = item is not None and item.kind != "leaf" and self._on_sign(item, position)
        if item is not None and self._click_toggled:
            self._toggle(item, QPointF(position))
        else:
            self._report(item, (self.picks_toggled if self._adding else self.clicked).emit)

    def _on_sign(self, scope: Item, position: QPoint) -> bool:
        """Whether the position is on a closed scope's plus, or on the minus that slides along a title bar."""
        assert self.picture is not None
        box, point = self.picture.box_of_key[scope.key], self._to_scene(position)
        left, top, right, bottom = self.picture.handle(box)
        if self.picture.is_open[box]:
            inward = point.x() - max(left, self._view().left())
        else:
            inward, bottom = right - point.x(), top + HEADING_HEIGHT
        return self.zoom >= TEXT_ZOOM and inward < _SIGN_REACH and point.y() < bottom

    def _report(self, item: Item | None, emit: Callable[[str], object]) -> None:
        self._under_pointer = key = item.key if item else ""
        try:
            emit(key)
        finally:
            self._under_pointer = None

    def _toggle(self, item: Item, position: QPointF) -> None:
        """The scope's title comes to lie at the position."""
        assert self.picture is not None
        left, _, right, _ = self.picture.handle(self.picture.box_of_key[item.key])
        across = (self._to_scene(position).x() - left) / (right - left)
        self._to_reveal = None
        self._report(item, self.toggled.emit)
        if not self.settled:
            self._held = Viewpoint(
                item.key, min(max(across, 0.05), 0.95), 0.5, position - self._middle(), self.zoom
            )

    def _selected_item(self) -> Item | None:
        drawn = self.picture is not None and self._selected in self.picture.box_of_key
        return self.outline.by_key[self._selected] if drawn and self.outline and self._selected else None

    def mousePressEvent(self, event: QMouseEvent) -> None:
        self._adding = self.picks_several and bool(event.modifiers() & Qt.KeyboardModifier.ControlModifier)
        super().mousePressEvent(event)

    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        item = self._item_at(event.position().toPoint())
        if self._click_toggled:
            self._click_toggled = False
        elif item is None or item.kind == "leaf" or event.button() != Qt.MouseButton.LeftButton:
            self.mousePressEvent(event)
        else:
            self._toggle(item, event.position())

    def keyPressEvent(self, event: QKeyEvent) -> None:
        item = self._selected_item()
        if event.key() in _TOGGLE_KEYS and item is not None and item.kind != "leaf":
            self.reveal(item.key)
            self._toggle(item, QPointF(self.viewport_point(item.key)))
        else:
            super().keyPressEvent(event)

    def contextMenuEvent(self, event: QContextMenuEvent) -> None:
        by_key = event.reason() == QContextMenuEvent.Reason.Keyboard
        item = self._selected_item() if by_key else self._item_at(event.pos())
        self._report(item, lambda key: self.context_requested.emit(key, event.globalPos()))

    def viewportEvent(self, event: QEvent) -> bool:
        if event.type() == QEvent.Type.ToolTip and isinstance(event, QHelpEvent):
            QToolTip.showText(event.globalPos(), self._tip(event.pos()), self.viewport())
            return True
        return super().viewportEvent(event)

    def _tip(self, position: QPoint) -> str:
        item = self._item_at(position)
        if item is None or self.outline is None or self._prepared is None:
            return ""
        picture = self._prepared.picture
        box = picture.box_of_key[item.key]
        shading = None if picture.is_open[box] else self._marks.shading
        return canvas_tip(item, self.outline, self._real, shading, int(self._prepared.box_marks.worst[box]))
