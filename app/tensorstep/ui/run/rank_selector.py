"""The toolbar's choice of which rank of a job the window shows."""

from __future__ import annotations

from PySide6.QtCore import QSignalBlocker, Qt, Signal, Slot
from PySide6.QtWidgets import QComboBox, QToolBar

from tensorstep.ranks import findings
from tensorstep.session.session import Session
from tensorstep.session.state import State
from tensorstep.ui.state.session_model import SessionModel
from tensorstep.ui.widgets.basic import named
from tensorstep.wire.events import StopReason

_WORTH_SHOWING = (StopReason.HIT, StopReason.ORIGIN, StopReason.ERROR, StopReason.NODE)


def _is_another_dump(found: findings.Found, session_model: SessionModel) -> bool:
    return bool(found.session.info.stored_steps) and found.session is not session_model.session


class RankSelector(QComboBox):
    ranks_stopped = Signal()
    """A rank that is not shown has paused or ended."""

    def __init__(self, session_model: SessionModel) -> None:
        super().__init__()
        named(self, "Rank to show")
        self.setToolTip("Rank to show")
        self.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToContents)
        self._session_model = session_model
        self._group = session_model.group
        self._faulty_rank: int | None = None
        self.activated.connect(self._choose)
        session_model.rank_stopped.connect(self._follow, Qt.ConnectionType.QueuedConnection)
        session_model.session_changed.connect(self._take_group)
        session_model.status_changed.connect(self._list)
        session_model.ranks_changed.connect(self._list)
        session_model.stopped.connect(self._stopped)

    def add_to(self, bar: QToolBar) -> None:
        self._places = [bar.addSeparator(), bar.addWidget(self)]
        self._list()

    def _choose(self) -> None:
        self._session_model.show_rank(self._group[self.currentData()])

    def _take_group(self) -> None:
        if self._session_model.group is not self._group:
            self._group, self._faulty_rank = self._session_model.group, None
        self._list()

    def _stopped(self) -> None:
        session = self._session_model.session
        if session is not None and len(self._group) < len(session.ranks):
            self._session_model.open_other_ranks()
            self._take_group()
            self._find_faulty_rank(go_there=not session.rank_was_named)
        else:
            self._find_faulty_rank()

    @Slot(object)
    def _follow(self, session: Session) -> None:
        shown = self._session_model.session
        if shown is None or session not in self._group or session.status.state is State.RECORDED:
            return
        self._list()
        # The rank that is shown may now wait in a collective, and would never say why.
        has_ended = shown.status.state is State.FINISHED and not shown.info.stored_steps
        if (shown.status.busy and session.status.reason in _WORTH_SHOWING) or (
            has_ended and session.status.state is State.PAUSED
        ):
            self._session_model.show_rank(session)
        elif not shown.status.busy:
            self._find_faulty_rank()
            self.ranks_stopped.emit()

    def _find_faulty_rank(self, go_there: bool = False) -> None:
        def take(found: findings.Found | None) -> None:
            known, self._faulty_rank = self._faulty_rank, found.session.rank if found else None
            self._list()
            # A dump's ranks stop one by one, and a later one may hold the cause.
            if found and (
                go_there or (known != self._faulty_rank and _is_another_dump(found, self._session_model))
            ):
                self._session_model.show_rank(found.session)
                self._session_model.place_wanted.emit(found.finding)

        if len(group := self._group) > 1:
            self._session_model.read(
                "first rank" if go_there else "faulty rank", lambda _: findings.first(group), take
            )

    def _list(self) -> None:
        shown, sessions = self._session_model.session, list(self._group)
        with QSignalBlocker(self):
            if self.count() != len(sessions):
                self.clear()
                self.addItems([""] * len(sessions))
            for index, session in enumerate(sessions):
                self.setItemText(index, self._text(session))
                self.setItemData(index, session.rank)
                if session is shown and not self.view().isVisible():
                    self.setCurrentIndex(index)
        for place in self._places:
            place.setVisible(len(sessions) > 1)

    def _text(self, session: Session) -> str:
        state = session.status.state
        if session.rank == self._faulty_rank:
            return f"Rank {session.rank} · finding"
        quiet = state in (State.RECORDED, State.OPENING) or state is self._session_model.status.state
        return f"Rank {session.rank}" + ("" if quiet else f" · {state.value}")
