"""The canvas of the pipeline map: selection by mouse and by keys."""

from __future__ import annotations

from PySide6.QtCore import QEvent, QPoint, QRect, QRectF, Qt, Signal
from PySide6.QtGui import QHelpEvent, QKeyEvent, QPainter
from PySide6.QtWidgets import QToolTip

from tensorstep.drawing.pipeline import Card, PipelineMap
from tensorstep.ui.canvas.style import Style
from tensorstep.ui.canvas.zoom_view import ZoomView
from tensorstep.ui.pipeline.painter import TEXT_FROM_ZOOM, card_rect, paint_map
from tensorstep.ui.widgets.basic import shortened, tooltip
from tensorstep.ui.widgets.theme import theme

Key = Qt.Key
_ARROWS = (Key.Key_Left, Key.Key_Right, Key.Key_Up, Key.Key_Down)
_LEGIBLE_ZOOM = 0.6


class PipelineView(ZoomView):
    selection_changed = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.setAccessibleName("Data pipeline map")
        self.chart = PipelineMap()
        self.selected: Card | None = None
        self._style = Style(theme.colors)
        theme.changed.connect(self._restyle)

    def show_chart(self, chart: PipelineMap) -> None:
        self.chart, self._content = chart, QRectF(0, 0, chart.width, chart.height)
        self._frame_content()
        self._moved = False
        self.select(None)

    def fit(self) -> None:
        """And keep fitting as the room changes, as it does when a panel folds away."""
        super().fit()
        self._moved = self.zoom < TEXT_FROM_ZOOM

    def select(self, card: Card | None) -> None:
        self.selected = card
        self.setAccessibleDescription(f"{shortened(card.stage.type)}, {card.stage.kind}" if card else "")
        self.viewport().update()
        self.selection_changed.emit()

    def drawBackground(self, painter: QPainter, rect: QRectF | QRect) -> None:
        painter.fillRect(rect, self._style.background)
        paint_map(painter, self.chart, self._style, QRectF(rect), self.selected)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        pans = event.modifiers() & Qt.KeyboardModifier.ShiftModifier
        if event.key() == Key.Key_Escape and self.selected is not None:
            self.select(None)
        elif event.key() in _ARROWS and self.chart.cards and not pans:
            self.select(card := self._neighbour(event.key()))
            in_view = self.mapToScene(self.viewport().rect()).boundingRect().contains(card_rect(card))
            if not in_view or self.zoom < _LEGIBLE_ZOOM:
                self._look(card_rect(card).center(), self._middle(), max(self.zoom, _LEGIBLE_ZOOM))
        else:
            super().keyPressEvent(event)

    def viewportEvent(self, event: QEvent) -> bool:
        if event.type() == QEvent.Type.ToolTip and isinstance(event, QHelpEvent):
            card = self._card_at(event.pos())
            QToolTip.showText(event.globalPos(), tooltip(card.stage.type if card else ""), self.viewport())
            return True
        return super().viewportEvent(event)

    def _frame_content(self) -> None:
        """A map too large to read when it is fitted opens at its first source."""
        if self.chart.cards and self._fitting_zoom() < TEXT_FROM_ZOOM:
            self._look(card_rect(self.chart.cards[0]).topLeft(), self._middle() / 8, _LEGIBLE_ZOOM)
        else:
            self.fit()

    def _neighbour(self, key: int) -> Card:
        """Left and right follow the data; up and down go through every box in turn."""
        cards, card = self.chart.cards, self.selected
        if card is None:
            return cards[0]
        stage = card.holder or card
        if key == Key.Key_Left:
            return stage.inputs[0] if stage.inputs else stage
        if key == Key.Key_Right:
            return stage.reader or stage
        return cards[min(max(cards.index(card) + (1 if key == Key.Key_Down else -1), 0), len(cards) - 1)]

    def _click(self, position: QPoint) -> None:
        self.select(self._card_at(position))

    def _card_at(self, position: QPoint) -> Card | None:
        point = self._to_scene(position)
        return self.chart.card_at(point.x(), point.y())

    def _restyle(self) -> None:
        self._style = Style(theme.colors)
        self.viewport().update()
