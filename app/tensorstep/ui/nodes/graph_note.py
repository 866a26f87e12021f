"""A line over the canvas that says why it is dimmed, or that a new picture is on its way."""

from __future__ import annotations

from PySide6.QtCore import QSize, Qt, QTimer
from PySide6.QtWidgets import QHBoxLayout, QToolButton

from tensorstep.queries.text import count_text
from tensorstep.session.state import Command
from tensorstep.ui.canvas.graph_view import GraphView
from tensorstep.ui.canvas.overlay import Overlay
from tensorstep.ui.state.cursor import Cursor
from tensorstep.ui.state.highlights import Highlights
from tensorstep.ui.state.session_model import SessionModel
from tensorstep.ui.widgets.basic import label, named, shortened
from tensorstep.ui.widgets.icons import icon

_PATIENCE_MS = 400


class GraphNote(Overlay):
    def __init__(
        self, view: GraphView, session_model: SessionModel, cursor: Cursor, highlights: Highlights
    ) -> None:
        super().__init__(view, Qt.AlignmentFlag.AlignLeft | Qt.AlignmentFlag.AlignTop, "Note on the graph")
        self._view, self._cursor, self._highlights = view, cursor, highlights
        self._session_model = session_model
        self.text = label()
        self.clear = named(QToolButton(), "Clear trace")
        self.clear.setIcon(icon("close"))
        self.clear.setIconSize(QSize(12, 12))
        self.clear.setToolTip("Clear trace (Esc)")
        self.text.setContentsMargins(8, 4, 6, 4)
        row = QHBoxLayout(self)
        row.setContentsMargins(2, 2, 2, 2)
        row.setSpacing(0)
        row.addWidget(self.text)
        row.addWidget(self.clear)
        self._patience = QTimer(self, singleShot=True, interval=_PATIENCE_MS)
        self._patience.timeout.connect(self._show)
        self.clear.clicked.connect(highlights.clear_trace)
        highlights.trace_changed.connect(self._show)
        for signal in (cursor.step_changed, session_model.stopped):
            signal.connect(self._show)
        view.laying_out.connect(self._patience.start)
        view.drawn.connect(self._patience.stop)
        view.drawn.connect(self._show)

    def _show(self) -> None:
        cursor, view = self._cursor, self._view
        waiting = not (view.settled or self._patience.isActive() or view.picture is None)
        # A graph that only grows, or takes new shapes, keeps nobody waiting.
        waiting = waiting and not view.shows(cursor.graph, cursor.expanded, view.look)
        self.text.setText("Laying out the graph…" if waiting else self._trace_text() or self._untraced_text())
        self.clear.setVisible(not waiting and bool(self._trace_text()))
        self.setVisible(bool(self.text.text()))
        self.place()

    def _untraced_text(self) -> str:
        session_model = self._session_model
        if session_model.is_traced(self._cursor.step):
            return ""
        live = session_model.can(Command.ASK) and session_model.wants_full_speed
        live = live and self._cursor.step == session_model.status.step
        advice = "Switch off Full speed to see ops." if live else "It ran at full speed."
        return f"This step was not traced. {advice}"

    def _trace_text(self) -> str:
        outline, tracing, traced = (
            self._cursor.outline,
            self._highlights.tracing,
            self._highlights.marks.traced,
        )
        if outline is None or tracing is None or traced is None or tracing[0] not in outline.by_key:
            return ""
        item = outline.by_key[tracing[0]]
        name = shortened(" ".join(item.label.splitlines()), 40)
        return f"{tracing[1].capitalize()} of {name}: {count_text(len(traced) - (item.last - item.first), 'node')}"
