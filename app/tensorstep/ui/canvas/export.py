"""Pictures as files, drawn by the same painter as the screen."""

from __future__ import annotations

import math
import os
import re
from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np
from PySide6.QtCore import QBuffer, QRectF, QSize, QSizeF
from PySide6.QtGui import QImage, QPainter
from PySide6.QtSvg import QSvgGenerator

from tensorstep.drawing.compose import NONE_SEEN, compose
from tensorstep.drawing.dot_export import Ink, graph_dot, legend_table
from tensorstep.drawing.formats import format_of
from tensorstep.drawing.layout_process import LayoutProcess
from tensorstep.drawing.look import DEFAULT_LOOK, Look
from tensorstep.drawing.visible import Visible
from tensorstep.errors import TensorstepError
from tensorstep.graph.model import Port, TensorSpec
from tensorstep.graph.outline import Outline
from tensorstep.ui.canvas.legend import ColourKey
from tensorstep.ui.canvas.marks import Marks
from tensorstep.ui.canvas.painter import PreparedPicture, paint
from tensorstep.ui.canvas.style import Style, text_measure
from tensorstep.ui.widgets.theme import LIGHT, theme

MARGIN = 12
PNG_SCALE = 2.0
MOST_PIXELS = 48_000_000
LONGEST_SIDE = 32_000
LEAST_PNG_SCALE = 0.05

PaintWith = Callable[[QPainter], None]


def export_graph(
    outline: Outline,
    expanded: frozenset[str],
    marks: Marks,
    path: str | os.PathLike[str],
    layouts: LayoutProcess,
    *,
    look: Look = DEFAULT_LOOK,
    real: Mapping[Port, TensorSpec] = NONE_SEEN,
) -> str:
    """Blocks, and may be called from any thread once a QGuiApplication exists. Returns what to tell the user."""
    as_dot = format_of(path) == "dot"
    pinned = marks.hits | {node for node in (marks.origin, marks.current) if node is not None}
    picture = compose(
        outline, expanded, text_measure(), None if as_dot else layouts, look=look, real=real, pinned=pinned
    )
    prepared = PreparedPicture(picture)
    prepared.box_marks.mark(marks)
    key = ColourKey(marks.shading) if marks.shading else None
    if as_dot:
        # Graphviz draws on white.
        style, visible = Style(LIGHT), Visible(outline, expanded, look, pinned)
        legend = _dot_legend(key, style) if key else ""
        write_file(path, graph_dot(visible, picture, real, *_inks(prepared, style), legend).encode())
        return ""
    style = Style(theme.colors)
    room = key.size(style) if key else QSize(0, 0)

    def paint_with(painter: QPainter) -> None:
        if key is not None:
            # On top, where the reader of a long picture starts.
            key.paint(painter, style, room.width())
            painter.translate(0, room.height())
        paint(painter, prepared, style, picture.bounds, min(painter.transform().m11(), 1.0))

    width, height = picture.bounds[2:]
    return save_picture(path, QSizeF(max(width, room.width()), height + room.height()), paint_with, "Graph")


def _dot_legend(key: ColourKey, style: Style) -> str:
    swatches = [*((text, style.heat(share)) for share, text in key.ticks), *key.swatches(style)]
    return legend_table(key.shading.title, [(text, colour.name()) for text, colour in swatches])


def _inks(prepared: PreparedPicture, style: Style) -> tuple[list[Ink], Callable[[int, int], Ink]]:
    picture, box_marks, colors = prepared.picture, prepared.box_marks, style.colors
    palette = map(style.box_colors, prepared.color_indices(np.arange(len(picture.boxes))).tolist())
    inks = [Ink(each.fill.name(), each.line.name(), each.text.name()) for each in palette]
    for box in np.flatnonzero(picture.is_open).tolist():
        inks[box] = Ink(style.floors[picture.depths[box] % 2].name(), style.frame.name(), colors.text)
    for boxes, line, mark in (
        (box_marks.matches, colors.accent, "match"),
        (box_marks.current, colors.current, "current"),
        (box_marks.hits, colors.hit, "hit"),
        (box_marks.faulty, colors.origin, "NaN or Inf"),
        (box_marks.origin, colors.origin, "origin"),
    ):
        for box in boxes.tolist():
            inks[box] = inks[box]._replace(line=line, mark=mark)
    on_path, dim = set(box_marks.path_edges.tolist()), box_marks.dim_edges

    def edge_ink(source: int, target: int) -> Ink:
        edges = picture.routes[source, target]
        if on_path.issuperset(edges):
            return Ink("", colors.origin, colors.muted, "path")
        toned = style.dimmed if dim is not None and dim[edges].any() else style
        return Ink("", toned.edge.name(), toned.muted.name())

    return inks, edge_ink


def save_picture(
    path: str | os.PathLike[str], size: QSize | QSizeF, paint_with: PaintWith, title: str
) -> str:
    """PNG or SVG, by the suffix. `paint_with` draws from (0, 0) to `size`; background and margin are added.

    Returns a sentence if the picture had to be scaled down.
    """
    page = QSize(math.ceil(size.width()) + 2 * MARGIN, math.ceil(size.height()) + 2 * MARGIN)
    if format_of(path) != "png":
        write_file(path, _svg(page, paint_with, title))
        return ""
    width, height = page.width(), page.height()
    scale = min(PNG_SCALE, LONGEST_SIDE / max(width, height), math.sqrt(MOST_PIXELS / (width * height)))
    if scale < LEAST_PNG_SCALE:
        raise TensorstepError(
            f"The picture is {width:,} by {height:,} pixels, too large for PNG: close some scopes or export SVG."
        )
    write_file(path, _png(page, scale, paint_with))
    return (
        "" if scale >= 1 else f"It is scaled down to {math.floor(100 * scale)}%; an SVG keeps every detail."
    )


def write_file(path: str | os.PathLike[str], content: bytes) -> None:
    try:
        Path(path).write_bytes(content)
    except OSError as error:
        raise TensorstepError(f"Cannot write {os.fspath(path)}: {error.strerror or error}.") from error


def _svg(page: QSize, paint_with: PaintWith, title: str) -> bytes:
    buffer = QBuffer()
    generator = QSvgGenerator(QSvgGenerator.SvgVersion.Svg11)
    generator.setOutputDevice(buffer)
    # A browser's pixel is 1/96 inch, and the size is written in millimetres.
    generator.setResolution(96)
    generator.setSize(page)
    generator.setViewBox(QRectF(0, 0, page.width(), page.height()))
    generator.setTitle(title)
    generator.setDescription("Drawn by Tensorstep")
    _fill(QPainter(generator), page, 1.0, paint_with)
    # A browser that lacks our font would otherwise fall back to a serif one.
    return re.sub(rb'font-family="([^"\']*)"', rb"""font-family="'\1', sans-serif" """, buffer.data().data())


def _png(page: QSize, scale: float, paint_with: PaintWith) -> bytes:
    image = QImage(page * scale, QImage.Format.Format_RGB32)
    _fill(QPainter(image), page, scale, paint_with)
    buffer = QBuffer()
    image.save(buffer, "PNG")  # type: ignore[call-overload]
    return bytes(buffer.data().data())


def _fill(painter: QPainter, page: QSize, scale: float, paint_with: PaintWith) -> None:
    try:
        painter.scale(scale, scale)
        painter.fillRect(QRectF(0, 0, page.width() + 1 / scale, page.height() + 1 / scale), theme.colors.base)
        painter.translate(MARGIN, MARGIN)
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        paint_with(painter)
    finally:
        painter.end()
