"""The Curves tab: the loss, the learning rates and the norms that steps at full speed leave."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING

from PySide6.QtCore import Qt
from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QAbstractItemView, QLineEdit, QListWidget, QListWidgetItem, QSplitter, QWidget

from tensorstep.graph.model import Node, Port
from tensorstep.queries.curves import is_loss, is_training_curve
from tensorstep.ui.state.cursor import Cursor
from tensorstep.ui.state.session_model import SessionModel
from tensorstep.ui.widgets.basic import EmptyState, Role, named, shortened, stack, tooltip

if TYPE_CHECKING:
    from tensorstep.ui.history.history_plot import HistoryPlot


class CurvesPanel(QSplitter):
    """It plots the loss until the user picks other curves. GUI thread."""

    def __init__(self, session_model: SessionModel, cursor: Cursor) -> None:
        super().__init__(Qt.Orientation.Horizontal, handleWidth=1, childrenCollapsible=False)
        self._session_model, self._cursor = session_model, cursor
        self._nodes_seen = 0
        self.filter = named(QLineEdit(placeholderText="Filter", clearButtonEnabled=True), "Filter the curves")
        self.names = named(QListWidget(), "Curves to plot")
        self.names.setSelectionMode(QAbstractItemView.SelectionMode.ExtendedSelection)
        self.names.setTextElideMode(Qt.TextElideMode.ElideMiddle)
        self.names.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.names.setUniformItemSizes(True)
        self.plot: HistoryPlot | None = None
        choice, self._plot_host = QWidget(), QWidget(minimumWidth=200)
        self.empty = EmptyState(self._plot_host)
        stack(choice, self.filter, self.names, margin=4, spacing=4)
        self.addWidget(choice)
        self.addWidget(self._plot_host)
        self.setSizes([170, 500])
        self.setStretchFactor(1, 1)
        self.filter.textChanged.connect(self._apply_filter)
        self.names.itemSelectionChanged.connect(self._plot_selected)
        session_model.session_changed.connect(self._reset)
        session_model.nodes_changed.connect(self._list_new)

    def showEvent(self, event: QShowEvent) -> None:
        super().showEvent(event)
        self._list_new()
        if self.plot is None:  # pyqtgraph takes half a second to import
            self._session_model.file_worker.submit(
                "curves",
                lambda: importlib.import_module("tensorstep.ui.history.history_plot"),
                self._add_plot,
            )

    def _reset(self) -> None:
        self._nodes_seen = 0
        self.names.clear()

    def _list_new(self) -> None:
        session = self._session_model.session
        if session is None or not self.isVisible():
            return
        new = session.program.nodes[self._nodes_seen :]
        self._nodes_seen += len(new)
        for node in filter(is_training_curve, new):
            self._add(node)
        self._apply_filter()
        self._plot_selected()

    def _add(self, node: Node) -> None:
        item = QListWidgetItem(shortened(" ".join(node.name.splitlines()), 200))
        item.setData(Role.UserRole, node.id)
        item.setToolTip(tooltip(node.name))
        self.names.addItem(item)
        if is_loss(node) and not self.names.selectedItems():
            self.names.setCurrentItem(item)

    def _apply_filter(self) -> None:
        wanted = self.filter.text().lower()
        for item in map(self.names.item, range(self.names.count())):
            item.setHidden(wanted not in item.text().lower())

    def _add_plot(self, _: object) -> None:
        from tensorstep.ui.history.history_plot import HistoryPlot

        if self.plot is None:
            # A point of a long run stands for many steps, and their mean would hide a spike.
            self.plot = HistoryPlot(self._session_model, self._cursor, ("Max", "Mean", "Min"))
            stack(self._plot_host, self.plot)
            self._plot_selected()

    def _plot_selected(self) -> None:
        ports = [Port(item.data(Role.UserRole)) for item in self.names.selectedItems()]
        waiting = "The loss, the learning rate and norms appear here once a guarded step has trained."
        self.empty.setText("" if ports else "Choose a curve." if self.names.count() else waiting)
        if self.plot is not None:
            self.plot.show_ports(ports)
            self.plot.setVisible(bool(ports))
