"""Draw to a file with no window and no display."""

from __future__ import annotations

from contextlib import closing
from pathlib import Path

from PySide6.QtGui import QGuiApplication

from tensorstep.drawing.layout_process import LayoutProcess
from tensorstep.graph.outline import Outline
from tensorstep.ui.canvas.export import export_graph
from tensorstep.ui.canvas.marks import Marks


def export(outline: Outline, expanded: frozenset[str], marks: Marks, path: Path) -> None:
    _app = QGuiApplication.instance() or QGuiApplication(["tensorstep", "-platform", "offscreen"])
    with closing(LayoutProcess()) as layouts:
        export_graph(outline, expanded, marks, path, layouts)
