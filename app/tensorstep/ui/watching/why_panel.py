"""The Why panel: the chain from an origin back to its root, the sample at fault, and what to change."""

from __future__ import annotations

from typing import NamedTuple

from PySide6.QtCore import QModelIndex, Qt, Signal
from PySide6.QtGui import QGuiApplication
from PySide6.QtWidgets import QHeaderView, QPushButton, QWidget

from tensorstep.graph.model import Frame, Program
from tensorstep.queries.bug_report import bug_report
from tensorstep.ui.state.cursor import Cursor
from tensorstep.ui.state.highlights import Highlights
from tensorstep.ui.state.session_model import SessionModel
from tensorstep.ui.widgets.basic import (
    Cell,
    ElidedLabel,
    EmptyState,
    RowsModel,
    row_of,
    shortened,
    stack,
    table,
)
from tensorstep.wire.events import Finding, Place, Reason

TITLE, TEXT, LINE, TENSOR = range(4)
_NONE = "When a NaN or Inf does harm, this says why, on which sample, and what to change."


class _Row(NamedTuple):
    title: str
    reason: Reason
    node: Place | None = None
    """Where a click goes in the graph."""


class WhyPanel(QWidget):
    tensor_wanted = Signal(object, object)
    """A Place, and the index of an element."""

    def __init__(self, session_model: SessionModel, cursor: Cursor, highlights: Highlights) -> None:
        super().__init__()
        self._session_model, self._cursor, self._highlights = session_model, cursor, highlights
        self.headline, self.copy = ElidedLabel("heading"), QPushButton("Copy report")
        self.copy.setProperty("role", "chip")
        self.copy.setToolTip("Copy this as Markdown, for a bug report")
        self.copy.clicked.connect(self._copy)
        self.mute = QPushButton("Mute this kind")
        self.mute.setProperty("role", "chip")
        self.mute.setToolTip("Do not show this kind of diagnosis for this target again")
        self.mute.clicked.connect(self._mute)
        self.model = RowsModel(("", "Reason", "Line", "Tensor"), _cells, self)
        self.view = table(self.model, "Why")
        self.view.setWordWrap(True)
        self.view.setStyleSheet("QTableView::item { padding: 0 2px }")
        self.view.verticalHeader().setMinimumSectionSize(self.fontMetrics().height() + 4)
        self.view.setTextElideMode(Qt.TextElideMode.ElideRight)
        header = self.view.horizontalHeader()
        header.hide()
        header.setStretchLastSection(False)
        header.setSectionResizeMode(QHeaderView.ResizeMode.ResizeToContents)
        header.setSectionResizeMode(TEXT, QHeaderView.ResizeMode.Stretch)
        header.sectionResized.connect(lambda *_: self.view.resizeRowsToContents())
        self.view.clicked.connect(self._follow)
        self.view.activated.connect(self._follow)
        self._bar = row_of(self.headline, self.mute, self.copy, margins=(8, 2, 6, 2))
        stack(self, self._bar, self.view)
        self._empty = EmptyState(self.view)
        highlights.finding_changed.connect(self._show)
        self._show()

    def _show(self) -> None:
        finding, session = self._highlights.finding, self._session_model.session
        rows = _rows(finding, session.program) if finding and session else []
        self.headline.setText((finding.headline or finding.explanation.partition(": ")[0]) if finding else "")
        self.mute.setVisible(bool(finding and finding.diagnosis))
        self._bar.setVisible(finding is not None)
        self.model.set_rows(rows)
        self.view.resizeRowsToContents()
        self._empty.setText("" if finding else _NONE)

    def _follow(self, index: QModelIndex) -> None:
        row = self.model.rows[index.row()]
        if row.node is not None:
            self._cursor.go_to(row.node)
        if row.reason.frame is not None:
            self._cursor.line_requested.emit(row.reason.frame)
        if index.column() == TENSOR and row.reason.place is not None:
            self.tensor_wanted.emit(row.reason.place, tuple(row.reason.index))

    def _mute(self) -> None:
        if (finding := self._highlights.finding) is not None:
            self._highlights.set_muted([*self._highlights.muted, finding.diagnosis])

    def _copy(self) -> None:
        finding, session = self._highlights.finding, self._session_model.session
        if finding is not None and session is not None:
            report = bug_report(finding, session.program, session.launch.name, session.info.device)
            QGuiApplication.clipboard().setText(report)
            self._session_model.message.emit("The report was copied as Markdown.")


def _rows(finding: Finding, program: Program) -> list[_Row]:
    rows = [
        _Row("" if number else "Why", reason, reason.place if number else finding.place)
        for number, reason in enumerate(finding.why)
    ]
    if finding.diagnosis:
        rows = [_Row("What", Reason(finding.explanation, next(iter(finding.stack), None)), finding.place)]
        rows += [_Row("And", each) for each in finding.why]
    elif not rows:
        frames: list[Frame] = [
            *(finding.stack if finding.node is None else program.nodes[finding.node].stack)
        ]
        rows.append(_Row("What", Reason(finding.explanation, next(iter(frames), None)), finding.place))
    if finding.library_frame:
        rows.append(_Row("Library", Reason(finding.library_frame.code, finding.library_frame), finding.place))
    texts = {"Then": finding.outcome, "Sample": finding.sample and finding.sample.text, "Try": finding.advice}
    return rows + [_Row(title, Reason(text)) for title, text in texts.items() if text]


def _cells(row: _Row) -> list[Cell]:
    frame, place, index = row.reason.frame, row.reason.place, row.reason.index
    return [
        Cell(row.title, "current" if row.title == "Try" else "muted"),
        Cell(row.reason.text),
        Cell(shortened(frame.where, 28), "accent", tip=f"{frame.where}\n{frame.code}") if frame else Cell(),
        Cell(str(index) if index else "values", icon="grid", tip="Open the tensor on this element")
        if place
        else Cell(),
    ]
