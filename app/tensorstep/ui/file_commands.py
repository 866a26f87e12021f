"""What the File menu does: open, close and export."""

from __future__ import annotations

import os
from pathlib import Path

from PySide6.QtCore import QObject
from PySide6.QtWidgets import QWidget

from tensorstep.ui.file_dialogs import choose_destination, choose_file
from tensorstep.ui.graph_panel import GraphPanel
from tensorstep.ui.runner import Runner
from tensorstep.ui.settings import Settings
from tensorstep.wire.launch import Launch, is_demo

_FILTERS = ["ONNX models (*.onnx *.ONNX)"]


class FileCommands(QObject):
    def __init__(self, window: QWidget, runner: Runner, graph: GraphPanel, settings: Settings) -> None:
        super().__init__(window)
        self._window, self._runner, self._graph, self._settings = window, runner, graph, settings
        runner.stopped.connect(self._remember)

    @property
    def _stem(self) -> str:
        return Path(self._runner.session.launch.target).stem if self._runner.session else "tensorstep"

    def browse(self) -> None:
        choose_file(self._window, "Open", _FILTERS, lambda path: self.open(str(path)))

    def open(self, target: str) -> None:
        self._runner.open(Launch(target))

    def restart(self) -> None:
        self._runner.restart()

    def close_target(self) -> None:
        self._runner.adopt(None)

    def export_svg(self) -> None:
        choose_destination(
            self._window, "Export the graph", "SVG picture", f"{self._stem}.svg", self._graph.export
        )

    def _remember(self) -> None:
        session = self._runner.session
        if (
            session is not None
            and self._runner.status.reason == "opened"
            and not is_demo(session.launch.target)
        ):
            self._settings.remember(os.path.abspath(session.launch.target))
