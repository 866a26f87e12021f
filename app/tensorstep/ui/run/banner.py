"""The sentence above the graph that says why the run stopped."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QToolButton

from tensorstep.queries.text import finding_details, hit_details, hit_sentence, verdict_text
from tensorstep.ranks import findings
from tensorstep.ranks.diagnoses import own_diagnoses
from tensorstep.ranks.group import Group
from tensorstep.session import report
from tensorstep.session.session import Session
from tensorstep.session.state import Command, State, Status
from tensorstep.ui.run.input_buttons import InputButton, InputButtonRow, input_buttons_of
from tensorstep.ui.run.rescue_command import can_rescue
from tensorstep.ui.state.cursor import Cursor
from tensorstep.ui.state.highlights import Highlights
from tensorstep.ui.state.session_model import SessionModel
from tensorstep.ui.widgets.banner_frame import BannerFrame
from tensorstep.ui.widgets.basic import named
from tensorstep.ui.widgets.icons import icon
from tensorstep.wire.events import FAULTS, Finding, FindingKind, Place, StopReason
from tensorstep.wire.launch import Capability


class BannerContent(NamedTuple):
    """What the banner says about one stop."""

    tone: str
    text: str
    details: str = ""
    about: Finding | Place | None = None
    input_buttons: Sequence[InputButton] = ()
    absorbed: bool = False
    rank: Session | None = None
    """Which rank of a job it is about."""


class Banner(BannerFrame):
    """Says why the run stopped, with buttons that lead to the cause.

    It lives on the GUI thread; its content is put together on the recording worker.
    """

    restart_wanted = Signal()
    relaunch_wanted = Signal()
    findings_wanted = Signal()
    told = Signal()

    def __init__(self, session_model: SessionModel, cursor: Cursor, highlights: Highlights) -> None:
        super().__init__()
        self._session_model, self._cursor, self._highlights = session_model, cursor, highlights
        self._act: Callable[[], object] | None = None
        self.about: Finding | Place | None = None
        self.button_row = InputButtonRow()
        self.column.addWidget(self.button_row)
        self.button.clicked.connect(lambda: self._act and self._act())
        dismiss = named(QToolButton(), "Dismiss")
        dismiss.setIcon(icon("close", "muted"))
        dismiss.clicked.connect(self.hide)
        self.row.addWidget(dismiss)
        self.hide()
        session_model.status_changed.connect(self._make_way)
        session_model.stopped.connect(self.read)
        highlights.findings_read.connect(self._tell_of_diagnoses)
        highlights.muted_changed.connect(self.read)
        session_model.ranks_changed.connect(lambda: None if session_model.status.busy else self.read())

    def tell(
        self, content: BannerContent | None, button: str = "", act: Callable[[], object] | None = None
    ) -> None:
        if content is None:
            self.about = None
            self.hide()
            return
        about = self.about = content.about
        if isinstance(about, Finding) and (about.node is not None or about.diagnosis):
            button, act = "Show", lambda: self._show_finding(about, content.rank)
        elif isinstance(about, Place):
            button, act = "Show", lambda: self._cursor.go_to(about)
        elif content.absorbed:
            button, act = "List them", self.findings_wanted.emit
        self.button_row.offer(
            list(content.input_buttons),
            about.details if isinstance(about, Finding) else "",
            about is not None and content.tone != "diagnosis" and can_rescue(self._session_model.session),
        )
        if content.tone == "diagnosis" and isinstance(about, Finding) and not self._session_model.status.busy:
            self._highlights.choose(about)
        self.say(content.tone.replace("diagnosis", "hit"), content.text, content.details, button)
        self.show()  # only now, or its first frame is laid out for the words before
        self._act = act
        self.told.emit()

    def _make_way(self) -> None:
        """A rank that seems to run for ever is waiting for the one that found something."""
        if not self._session_model.status.busy:
            return
        for other in self._session_model.group:
            status = other.status
            if (
                other is not self._session_model.session
                and status.state is State.PAUSED
                and status.reason.is_finding
            ):
                text = f"Rank {other.rank} is paused at a finding, and this rank may be waiting for it."
                show = partial(self._session_model.show_rank, other)
                self.tell(BannerContent("info", text), f"Show rank {other.rank}", show)
                return
        if not self._tell_of_diagnoses():
            self.hide()

    def _tell_of_diagnoses(self) -> bool:
        """They do not stop the run, so they are shown while it goes on."""
        found = [
            each for each in self._highlights.findings if each.diagnosis and self._session_model.status.busy
        ]
        if found and self.about != found[0]:
            self.tell(_diagnosis(found))
        return bool(found)

    def _show_finding(self, finding: Finding, rank: Session | None) -> None:
        if rank is not None:
            self._session_model.show_rank(rank)
        self._highlights.choose(finding)

    def read(self) -> None:
        status = self._session_model.status
        self._session_model.recording_worker.cancel("banner")
        if status.state in (State.DIED, State.TERMINATED) and not self._session_model.can(Command.RESTART):
            self.tell(BannerContent("info", status.message, "Everything that was recorded is still here."))
        elif status.state is State.DIED:
            died = BannerContent("origin", status.message, "Everything that was recorded is still here.")
            self.tell(died, "Restart", self.restart_wanted.emit)
            self._session_model.read("banner", _last_error, lambda error: self._explain_death(died, error))
        elif status.state is State.TERMINATED:
            self.tell(
                BannerContent(
                    "info", "The run was terminated.", "Everything that was recorded is still here."
                ),
                "Restart",
                self.restart_wanted.emit,
            )
        elif status.state is State.REFUSED and (launch := self._session_model.launch) and launch.command:
            self.tell(BannerContent("origin", status.message), "Edit command…", self.relaunch_wanted.emit)
        elif status.reason is StopReason.REFUSED or not self._session_model.ready:
            self.tell(BannerContent("origin", status.message) if status.message else None)
        else:
            group, muted = self._session_model.group, self._highlights.muted
            self._session_model.read(
                "banner",
                lambda session: _content(session, group, status, muted),
                lambda content: self.tell(content) if status is self._session_model.status else None,
            )

    def _explain_death(self, died: BannerContent, error: Finding | None) -> None:
        """Under a command, the process that failed knows more than the exit code says."""
        launch = self._session_model.launch
        if error is not None and launch and launch.command:
            cause = (
                error.explanation if error.explanation != died.text else "What it printed is under Output."
            )
            self.tell(died._replace(details=cause), "Edit command…", self.relaunch_wanted.emit)
        if error is not None and (error.stack or error.explanation != died.text):
            self.button_row.offer([], error.details)


def _last_error(session: Session) -> Finding | None:
    return next(reversed(report.errors(session)), None)


def _words(fault: Finding, session: Session) -> tuple[str, str]:
    if not (fault.headline and fault.why):
        return fault.explanation, finding_details(fault, session.program)
    reason, stack = fault.why[0].text, () if fault.node is None else session.program.nodes[fault.node].stack
    advice = f" Try: {fault.advice}" * bool(fault.advice)
    return ", ".join(
        [fault.headline, *(each.where for each in stack[:1])]
    ), f"{reason[:1].upper()}{reason[1:]}.{advice}"


def _diagnosis(found: list[Finding]) -> BannerContent:
    first, more = found[0], f" Findings lists {len(found) - 1} more." * (len(found) > 1)
    where = "".join(f"{each.where}: " for each in first.stack[:1])
    return BannerContent("diagnosis", f"{first.explanation}.", f"{where}{first.advice}{more}", first)


def _content_of_ranks(session: Session, group: Group) -> BannerContent | None:
    found = findings.first(group) if len(group) > 1 else None
    if found is None:
        return None
    rank, fault = found
    if fault.kind is FindingKind.DIVERGENCE:
        return BannerContent("origin", fault.explanation, about=fault, rank=rank)
    text, details = _words(fault, rank)
    text = f"Rank {rank.rank}: {text}"
    input_buttons = input_buttons_of(rank.recording, fault) if rank is session else ()
    return BannerContent("origin", text, details, fault, input_buttons, rank=rank)


def _content(session: Session, group: Group, status: Status, muted: list[str]) -> BannerContent | None:
    recording, focus = session.recording, status.focus
    if status.reason is StopReason.HIT and focus is not None:
        hits = recording.hits(node=focus.node, step=focus.step)
        if hits:
            return BannerContent(
                "hit",
                hit_sentence(hits[-1], session.program),
                hit_details(hits[-1]),
                hits[-1].place,
            )
    over = status.state in (State.FINISHED, State.RECORDED) or (
        status.reason is StopReason.STEP and session.info.single_shot
    )
    at_fault = over or status.reason.is_fault
    if at_fault and (content := _content_of_ranks(session, group)):
        return content
    faults = recording.findings(*FAULTS)
    if faults and at_fault:
        fault = (
            faults[0]
            if over
            else next((each for each in reversed(faults) if each.place == focus), faults[-1])
        )
        return BannerContent("origin", *_words(fault, session), fault, input_buttons_of(recording, fault))
    if session.info.cannot_run and status.reason is StopReason.OPENED:
        return BannerContent("info", session.info.cannot_run, " ".join(session.info.notes))
    if status.reason is StopReason.OPENED and session.info.can(Capability.EXAMINE):
        told = recording.findings(FindingKind.NOTICE, limit=1)
        return BannerContent("info", told[0].explanation, "It can still be run op by op.") if told else None
    if status.state is State.FINISHED and group.goes_on:
        return BannerContent("info", "This process has ended. The rest of the job has not.")
    gaps = [gap for each in findings.opened(group) for gap in report.gaps(each)] if at_fault else []
    if gaps and not recording.hits(1):
        return BannerContent("hit", verdict_text(status.begun, complete=False), " ".join(gaps[:2]))
    if over and (silent := [each for each in own_diagnoses(session, group) if each.diagnosis not in muted]):
        return _diagnosis(silent)
    if over and status.begun and not recording.hits(1):
        notices = " ".join(each.explanation for each in recording.findings(FindingKind.NOTICE, limit=1))
        absorbed = bool(recording.findings(FindingKind.ABSORBED, limit=1))
        notices = f"Decoded so far: {session.info.decoded[-300:]}" if session.info.decoded else notices
        details = f"{notices} {'Some NaN or Inf arose, and did no harm.' * absorbed}".strip()
        return BannerContent("good", verdict_text(status.begun, complete=True), details, absorbed=absorbed)
    return None
