"""Joins the Fusion panel to the planner, the graph and the selection."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import PurePath

from PySide6.QtCore import QObject, Signal
from PySide6.QtGui import QAction
from PySide6.QtWidgets import QDockWidget, QWidget

from tensorstep.analysis.fusion import planner
from tensorstep.analysis.fusion.outcome import Group, Outcome
from tensorstep.analysis.jobs import Progress
from tensorstep.graph.model import Node, Port
from tensorstep.graph.outline import Outline
from tensorstep.queries.text import count_text
from tensorstep.session.session import Session
from tensorstep.ui.canvas.graph_view import GraphView
from tensorstep.ui.extract.command import extract_as_model
from tensorstep.ui.fusion.panel import FusionPanel
from tensorstep.ui.fusion.worker import PlannerWorker
from tensorstep.ui.state.context import Context
from tensorstep.ui.worker import Result
from tensorstep.wire.launch import provider_text

_MOST_OPS_OPENED = 64
"""A row of what is left unfused may have ops all over the model."""


class FusionController(QObject):
    """Starts the plans and scores that the Fusion panel asks for, and outlines their groups in the graph.

    It lives on the GUI thread. The planner runs on a PlannerWorker's thread.
    """

    docks_wanted = Signal()
    """The dock is about to be shown or hidden, so the window must leave full screen."""
    graph_wanted = Signal()
    opened = Signal()
    closed = Signal()
    working_changed = Signal()

    def __init__(self, window: QWidget, context: Context, view: GraphView, score_action: QAction) -> None:
        super().__init__(window)
        self._window, self._view, self._highlights = window, view, context.highlights
        self._session_model, self._cursor = context.session_model, context.cursor
        self._worker: PlannerWorker | None = None
        self._timed_with: tuple[object, ...] = ()
        self._open = False
        self.panel = panel = FusionPanel(score_action, self._place_of)
        self.dock = QDockWidget("Fusion", window)
        self.dock.setObjectName("Fusion")
        self.dock.setWidget(panel)
        self.dock.setFeatures(QDockWidget.DockWidgetFeature.DockWidgetClosable)
        self.dock.setTitleBarWidget(QWidget())  # its tab already names it
        panel.plan_wanted.connect(self._plan)
        panel.calibration_wanted.connect(lambda: self._plan(planner.FULL_SECONDS))
        panel.extraction_wanted.connect(self._extract)
        panel.close_wanted.connect(self._close)
        panel.progress.cancelled.connect(self._stop)
        panel.listed.connect(self._follow_selection)
        panel.row_chosen.connect(self._show_row)
        self.dock.toggleViewAction().triggered.connect(lambda shown: self.open() if shown else self._close())
        self._cursor.selection_changed.connect(self._follow_selection)
        self._cursor.selection_changed.connect(panel.problem.hide)
        self._session_model.launch_changed.connect(self._forget_if_stale)
        self._session_model.session_changed.connect(self._forget)
        self._session_model.shutting_down.connect(self._end_worker)

    @property
    def working(self) -> bool:
        return self.panel.working

    def open(self) -> None:
        self.docks_wanted.emit()
        self.graph_wanted.emit()
        if not self._open:
            self._open = True
            self.opened.emit()
            self._follow_selection()
        self.dock.show()
        self.dock.raise_()

    def show_plan(self) -> None:
        """The one that there is, else a new one."""
        if self.working:
            self.panel.progress.cancel.setFocus()
        elif self.panel.outcome is None:
            self._plan()
        else:
            self.panel.front.table.setFocus()

    def score(self, nodes: list[int]) -> None:
        def done(group: Group) -> None:
            self.panel.show_score(group, self._session.program.nodes)
            if self.panel.outcome is None:
                self.panel.notes.setText(_conditions_text(self._session))

        self._begin("Scoring the selection", lambda ready, progress: ready.score(nodes, progress), done)

    @property
    def _session(self) -> Session:
        assert self._session_model.session is not None
        return self._session_model.session

    def _place_of(self, op: Node) -> str:
        """A bare name such as n51 says little, so it gets the blocks that the tree has put round it."""
        outline = self._cursor.outline
        if op.scope or outline is None or op.id not in outline.item_of:
            return op.name.removeprefix("/")
        blocks = [each.label for each in outline.item_of[op.id].ancestors()]
        return "/".join([*reversed(blocks), op.name.removeprefix("/")])

    def _plan(self, calibration_seconds: float | None = None) -> None:
        def done(outcome: Outcome) -> None:
            self.panel.show_outcome(outcome)
            self.panel.notes.setText(" ".join([_conditions_text(self._session), *outcome.notes]))

        self.panel.beam.interpretText()
        beam, title = (
            self.panel.beam.value(),
            f"Planning fusion for {PurePath(self._session.launch.target).name}",
        )
        self._begin(title, lambda ready, progress: ready.plan(beam, progress), done, calibration_seconds)

    def _begin(
        self,
        title: str,
        work: Callable[[planner.Planner, Progress], Result],
        done: Callable[[Result], object],
        calibration_seconds: float | None = None,
    ) -> None:
        def succeeded(result: Result) -> None:
            done(result)
            self._end_work()

        def failed(sentence: str) -> None:
            if self._worker is not None and not self._worker.usable:
                self._end_worker()
            self._end_work(sentence)

        session = self._session
        if self._worker is None or calibration_seconds is not None or not self._worker.usable:
            self._end_worker()
            self._worker = PlannerWorker(self, session.launch, session.program, calibration_seconds)
            self._worker.progressed.connect(self.panel.progress.report)
        self._timed_with = _conditions(session)
        self.panel.begin_work(title)
        self.working_changed.emit()
        self._worker.submit(work, succeeded, failed)

    def _end_work(self, problem: str = "") -> None:
        self.panel.end_work(problem)
        self.working_changed.emit()

    def _end_worker(self) -> None:
        worker, self._worker = self._worker, None
        if worker is not None:
            worker.cancel()
            self._session_model.close_in_background(worker.close)

    def _stop(self) -> None:
        self._end_worker()
        self._end_work()

    def _close(self) -> None:
        """The results stay for the next time that it is opened."""
        self._open = False
        self._stop()
        if self.panel.isAncestorOf(self._window.focusWidget() or self._window):
            self._view.setFocus()  # else stray keys would land in the count of steps
        self.dock.hide()
        self.closed.emit()
        self._outline()

    def _forget(self) -> None:
        if self._open:
            self.docks_wanted.emit()  # leaving full screen later would bring the panel back
        self._close()
        self.panel.clear()

    def _forget_if_stale(self) -> None:
        if self._timed_with and _conditions(self._session) != self._timed_with:
            self._timed_with = ()
            self._stop()
            self.panel.clear("The inputs have changed.")

    def _follow_selection(self) -> None:
        outline, item = self._cursor.outline, self._cursor.selected
        if self._open and outline is not None and item is not None:
            self.panel.front.follow_nodes(set(outline.leaves[item.first : item.last]))
        self._outline()

    def _outline(self) -> None:
        front = self.panel.front
        groups = tuple(each.ops for each in front.rows) if self._open else ()
        self._highlights.outline_groups(groups, front.chosen_ops if self._open else ())
        self.panel.enable()

    def _show_row(self) -> None:
        self._outline()
        outline, ops = self._cursor.outline, self.panel.front.chosen_ops[:_MOST_OPS_OPENED]
        if outline is not None and ops:
            leaves = [outline.item_of[op] for op in ops if op in outline.item_of]
            above = {scope.key for leaf in leaves for scope in leaf.ancestors()}
            self.graph_wanted.emit()
            self._cursor.set_expanded(self._cursor.expanded | above)
            self._view.reveal(ops)

    def _extract(self) -> None:
        if (outline := self._cursor.outline) is not None:
            nodes = _with_computed_weights(outline, self.panel.front.chosen_ops)
            extract_as_model(self._window, self._session_model, self._session.launch, nodes, title="group")


def _with_computed_weights(outline: Outline, ops: tuple[int, ...]) -> list[Node]:
    """Left behind, a weight that ops compute would be an input of the part, which could not fuse as it did.

    One that other ops read too is left all the same: it would bring along the paths through them.
    """
    fixed = {node.id for node in outline.nodes if node.kind in ("weight", "constant")}
    computed, wanted = [], set(ops)
    for node in outline.nodes:
        sources = [port.node for port in node.inputs if port is not None]
        if node.kind == "op" and not node.calls and sources and fixed.issuperset(sources):
            fixed.add(node.id)
            computed.append(node)
    for node in reversed(computed):
        ports = (Port(node.id, slot) for slot in range(len(node.outputs)))
        readers = [reader for port in ports for reader in outline.consumers.get(port, ())]
        if readers and wanted.issuperset(readers):
            wanted.add(node.id)
    return [outline.nodes[each] for each in sorted(wanted)]


def _conditions(session: Session) -> tuple[object, ...]:
    """What timings depend on, of all that the user can change in an open session."""
    launch = session.launch
    sizes = None if launch.inputs else session.info.symbols | launch.dims
    return launch.inputs, sizes, (launch.provider or "CPU").lower().removesuffix("executionprovider")


def _conditions_text(session: Session) -> str:
    launch = session.launch
    sizes = [f"{name}={size}" for name, size in (session.info.symbols | launch.dims).items()]
    parts = [PurePath(launch.inputs).name] if launch.inputs else sizes
    parts.append(provider_text(launch.provider))
    if launch.threads:
        parts.append(count_text(launch.threads, "thread"))
    return f"{', '.join(parts)}."
