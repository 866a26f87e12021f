"""Draw to a file with no window and no display."""

from __future__ import annotations

from contextlib import closing
from functools import cache
from pathlib import Path

from PySide6.QtCore import QCoreApplication
from PySide6.QtGui import QGuiApplication

from tensorstep.drawing.layout_process import LayoutProcess
from tensorstep.drawing.look import DEFAULT_LOOK, Look
from tensorstep.graph.outline import Outline
from tensorstep.graph.pipeline import Description
from tensorstep.ui.canvas.export import export_graph
from tensorstep.ui.canvas.marks import Marks
from tensorstep.ui.pipeline.export import export_pipeline


def export(
    outline: Outline, expanded: frozenset[str], marks: Marks, path: Path, look: Look = DEFAULT_LOOK
) -> str:
    _application()
    with closing(LayoutProcess()) as layouts:
        return export_graph(outline, expanded, marks, path, layouts, look=look)


def export_map(pipeline: Description | None, path: Path) -> None:
    _application()
    export_pipeline(pipeline, path)


@cache
def _application() -> QCoreApplication:
    """Fonts need one."""
    return QGuiApplication.instance() or QGuiApplication(["tensorstep", "-platform", "offscreen"])
