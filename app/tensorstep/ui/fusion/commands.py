"""What the Tools menu does about fusion."""

from __future__ import annotations

from typing import TYPE_CHECKING

from PySide6.QtCore import QObject, Signal
from PySide6.QtGui import QAction
from PySide6.QtWidgets import QWidget

from tensorstep.session.state import State
from tensorstep.ui.canvas.graph_view import GraphView
from tensorstep.ui.state.context import Context
from tensorstep.ui.widgets.actions import Entry
from tensorstep.wire.launch import Capability

if TYPE_CHECKING:
    from tensorstep.ui.fusion.controller import FusionController


class FusionCommands(QObject):
    """The fusion commands of the Tools menu. GUI thread.

    The rest of the package is imported at first use, as the main window must not wait for it.
    """

    controller_made = Signal(object)
    """A FusionController, whose dock the window is to place."""

    def __init__(self, window: QWidget, context: Context, view: GraphView) -> None:
        super().__init__(window)
        self._window, self._context, self._view = window, context, view
        self._score_action: QAction | None = None
        self.controller: FusionController | None = None

    def entries(self) -> list[Entry]:
        return [
            Entry("plan fusion", "&Plan fusion", self.plan, shortcut="Ctrl+U", why_not=self.why_not),
            Entry("score selection", "&Score this selection", self.score_selection,
                  lambda: not self.why_not() and not self.working and self._context.cursor.selected, "Ctrl+Shift+U"),
        ]  # fmt: skip

    def offer(self, score_action: QAction) -> None:
        """The panel has a button for it."""
        self._score_action = score_action

    @property
    def working(self) -> bool:
        return self.controller is not None and self.controller.working

    def why_not(self) -> str:
        session_model = self._context.session_model
        if session_model.session is None:
            return "open an ONNX model first"
        if session_model.status.state is State.OPENING:
            return "still opening"
        if not session_model.session.info.can(Capability.PLAN_FUSION):
            return "only for ONNX models"
        return "the model's weights are missing" if session_model.session.info.cannot_run else ""

    def plan(self) -> None:
        self._context.with_inputs(lambda: self._opened().show_plan())

    def score_selection(self) -> None:
        outline, items = self._context.cursor.outline, self._context.picked()
        if outline is not None and items:
            nodes = [node.id for item in items for node in outline.nodes_under(item)]
            self._context.with_inputs(lambda: self._opened().score(nodes))

    def _opened(self) -> FusionController:
        from tensorstep.ui.fusion.controller import FusionController

        if self.controller is None:
            assert self._score_action is not None
            self.controller = FusionController(self._window, self._context, self._view, self._score_action)
            self.controller_made.emit(self.controller)
        self.controller.open()
        return self.controller
