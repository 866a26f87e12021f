"""What the Run menu does, and the toolbar's and status bar's fields that go with it."""

from __future__ import annotations

from collections.abc import Callable

from PySide6.QtCore import QObject, QSignalBlocker, Qt
from PySide6.QtWidgets import QComboBox, QSpinBox, QWidget

from tensorstep.queries.text import count_text
from tensorstep.ranks.attach import AttachedSession
from tensorstep.session.state import Command, State
from tensorstep.ui.run.inputs_dialog import InputsDialog
from tensorstep.ui.run.rescue_command import RescueCommand
from tensorstep.ui.state.cursor import Cursor
from tensorstep.ui.state.session_model import SessionModel
from tensorstep.ui.state.step_navigation import StepNavigation
from tensorstep.ui.widgets.basic import ElidedLabel, ask, label, named, shortened
from tensorstep.wire.events import StopReason
from tensorstep.wire.launch import MAX_STEPS, Capability, RunRequest, steps_text


class RunControls(QObject):
    """Turns Continue, Step and the other run commands into requests to the session. GUI thread."""

    def __init__(self, window: QWidget, session_model: SessionModel, cursor: Cursor) -> None:
        super().__init__(window)
        self._window, self._session_model, self._cursor = window, session_model, cursor
        self.navigation = StepNavigation(session_model, cursor)
        self.step_limit: int | None = None
        """Where Continue stops, from `--steps`."""
        self._inputs_settled_for = ""
        self.rescue = RescueCommand(window, session_model)
        self.count = named(QSpinBox(minimum=1, maximum=MAX_STEPS), "Steps to run")
        self.count.setMaximumWidth(84)
        self.count.setToolTip("Steps to run")
        self.graphs = named(QComboBox(), "Graph to show")
        self.graphs.setToolTip("Graph to show. All follows the run from graph to graph.")
        self.graphs.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToContents)
        self.graphs.activated.connect(lambda: cursor.show_graph(self.graphs.currentData()))
        self.state, self.device = ElidedLabel(), label(role="muted")
        self.past = label(role="past")
        self.past.hide()
        for signal in (session_model.status_changed, session_model.findings_changed):
            signal.connect(self._show_status)
        for signal in (session_model.status_changed, self.navigation.moved):
            signal.connect(self._show_past)
        cursor.outline_changed.connect(self._list_graphs)

    def resume(self) -> None:
        session, left = (
            self._session_model.session,
            (self.step_limit or 0) - self._session_model.status.completed,
        )
        self._run(steps=left if left > 0 else 1 if session and session.info.single_shot else None)

    def step(self) -> None:
        self.count.interpretText()
        self._run(steps=self.count.value())

    def next_op(self) -> None:
        if self.navigation.in_past or not self._session_model.can(Command.RUN):
            self.navigation.by_ops(1)
        else:
            self._run(ops=1)

    def step_over(self) -> None:
        self._run(ops=1, climb=0)

    def step_out(self) -> None:
        self._run(ops=1, climb=1)

    def step_line(self, move: str) -> None:
        self._session_model.run(RunRequest(line=move))

    def run_to_selected(self) -> None:
        node, session = self._cursor.node, self._session_model.session
        if node is not None and session is not None:
            # A branch that is never taken must not keep a model running for ever.
            self._run(node=node.id, steps=2 if session.info.single_shot else None)

    def go_to_current(self) -> None:
        if (current := self._session_model.status.current) is not None:
            self.navigation.to_latest()
            self._cursor.select_node(current)

    def pause(self) -> None:
        self._session_model.group.pause()

    def terminate(self) -> None:
        session, group = self._session_model.session, self._session_model.group
        if attached := [each for each in group if isinstance(each, AttachedSession)]:

            def end_job() -> None:
                for each in attached:
                    each.end_job()

            question = "Let the job run on by itself, or end it? What was recorded stays."
            ask(self._window, "Terminate", question, Detach=group.terminate, End_the_job=end_job)
        elif session is not None:
            ask(
                self._window,
                "Terminate",
                "End this run? What was recorded stays.",
                Terminate=group.terminate,
            )

    def choose_inputs(self, then: Callable[[], object] = lambda: None) -> None:
        session = self._session_model.session
        if session is not None:

            def settled() -> None:
                self._inputs_settled_for = session.launch.target
                then()

            InputsDialog(self._window, self._session_model, session, settled).open()

    def with_inputs(self, then: Callable[[], object]) -> None:
        """Ask for a model's inputs first, if it is about to need some and none were chosen."""
        session = self._session_model.session
        if (
            session is not None
            and session.can(Command.RUN)
            and session.info.can(Capability.SET_INPUTS)
            and not session.launch.has_inputs
            and self._inputs_settled_for != session.launch.target
        ):
            self.choose_inputs(then)
        else:
            then()

    def _run(
        self, steps: int | None = None, ops: int = 0, node: int | None = None, climb: int | None = None
    ) -> None:
        session = self._session_model.session

        def run() -> None:
            if session is not None and session.can(Command.RUN):
                self._session_model.run(RunRequest(steps, ops, node, climb=climb))

        self.with_inputs(run)

    def _show_status(self) -> None:
        session, status = self._session_model.session, self._session_model.status
        parts = (
            []
            if session is None
            else ["Recording" if status.state is State.RECORDED else status.state.value.capitalize()]
        )
        if session is not None and status.begun:
            parts.append(f"{'end of ' * (status.reason is StopReason.STEP)}step {status.step:,}")
        elif status.state is State.PAUSED and session is not None and session.info.cannot_run:
            parts = ["View only"]
        elif status.state is State.PAUSED:
            parts.append("before the first step")
        if session is not None and not session.info.is_traced(status.step):
            parts[0] += " at full speed" * (status.state is State.RUNNING)
            parts += ["full speed"] * (status.state is not State.RUNNING)
        elif session is not None and status.current is not None:
            node = session.program.nodes[status.current]
            graph = session.program.graphs[node.graph]
            parts.append(node.phase)
            if graph.kind != "main" or status.occurrence:
                parts.append(f"{graph.name}, " * (graph.kind != "main") + f"pass {status.occurrence:,}")
            parts.append(node.name)
        parts += [session.info.doing] if session and session.info.doing and status.busy else []
        parts += ["edited"] * bool(session and session.info.edited)
        self.state.setText("  ·  ".join(parts))
        self.device.setText(shortened(session.info.device, 60) if session else "")

    def _show_past(self) -> None:
        behind = self.navigation.steps_behind
        where = f"{count_text(behind, 'step')} back" if behind else "an earlier op"
        self.past.setText(f"In the past: step {self._cursor.step:,}, {where}")
        self.past.setVisible(self.navigation.in_past)

    def _list_graphs(self) -> None:
        outline, session = self._cursor.outline, self._session_model.session
        with QSignalBlocker(self.graphs):
            self.graphs.clear()
            self.graphs.addItem("All", None)
            for graph in outline.program.main_graphs if outline else ():
                assert outline is not None
                self.graphs.addItem(shortened(outline.program.graphs[graph].name, 24), graph)
                if session is not None and graph < len(ran := session.info.graph_steps):
                    text = f"Ran in steps {steps_text(ran[graph])}" if ran[graph] else "Never ran"
                    self.graphs.setItemData(self.graphs.count() - 1, text, Qt.ItemDataRole.ToolTipRole)
            self.graphs.setCurrentIndex(max(self.graphs.findData(self._cursor.graph), 0))
