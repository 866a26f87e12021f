"""Pictures as files, drawn by the same painter as the screen."""

from __future__ import annotations

import math
import os
import re
from collections.abc import Callable, Mapping
from pathlib import Path

from PySide6.QtCore import QBuffer, QRectF, QSize, QSizeF
from PySide6.QtGui import QImage, QPainter
from PySide6.QtSvg import QSvgGenerator

from tensorstep.drawing.captions import sanitised
from tensorstep.drawing.compose import NONE_SEEN, compose
from tensorstep.drawing.layout_process import LayoutProcess
from tensorstep.drawing.look import DEFAULT_LOOK, Look
from tensorstep.errors import TensorstepError
from tensorstep.graph.model import Port, TensorSpec
from tensorstep.graph.outline import Outline
from tensorstep.ui.canvas.marks import Marks
from tensorstep.ui.canvas.painter import Scenery, paint
from tensorstep.ui.canvas.style import Style, text_measure
from tensorstep.ui.theme import theme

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
) -> None:
    """Blocks, and may be called from any thread once a QGuiApplication exists."""
    pinned = marks.hits | {node for node in (marks.origin, marks.current) if node is not None}
    picture = compose(outline, expanded, text_measure(), layouts, look=look, real=real, pinned=pinned)
    scenery, style = Scenery(picture), Style(theme.colors)
    scenery.highlights.mark(marks)
    save_picture(
        path,
        QSizeF(*picture.bounds[2:]),
        lambda painter: paint(painter, scenery, style, picture.bounds, min(painter.transform().m11(), 1.0)),
        "Graph",
    )


def save_picture(
    path: str | os.PathLike[str], size: QSize | QSizeF, paint_with: PaintWith, title: str
) -> None:
    """PNG or SVG, by the suffix. `paint_with` draws from (0, 0) to `size`; background and margin are added."""
    page = QSize(math.ceil(size.width()) + 2 * MARGIN, math.ceil(size.height()) + 2 * MARGIN)
    encode = _png if Path(path).suffix.lower() == ".png" else _svg
    write_file(path, encode(page, paint_with, sanitised(title, 200)))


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


def _png(page: QSize, paint_with: PaintWith, title: str) -> bytes:
    width, height = page.width(), page.height()
    scale = min(PNG_SCALE, LONGEST_SIDE / max(width, height), math.sqrt(MOST_PIXELS / (width * height)))
    if scale < LEAST_PNG_SCALE:
        raise TensorstepError(
            f"The picture is {width:,} by {height:,} pixels, too large for PNG: close some scopes or export SVG."
        )
    image = QImage(math.ceil(width * scale), math.ceil(height * scale), QImage.Format.Format_RGB32)
    image.setText("Title", title)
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
