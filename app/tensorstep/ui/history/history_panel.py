"""The Tensor history panel: the selected node's tensors in a table, and a plot of them over steps."""

from __future__ import annotations

import importlib
import math
from typing import TYPE_CHECKING

import numpy as np
from PySide6.QtCore import QModelIndex, Qt
from PySide6.QtGui import QPalette, QShowEvent
from PySide6.QtWidgets import QAbstractItemView, QSplitter, QStyledItemDelegate, QStyleOptionViewItem, QWidget

from tensorstep.errors import TensorstepError
from tensorstep.graph.model import Node, shape_text
from tensorstep.queries.node_tensors import NodeTensor, node_tensors, untraced_tensors
from tensorstep.queries.text import number_text, step_text, untraced_text
from tensorstep.session.session import Session
from tensorstep.ui.state.cursor import Cursor
from tensorstep.ui.state.session_model import SessionModel
from tensorstep.ui.widgets.basic import AnyIndex, Cell, EmptyState, RowsModel, stack, table
from tensorstep.wire.events import Place

if TYPE_CHECKING:
    from tensorstep.ui.history.history_plot import HistoryPlot

HEADERS = ("", "Tensor", "Step", "Dtype", "Shape", "Min", "Max", "Mean", "NaN", "Inf", "Value")
VALUE_COLUMN = HEADERS.index("Value")
_NO_PLOT = "A tensor's plot over steps appears here."
_INLINE_UP_TO = 8
_NAME_COLUMN = HEADERS.index("Tensor")
_NAME_WIDTH, _LEAST_NAME_WIDTH = 190, 110


class _KeepsColours(QStyledItemDelegate):
    """The faulty tensor's row is the selected one, and its count of NaN must still stand out."""

    def initStyleOption(self, option: QStyleOptionViewItem, index: AnyIndex) -> None:
        super().initStyleOption(option, index)
        option.palette.setBrush(QPalette.ColorRole.HighlightedText, option.palette.text())


class HistoryPanel(QSplitter):
    """Shows the statistics of the selected node's tensors over the steps.

    It lives on the GUI thread, and reads on the recording worker.
    """

    def __init__(self, session_model: SessionModel, cursor: Cursor) -> None:
        super().__init__(Qt.Orientation.Horizontal, handleWidth=1, childrenCollapsible=False)
        self._session_model, self._cursor = session_model, cursor
        self._inline: dict[Place, str | None] = {}
        self._shown_node: int | None = None
        self.model = RowsModel(HEADERS, self._cells, self)
        self.table = table(self.model, "Tensor history")
        self.table.setSelectionMode(QAbstractItemView.SelectionMode.ExtendedSelection)
        self.table.setItemDelegate(_KeepsColours(self))
        self.table.horizontalHeader().setMinimumSectionSize(30)
        self._empty = EmptyState(self.table)
        self.plot: HistoryPlot | None = None
        self._plot_host = QWidget(minimumWidth=200)
        self._no_plot = EmptyState(self._plot_host, _NO_PLOT)
        self.addWidget(self.table)
        self.addWidget(self._plot_host)
        self.setSizes([760, 290])
        self.table.clicked.connect(
            lambda index: self._open(index) if index.column() == VALUE_COLUMN else None
        )
        self.table.activated.connect(self._open)
        self.table.selectionModel().selectionChanged.connect(self._plot_selected)
        for signal in (
            cursor.selection_changed,
            cursor.step_changed,
            session_model.rows_changed,
            session_model.hits_changed,
        ):
            signal.connect(self._read)
        session_model.session_changed.connect(self._read)

    def showEvent(self, event: QShowEvent) -> None:
        super().showEvent(event)
        self._read()

    def _read(self) -> None:
        node, step, occurrence = self._cursor.node, self._cursor.step, self._cursor.occurrence
        self._empty.setText("" if node and self._session_model.ready else "Select a node to see its tensors.")
        if node is None or not self._session_model.ready:
            self._session_model.recording_worker.cancel("history")
            self._show([])
        elif self.isVisible():
            self._session_model.read(
                "history", lambda session: _tensors(session, node, step, occurrence), self._show
            )

    def _show(self, tensors: list[NodeTensor]) -> None:
        first_sight = not tensors or tensors[0].place.node != self._shown_node
        self._shown_node = tensors[0].place.node if tensors else None
        self.model.set_rows(tensors)
        if first_sight and tensors:
            self.table.selectRow(min(self._cursor.slot, len(tensors) - 1))
        self._fit_columns(grow_only=not first_sight)
        self._plot_selected()
        small = [each.place for each in tensors if each.reading and each.reading.stats.size <= _INLINE_UP_TO]
        self._inline = {place: self._inline[place] for place in small if place in self._inline}
        if len(small) > len(self._inline) and not self._session_model.status.busy:
            self._session_model.pull(
                "inline values",
                lambda session: {place: _inline(session, place) for place in small},
                self._take_inline,
            )

    def _fit_columns(self, grow_only: bool) -> None:
        header = self.table.horizontalHeader()
        for column in range(VALUE_COLUMN):
            width = min(
                max(self.table.sizeHintForColumn(column), header.sectionSizeHint(column)) + 4, _NAME_WIDTH
            )
            header.resizeSection(column, max(width, header.sectionSize(column)) if grow_only else width)
        # Names give way, so that Open… is in sight and a click on it does not scroll the table.
        header.resizeSection(VALUE_COLUMN, header.sectionSizeHint(VALUE_COLUMN))
        value_width = self.fontMetrics().horizontalAdvance("Open…") + 16
        excess = header.sectionPosition(VALUE_COLUMN) + value_width - self.table.viewport().width()
        name_width = header.sectionSize(_NAME_COLUMN)
        wanted = self.table.sizeHintForColumn(_NAME_COLUMN) + 4
        if excess < 0 and wanted > name_width:
            header.resizeSection(_NAME_COLUMN, min(wanted, name_width - excess))
        elif excess > 0 and name_width > _LEAST_NAME_WIDTH:
            header.resizeSection(_NAME_COLUMN, max(name_width - excess, _LEAST_NAME_WIDTH))

    def _take_inline(self, texts: dict[Place, str | None]) -> None:
        self._inline = texts
        self.model.set_rows(self.model.rows)

    def _cells(self, tensor: NodeTensor) -> list[Cell]:
        session, place, reading = self._session_model.session, tensor.place, tensor.reading
        if session is None or place.node >= len(session.program.nodes):
            return [Cell()] * len(HEADERS)
        source, name = session.program.nodes[place.node], session.program.tensor_name(place.port)
        if reading is None:
            spec = source.outputs[place.slot]
            stored = source.kind in ("weight", "constant") and bool(spec.dtype)
            to_come = not (session.status.begun or session.info.cannot_run)
            value = (
                Cell("Open…", "accent")
                if stored
                else Cell("not run yet" if to_come else "not captured", "muted")
            )
            if not (to_come or session.info.is_traced(place.step)):
                value = Cell("not traced", "muted", tip=untraced_text(place.step))
            return [
                Cell(tensor.side, "muted"),
                Cell(name),
                Cell(),
                Cell(spec.dtype or ""),
                Cell(shape_text(spec.shape)),
                *[Cell()] * 5,
                value,
            ]
        stats = reading.stats
        shade = "hit_soft" if tensor.hit else ""
        when = step_text(place.step) + (f" pass {place.occurrence}" if place.occurrence else "")
        numbers = [
            "–" if math.isnan(each) else number_text(each, 4) for each in (stats.min, stats.max, stats.mean)
        ]
        inline = self._inline.get(place) or (
            numbers[0] if stats.size == 1 and stats.finite and reading.dtype.startswith("float") else None
        )
        return [
            Cell(tensor.side, "hit" if tensor.hit else "muted", shade, "hit" if tensor.hit else ""),
            *(
                Cell(text, background=shade)
                for text in (name, when, reading.dtype, shape_text(reading.shape), *numbers)
            ),
            *(
                Cell(f"{count:,}", "origin" if count else "muted", "origin_soft" if count else shade)
                for count in (stats.nan, stats.inf)
            ),
            Cell(inline or "Open…", "" if inline else "accent", shade),
        ]

    def _open(self, index: QModelIndex) -> None:
        self._cursor.tensor_requested.emit(self.model.rows[index.row()].place)

    def _plot_selected(self) -> None:
        chosen = [self.model.rows[index.row()] for index in self.table.selectionModel().selectedRows()]
        if self.plot is not None:
            self.plot.show_ports([each.place.port for each in chosen])
            shown = bool(chosen) or self.plot.pin.isChecked()
            self.plot.setVisible(shown)
            self._no_plot.setText("" if shown else _NO_PLOT)
        elif any(each.reading or not self._session_model.is_traced(each.place.step) for each in chosen):
            # pyqtgraph takes half a second to import, which neither start-up nor the GUI thread should pay.
            self._session_model.file_worker.submit(
                "plot",
                lambda: importlib.import_module("tensorstep.ui.history.history_plot"),
                self._add_plot,
                keep_stale=True,
            )

    def _add_plot(self, _: object) -> None:
        from tensorstep.ui.history.history_plot import HistoryPlot

        if self.plot is None:
            self.plot = HistoryPlot(self._session_model, self._cursor)
            stack(self._plot_host, self.plot)
            self._plot_selected()


def _tensors(session: Session, node: Node, step: int, occurrence: int | None) -> list[NodeTensor]:
    if session.info.is_traced(step):
        return node_tensors(session.recording, node, step, occurrence)
    return untraced_tensors(session.recording, node, step)


def _inline(session: Session, place: Place) -> str | None:
    try:
        values = session.value(place)
    except TensorstepError:
        return None
    formats = {"float_kind": lambda each: number_text(float(each))}
    return " ".join(np.array2string(values, separator=", ", formatter=formats).split())  # type: ignore[arg-type]
