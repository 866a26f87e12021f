"""What the Tools menu does about fusion."""

from __future__ import annotations

from typing import TYPE_CHECKING

from PySide6.QtCore import QObject

from tensorstep.session.state import State
from tensorstep.wire.launch import Capability

if TYPE_CHECKING:
    from tensorstep.ui.fusion.controller import Desk
    from tensorstep.ui.window.main_window import MainWindow


class FusionCommands(QObject):
    """The rest of the package is imported at first use, as the main window must not wait for it."""

    def __init__(self, window: MainWindow) -> None:
        super().__init__(window)
        self._window = window
        self.desk: Desk | None = None

    @property
    def working(self) -> bool:
        return self.desk is not None and self.desk.working

    def why_not(self) -> str:
        runner = self._window.runner
        if runner.session is None:
            return "open an ONNX model first"
        if runner.status.state is State.OPENING:
            return "still opening"
        if not runner.session.info.can(Capability.PLAN_FUSION):
            return "only for ONNX models"
        return "the model's weights are missing" if runner.session.info.cannot_run else ""

    def plan(self) -> None:
        self._window.controls.with_inputs(lambda: self._opened().show_plan())

    def score_selection(self) -> None:
        outline, items = self._window.navigator.outline, self._window.tree.picked
        if outline is not None and items:
            nodes = [node.id for item in items for node in outline.nodes_under(item)]
            self._window.controls.with_inputs(lambda: self._opened().score(nodes))

    def _opened(self) -> Desk:
        from tensorstep.ui.fusion.controller import Desk

        self.desk = self.desk or Desk(self._window)
        self.desk.open()
        return self.desk
