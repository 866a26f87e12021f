"""The tabs in the middle of the window."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from PySide6.QtGui import QAction
from PySide6.QtWidgets import QTabWidget, QWidget

from tensorstep.ui.state.context import Context
from tensorstep.ui.widgets.basic import stack
from tensorstep.wire.events import Place

if TYPE_CHECKING:
    from tensorstep.ui.history.layers_panel import LayersPanel
    from tensorstep.ui.history.times_panel import TimesPanel
    from tensorstep.ui.pipeline.panel import PipelinePanel
    from tensorstep.ui.tensor.panel import TensorPanel


class WorkTabs(QTabWidget):
    """Most panels are imported and made only when their tab is first shown, so that the window opens quickly."""

    def __init__(
        self, context: Context, graph: QWidget, curves: QWidget, full_screen: Callable[[], QAction]
    ) -> None:
        super().__init__(documentMode=True)
        self._context, self._full_screen = context, full_screen
        self.tensor: TensorPanel | None = None
        self.layers: LayersPanel | None = None
        self.times: TimesPanel | None = None
        self.pipeline: PipelinePanel | None = None
        self.tensor_host, self.pipeline_host = QWidget(), QWidget()
        self._layers_host, self._times_host = QWidget(), QWidget()
        self.addTab(graph, "Graph")
        self.addTab(self.pipeline_host, "Data pipeline")
        self.addTab(self.tensor_host, "Tensor")
        self.addTab(self._layers_host, "Layers")
        self.addTab(self._times_host, "Op times")
        self.addTab(curves, "Curves")
        self.currentChanged.connect(self._fill)

    def show_tensor(self, place: Place, index: tuple[int, ...] = ()) -> None:
        self.setCurrentWidget(self.tensor_host)
        assert self.tensor is not None
        self.tensor.show_place(place, index)

    def _fill(self) -> None:
        host, session_model, cursor = self.currentWidget(), self._context.session_model, self._context.cursor
        if host is self.tensor_host and self.tensor is None:
            from tensorstep.ui.tensor.panel import TensorPanel

            self.tensor = TensorPanel(session_model, cursor)
            stack(host, self.tensor)
        if host is self._layers_host and self.layers is None:
            from tensorstep.ui.history.layers_panel import LayersPanel

            self.layers = LayersPanel(session_model, cursor)
            stack(host, self.layers)
        if host is self._times_host and self.times is None:
            from tensorstep.ui.history.times_panel import TimesPanel

            self.times = TimesPanel(session_model, cursor)
            stack(host, self.times)
        if host is self.pipeline_host and self.pipeline is None:
            from tensorstep.ui.pipeline.panel import PipelinePanel

            self.pipeline = PipelinePanel(session_model, self._full_screen())
            stack(host, self.pipeline)
            host.setFocusProxy(self.pipeline)
