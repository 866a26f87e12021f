"""Extract as a model: for the selection, for a finding, or for any nodes of any model."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtCore import QObject, Qt
from PySide6.QtWidgets import QPushButton, QWidget

from tensorstep.analysis.selection import op_of
from tensorstep.graph.model import Node
from tensorstep.ui.state.session_model import SessionModel
from tensorstep.ui.widgets.basic import action
from tensorstep.ui.widgets.file_dialogs import choose_destination
from tensorstep.ui.widgets.icons import icon
from tensorstep.wire.events import Finding, Place
from tensorstep.wire.launch import Capability, Launch

if TYPE_CHECKING:
    from tensorstep.ui.window.main_window import MainWindow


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
    def __init__(self, window: MainWindow) -> None:
        super().__init__(window)
        self._window, self._session_model, self._cursor = window, window.session_model, window.shared_cursor
        self._launches: list[tuple[int, Launch]] = []
        """What the steps ran with, each by the step that it lasted until."""
        self.button = QPushButton(icon("extract"), "Extract…")
        self.button.setToolTip("Save this op as a model, with its real inputs and outputs")
        self.button.clicked.connect(lambda: self._extract_at(window.banner.about))
        window.banner.row.insertWidget(window.banner.row.indexOf(window.banner.button), self.button)
        window.banner.told.connect(lambda: self.button.setVisible(self._has_op(window.banner.about)))
        self.for_finding = action(
            self, "Extract as a model…", "extract", lambda: self._extract_at(self._finding)
        )
        self.for_finding.setEnabled(False)
        findings = window.findings.view
        findings.setContextMenuPolicy(Qt.ContextMenuPolicy.ActionsContextMenu)
        findings.addAction(self.for_finding)
        for signal in (findings.selectionModel().currentChanged, window.highlights.findings_read):
            signal.connect(lambda: self.for_finding.setEnabled(self._has_op(self._finding)))
        window.session_model.session_changed.connect(self._launches.clear)
        window.session_model.status_changed.connect(self._note_launch)

    @property
    def possible(self) -> bool:
        session = self._session_model.session
        return session is not None and session.info.can(Capability.EXTRACT) and not session.info.cannot_run

    def extract_selection(self) -> None:
        outline, items, status = self._cursor.outline, self._window.tree.picked, self._session_model.status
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
            self._window.controls.with_inputs(lambda: self._extract(nodes, step, None, title))

    @property
    def _finding(self) -> Finding | None:
        panel = self._window.findings
        index = panel.view.currentIndex()
        return panel.model.rows[index.row()] if index.isValid() else None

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
