"""Extract as a model: for the selection, for a finding, or for any nodes of any model."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from PySide6.QtCore import QObject, Qt
from PySide6.QtWidgets import QPushButton, QWidget

from tensorstep.analysis.selection import op_of
from tensorstep.graph.model import Node
from tensorstep.ui.run.banner import Banner
from tensorstep.ui.state.context import Context
from tensorstep.ui.state.session_model import SessionModel
from tensorstep.ui.watching.findings_panel import FindingsPanel
from tensorstep.ui.widgets.actions import Entry
from tensorstep.ui.widgets.basic import action
from tensorstep.ui.widgets.file_dialogs import choose_destination
from tensorstep.ui.widgets.icons import icon
from tensorstep.wire.events import Finding, Place
from tensorstep.wire.launch import Capability, Launch


def extract_as_model(
    parent: QWidget,
    session_model: SessionModel,
    launch: Launch,
    nodes: Sequence[str | Node],
    step: int = 0,
    occurrence: int | None = None,
    title: str = "part",
) -> None:
    """Asks where to, then writes these nodes of `launch`'s model. `title` goes into the suggested name."""

    def write(path: Path) -> None:
        from tensorstep.analysis.extract import Request
        from tensorstep.ui.extract.dialog import ExtractDialog

        ExtractDialog(
            parent, session_model, Request(launch, path, nodes, step=step, occurrence=occurrence)
        ).open()

    name = f"{Path(launch.target).stem}-{title}.onnx"
    choose_destination(parent, "Extract as a model", "ONNX model", name, write)


class ExtractCommands(QObject):
    """Offers extraction in the File menu, on the banner and in the Findings panel. GUI thread."""

    def __init__(self, window: QWidget, context: Context, banner: Banner, findings: FindingsPanel) -> None:
        super().__init__(window)
        self._window, self._context, self._findings = window, context, findings
        self._session_model, self._cursor = context.session_model, context.cursor
        self._launches: list[tuple[int, Launch]] = []
        """What the steps ran with, each by the step that it lasted until."""
        self.button = QPushButton(icon("extract"), "Extract…")
        self.button.setToolTip("Save this op as a model, with its real inputs and outputs")
        self.button.clicked.connect(lambda: self._extract_at(banner.about))
        banner.row.insertWidget(banner.row.indexOf(banner.button), self.button)
        banner.told.connect(lambda: self.button.setVisible(self._has_op(banner.about)))
        self.for_finding = action(
            self, "Extract as a model…", "extract", lambda: self._extract_at(self._finding)
        )
        self.for_finding.setEnabled(False)
        findings.view.setContextMenuPolicy(Qt.ContextMenuPolicy.ActionsContextMenu)
        findings.view.addAction(self.for_finding)
        for signal in (findings.view.selectionModel().currentChanged, context.highlights.findings_read):
            signal.connect(lambda: self.for_finding.setEnabled(self._has_op(self._finding)))
        context.session_model.session_changed.connect(self._launches.clear)
        context.session_model.status_changed.connect(self._note_launch)

    @property
    def possible(self) -> bool:
        session = self._session_model.session
        return session is not None and session.info.can(Capability.EXTRACT) and not session.info.cannot_run

    def entry(self) -> Entry:
        return Entry("extract", "E&xtract as a model…", self.extract_selection,
                     lambda: self.possible and self._cursor.selected, icon="extract")  # fmt: skip

    def extract_selection(self) -> None:
        outline, items, status = self._cursor.outline, self._context.picked(), self._session_model.status
        if outline is None or not items:
            return
        nodes = [node for item in items for node in outline.nodes_under(item)]
        step, occurrence = self._cursor.step, self._cursor.occurrence
        stopped_in = outline.nodes[status.current].graph if status.current is not None else None
        if occurrence is None and step == status.step and nodes[0].graph == stopped_in:
            occurrence = status.occurrence
        title = items[0].label if len(items) == 1 else "part"
        if status.begun:
            self._extract(nodes, step, occurrence, title)
        else:
            self._context.with_inputs(lambda: self._extract(nodes, step, None, title))

    @property
    def _finding(self) -> Finding | None:
        index = self._findings.view.currentIndex()
        return self._findings.model.rows[index.row()] if index.isValid() else None

    def _has_op(self, about: Finding | Place | None) -> bool:
        session = self._session_model.session
        if session is None or about is None or about.node is None:
            return False
        return self.possible and op_of(session.program, about).kind == "op"

    def _extract_at(self, about: Finding | Place | None) -> None:
        if about is not None and self._session_model.session is not None:
            op = op_of(self._session_model.session.program, about)
            self._extract(
                [op], max(about.step, 0), about.occurrence if op.id == about.node else None, op.label
            )

    def _extract(self, nodes: list[Node], step: int, occurrence: int | None, title: str) -> None:
        if (session := self._session_model.session) is not None:
            launch = next((each for until, each in self._launches if step < until), session.launch)
            extract_as_model(self._window, self._session_model, launch, nodes, step, occurrence, title)

    def _note_launch(self) -> None:
        """Other inputs hold from the next step on, and the user may go back to an earlier one."""
        session, begun, launches = (
            self._session_model.session,
            self._session_model.status.begun,
            self._launches,
        )
        if session is not None and begun > (launches[-1][0] if launches else 0):
            if launches and launches[-1][1] == session.launch:
                launches.pop()
            launches.append((begun, session.launch))
