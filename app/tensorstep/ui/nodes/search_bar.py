"""The search field, and under it the count of matches with the way through them."""

from __future__ import annotations

from PySide6.QtCore import QEvent, QObject, Qt
from PySide6.QtGui import QAction, QKeyEvent
from PySide6.QtWidgets import QComboBox, QLineEdit, QWidget

from tensorstep.graph.search import Query
from tensorstep.ui.state.cursor import Cursor
from tensorstep.ui.state.search import Search
from tensorstep.ui.widgets.basic import ElidedLabel, named, panel_bar, restyle, stack
from tensorstep.ui.widgets.icons import icon

_KINDS = {"All": "", "Weights": "weight", "Gradients": "gradient", "Activations": "activation"}
_HINT = "A name, an op type, model.py:17, or a regular expression such as layer\\.[0-2].*MatMul"


class SearchBar(QWidget):
    def __init__(self, search: Search, cursor: Cursor) -> None:
        super().__init__()
        self._search = search
        self.text = named(QLineEdit(placeholderText="Search nodes", clearButtonEnabled=True), "Search nodes")
        self.text.setToolTip(_HINT)
        self.text.addAction(icon("search", "muted"), QLineEdit.ActionPosition.LeadingPosition)
        self.text.installEventFilter(self)
        self.kind = named(QComboBox(), "Kind of node")
        self.kind.addItems(list(_KINDS))
        self.count = ElidedLabel("muted")
        self.count.setContentsMargins(4, 0, 0, 0)
        self._results = panel_bar(self.count)
        stack(self, panel_bar(self.text, self.kind), self._results)
        self._results.hide()
        self.text.textChanged.connect(self._set_query)
        self.kind.currentIndexChanged.connect(self._set_query)
        search.answered.connect(self._show_count)
        cursor.selection_changed.connect(self._show_count)

    def offer(self, moves: list[QAction]) -> None:
        self._results.addActions(moves)

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() != QEvent.Type.KeyPress or not isinstance(event, QKeyEvent):
            return False
        if event.key() in (Qt.Key.Key_Return, Qt.Key.Key_Enter):
            self._search.move(-1 if event.modifiers() & Qt.KeyboardModifier.ShiftModifier else 1)
        elif event.key() == Qt.Key.Key_Escape and self.text.text():
            self.text.clear()
        else:
            return False
        return True

    def _set_query(self) -> None:
        self._search.set_query(Query(self.text.text(), _KINDS[self.kind.currentText()]))

    def _show_count(self) -> None:
        self._results.setVisible(self._search.matches is not None)
        self.count.setText(self._search.summary)
        if bool(self.text.property("invalid")) != bool(self._search.problem):
            restyle(self.text, "invalid", bool(self._search.problem))
