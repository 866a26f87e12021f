"""The Hits panel: one card per node, slot and watchpoint, and a way through the chosen card's hits."""

from __future__ import annotations

from PySide6.QtCore import QSignalBlocker, Qt, QTimer
from PySide6.QtWidgets import QSlider, QWidget

from tensorstep.queries.text import hit_details, hit_result, number_text, step_text
from tensorstep.recording.recording import StoredHit
from tensorstep.ui.state.cursor import Cursor
from tensorstep.ui.state.session_model import SessionModel
from tensorstep.ui.watching.watch_commands import WatchCommands
from tensorstep.ui.widgets.basic import Cell, action, label, named, panel_bar, shortened, stack
from tensorstep.ui.widgets.card_list import CardList
from tensorstep.ui.widgets.notice import Notice
from tensorstep.watch.conditions import CONDITIONS

Group = tuple[StoredHit, int]
_NONE = "No hits. A tensor that meets a watchpoint's condition is listed here."


def _key(hit: StoredHit) -> dict[str, int]:
    return {"node": hit.place.node, "slot": hit.place.slot, "watchpoint": hit.watchpoint}


class HitsPanel(QWidget):
    def __init__(self, session_model: SessionModel, cursor: Cursor, commands: WatchCommands) -> None:
        super().__init__()
        self._session_model, self._cursor, self._commands = session_model, cursor, commands
        self._chosen: StoredHit | None = None
        """The hit that the chosen card shows."""
        self.notice = Notice("Recheck", beside=True)
        self.cards = CardList("Hits", 4, self._card)
        self.slider = named(QSlider(Qt.Orientation.Horizontal), "Hit of this tensor")
        self.slider.setMinimum(1)
        self.position = label(role="muted")
        self.earlier = action(self, "Earlier hit", "left", lambda: self._move(-1))
        self.later = action(self, "Later hit", "right", lambda: self._move(1))
        self._stepper = panel_bar(self.earlier, self.slider, self.later, self.position)
        self.advice = label(role="muted", wrap=True)
        self.advice.setMargin(6)
        stack(self, self.notice, self.cards, self._stepper, self.advice).setStretch(1, 1)
        self.cards.chosen.connect(self._choose)
        self.slider.valueChanged.connect(self._read_hit)
        self.notice.button.clicked.connect(commands.recheck)
        self.notice.dismissed.connect(self._dismiss)
        for signal in (
            session_model.watchpoints_changed,
            session_model.status_changed,
            commands.recheck_changed,
        ):
            signal.connect(self._show_notice)
        session_model.hits_changed.connect(self._read)
        session_model.session_changed.connect(lambda: self._show([]))
        commands.recheck_changed.connect(self._forget_choice)
        self._show([])

    def _show_notice(self) -> None:
        session, commands = self._session_model.session, self._commands
        self.notice.button.setEnabled(commands.can_recheck)
        if self._session_model.status.busy:
            commands.rechecked = None
        if commands.rechecking:
            self.notice.tell("Rechecking the recorded steps…", button=False, dismissable=False)
        elif session is not None and session.hits_outdated:
            unjudged = "The steps before your change were not checked with it."
            text = "The hits from before your change are outdated." if session.had_hits else unjudged
            self.notice.tell(text, "hit" if session.had_hits else "info", dismissable=False)
        else:
            self.notice.tell(commands.rechecked.text if commands.rechecked else "", button=False)

    def _dismiss(self) -> None:
        self._commands.rechecked = None
        self._show_notice()

    def _read(self) -> None:
        self._session_model.read("hits", lambda session: session.recording.hit_groups(), self._show)

    def _show(self, groups: list[Group]) -> None:
        chosen, row = self._chosen, self.cards.view.currentIndex().row()
        self.cards.show_rows(groups, _NONE)
        if chosen is not None and 0 <= row < len(groups) and _key(groups[row][0]) == _key(chosen):
            with QSignalBlocker(self.slider):
                self.slider.setMaximum(groups[row][1])
            self._show_choice()
        else:
            self._forget_choice()

    def _forget_choice(self) -> None:
        self._chosen = None
        self._session_model.recording_worker.cancel("hit")
        self.cards.view.selectionModel().clear()
        self._show_choice()

    def _card(self, group: Group) -> Cell:
        (hit, count), session = group, self._session_model.session
        if session is None:
            return Cell()
        if self._chosen is not None and _key(self._chosen) == _key(hit):
            hit = self._chosen
        node, condition = session.program.nodes[hit.place.node], CONDITIONS[hit.condition]
        name = shortened(" ".join(node.name.splitlines()), 120)
        name += f":{hit.place.slot}" if len(node.outputs) > 1 else ""
        when = f"step {step_text(hit.place.step)}"
        when += f", pass {hit.place.occurrence}" if hit.place.occurrence else ""
        name += f" · {count:,} hits" if count > 1 else ""
        # A line each, or a narrow panel would cut off the threshold or the reason.
        result = (
            hit_result(hit).replace(": ", ":\n", 1)
            if hit.actual is None
            else f"{hit.limit_text}\nactual {number_text(hit.actual)}"
        )
        text = f"{name}\n{when} · #{hit.watchpoint} {condition.title}\n{result}"
        return Cell(text, "muted" if hit.error else "hit", icon="hit", tip=f"{text}\n{hit_details(hit)}")

    def _choose(self, group: Group) -> None:
        hit, count = group
        if self._chosen is not None and _key(self._chosen) == _key(hit):
            hit = self._chosen
        else:
            self._session_model.recording_worker.cancel("hit")
            with QSignalBlocker(self.slider):
                self.slider.setMaximum(count)
                self.slider.setValue(count)
        self._go_to([hit])
        # The slider and the advice take their room from the list, once the layout has run.
        QTimer.singleShot(0, self, lambda: self.cards.view.scrollTo(self.cards.view.currentIndex()))

    def _move(self, by: int) -> None:
        self.slider.setValue(self.slider.value() + by)

    def _read_hit(self, number: int) -> None:
        if self._chosen is not None:
            key = _key(self._chosen)
            self._show_choice()
            self._session_model.read(
                "hit", lambda session: session.recording.hits(1, number - 1, **key), self._go_to
            )

    def _go_to(self, hits: list[StoredHit]) -> None:
        if hits:
            self._chosen = hits[0]
            self._cursor.go_to(hits[0].place)
            self.cards.show_rows(self.cards.model.rows, _NONE)
            self._show_choice()

    def _show_choice(self) -> None:
        hit, number, count = self._chosen, self.slider.value(), self.slider.maximum()
        self._stepper.setVisible(hit is not None and count > 1)
        self.earlier.setEnabled(number > 1)
        self.later.setEnabled(number < count)
        self.position.setText(f"{number:,} of {count:,}")
        self.position.setMinimumWidth(self.fontMetrics().horizontalAdvance(f"{count:,} of {count:,} "))
        self.advice.setText(hit_details(hit) if hit else "")
        self.advice.setVisible(hit is not None)
