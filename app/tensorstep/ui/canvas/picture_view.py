"""An outline, laid out off the GUI thread and painted. The eye keeps its place when the picture changes."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from PySide6.QtCore import QPoint, QPointF, QRect, QRectF, QSizeF, Qt, Signal, Slot
from PySide6.QtGui import QPainter, QResizeEvent
from PySide6.QtWidgets import QWidget

from tensorstep.drawing.compose import NONE_SEEN, compose
from tensorstep.drawing.layout_process import LayoutProcess
from tensorstep.drawing.look import DEFAULT_LOOK, Look
from tensorstep.drawing.picture import Picture
from tensorstep.graph.model import Port, TensorSpec
from tensorstep.graph.outline import Outline
from tensorstep.ui.canvas.groups import Nodes, boxes_of
from tensorstep.ui.canvas.legend import Legend
from tensorstep.ui.canvas.marks import Marks
from tensorstep.ui.canvas.minimap import Minimap
from tensorstep.ui.canvas.painter import PreparedPicture, paint
from tensorstep.ui.canvas.style import Style, text_measure
from tensorstep.ui.canvas.viewpoint import (
    READABLE_ZOOM,
    Viewpoint,
    landmarks,
    place_to_see,
    place_to_see_all,
    plain_rect,
    qt_rect,
    start_of,
    way_back,
)
from tensorstep.ui.canvas.zoom_view import ZoomView
from tensorstep.ui.widgets.theme import theme
from tensorstep.ui.worker import Worker


class _Request(NamedTuple):
    outline: Outline
    expanded: frozenset[str]
    look: Look
    real: Mapping[Port, TensorSpec]
    pinned: frozenset[int]


class PictureView(ZoomView):
    """Shows the laid-out picture of an outline.

    It lives on the GUI thread. A worker of its own waits for each layout, while the last picture stays on screen.
    """

    laying_out = Signal()
    drawn = Signal()

    def __init__(self, layouts: LayoutProcess, parent: QWidget | None = None) -> None:
        # Qt sends events while the base class is being set up.
        self._prepared: PreparedPicture | None = None
        super().__init__(parent)
        self._layouts = layouts
        self._worker = Worker("layout", self)
        self._style = Style(theme.colors)
        self._wanted: _Request | None = None
        self._shown: _Request | None = None
        """It lags behind the one that is wanted."""
        self.look = DEFAULT_LOOK
        self._real = NONE_SEEN
        self._marks = Marks()
        self._selected: str | None = None
        self.picked: list[str] = []
        """What is selected, if that is several items."""
        self._to_reveal: str | Nodes | None = None
        self._held: Viewpoint | None = None
        """Where the picture that is being laid out is to be seen from."""
        self._problem = ""
        self.legend, self.minimap = Legend(self, self._style), Minimap(self)
        self.setAccessibleName("Graph")
        self.minimap.dragged.connect(self._centre_on)
        self.looked.connect(self._refresh)
        theme.changed.connect(self._restyle)

    @property
    def settled(self) -> bool:
        return self._worker.idle

    @property
    def picture(self) -> Picture | None:
        return self._prepared.picture if self._prepared else None

    @property
    def outline(self) -> Outline | None:
        """The one on screen."""
        return self._shown.outline if self._shown else None

    @property
    def viewpoint(self) -> Viewpoint | None:
        picture = self.picture
        if self._held is not None or picture is None or not picture.boxes:
            return self._held
        return self._viewpoint_at(landmarks(picture, self._view(), self._selected)[0])

    def shows(self, graph: int | None, expanded: frozenset[str], look: Look | None = None) -> bool:
        shown = self._shown
        return shown is not None and (shown.outline.graph, shown.expanded, shown.look) == (
            graph,
            expanded,
            look or shown.look,
        )

    def show_outline(self, outline: Outline | None, expanded: frozenset[str]) -> None:
        if outline is None:
            self._worker.cancel("layout")
            self._clear("")
            return
        old = self._wanted
        pinned = old.pinned if old and old.outline.program is outline.program else frozenset()
        if old is None or old.expanded != expanded:
            self._held = None
        self._request(_Request(outline, frozenset(expanded), self.look, self._real, pinned))

    def set_look(self, look: Look) -> None:
        self.look = look
        if self._wanted is not None:
            self._request(
                self._wanted._replace(look=look, pinned=self._wanted.pinned & {*self._nodes(self._selected)})
            )

    def set_real(self, real: Mapping[Port, TensorSpec]) -> None:
        """The dtypes and shapes that a run has shown."""
        self._real = real
        if self._wanted is not None:
            self._request(self._wanted._replace(real=real))

    def set_selected(self, key: str | None) -> None:
        if key != self._selected:
            self._selected = key
            self._highlight_selection()

    def set_picked(self, keys: list[str]) -> None:
        self.picked = keys if len(keys) > 1 else []
        self._highlight_selection()

    def set_marks(self, marks: Marks) -> None:
        """A shading among them brings its legend along."""
        if marks != self._marks:
            self._marks = marks
            if self._prepared is not None:
                self._prepared.box_marks.mark(marks)
                self._refresh()

    def want_minimap(self, wanted: bool) -> None:
        self.minimap.wanted = wanted
        self._refresh()

    def reveal(self, key: str | Nodes) -> None:
        """Bring the item into view, or the closed scope that holds it. Hidden plumbing is drawn for this.

        Several nodes are brought into view together, as they are drawn.
        """
        self._to_reveal, picture = key, self.picture
        if not self.settled or picture is None or self._wanted is None:
            return
        if isinstance(key, tuple):
            self._to_reveal, boxes = None, boxes_of(picture, key)
            if boxes and (move := place_to_see_all(picture, boxes, self._view(), self.zoom)):
                self._look(*move)
            return
        nodes = self._nodes(key)
        if nodes and picture.hidden.issuperset(nodes) and not self._wanted.pinned.issuperset(nodes):
            self._request(self._wanted._replace(pinned=self._wanted.pinned.union(nodes)))
            return
        self._to_reveal = None
        for box in self._boxes(key)[:1]:
            corner = self.minimap.geometry() if self.minimap.isVisible() else QRect()
            covered = QRectF(self._to_scene(corner.topLeft()), QSizeF(corner.size()) / self.zoom)
            if move := place_to_see(picture, box, self._view(), self.zoom, covered):
                self._look(*move)

    def resizeEvent(self, event: QResizeEvent) -> None:
        """A banner comes just after the node that it is about, and must not push that out of view."""
        before = QRectF(self._to_scene(QPointF()), QSizeF(event.oldSize()) / self.zoom)
        super().resizeEvent(event)
        if (picture := self.picture) is None or self._to_reveal or self._held or self.zoom < READABLE_ZOOM:
            return
        key = self._selected
        if key and any(before.contains(qt_rect(picture.handle(box))) for box in self._boxes(key)[:1]):
            self.reveal(key)

    def return_to(self, viewpoint: Viewpoint | None) -> None:
        """Now, or when the picture that is being laid out arrives."""
        self._to_reveal, self._held = None, viewpoint
        if self.settled:
            self._take_held()

    def start_afresh(self) -> None:
        """See the picture that is being laid out as a new one, with the selection in view."""
        if not self.settled:
            self._moved, self._held, self._to_reveal = False, None, self._selected

    def viewport_point(self, key: str) -> QPoint:
        """Where to click the item. Raises KeyError if nothing on the canvas stands for it."""
        boxes = self._boxes(key)
        if self.picture is None or not boxes:
            raise KeyError(key)
        handle = qt_rect(self.picture.handle(boxes[0]))
        in_view = handle.intersected(self._view())
        return self.mapFromScene((handle if in_view.isEmpty() else in_view).center())

    def shutdown(self) -> None:
        self._wanted = None
        self._layouts.close()
        self._worker.close()

    def _request(self, request: _Request) -> None:
        if request == self._wanted:
            return
        self._wanted, self._problem = request, ""

        def work() -> PreparedPicture:
            outline, expanded, look, real, pinned = request
            # Built here so that the first click does not wait for it.
            _ = outline.by_key
            picture = compose(outline, expanded, text_measure(), self._layouts, look=look, real=real,
                              pinned=pinned, unwanted=lambda: self._wanted is not request)  # fmt: skip
            return PreparedPicture(picture)

        self._worker.submit("layout", work, lambda prepared: self._deliver(request, prepared), self._clear)
        self.laying_out.emit()
        self.viewport().update()

    def _clear(self, problem: str) -> None:
        self._problem = problem
        self._wanted = self._shown = self._prepared = self._to_reveal = self._held = None
        self._refresh()
        self.drawn.emit()

    def _deliver(self, request: _Request, prepared: PreparedPicture) -> None:
        old, outline, picture = self.outline, request.outline, prepared.picture
        same = old is not None and old.program is outline.program and old.graph == outline.graph
        unmoved = same and self.picture is not None and np.array_equal(self.picture.rects, picture.rects)
        if self._held is None or self._held.key not in picture.box_of_key:
            self._held = self._steady_viewpoint(picture) if same and self._moved and not unmoved else None
        self._shown, self._prepared, self._content = request, prepared, qt_rect(picture.bounds)
        prepared.box_marks.mark(self._marks)
        self._highlight_selection(refresh=False)
        if self._held is not None:
            self._take_held()
        elif not unmoved:
            self._frame_content()
            self._moved = False
        if self._to_reveal is not None:
            self.reveal(self._to_reveal)
        self._refresh()
        self.drawn.emit()

    def _highlight_selection(self, refresh: bool = True) -> None:
        if self._prepared is not None:
            keys: list[str | None] = [*self.picked] or [self._selected]
            self._prepared.box_marks.select([box for key in keys for box in self._boxes(key)])
            if refresh:
                self._refresh()

    def _take_held(self) -> None:
        held, self._held = self._held, None
        if held is not None and self.picture is not None and held.key in self.picture.box_of_key:
            self._look(held.spot(self.picture), self._middle() + held.offset, held.zoom)
            self._come_to_rest()

    def _viewpoint_at(self, box: int) -> Viewpoint:
        assert self.picture is not None
        viewpoint = Viewpoint(self.picture.boxes[box].key, 0.5, 0, QPointF(), self.zoom)
        spot = viewpoint.spot(self.picture)
        return viewpoint._replace(offset=self.viewportTransform().map(spot) - self._middle())

    def _steady_viewpoint(self, new: Picture) -> Viewpoint | None:
        """The best landmark that the new picture has too, or has closed a scope over."""
        old = self.picture
        if old is None or self.outline is None:
            return None
        for box in landmarks(old, self._view(), self._selected):
            item = self.outline.by_key[old.boxes[box].key]
            for each in (item, *item.ancestors()):
                if (heir := new.box_of_key.get(each.key)) is not None:
                    if each is item or not new.is_open[heir]:
                        return self._viewpoint_at(box)._replace(key=each.key)
                    break
        return None

    def _frame_content(self) -> None:
        if self.picture is None or not self.picture.boxes:
            return
        if self._fitting_zoom() >= READABLE_ZOOM:
            self.fit()
        else:
            self._look(*start_of(self.picture, QSizeF(self.viewport().size())))

    def _come_to_rest(self) -> None:
        if self.picture is not None and (move := way_back(self.picture, self._view())) is not None:
            self._look(self._view().center() + move, self._middle(), self.zoom)

    def _centre_on(self, point: QPointF) -> None:
        self._look(point, self._middle(), self.zoom)
        self._come_to_rest()

    def _view(self) -> QRectF:
        return self.viewportTransform().inverted()[0].mapRect(QRectF(self.viewport().rect()))

    def _nodes(self, key: str | None) -> list[int]:
        outline = self.outline
        item = outline.by_key.get(key) if outline and key else None
        return outline.leaves[item.first : item.last] if outline and item else []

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

    @Slot()
    def _refresh(self) -> None:
        self.minimap.follow(self._prepared, self._style, self._view())
        self.legend.follow(self._marks.shading if self._prepared else None, self._style)
        self.viewport().update()

    @Slot()
    def _restyle(self) -> None:
        self._style = Style(theme.colors)
        self._refresh()

    def drawBackground(self, painter: QPainter, rect: QRectF | QRect) -> None:
        painter.fillRect(rect, self._style.background)
        if self._prepared is not None:
            paint(painter, self._prepared, self._style, plain_rect(self._view()), self.zoom)
        laying_out = not self.settled and self._wanted is not None and bool(self._wanted.outline.leaves)
        if self._prepared is None and (self._problem or laying_out):
            painter.save()
            painter.resetTransform()
            painter.setPen(self._style.muted)
            text = self._problem or "Laying out the graph…"
            painter.drawText(self.viewport().rect(), Qt.AlignmentFlag.AlignCenter, text)
            painter.restore()
