"""The graph on screen. It reports clicks, and is told what is open, selected and marked."""

from __future__ import annotations

import html
import textwrap
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from PySide6.QtCore import QEvent, QPoint, QPointF, QRect, QRectF, Qt, Signal, Slot
from PySide6.QtGui import QContextMenuEvent, QHelpEvent, QMouseEvent, QPainter
from PySide6.QtWidgets import QToolTip, QWidget

from tensorstep.drawing.captions import sanitised, spec_text
from tensorstep.drawing.compose import compose
from tensorstep.drawing.layout_process import LayoutProcess
from tensorstep.drawing.look import Look
from tensorstep.drawing.picture import Picture, Rect, touching
from tensorstep.graph.outline import Item, Outline
from tensorstep.ui.canvas.marks import Marks
from tensorstep.ui.canvas.painter import Scenery, paint
from tensorstep.ui.canvas.style import Style, text_measure
from tensorstep.ui.canvas.zoom_view import FIT_MARGIN, ZoomView
from tensorstep.ui.jobs import Lane
from tensorstep.ui.theme import theme

READABLE_ZOOM = 0.7
CLICK_SLACK = 3


class _Request(NamedTuple):
    outline: Outline
    expanded: frozenset[str]
    full: bool
    pinned: frozenset[int]


class _Anchor(NamedTuple):
    """Keeps a spot of an item's handle, given as shares of its width and height, at a viewport position."""

    key: str
    across: float
    down: float
    position: QPointF


class GraphView(ZoomView):
    clicked = Signal(str)
    """The item's key, or "" for the background."""
    toggled = Signal(str)
    context_requested = Signal(str, QPoint)
    drawn = Signal()

    def __init__(self, layouts: LayoutProcess, parent: QWidget | None = None) -> None:
        # Qt sends events while the base class is being set up.
        self._scenery: Scenery | None = None
        super().__init__(parent)
        self._layouts = layouts
        self._lane = Lane("layout", self)
        self._style = Style(theme.colors)
        self._wanted: _Request | None = None
        self._outline: Outline | None = None
        """The one on screen, which lags behind the one that is wanted."""
        self._full = False
        self._marks = Marks()
        self._selected: str | None = None
        self._to_reveal: str | None = None
        self._under_pointer: str | None = None
        self._toggle: _Anchor | None = None
        self._problem = ""
        self.setAccessibleName("Graph")
        theme.changed.connect(self._restyle)

    @property
    def settled(self) -> bool:
        return self._lane.idle

    @property
    def picture(self) -> Picture | None:
        return self._scenery.picture if self._scenery else None

    def show_outline(self, outline: Outline | None, expanded: frozenset[str]) -> None:
        if outline is None:
            self._lane.cancel("layout")
            self._wanted = self._outline = self._scenery = self._to_reveal = self._toggle = None
            self.viewport().update()
            return
        old = self._wanted
        pinned = old.pinned if old and old.outline.program is outline.program else frozenset()
        self._request(_Request(outline, frozenset(expanded), self._full, pinned))

    def set_full(self, full: bool) -> None:
        """Show plumbing and constants too."""
        self._full = full
        if self._wanted is not None:
            self._request(self._wanted._replace(full=full, pinned=frozenset()))

    def set_selected(self, key: str | None) -> None:
        if key != self._selected:
            self._selected = key
            if self._scenery is not None:
                self._scenery.highlights.select(self._boxes(key))
                self.viewport().update()

    def set_marks(self, marks: Marks) -> None:
        if marks != self._marks:
            self._marks = marks
            if self._scenery is not None:
                self._scenery.highlights.mark(marks)
                self.viewport().update()

    def reveal(self, key: str) -> None:
        """Bring the item into view, or the closed scope that holds it. Hidden plumbing is drawn for this."""
        # Moving what was just clicked would make the second half of a double-click miss.
        if key == self._under_pointer:
            return
        self._to_reveal = key
        if not self.settled or self.picture is None or self._wanted is None:
            return
        nodes = self._nodes(key)
        if nodes and self.picture.hidden.issuperset(nodes):
            self._request(self._wanted._replace(pinned=self._wanted.pinned.union(nodes)))
            return
        self._to_reveal = None
        for box in self._boxes(key)[:1]:
            handle, zoom = _qrect(self.picture.handle(box)), self.zoom
            view = self._view()
            wide = handle.width() > view.width() and view.contains(view.center().x(), handle.center().y())
            if zoom < READABLE_ZOOM or not (view.contains(handle) or (wide and view.intersects(handle))):
                position = self._middle()
                if self.picture.is_open[box]:
                    position.setY(position.y() / 4)
                self._look(handle.center(), position, zoom if zoom >= READABLE_ZOOM else 1.0)

    def viewport_point(self, key: str) -> QPoint:
        """Where to click the item. Raises KeyError if nothing on the canvas stands for it."""
        boxes = self._boxes(key)
        if self.picture is None or not boxes:
            raise KeyError(key)
        handle = _qrect(self.picture.handle(boxes[0]))
        in_view = handle.intersected(self._view())
        return self.mapFromScene((handle if in_view.isEmpty() else in_view).center())

    def shutdown(self) -> None:
        self._wanted = None
        self._layouts.close()
        self._lane.close()

    def _request(self, request: _Request) -> None:
        if request == self._wanted:
            return
        self._wanted, self._problem = request, ""

        def unwanted() -> bool:
            return self._wanted is not request

        def work() -> Scenery:
            outline, expanded, full, pinned = request
            measure = text_measure()
            # Built here so that the first click does not wait for it.
            _ = outline.by_key
            return Scenery(
                compose(
                    outline,
                    expanded,
                    measure,
                    self._layouts,
                    look=Look(full),
                    pinned=pinned,
                    unwanted=unwanted,
                )
            )

        self._lane.submit("layout", work, lambda scenery: self._deliver(request.outline, scenery), self._fail)
        self.viewport().update()

    def _fail(self, message: str) -> None:
        self._problem = message
        self._wanted = self._outline = self._scenery = None
        self.viewport().update()

    def _deliver(self, outline: Outline, scenery: Scenery) -> None:
        old, picture = self._outline, scenery.picture
        same = old is not None and old.program is outline.program and old.graph == outline.graph
        toggle, self._toggle = self._toggle, None
        anchor = toggle if toggle and toggle.key in picture.box_of_key else self._steady_anchor(picture)
        self._outline, self._scenery, self._content = outline, scenery, _qrect(picture.bounds)
        scenery.highlights.mark(self._marks)
        scenery.highlights.select(self._boxes(self._selected))
        if same and anchor is not None and (self._moved or anchor is toggle):
            left, top, right, bottom = picture.handle(picture.box_of_key[anchor.key])
            spot = QPointF(left + (right - left) * anchor.across, top + (bottom - top) * anchor.down)
            self._look(spot, anchor.position, self.zoom)
        else:
            self._frame_content()
            self._moved = False
        if self._to_reveal is not None:
            self.reveal(self._to_reveal)
        self.drawn.emit()

    def _steady_anchor(self, new: Picture) -> _Anchor | None:
        """The selection if it is in view, else the item nearest the middle that both pictures have."""
        old = self.picture
        if old is None:
            return None
        view = self._view()
        tops = np.column_stack([(old.rects[:, 0] + old.rects[:, 2]) / 2, old.rects[:, 1]])
        distances = np.hypot(tops[:, 0] - view.center().x(), tops[:, 1] - view.center().y())
        selected = old.box_of_key.get(self._selected or "")
        if selected is not None and touching(np.array([old.handle(selected)]), _rect(view))[0]:
            distances[selected] = -1
        for box in distances.argsort().tolist():
            if old.boxes[box].key in new.box_of_key:
                position = self.viewportTransform().map(QPointF(*tops[box].tolist()))
                return _Anchor(old.boxes[box].key, 0.5, 0, position)
        return None

    def _frame_content(self) -> None:
        picture = self.picture
        if picture is None or not picture.boxes:
            return
        if self._fitting_zoom() >= READABLE_ZOOM:
            self.fit()
            return
        x = self._content.center().x()
        zoom = min(max((self.viewport().width() - 2 * FIT_MARGIN) / self._content.width(), READABLE_ZOOM), 1)
        if self._content.width() * zoom > self.viewport().width():
            units = picture.rects[~picture.is_open]
            x = float(units[units[:, 1].argmin(), ::2].mean())
            half = self._middle().x() / zoom
            x = min(max(x, half), self._content.width() - half)
        self._look(QPointF(x, 0), QPointF(self._middle().x(), FIT_MARGIN), zoom)

    def _view(self) -> QRectF:
        return self.viewportTransform().inverted()[0].mapRect(QRectF(self.viewport().rect()))

    def _nodes(self, key: str | None) -> list[int]:
        item = self._outline.by_key.get(key) if self._outline and key else None
        return self._outline.leaves[item.first : item.last] if self._outline and item else []

    def _boxes(self, key: str | None) -> list[int]:
        """The item's box; else the scope that hides it, or the members of a bundle that has no box."""
        picture = self.picture
        if picture is None:
            return []
        if key in picture.box_of_key:
            return [picture.box_of_key[key]]
        nodes = self._nodes(key)
        nodes = [node for node in nodes if node not in picture.hidden] or nodes
        return [box for box in dict.fromkeys(picture.box_of_node[nodes].tolist()) if box >= 0]

    def _item_at(self, position: QPoint) -> Item | None:
        if self.picture is None or self._outline is None:
            return None
        point = self._to_scene(position)
        box = self.picture.box_at(point.x(), point.y(), CLICK_SLACK / self.zoom)
        return None if box is None else self._outline.by_key[self.picture.boxes[box].key]

    @Slot()
    def _restyle(self) -> None:
        self._style = Style(theme.colors)
        self.viewport().update()

    def drawBackground(self, painter: QPainter, rect: QRectF | QRect) -> None:
        painter.fillRect(rect, self._style.background)
        if self._scenery is not None:
            paint(painter, self._scenery, self._style, _rect(self._view()), self.zoom)
        laying_out = not self.settled and self._wanted is not None and bool(self._wanted.outline.leaves)
        if self._scenery is None and (self._problem or laying_out):
            painter.save()
            painter.resetTransform()
            painter.setPen(self._style.muted)
            text = self._problem or "Laying out the graph…"
            painter.drawText(self.viewport().rect(), Qt.AlignmentFlag.AlignCenter, text)
            painter.restore()

    def _click(self, position: QPoint) -> None:
        item = self._item_at(position)
        self._toggle = None
        self._report(item, self.clicked.emit)

    def _report(self, item: Item | None, emit: Callable[[str], object]) -> None:
        self._under_pointer = key = item.key if item else ""
        try:
            emit(key)
        finally:
            self._under_pointer = None

    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        item = self._item_at(event.position().toPoint())
        left_button = event.button() == Qt.MouseButton.LeftButton
        if self.picture is None or item is None or item.kind == "leaf" or not left_button:
            self.mousePressEvent(event)
            return
        left, _, right, _ = self.picture.handle(self.picture.box_of_key[item.key])
        across = (self._to_scene(event.position()).x() - left) / (right - left)
        self._toggle = _Anchor(item.key, min(max(across, 0.05), 0.95), 0.5, event.position())
        self._to_reveal = None
        self._report(item, self.toggled.emit)

    def contextMenuEvent(self, event: QContextMenuEvent) -> None:
        self._report(
            self._item_at(event.pos()), lambda key: self.context_requested.emit(key, event.globalPos())
        )

    def viewportEvent(self, event: QEvent) -> bool:
        if event.type() == QEvent.Type.ToolTip and isinstance(event, QHelpEvent):
            item = self._item_at(event.pos())
            text = _tooltip(item, self._outline) if item and self._outline else ""
            QToolTip.showText(event.globalPos(), text, self.viewport())
            return True
        return super().viewportEvent(event)


def _tooltip(item: Item, outline: Outline) -> str:
    if item.kind == "leaf":
        node = outline.nodes[item.node]
        lines = [node.name, node.op, *(spec_text(spec) for spec in node.outputs[:8])]
    else:
        name = "/".join(item.scope) if item.kind == "scope" else item.label
        lines = [name, "Double-click to open or close"]
    # Names come from model files, and a tooltip would take markup in them as its own.
    name, *rest = ("<br>".join(map(html.escape, textwrap.wrap(sanitised(line, 2000), 100))) for line in lines)
    return f"<p style='white-space:pre'>{'<br>'.join([f'<b>{name}</b>', *filter(None, rest)])}</p>"


def _qrect(rect: Rect) -> QRectF:
    return QRectF(QPointF(*rect[:2]), QPointF(*rect[2:]))


def _rect(rect: QRectF) -> Rect:
    return rect.left(), rect.top(), rect.right(), rect.bottom()
