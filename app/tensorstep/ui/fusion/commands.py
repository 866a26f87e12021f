"""What the Tools menu does about fusion."""

from __future__ import annotations

from typing import TYPE_CHECKING

from PySide6.QtCore import QObject

from tensorstep.session.state import State
from tensorstep.wire.launch import Capability

if TYPE_CHECKING:
    from tensorstep.ui.fusion.controller import FusionController
    from tensorstep.ui.window.main_window import MainWindow


class FusionCommands(QObject):
    """The rest of the package is imported at first use, as the main window must not wait for it."""

    def __init__(self, window: MainWindow) -> None:
        super().__init__(window)
        self._window = window
        self.controller: FusionController | None = None

    @property
    def working(self) -> bool:
        return self.controller is not None and self.controller.working

    def why_not(self) -> str:
        session_model = self._window.session_model
        if session_model.session is None:
            return "open an ONNX model first"
        if session_model.status.state is State.OPENING:
            return "still opening"
        if not session_model.session.info.can(Capability.PLAN_FUSION):
            return "only for ONNX models"
        return "the model's weights are missing" if session_model.session.info.cannot_run else ""

    def plan(self) -> None:
        self._window.controls.with_inputs(lambda: self._opened().show_plan())

    def score_selection(self) -> None:
        outline, items = self._window.shared_cursor.outline, self._window.tree.picked
        if outline is not None and items:
            nodes = [node.id for item in items for node in outline.nodes_under(item)]
            self._window.controls.with_inputs(lambda: self._opened().score(nodes))

    def _opened(self) -> FusionController:
        from tensorstep.ui.fusion.controller import FusionController

        self.controller = self.controller or FusionController(self._window)
        self.controller.open()
        return self.controller
