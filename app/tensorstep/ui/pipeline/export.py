"""The pipeline map as a file."""

from __future__ import annotations

import os
from pathlib import Path

from PySide6.QtCore import QPointF, QRectF, QSizeF
from PySide6.QtGui import QPainter

from tensorstep.drawing.pipeline import lay_out
from tensorstep.drawing.pipeline_dot import pipeline_dot
from tensorstep.errors import TensorstepError
from tensorstep.graph.pipeline import Description, read_pipelines
from tensorstep.ui.canvas.export import save_picture, write_file
from tensorstep.ui.canvas.style import Style, text_measure
from tensorstep.ui.pipeline.painter import LEGEND_HEIGHT, legend_width, paint_legend, paint_map, tints
from tensorstep.ui.widgets.theme import LIGHT, theme

_LEGEND_GAP = 24


def export_pipeline(pipeline: Description | None, path: str | os.PathLike[str]) -> None:
    """SVG, PNG or DOT, by the suffix. Blocks, and may be called from any thread once a QGuiApplication exists."""
    if not (pipelines := read_pipelines(pipeline)):
        raise TensorstepError("There is no data pipeline to export.")
    if Path(path).suffix.lower() == ".dot":
        write_file(path, pipeline_dot(pipelines, tints(LIGHT)).encode())
        return
    chart, style = lay_out(pipelines, text_measure()), Style(theme.colors)
    size = QSizeF(max(chart.width, legend_width()), chart.height + _LEGEND_GAP + LEGEND_HEIGHT)

    def paint(painter: QPainter) -> None:
        paint_map(painter, chart, style, QRectF(QPointF(), size))
        paint_legend(painter, style, QPointF(0, chart.height + _LEGEND_GAP))

    save_picture(path, size, paint, "Data pipeline")
