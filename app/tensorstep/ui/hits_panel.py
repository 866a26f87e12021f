"""The Hits panel: one card per node, slot and watchpoint."""

from __future__ import annotations

from PySide6.QtWidgets import QWidget

from tensorstep.recording.recording import StoredHit
from tensorstep.session.describe import hit_result, step_text
from tensorstep.ui.card_list import CardList
from tensorstep.ui.navigator import Navigator
from tensorstep.ui.runner import Runner
from tensorstep.ui.widgets import Cell, label, shortened, stack
from tensorstep.watch.conditions import CONDITIONS

Group = tuple[StoredHit, int]
_NONE = "No hits. A tensor that meets a watchpoint's condition is listed here."


class HitsPanel(QWidget):
    def __init__(self, runner: Runner, navigator: Navigator) -> None:
        super().__init__()
        self._runner, self._navigator = runner, navigator
        self.cards = CardList("Hits", 3, self._card)
        self.advice = label(role="muted", wrap=True)
        self.advice.setMargin(6)
        stack(self, self.cards, self.advice)
        self.cards.chosen.connect(self._choose)
        runner.hits_changed.connect(self._read)
        runner.session_changed.connect(lambda: self._show([]))
        self._show([])

    def _read(self) -> None:
        self._runner.read("hits", lambda session: session.recording.hit_groups(), self._show)

    def _show(self, groups: list[Group]) -> None:
        self.cards.show_rows(groups, _NONE)
        if not groups:
            self.advice.hide()

    def _card(self, group: Group) -> Cell:
        (hit, count), session = group, self._runner.session
        if session is None:
            return Cell()
        node, condition = session.program.nodes[hit.place.node], CONDITIONS[hit.condition]
        name = shortened(" ".join(node.name.splitlines()), 120) + (
            f":{hit.place.slot}" if len(node.outputs) > 1 else ""
        )
        times = f" · {count:,} hits" if count > 1 else ""
        text = f"{name}\n#{hit.watchpoint} {condition.title} · step {step_text(hit.place.step)}{times}\n{hit_result(hit)}"
        return Cell(text, "muted" if hit.error else "hit", icon="hit", tip=f"{text}\n{condition.advice}")

    def _choose(self, group: Group) -> None:
        self._navigator.go_to(group[0].place)
        self.advice.setText(CONDITIONS[group[0].condition].advice)
        self.advice.show()
