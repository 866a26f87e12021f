"""The Source panel: the line that ran the selected node, and the calls that led there."""

from __future__ import annotations

import os
from functools import partial
from pathlib import Path

from PySide6.QtCore import QModelIndex, Qt
from PySide6.QtWidgets import QMenu, QToolButton, QWidget

from tensorstep.graph.model import Frame
from tensorstep.queries.line_values import users_files
from tensorstep.ui.source.code import Code
from tensorstep.ui.source.editor import Editor
from tensorstep.ui.source.highlighting import HighlightedSource, listing_of
from tensorstep.ui.source.lines import LineCommands
from tensorstep.ui.state.context import Context
from tensorstep.ui.widgets.basic import (
    Cell,
    ElidedLabel,
    EmptyState,
    RowsModel,
    Rule,
    label,
    named,
    panel_bar,
    stack,
    table,
    tooltip,
)
from tensorstep.ui.widgets.file_dialogs import choose_file
from tensorstep.ui.widgets.icons import icon

_FRAMES_IN_SIGHT, _FILES_LISTED = 3, 40


class SourcePanel(QWidget):
    def __init__(self, context: Context, editor: Editor) -> None:
        super().__init__()
        session_model, cursor, highlights = context.session_model, context.cursor, context.highlights
        self._session_model, self._cursor, self._highlights, self._paused = (
            session_model,
            cursor,
            highlights,
            context.frames,
        )
        self.frame: Frame | None = None
        self.where, self.code = ElidedLabel("heading"), Code()
        self.lines = LineCommands(self.code, context)
        self.files, self.edit = (
            named(QToolButton(), "Open another file"),
            named(QToolButton(), "Open in editor"),
        )
        self.files.setIcon(icon("open"))
        self.files.setPopupMode(QToolButton.ToolButtonPopupMode.InstantPopup)
        self.files.setMenu(QMenu(self.files))
        self.files.menu().aboutToShow.connect(self._read_files)
        for button in (self.files, self.edit):
            button.setToolTip(button.accessibleName())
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
        self.calls.clicked.connect(self._choose_paused_frame)
        self._body = QWidget()
        self.bar = panel_bar(self.where, self.files, self.edit)
        parts = (self.bar, self.remark, self.code, Rule(), self.calls)
        stack(self._body, *parts).setStretchFactor(self.code, 1)
        stack(self, self._body)
        self._empty = EmptyState(self)
        self._requested: Frame | None = None
        self._followed: Frame | None = None
        cursor.selection_changed.connect(self._follow)
        cursor.line_requested.connect(self._request)
        highlights.changed.connect(self._follow)
        context.frames.changed.connect(self._follow)
        session_model.session_changed.connect(lambda: self._request(None))
        session_model.stopped.connect(self._follow)
        self._follow()

    def _request(self, frame: Frame | None) -> None:
        if frame is not None or self._requested is not None:
            self._requested, self._followed = frame, None
            self._follow()

    def _follow(self) -> None:
        node = self._cursor.node
        frames = node.stack if node else ()
        wanted, session = self._requested, self._session_model.session
        if wanted in self._paused.frames:
            frames = tuple(self._paused.frames)
        elif wanted is not None and wanted not in frames:
            frames = (wanted,)
        elif (
            not frames
            and session
            and session.launch.target.endswith(".py")
            and self._session_model.ready
            and not node
        ):
            frames = (Frame(self.frame.file if self.frame else os.path.abspath(session.launch.target), 0),)
        self.calls.setVisible(any(each.line for each in frames))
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
                self.calls.setColumnWidth(
                    column, min(self.calls.sizeHintForColumn(column) + 8, max(self.width() // 3, 170))
                )
            self.calls.setCurrentIndex(self._frames.index(frames.index(wanted) if wanted in frames else 0, 0))
        elif wanted is not None and wanted != self._followed and wanted != self.frame:
            self.calls.setCurrentIndex(self._frames.index(frames.index(wanted), 0))
        else:
            self._choose(self.calls.currentIndex())
        self._followed = wanted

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

    def _choose_paused_frame(self, index: QModelIndex) -> None:
        if list(self._frames.rows) == self._paused.frames:
            self._paused.choose(index.row())

    def _read_files(self) -> None:
        self._list_files([])
        self._session_model.read("files", lambda session: users_files(session.program), self._list_files)

    def _list_files(self, files: list[str]) -> None:
        menu = self.files.menu()
        menu.clear()
        for file in dict.fromkeys(
            [*(each.file for each in (self.frame, *self._paused.frames) if each), *files[:_FILES_LISTED]]
        ):
            name = Frame(file, 0).where.removesuffix(":0").removesuffix(", line 0")
            menu.addAction(name.replace("&", "&&"), partial(self._request, Frame(file, 0)))
        menu.addSeparator()
        menu.addAction(
            "Another file…", lambda: choose_file(self, "Open a source file", ["Python (*.py)"], self._open)
        )

    def _open(self, path: Path) -> None:
        self._request(Frame(os.path.abspath(path), 0))

    def _show(self, frame: Frame, listing: HighlightedSource) -> None:
        node = self._cursor.node
        is_origin = node is not None and node.id == self._highlights.marks.origin and frame in node.stack
        self.where.setText(frame.where if frame.line else os.path.basename(frame.path))
        self.where.setToolTip(tooltip(frame.path))
        self.edit.setEnabled(frame.cell is None)  # a text editor would show a notebook's JSON
        self.remark.setText(listing.remark)
        self.remark.setVisible(bool(listing.remark))
        tone = "origin" if is_origin else "current" if frame in self._paused.frames else "accent"
        self.code.show_line(listing, frame.line, tone)
        self.lines.show_file("" if listing.remark else frame.file)


def _cells(frame: Frame) -> list[Cell]:
    place = frame._replace(file=frame.file.removeprefix(frame.path)) if frame.cell else frame
    return [Cell(place.where, "accent", tip=frame.path), Cell(frame.function), Cell(frame.code, "muted")]
