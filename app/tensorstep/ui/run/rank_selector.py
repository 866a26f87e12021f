"""The toolbar's choice of which rank of a job the window shows."""

from __future__ import annotations

from PySide6.QtCore import QSignalBlocker, Qt, Signal, Slot
from PySide6.QtWidgets import QComboBox, QToolBar

from tensorstep.ranks import findings
from tensorstep.session.session import Session
from tensorstep.session.state import State
from tensorstep.ui.state.session_model import Runner
from tensorstep.ui.widgets.basic import named
from tensorstep.wire.events import StopReason

_WORTH_SHOWING = (StopReason.HIT, StopReason.ORIGIN, StopReason.ERROR, StopReason.NODE)


def _is_another_dump(found: findings.Found, runner: Runner) -> bool:
    return bool(found.session.info.stored_steps) and found.session is not runner.session


class RankSelector(QComboBox):
    ranks_stopped = Signal()
    """A rank that is not shown has paused or ended."""

    def __init__(self, runner: Runner) -> None:
        super().__init__()
        named(self, "Rank to show")
        self.setToolTip("Rank to show")
        self.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToContents)
        self._runner = runner
        self._group = runner.group
        self._guilty: int | None = None
        self.activated.connect(self._choose)
        runner.rank_stopped.connect(self._follow, Qt.ConnectionType.QueuedConnection)
        runner.session_changed.connect(self._take_group)
        runner.status_changed.connect(self._list)
        runner.stopped.connect(self._stopped)

    def add_to(self, bar: QToolBar) -> None:
        self._places = [bar.addSeparator(), bar.addWidget(self)]
        self._list()

    def _choose(self) -> None:
        self._runner.show_rank(self._group[self.currentData()])

    def _take_group(self) -> None:
        if self._runner.group is not self._group:
            self._group, self._guilty = self._runner.group, None
        self._list()

    def _stopped(self) -> None:
        session = self._runner.session
        if session is not None and len(self._group) < len(session.ranks):
            self._runner.open_other_ranks()
            self._take_group()
            self._find_guilty(go_there=not session.rank_was_named)
        else:
            self._find_guilty()

    @Slot(object)
    def _follow(self, session: Session) -> None:
        shown = self._runner.session
        if shown is None or session not in self._group or session.status.state is State.RECORDED:
            return
        self._list()
        # The rank that is shown may now wait in a collective, and would never say why.
        if shown.status.busy and session.status.reason in _WORTH_SHOWING:
            self._runner.show_rank(session)
        elif not shown.status.busy:
            self._find_guilty()
            self.ranks_stopped.emit()

    def _find_guilty(self, go_there: bool = False) -> None:
        def take(found: findings.Found | None) -> None:
            known, self._guilty = self._guilty, found.session.rank if found else None
            self._list()
            # A dump's ranks stop one by one, and a later one may hold the cause.
            if found and (go_there or (known != self._guilty and _is_another_dump(found, self._runner))):
                self._runner.show_rank(found.session)
                self._runner.place_wanted.emit(found.finding)

        if len(group := self._group) > 1:
            self._runner.read(
                "first rank" if go_there else "guilty rank", lambda _: findings.first(group), take
            )

    def _list(self) -> None:
        shown, sessions = self._runner.session, list(self._group)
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
        if session.rank == self._guilty:
            return f"Rank {session.rank} · finding"
        quiet = state in (State.RECORDED, State.OPENING) or state is self._runner.status.state
        return f"Rank {session.rank}" + ("" if quiet else f" · {state.value}")
