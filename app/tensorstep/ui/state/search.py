"""The search: its matches in the graph that is shown, and the way from one to the next."""

from __future__ import annotations

from bisect import bisect_left, bisect_right

from PySide6.QtCore import QObject, Signal

from tensorstep.errors import TensorstepError
from tensorstep.graph.search import Query
from tensorstep.queries.regex_search import find_matches
from tensorstep.ui.state.cursor import Cursor
from tensorstep.ui.state.session_model import SessionModel


class Search(QObject):
    """Holds the query and its matches, and moves the cursor from one match to the next.

    It lives on the GUI thread, and matches on the recording worker.
    """

    matches_changed = Signal()
    answered = Signal()
    """Also when the matches are the same as before."""

    def __init__(self, session_model: SessionModel, cursor: Cursor) -> None:
        super().__init__(session_model)
        self._session_model, self._cursor = session_model, cursor
        self._query = Query()
        self.matches: frozenset[int] | None = None
        """None while nothing is searched for."""
        self.problem = ""
        self._in_order: list[int] = []
        self._move_owed: int | None = None
        """While a search runs: the move that was asked for meanwhile, or 0."""
        cursor.outline_changed.connect(lambda: self.set_query(self._query))

    @property
    def summary(self) -> str:
        node, count = self._cursor.node, len(self._in_order)
        if node is not None and node.id in (self.matches or ()):
            return f"{bisect_left(self._in_order, node.id) + 1:,} of {count:,}"
        return f"{count:,} match{'' if count == 1 else 'es'}"

    def set_query(self, query: Query) -> None:
        self._query, outline = query, self._cursor.outline
        if not query or outline is None:
            self._session_model.recording_worker.cancel("search")
            self._take((None, ""))
            return

        def work(_: object) -> tuple[list[int], str]:
            try:
                return sorted(find_matches(outline.nodes_under(outline.root), query)), ""
            except TensorstepError as error:
                return [], str(error)

        self._move_owed = 0
        self._session_model.read("search", work, self._take)

    def move(self, direction: int) -> None:
        """To the next or the previous match in the order of execution, round the ends."""
        node, found = self._cursor.node, self._in_order
        if self._move_owed is not None:
            self._move_owed = direction
        elif found:
            here = -1 if node is None else node.id
            row = bisect_right(found, here) if direction > 0 else bisect_left(found, here) - 1
            self._cursor.select_node(found[row % len(found)])

    def _take(self, answer: tuple[list[int] | None, str]) -> None:
        found, self.problem = answer
        matches, owed, self._move_owed = None if found is None else frozenset(found), self._move_owed, None
        self._in_order = found or []
        if matches != self.matches:
            self.matches = matches
            self.matches_changed.emit()
        self.answered.emit()
        if owed:
            self.move(owed)
