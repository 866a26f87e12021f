"""The Fusion panel: its controls, its tables, and the progress that stands in for them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from PySide6.QtCore import QSignalBlocker, Qt, Signal
from PySide6.QtGui import QAction, QKeyEvent, QKeySequence
from PySide6.QtWidgets import QComboBox, QHBoxLayout, QSpinBox, QStackedWidget, QTabBar, QToolButton, QWidget

from tensorstep.analysis.fusion.outcome import Group, Outcome, gain_left, headline
from tensorstep.analysis.fusion.planner import DEFAULT_BEAM, FULL_SECONDS, MAX_BEAM
from tensorstep.graph.model import Node
from tensorstep.queries.text import count_text
from tensorstep.ui.fusion.tables import ChainsTable, GroupsTable, LeftOutTable, OpsTable, PlaceOf
from tensorstep.ui.widgets.basic import ElidedLabel, action, label, named, panel_bar, shortened, stack
from tensorstep.ui.widgets.progress import ProgressPanel

_NO_PLAN = "Press Plan to find the groups of ops that are worth fusing."
_NONE_SCORED = "Select a scope, or several ops with Ctrl+click, and press Score this selection to time them as one group."


class FusionPanel(QWidget):
    plan_wanted = Signal()
    calibration_wanted = Signal()
    extraction_wanted = Signal()
    close_wanted = Signal()
    listed = Signal()
    """The table in front, or its rows, have changed."""
    row_chosen = Signal()

    def __init__(self, score: QAction, place_of: PlaceOf) -> None:
        super().__init__()
        self.setAccessibleName("Fusion")
        self.outcome: Outcome | None = None
        self.groups, self.scored = GroupsTable("Groups", place_of), GroupsTable("Scored", place_of)
        self.chains, self.left_out = ChainsTable(place_of), LeftOutTable(place_of)
        self._tables: list[OpsTable[Any]] = [self.groups, self.chains, self.left_out, self.scored]
        self.plans = named(QComboBox(), "Plan to show")
        self.plans.setToolTip("The best plans, with their predicted gain in one run of the model")
        self.plans.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToContents)
        self.beam = named(QSpinBox(minimum=1, maximum=MAX_BEAM, value=DEFAULT_BEAM), "Beam width")
        self.beam.setToolTip("How many plans the search keeps. A wider beam takes longer.")
        self.plan = action(self, "Plan", "recheck", self.plan_wanted.emit)
        self.plan.setToolTip("Search with this beam width, and measure the best groups")
        self.calibrate = action(self, "Calibrate", "settings", self.calibration_wanted.emit)
        self.calibrate.setToolTip(
            f"Time this model's groups for up to {FULL_SECONDS:.0f} s for better predictions, then plan"
        )
        self.extract = action(self, "Extract group…", "extract", self.extraction_wanted.emit)
        self.extract.setToolTip("Save the chosen row's ops as a model, with their real inputs and outputs")
        self.closing = action(self, "Close the Fusion panel", "close", self.close_wanted.emit)
        self.notes, self.problem = ElidedLabel("muted"), label(role="error", wrap=True)
        self.notes.setContentsMargins(8, 0, 8, 0)
        self.notes.setAlignment(Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter)
        self.problem.setContentsMargins(10, 6, 10, 4)
        self.problem.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        self.tabs, self.progress = named(QTabBar(expanding=False), "Fusion results"), ProgressPanel()
        self._pages, self._heading = QStackedWidget(), QWidget()
        row = QHBoxLayout(self._heading)
        row.setContentsMargins(0, 0, 0, 0)
        row.addWidget(self.tabs)
        row.addWidget(self.notes, 1)
        for each in self._tables:
            self.tabs.addTab(each.name)
            self._pages.addWidget(each)
            each.table.insertAction(each.sorting.menuAction(), self.extract)
            each.chosen.connect(self.row_chosen)
        self._pages.addWidget(self.progress)
        self.buttons = {
            each: _button(each) for each in (self.plan, self.calibrate, score, self.extract, self.closing)
        }
        plan, calibrate, scoring, extract, closing = self.buttons.values()
        closing.setToolButtonStyle(Qt.ToolButtonStyle.ToolButtonIconOnly)
        parts = (self.plans, label("  Beam ", "muted"), self.beam, plan, calibrate)
        bar = panel_bar(*parts, None, scoring, extract, closing)
        stack(self, bar, self.problem, self._heading, self._pages).setStretchFactor(self._pages, 1)
        order = [
            self.plans,
            self.beam,
            *self.buttons.values(),
            self.tabs,
            *(each.table for each in self._tables),
        ]
        for before, after in zip(order, [*order[1:], self.progress.cancel]):
            self.setTabOrder(before, after)
        self.plans.currentIndexChanged.connect(self._choose_plan)
        self.tabs.currentChanged.connect(self._turn_page)
        self.clear()

    @property
    def working(self) -> bool:
        return self._pages.currentWidget() is self.progress

    @property
    def front(self) -> OpsTable[Any]:
        return self._tables[self.tabs.currentIndex()]

    def clear(self, why: str = "") -> None:
        self.outcome = None
        with QSignalBlocker(self.plans):
            self.plans.clear()
            self.plans.addItem("No plan yet")
        for each in self._tables:
            each.fill((), (), _NONE_SCORED if each is self.scored else f"{why} {_NO_PLAN}".strip())
        self.notes.setText("")
        self._bring_forward(self.groups)
        self.end_work()
        self._relist()

    def begin_work(self, title: str) -> None:
        self._say("")
        self.progress.begin(title, "Opening the model")
        # Elsewhere in the window, Esc has other work.
        self.progress.cancel.setShortcut(QKeySequence())
        self._heading.hide()
        self._pages.setCurrentWidget(self.progress)
        self.progress.cancel.setFocus()
        self.enable()

    def end_work(self, problem: str = "") -> None:
        focused = self.progress.cancel.hasFocus()
        self._say(problem)
        self._heading.show()
        self._pages.setCurrentWidget(self.front)
        if focused:
            self.front.table.setFocus()
        self.enable()

    def show_outcome(self, outcome: Outcome) -> None:
        self.outcome, nodes = outcome, outcome.program.nodes
        self.chains.fill(outcome.chains, nodes, "The runtime leaves no chain of light ops unfused.")
        self.left_out.fill(outcome.left_out, nodes, "Nothing had to be left out of the search.")
        with QSignalBlocker(self.plans):
            self.plans.clear()
            for number, plan in enumerate(outcome.plans, 1):
                self.plans.addItem(
                    f"Plan {number}: {gain_left(plan):,.1f} µs left to gain, {count_text(len(plan), 'group')}"
                )
                self.plans.setItemData(number - 1, headline(plan), Qt.ItemDataRole.ToolTipRole)
        self._choose_plan()

    def show_score(self, group: Group, nodes: Sequence[Node]) -> None:
        rows = [group, *(each for each in self.scored.rows if each.ops != group.ops)]
        self.scored.fill(rows, nodes, "")
        self._bring_forward(self.scored)
        self._relist()
        self.scored.follow(0)
        self.row_chosen.emit()

    def enable(self) -> None:
        for each in (self.beam, self.plan, self.calibrate):
            each.setEnabled(not self.working)
        self.plans.setEnabled(not self.working and self.outcome is not None)
        self.extract.setEnabled(not self.working and bool(self.front.chosen_ops))

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if self.working and event.key() == Qt.Key.Key_Escape:
            self.progress.cancel.click()
        elif self.beam.hasFocus() and event.key() in (Qt.Key.Key_Return, Qt.Key.Key_Enter):
            self.plan.trigger()
        else:
            super().keyPressEvent(event)

    def _say(self, problem: str) -> None:
        self.problem.setText(shortened(problem, 400))
        self.problem.setVisible(bool(problem))

    def _bring_forward(self, table: OpsTable[Any]) -> None:
        self.tabs.setCurrentIndex(self._tables.index(table))

    def _turn_page(self) -> None:
        if not self.working:
            self._pages.setCurrentWidget(self.front)
        self.listed.emit()

    def _choose_plan(self) -> None:
        if self.outcome is not None:
            groups = self.outcome.plans[self.plans.currentIndex()]
            self.groups.fill(groups, self.outcome.program.nodes, "No group is predicted to gain from fusing.")
            self._bring_forward(self.groups)
            self._relist()

    def _relist(self) -> None:
        for index, each in enumerate(self._tables):
            counted = each.rows or (self.outcome is not None and each is not self.scored)
            self.tabs.setTabText(index, f"{each.name} ({len(each.rows):,})" if counted else each.name)
        self.listed.emit()


def _button(command: QAction) -> QToolButton:
    """Unlike those that a toolbar makes, it can be reached with Tab."""
    button = named(QToolButton(), command.iconText())
    button.setDefaultAction(command)
    button.setToolButtonStyle(Qt.ToolButtonStyle.ToolButtonTextBesideIcon)
    return button
