"""The Source panel: the line that ran the selected node, and the calls that led there."""

from __future__ import annotations

from PySide6.QtCore import QModelIndex, Qt
from PySide6.QtWidgets import QToolButton, QWidget

from tensorstep.graph.model import Frame
from tensorstep.ui.source.code import Code
from tensorstep.ui.source.editor import Editor
from tensorstep.ui.source.highlighting import HighlightedSource, listing_of
from tensorstep.ui.state.cursor import Cursor
from tensorstep.ui.state.highlights import Highlights
from tensorstep.ui.state.session_model import SessionModel
from tensorstep.ui.widgets.basic import (
    Cell,
    ElidedLabel,
    EmptyState,
    RowsModel,
    Rule,
    label,
    panel_bar,
    stack,
    table,
    tooltip,
)
from tensorstep.ui.widgets.icons import icon

_FRAMES_IN_SIGHT = 4


class SourcePanel(QWidget):
    def __init__(
        self, session_model: SessionModel, cursor: Cursor, highlights: Highlights, editor: Editor
    ) -> None:
        super().__init__()
        self._session_model, self._cursor, self._highlights = session_model, cursor, highlights
        self.frame: Frame | None = None
        self.where, self.code = ElidedLabel("heading"), Code()
        self.edit = QToolButton(toolButtonStyle=Qt.ToolButtonStyle.ToolButtonTextBesideIcon)
        self.edit.setText("Open in editor")
        self.edit.setIcon(icon("edit"))
        self.edit.clicked.connect(lambda: self.frame and editor.open(self.frame))
        self.remark = label(role="error", wrap=True)
        self.remark.setContentsMargins(8, 4, 8, 4)
        self._frames = RowsModel(("Line", "Function", "Code"), _cells, self)
        self.calls = table(self._frames, "Call stack")
        self.calls.horizontalHeader().hide()
        self.calls.setTextElideMode(Qt.TextElideMode.ElideRight)
        self.calls.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.calls.selectionModel().currentRowChanged.connect(self._choose)
        self._body = QWidget()
        parts = (panel_bar(self.where, self.edit), self.remark, self.code, Rule(), self.calls)
        stack(self._body, *parts).setStretchFactor(self.code, 1)
        stack(self, self._body)
        self._empty = EmptyState(self)
        self._requested: Frame | None = None
        cursor.selection_changed.connect(lambda: self._follow() if cursor.regrown else self._request(None))
        cursor.line_requested.connect(self._request)
        highlights.changed.connect(self._follow)
        self._follow()

    def _request(self, frame: Frame | None) -> None:
        self._requested = frame
        self._follow()

    def _follow(self) -> None:
        node = self._cursor.node
        frames = node.stack if node else ()
        if self._requested is not None and self._requested not in frames[:1]:
            frames = (self._requested,)
        self._body.setVisible(bool(frames))
        self._empty.setText(
            "" if frames else "No line of yours made this node." if node else "Select an op to see its line."
        )
        if frames != self._frames.rows:
            self.calls.setCurrentIndex(QModelIndex())
            self._frames.set_rows(frames)
            self.calls.setFixedHeight(
                min(len(frames), _FRAMES_IN_SIGHT) * self.calls.verticalHeader().defaultSectionSize()
            )
            for column in range(2):
                self.calls.setColumnWidth(column, min(self.calls.sizeHintForColumn(column) + 8, 170))
            self.calls.setCurrentIndex(self._frames.index(0, 0))
        else:
            self._choose(self.calls.currentIndex())

    def _choose(self, index: QModelIndex) -> None:
        self.frame = frame = self._frames.rows[index.row()] if index.isValid() else None
        session = self._session_model.session
        if frame is None or session is None:
            self._session_model.file_worker.cancel("source")
        else:
            cell = session.program.cells.get(frame.file)
            self._session_model.file_worker.submit(
                "source", lambda: listing_of(frame, cell), lambda found: self._show(frame, found)
            )

    def _show(self, frame: Frame, listing: HighlightedSource) -> None:
        node = self._cursor.node
        is_origin = node is not None and node.id == self._highlights.marks.origin and frame in node.stack
        self.where.setText(frame.where)
        self.where.setToolTip(tooltip(frame.path))
        self.edit.setEnabled(frame.cell is None)  # a text editor would show a notebook's JSON
        self.remark.setText(listing.remark)
        self.remark.setVisible(bool(listing.remark))
        self.code.show_line(listing, frame.line, "origin" if is_origin else "accent")


def _cells(frame: Frame) -> list[Cell]:
    place = frame._replace(file=frame.file.removeprefix(frame.path)) if frame.cell else frame
    return [Cell(place.where, "accent", tip=frame.path), Cell(frame.function), Cell(frame.code, "muted")]
