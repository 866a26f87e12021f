"""Which nodes stand out at the cursor's step: the current op, hits, the origin, matches and a trace."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any

from PySide6.QtCore import QObject, Signal

from tensorstep.graph.trace import Towards, trace
from tensorstep.ranks.diagnoses import own_diagnoses
from tensorstep.session.session import Session
from tensorstep.ui.canvas.groups import Nodes
from tensorstep.ui.canvas.marks import Marks
from tensorstep.ui.state.cursor import Cursor
from tensorstep.ui.state.node_values import NodeValues
from tensorstep.ui.state.search import Search
from tensorstep.ui.state.session_model import SessionModel
from tensorstep.ui.state.settings import Settings
from tensorstep.wire.diagnoses import KINDS
from tensorstep.wire.events import FAULTS, INITIAL_STEP, Finding, FindingKind

_FINDINGS_SHOWN = 500


class Highlights(QObject):
    """Works out which nodes stand out at the cursor's step, and offers them to the canvas as `marks`.

    It lives on the GUI thread, and reads hits and findings on the recording worker.
    """

    changed = Signal()
    findings_read = Signal()
    finding_changed = Signal()
    muted_changed = Signal()
    trace_changed = Signal()

    def __init__(self, session_model: SessionModel, cursor: Cursor, settings: Settings) -> None:
        super().__init__(session_model)
        self._session_model, self._cursor, self._settings = session_model, cursor, settings
        self.search, self.values = Search(session_model, cursor), NodeValues(session_model, cursor)
        self.marks = Marks()
        self.tracing: tuple[str, Towards] | None = None
        """The key of the item that is traced, and which way."""
        self.findings: list[Finding] = []
        self.finding: Finding | None = None
        """The one that was chosen, or else the latest fault up to the cursor's step."""
        self._chosen: Finding | None = None
        session_model.session_changed.connect(self._reset)
        session_model.status_changed.connect(self._mark_current)
        session_model.place_wanted.connect(self.choose)
        session_model.hits_changed.connect(self._read_hits)
        session_model.findings_changed.connect(self._read_findings)
        session_model.stopped.connect(lambda: self._read_findings() if len(session_model.group) > 1 else None)
        self._lit = False
        cursor.selection_changed.connect(self._put_out)
        cursor.step_changed.connect(self._step_moved)
        cursor.outline_changed.connect(self._retrace)
        self.search.matches_changed.connect(lambda: self._update(matches=self.search.matches or frozenset()))
        self.values.shading_changed.connect(lambda: self._update(shading=self.values.shading))

    def trace_selection(self, towards: Towards) -> None:
        if (item := self._cursor.selected) is not None:
            self.tracing = item.key, towards
            self._retrace()

    def light_up(self, nodes: frozenset[int]) -> None:
        """Until the selection moves on."""
        self._lit = True
        self._update(matches=nodes)

    def _put_out(self) -> None:
        if self._lit and not self._cursor.regrown:
            self._lit = False
            self._update(matches=self.search.matches or frozenset())

    def clear_trace(self) -> None:
        self.tracing = None
        self._session_model.recording_worker.cancel("trace")
        self._show_trace(None)

    def outline_groups(self, groups: tuple[Nodes, ...], chosen: Nodes = ()) -> None:
        # Equal groups keep their identity, by which the canvas sees that they need no new look-up.
        self._update(groups=self.marks.groups if groups == self.marks.groups else groups, chosen_group=chosen)

    def choose(self, finding: Finding) -> None:
        """Go to this finding, and draw its path."""
        self._chosen = finding
        if finding.place is not None:
            self._cursor.go_to(finding.place)
        if finding.diagnosis and finding.stack:
            self._cursor.line_requested.emit(finding.stack[0])
        self._mark_origin()

    @property
    def muted(self) -> list[str]:
        """The kinds of diagnosis that the user does not want to hear of for this target."""
        session = self._session_model.session
        kinds = session and self._settings.of_target(session.launch.identity).get("muted")
        return [each for each in kinds if each in KINDS] if isinstance(kinds, list) else []

    def set_muted(self, kinds: list[str]) -> None:
        if (session := self._session_model.session) is not None:
            self._settings.note_for_target(session.launch.identity, muted=kinds)
            self._read_findings()
            self.muted_changed.emit()

    def _reset(self) -> None:
        self.marks, self.findings, self._chosen = Marks(), [], None
        self._mark_origin()
        self.changed.emit()
        self.findings_read.emit()

    def _update(self, **changes: Any) -> None:
        if (marks := replace(self.marks, **changes)) != self.marks:
            self.marks = marks
            self.changed.emit()

    def _retrace(self) -> None:
        outline = self._cursor.outline
        if self.tracing is None:
            return
        key, towards = self.tracing
        if outline is None or (item := outline.by_key.get(key)) is None:
            self.clear_trace()
            return
        start = outline.leaves[item.first : item.last]
        self._session_model.read("trace", lambda _: trace(outline.nodes, start, towards), self._show_trace)

    def _show_trace(self, traced: frozenset[int] | None) -> None:
        self._update(traced=traced)
        self.trace_changed.emit()

    def _step_moved(self) -> None:
        self._mark_current()
        self._mark_origin()
        self._read_hits()

    def _mark_current(self) -> None:
        status = self._session_model.status
        self._update(current=status.current if self._cursor.step == status.step else None)

    def _read_hits(self) -> None:
        step = self._cursor.step

        def nodes(session: Session) -> frozenset[int]:
            steps = (INITIAL_STEP, 0) if step == 0 else (step,)
            return frozenset(hit.place.node for each in steps for hit in session.recording.hits(step=each))

        self._session_model.read("marked hits", nodes, lambda hits: self._update(hits=hits))

    def _read_findings(self) -> None:
        group, muted = self._session_model.group, self.muted

        def findings(session: Session) -> list[Finding]:
            read = partial(session.recording.findings, limit=_FINDINGS_SHOWN)
            return [
                *read(*FAULTS, FindingKind.REFUSED),
                *(each for each in own_diagnoses(session, group) if each.diagnosis not in muted),
                *read(FindingKind.UNWATCHED, FindingKind.NOTICE),
                *read(FindingKind.ABSORBED),
            ]

        self._session_model.read("findings", findings, self._take_findings)

    def _take_findings(self, findings: list[Finding]) -> None:
        self.findings, self._chosen = (
            findings,
            self._chosen if self._chosen and self._chosen.diagnosis and self._chosen in findings else None,
        )
        self._mark_origin()
        self.findings_read.emit()

    def _mark_origin(self) -> None:
        step = self._cursor.step
        faults = [each for each in self.findings if each.kind.is_fault and each.step <= step]
        shown = self._chosen if self._chosen and self._chosen.step <= step else faults[-1] if faults else None
        if shown != self.finding:
            self.finding = shown
            self.finding_changed.emit()
        self._update(origin=shown.node if shown else None, path=tuple(shown.path) if shown else ())
