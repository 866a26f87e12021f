"""The Data pipeline tab: the map, its legend and the settings of what is selected."""

from __future__ import annotations

from PySide6.QtGui import QAction
from PySide6.QtWidgets import QSplitter, QWidget

from tensorstep.drawing.pipeline import PipelineMap, lay_out
from tensorstep.graph.pipeline import Description, read_pipelines
from tensorstep.queries.text import count_text
from tensorstep.session.state import Command, State
from tensorstep.ui.canvas.style import text_measure
from tensorstep.ui.pipeline.legend import Legend
from tensorstep.ui.pipeline.settings_pane import SettingsPane
from tensorstep.ui.pipeline.view import PipelineView
from tensorstep.ui.state.session_model import SessionModel
from tensorstep.ui.widgets.basic import ElidedLabel, EmptyState, action, panel_bar, stack

_SIDE_WIDTH = 270


class PipelinePanel(QWidget):
    def __init__(self, session_model: SessionModel, full_screen: QAction) -> None:
        super().__init__()
        self._session_model = session_model
        self._shown: Description | None = None
        self.view, self.legend, self.side = PipelineView(), Legend(), SettingsPane()
        self.empty, self._summary = EmptyState(self.view), ElidedLabel("muted")
        self.show_legend = action(self, "Show the legend", "key", self._fold, checkable=True)
        self.show_side = action(self, "Show the settings", "side-panel", self._fold, checkable=True)
        self._actions = [
            action(self, "Zoom out", "zoom-out", self.view.zoom_out),
            action(self, "Zoom in", "zoom-in", self.view.zoom_in),
            action(self, "Fit to window", "fit", self.view.fit),
            self.show_legend,
            self.show_side,
        ]
        self.show_legend.setChecked(True)
        self._side_offered = False
        splitter = QSplitter(childrenCollapsible=False, handleWidth=1)
        splitter.addWidget(self.view)
        splitter.addWidget(self.side)
        splitter.setStretchFactor(0, 1)
        splitter.setSizes([1, _SIDE_WIDTH])
        bar = panel_bar(self._summary, *self._actions, full_screen)
        stack(self, bar, splitter, self.legend).setStretchFactor(splitter, 1)
        self.setFocusProxy(self.view)
        self.view.selection_changed.connect(self._show_selection)
        session_model.status_changed.connect(self._follow)
        self._take(PipelineMap())
        self._follow()

    def _follow(self) -> None:
        """A script's pipelines come to light as it runs."""
        session = self._session_model.session
        pipeline = session.info.pipeline if session else None
        if pipeline is not self._shown and pipeline != self._shown:
            self._session_model.recording_worker.submit(
                "pipeline", lambda: lay_out(read_pipelines(pipeline), text_measure()), self._take
            )
        self._shown = pipeline
        self.empty.setText("" if pipeline else self._why_empty())

    def _why_empty(self) -> str:
        session = self._session_model.session
        if session is None or self._session_model.status.state is State.OPENING:
            return "Opening…"
        if session.info.grows and session.can(Command.ASK) and not self._session_model.status.completed:
            return (
                "No data pipeline yet. Each one appears here once the script has made it: press Step (F10)."
            )
        return (
            "This target has no data pipeline.\n\nThe map shows the DataLoaders of a PyTorch script, the datasets of a "
            "MindSpore script, or the pipeline in a MindSpore summary folder, "
            "lineage file or .json file from dataset.serialize."
        )

    def _take(self, chart: PipelineMap) -> None:
        operators = sum(card.holder is not None for card in chart.cards)
        counts = (
            (len(chart.captions), "loader"),
            (len(chart.cards) - operators, "stage"),
            (operators, "operator"),
        )
        parts = [count_text(*each) for each in counts if each[0]]
        self._summary.setText("  ·  ".join([*parts, "click one for its settings"] if parts else []))
        self.view.show_chart(chart)
        for each in self._actions:
            each.setEnabled(bool(chart.cards))
        self._fold()

    def _fold(self) -> None:
        for toggle, part in ((self.show_legend, self.legend), (self.show_side, self.side)):
            part.setVisible(toggle.isEnabled() and toggle.isChecked())

    def _show_selection(self) -> None:
        self.side.show_stage(self.view.selected.stage if self.view.selected else None)
        # The map has all the room until there is something to list. After that the button decides.
        if self.view.selected and not self._side_offered:
            self._side_offered = True
            self.show_side.setChecked(True)
            self._fold()
