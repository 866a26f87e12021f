"""Paint ops, weights and closed scopes from near by, with their text."""

from __future__ import annotations

from collections import defaultdict

import numpy as np
from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QPainter

from tensorstep.drawing.captions import BADGE_PADDING, Face
from tensorstep.drawing.picture import HEADING_HEIGHT, LINE_HEIGHT, Box, Rect
from tensorstep.drawing.ports import label_rect, port_rects
from tensorstep.ui.canvas.shapes import draw_form, draw_lines, draw_toggle, pen_at
from tensorstep.ui.canvas.style import BoxColors, Style, mix

DETAIL_ZOOM = 0.55
_STACK_STEP = 3.0


class BoxPainter:
    """Text is kept back until `write`, because changing the font costs more than drawing a word."""

    def __init__(self, painter: QPainter, style: Style, area: Rect, zoom: float, sideways: bool) -> None:
        self._painter, self._style, self._area = painter, style, area
        self._zoom, self._sideways = zoom, sideways
        self._texts: dict[tuple[Face, int], list[tuple[float, float, str]]] = defaultdict(list)

    def paint(self, boxes: list[Box], rects: list[Rect], box_colors: BoxColors) -> None:
        painter, pen = self._painter, pen_at(self._zoom, box_colors.line)
        rules: list[Rect] = []
        for box, rect in zip(boxes, rects):
            if box.form in ("closed", "stack"):
                self._folder(box, rect, box_colors, rules)
                continue
            left, top, right, bottom = rect
            painter.setPen(pen)
            painter.setBrush(box_colors.fill)
            draw_form(painter, box.form, QRectF(left, top, right - left, bottom - top))
            x, y = (left + right) / 2, (top + bottom) / 2
            self.text(
                x - box.title_width / 2, y - 2 if box.detail else y + 4.2, box.title, "title", box_colors.text
            )
            self.text(x - box.detail_width / 2, y + 11.5, box.detail, "detail", box_colors.muted)
            if box.form == "table":
                self._ports(box, rect, box_colors, rules)
        painter.setPen(pen_at(self._zoom, mix(box_colors.fill, box_colors.line, 0.6), 0.8))
        draw_lines(painter, np.array(rules))

    def text(self, x: float, y: float, text: str, face: Face, color: QColor) -> None:
        if text and (face != "detail" or self._zoom >= DETAIL_ZOOM):
            self._texts[face, color.rgb()].append((x, y, text))

    def repeats(self, box: Box, x: float, y: float, box_colors: BoxColors) -> None:
        """The badge of a repeated block, from the left end of its text's baseline."""
        if box.badge:
            self._painter.setPen(Qt.PenStyle.NoPen)
            self._painter.setBrush(mix(box_colors.fill, box_colors.text, 0.16))
            self._painter.drawRoundedRect(QRectF(x + 6, y - 10, box.badge_width - 6, 13), 6.5, 6.5)
            self.text(x + 3 + BADGE_PADDING / 2, y, box.badge, "detail", box_colors.text)

    def write(self) -> None:
        painter = self._painter
        for (face, color), texts in self._texts.items():
            painter.setFont(self._style.fonts[face])
            painter.setPen(QColor(color))
            for x, y, text in texts:
                painter.drawText(QPointF(x, y), text)

    def _folder(self, box: Box, rect: Rect, box_colors: BoxColors, rules: list[Rect]) -> None:
        painter, (left, top, right, bottom) = self._painter, rect
        outline, y = QRectF(left, top, right - left, bottom - top), top + HEADING_HEIGHT / 2
        painter.setBrush(box_colors.fill)
        painter.setPen(pen_at(self._zoom, box_colors.line, 1.6 if box.form == "closed" else 1))
        if box.form == "stack":
            for step in (2 * _STACK_STEP, _STACK_STEP):
                draw_form(painter, box.form, outline.adjusted(step, step, -step, step - 2 * _STACK_STEP))
            outline.adjust(0, 0, 0, -2 * _STACK_STEP)
            y -= _STACK_STEP
        draw_form(painter, box.form, outline)
        draw_toggle(painter, right - 16, y, pen_at(self._zoom, box_colors.muted, 1.2), closed=True)
        self.text(left + 14, y - 2, box.title, "heading", box_colors.text)
        self.text(left + 14, y + 12, box.detail, "detail", box_colors.muted)
        self.repeats(box, left + 14 + box.detail_width, y + 12, box_colors)
        if box.parameters:
            rules.append((left + 1, top + HEADING_HEIGHT, right - 1, top + HEADING_HEIGHT))
        for row, parameter in enumerate(box.parameters, 1):
            self.text(
                left + 14, top + HEADING_HEIGHT + 2 + row * LINE_HEIGHT, parameter, "detail", box_colors.text
            )

    def _ports(self, box: Box, rect: Rect, box_colors: BoxColors, rules: list[Rect]) -> None:
        left, top, right, bottom = label_rect(box, rect, self._sideways)
        if self._sideways:
            rules += [(left, top, left, bottom), (right, top, right, bottom)]
        else:
            rules += [(left, top, right, top), (left, bottom, right, bottom)]
        inputs, outputs = port_rects(box, rect, self._sideways)
        area = self._area
        for letter, cells, given in (("I", inputs, box.inputs), ("O", outputs, (True,) * box.outputs)):
            for index, ((left, top, right, bottom), present) in enumerate(zip(cells, given)):
                if left > area[2] or right < area[0] or top > area[3] or bottom < area[1]:
                    continue
                if index:
                    rules.append((left, top, right, top) if self._sideways else (left, top, left, bottom))
                if not present:
                    rules += [
                        (left + 1, bottom - 1, right - 1, top + 1),
                        (left + 1, top + 1, right - 1, bottom - 1),
                    ]
                name = f"{letter}{index}"
                x = (left + right - self._style.measure(name, "detail")) / 2
                ink = box_colors.muted if present else mix(box_colors.fill, box_colors.muted, 0.6)
                self.text(x, (top + bottom) / 2 + 3.6, name, "detail", ink)
