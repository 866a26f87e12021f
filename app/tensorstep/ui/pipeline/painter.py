"""Paint a pipeline map and its legend, for the screen and for files."""

from __future__ import annotations

from PySide6.QtCore import QLineF, QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QFontMetricsF, QPainter, QPainterPath, QPen, QPolygonF

from tensorstep.drawing.captions import Face
from tensorstep.drawing.pipeline import DETAIL_LINE, PADDING, TITLE_LINE, Card, PipelineMap, Point
from tensorstep.graph.pipeline import Kind
from tensorstep.ui.canvas.style import Style, font, mix
from tensorstep.ui.widgets.theme import Colors

HUES: dict[Kind, str] = {
    "Create": "#009e73",
    "Map": "#0072b2",
    "Operator": "#8a6fdf",
    "Shuffle": "#d4b106",
    "Batch": "#cc79a7",
    "Repeat": "#d55e00",
    "Other": "#8b929c",
}
LEGEND_HEIGHT = 18
_SWATCH, _ENTRY_GAP, _HEAD = 12, 16, 6
_SHAPES_FROM_ZOOM, TEXT_FROM_ZOOM = 0.05, 0.25


def tints(colors: Colors) -> dict[Kind, tuple[str, str]]:
    """The fill and the line of each kind."""
    share = 0.3 if colors.dark else 0.18
    return {kind: (mix(colors.base, hue, share).name(), hue) for kind, hue in HUES.items()}


def paint_map(
    painter: QPainter, chart: PipelineMap, style: Style, area: QRectF, selected: Card | None = None
) -> None:
    if painter.transform().m11() < _SHAPES_FROM_ZOOM:
        _paint_from_afar(painter, chart, style)
        return
    painter.setRenderHint(QPainter.RenderHint.Antialiasing)
    colors, legible = tints(style.colors), painter.transform().m11() >= TEXT_FROM_ZOOM
    for card in chart.cards:
        if card_rect(card).intersects(area):
            fill, line = colors[card.stage.kind]
            painter.setBrush(QColor(fill))
            painter.setPen(QPen(QColor(line), 1.2))
            _paint_box(painter, card)
            if legible:
                _paint_text(painter, card, style)
    for start, end in chart.arrows:
        if QRectF(QPointF(*start), QPointF(*end)).normalized().adjusted(-4, -4, 4, 4).intersects(area):
            _paint_arrow(painter, start, end, style.muted)
    painter.setPen(style.muted)
    painter.setFont(style.fonts["title"])
    for caption, top in chart.captions:
        painter.drawText(QPointF(0, top + TITLE_LINE - 4), caption)
    if selected is not None:
        painter.setBrush(Qt.BrushStyle.NoBrush)
        painter.setPen(QPen(QColor(style.colors.accent), 2.5))
        _paint_box(painter, selected, 3)


def card_rect(card: Card) -> QRectF:
    return QRectF(card.x, card.y, card.width, card.height)


def legend_width() -> float:
    return sum(map(_entry_width, HUES)) - _ENTRY_GAP


def paint_legend(painter: QPainter, style: Style, corner: QPointF) -> None:
    painter.setRenderHint(QPainter.RenderHint.Antialiasing)
    painter.setFont(style.fonts["title"])
    x, y = corner.x(), corner.y() + (LEGEND_HEIGHT - _SWATCH) / 2
    for kind, (fill, line) in tints(style.colors).items():
        painter.setBrush(QColor(fill))
        painter.setPen(QPen(QColor(line), 1.5))
        painter.drawRoundedRect(QRectF(x, y, _SWATCH, _SWATCH), 3, 3)
        painter.setPen(style.text)
        painter.drawText(QPointF(x + 1.5 * _SWATCH, y + _SWATCH - 1.5), kind)
        x += _entry_width(kind)


def _entry_width(kind: Kind) -> float:
    return 1.5 * _SWATCH + QFontMetricsF(font("title")).horizontalAdvance(kind) + _ENTRY_GAP


def _paint_from_afar(painter: QPainter, chart: PipelineMap, style: Style) -> None:
    """Hairlines, which stay visible and are quick to draw by the thousand."""
    painter.setPen(QPen(style.edge, 0))
    painter.drawLines([QLineF(*start, *end) for start, end in chart.arrows])
    for kind, hue in HUES.items():
        painter.setPen(QPen(QColor(hue), 0))
        painter.drawRects([card_rect(card) for card in chart.cards if card.stage.kind == kind])


def _paint_box(painter: QPainter, card: Card, outset: int = 0) -> None:
    radius = (5 if card.holder else 8) + outset
    painter.drawRoundedRect(card_rect(card).adjusted(-outset, -outset, outset, outset), radius, radius)


def _paint_text(painter: QPainter, card: Card, style: Style) -> None:
    top = card.y + (PADDING if card.operators else (card.height - card.text_height) / 2)
    lines: list[tuple[str, Face, int]] = [(card.title, "title" if card.holder else "heading", TITLE_LINE)]
    lines += [(detail, "detail", DETAIL_LINE) for detail in card.details]
    for text, face, height in lines:
        painter.setFont(style.fonts[face])
        painter.setPen(mix(style.muted, style.text, 0.4) if face == "detail" else style.text)
        painter.drawText(QRectF(card.x, top, card.width, height), Qt.AlignmentFlag.AlignCenter, text)
        top += height


def _paint_arrow(painter: QPainter, start: Point, end: Point, color: QColor) -> None:
    tail, tip = QPointF(*start), QPointF(*end)
    ahead = QPointF(0, 1) if start[0] == end[0] else QPointF(1, 0)
    neck, wing = tip - ahead * _HEAD, QPointF(ahead.y(), ahead.x()) * _HEAD * 0.55
    pull = ahead * (neck.x() - tail.x()) * 0.6
    path = QPainterPath(tail)
    path.cubicTo(tail + pull, neck - pull, neck)
    painter.strokePath(path, QPen(color, 1.3))
    painter.setPen(Qt.PenStyle.NoPen)
    painter.setBrush(color)
    painter.drawConvexPolygon(QPolygonF([tip, neck + wing, neck - wing]))
