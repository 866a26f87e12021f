"""The graph as a standalone SVG, drawn by the same painter as the screen."""

from __future__ import annotations

import math
import os
import re
from pathlib import Path

from PySide6.QtCore import QBuffer, QRectF, QSize
from PySide6.QtGui import QPainter
from PySide6.QtSvg import QSvgGenerator

from tensorstep.drawing.compose import compose
from tensorstep.drawing.layout_process import LayoutProcess
from tensorstep.errors import TensorstepError
from tensorstep.graph.outline import Outline
from tensorstep.ui.canvas.marks import Marks
from tensorstep.ui.canvas.painter import Scenery, paint
from tensorstep.ui.canvas.style import Style, text_measure
from tensorstep.ui.theme import theme

MARGIN = 12


def export_graph(
    outline: Outline,
    expanded: frozenset[str],
    marks: Marks,
    path: str | os.PathLike[str],
    layouts: LayoutProcess,
    *,
    full: bool = False,
) -> None:
    """Blocks, and may be called from any thread once a QGuiApplication exists."""
    pinned = marks.hits | {node for node in (marks.origin, marks.current) if node is not None}
    scenery = Scenery(compose(outline, expanded, text_measure(), layouts, full=full, pinned=pinned))
    scenery.highlights.mark(marks)
    try:
        Path(path).write_bytes(_svg(scenery, Style(theme.colors)))
    except OSError as error:
        raise TensorstepError(f"Cannot write {os.fspath(path)}: {error.strerror or error}.") from error


def _svg(scenery: Scenery, style: Style) -> bytes:
    bounds = scenery.picture.bounds
    size = QSize(math.ceil(bounds[2]) + 2 * MARGIN, math.ceil(bounds[3]) + 2 * MARGIN)
    page = QRectF(0, 0, size.width(), size.height())
    buffer = QBuffer()
    generator = QSvgGenerator(QSvgGenerator.SvgVersion.Svg11)
    generator.setOutputDevice(buffer)
    # A browser's pixel is 1/96 inch, and the size is written in millimetres.
    generator.setResolution(96)
    generator.setSize(size)
    generator.setViewBox(page)
    generator.setTitle("Graph")
    generator.setDescription("Drawn by Tensorstep")
    painter = QPainter(generator)
    try:
        painter.fillRect(page, style.background)
        painter.translate(MARGIN, MARGIN)
        paint(painter, scenery, style, bounds, 1.0)
    finally:
        painter.end()
    # A browser that lacks our font would otherwise fall back to a serif one.
    return re.sub(rb'font-family="([^"\']*)"', rb"""font-family="'\1', sans-serif" """, buffer.data().data())
