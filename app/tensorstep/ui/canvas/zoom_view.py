"""A view that zooms about the pointer and pans by dragging, and never loses its content off screen."""

from __future__ import annotations

from PySide6.QtCore import QEvent, QPoint, QPointF, QRectF, Qt, Signal
from PySide6.QtGui import QKeyEvent, QMouseEvent, QNativeGestureEvent, QResizeEvent, QTransform, QWheelEvent
from PySide6.QtWidgets import QApplication, QFrame, QGraphicsScene, QGraphicsView, QWidget

MAX_ZOOM = 4.0
MIN_ZOOM = 0.2
"""Content that is too large to fit at this zoom may go further out."""
ZOOM_STEP = 1.25
PAN_STEP = 60
FIT_MARGIN = 16
KEPT_IN_VIEW = 80


class ZoomView(QGraphicsView):
    """The scene stays empty: subclasses paint in `drawBackground`."""

    looked = Signal()
    """The view has panned or zoomed."""

    def __init__(self, parent: QWidget | None = None) -> None:
        super().__init__(parent)
        self._content = QRectF()
        self._pressed: QPoint | None = None
        self._dragging = False
        self._moved = False
        """Whether the view has left the place that `_frame_content` gave it."""
        self.setScene(QGraphicsScene(self))
        self.setFrameShape(QFrame.Shape.NoFrame)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setVerticalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setTransformationAnchor(QGraphicsView.ViewportAnchor.NoAnchor)
        self.setViewportUpdateMode(QGraphicsView.ViewportUpdateMode.FullViewportUpdate)
        # A dropped file belongs to the window.
        self.setAcceptDrops(False)
        self.viewport().setAcceptDrops(False)

    @property
    def zoom(self) -> float:
        return self.transform().m11()

    def fit(self) -> None:
        self._look(self._content.center(), self._middle(), self._fitting_zoom())

    def zoom_in(self) -> None:
        self._zoom_about(self._middle(), ZOOM_STEP)

    def zoom_out(self) -> None:
        self._zoom_about(self._middle(), 1 / ZOOM_STEP)

    def _frame_content(self) -> None:
        """Choose the first view of new content."""
        self.fit()

    def _click(self, position: QPoint) -> None:
        """A press and release that did not drag."""

    def _come_to_rest(self) -> None:
        """The user has finished a pan or a zoom."""

    def _pan(self, move: QPointF) -> None:
        self._look(self._to_scene(QPointF()), move, self.zoom)
        self._come_to_rest()

    def _middle(self) -> QPointF:
        return QRectF(self.viewport().rect()).center()

    def _to_scene(self, position: QPointF | QPoint) -> QPointF:
        return self.viewportTransform().inverted()[0].map(QPointF(position))

    def _fitting_zoom(self) -> float:
        across = max(self.viewport().width() - 2 * FIT_MARGIN, 1) / max(self._content.width(), 1)
        down = max(self.viewport().height() - 2 * FIT_MARGIN, 1) / max(self._content.height(), 1)
        return min(across, down, 1.0)

    def _zoom_about(self, position: QPointF, factor: float) -> None:
        least = min(MIN_ZOOM, self._fitting_zoom(), self.zoom)
        self._look(self._to_scene(position), position, min(max(self.zoom * factor, least), MAX_ZOOM))
        self._come_to_rest()

    def _look(self, point: QPointF, position: QPointF, zoom: float) -> None:
        """Put a point of the scene at a position in the viewport."""
        size = self.viewport().size()
        x, y = ((side - min(KEPT_IN_VIEW, side / 3)) / zoom for side in (size.width(), size.height()))
        self.setTransform(QTransform.fromScale(zoom, zoom))
        self.setSceneRect(self._content.adjusted(-x, -y, x, y))
        self.horizontalScrollBar().setValue(round(point.x() * zoom - position.x()))
        self.verticalScrollBar().setValue(round(point.y() * zoom - position.y()))
        self._moved = True
        self.viewport().update()
        self.looked.emit()

    def resizeEvent(self, event: QResizeEvent) -> None:
        # One side moves when a banner or a panel appears, and the picture stays put. Both move with the window.
        old, new = event.oldSize(), event.size()
        share = 0.5 if old.isValid() and old.width() != new.width() and old.height() != new.height() else 0
        point = self._to_scene(QPointF(old.width(), old.height()) * share)
        super().resizeEvent(event)
        if self._moved:
            self._look(point, QPointF(new.width(), new.height()) * share, self.zoom)
            self._come_to_rest()
        else:
            self._frame_content()
            self._moved = False

    def wheelEvent(self, event: QWheelEvent) -> None:
        turn = QPointF(event.angleDelta())
        if event.modifiers() & Qt.KeyboardModifier.ShiftModifier or abs(turn.x()) > abs(turn.y()):
            self._pan(turn * (PAN_STEP / 120))
        else:
            self._zoom_about(event.position(), ZOOM_STEP ** (turn.y() / 120))
        event.accept()

    def viewportEvent(self, event: QEvent) -> bool:
        if isinstance(event, QNativeGestureEvent):
            if event.gestureType() == Qt.NativeGestureType.ZoomNativeGesture:
                self._zoom_about(event.position(), 1 + event.value())
            return True
        return super().viewportEvent(event)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        key = event.key()
        arrows: dict[int, QPointF] = {
            Qt.Key.Key_Left: QPointF(PAN_STEP, 0),
            Qt.Key.Key_Right: QPointF(-PAN_STEP, 0),
            Qt.Key.Key_Up: QPointF(0, PAN_STEP),
            Qt.Key.Key_Down: QPointF(0, -PAN_STEP),
            Qt.Key.Key_PageUp: QPointF(0, self.viewport().height() - PAN_STEP),
            Qt.Key.Key_PageDown: QPointF(0, PAN_STEP - self.viewport().height()),
        }
        if key in (Qt.Key.Key_Plus, Qt.Key.Key_Equal):
            self.zoom_in()
        elif key == Qt.Key.Key_Minus:
            self.zoom_out()
        elif key == Qt.Key.Key_0:
            self.fit()
        elif key == Qt.Key.Key_Home:
            self._frame_content()
        elif key in arrows:
            self._pan(arrows[key])
        else:
            event.ignore()

    def mousePressEvent(self, event: QMouseEvent) -> None:
        if event.button() in (Qt.MouseButton.LeftButton, Qt.MouseButton.MiddleButton):
            self._pressed, self._dragging = event.position().toPoint(), False

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        if self._pressed is None:
            return
        position = event.position().toPoint()
        if self._dragging or (position - self._pressed).manhattanLength() >= QApplication.startDragDistance():
            self.viewport().setCursor(Qt.CursorShape.ClosedHandCursor)
            self._look(self._to_scene(self._pressed), QPointF(position), self.zoom)
            self._pressed, self._dragging = position, True

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        pressed, self._pressed = self._pressed, None
        self.viewport().unsetCursor()
        if pressed is not None and self._dragging:
            self._come_to_rest()
        elif pressed is not None and event.button() == Qt.MouseButton.LeftButton:
            self._click(pressed)
