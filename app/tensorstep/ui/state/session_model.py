"""The session as the GUI thread sees it: its events become signals, and its slow calls go to lanes."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable
from functools import partial

from PySide6.QtCore import QObject, Qt, QTimer, Signal, Slot

from tensorstep.session.session import Session
from tensorstep.session.state import Command, State, Status
from tensorstep.session.temporary import ScratchSession
from tensorstep.ui.worker import Lane, Result
from tensorstep.watch.watchpoint import Watchpoint
from tensorstep.wire.launch import Launch

_REFRESH_MS = 80
_TOPICS = ("nodes", "watchpoints", "rows", "hits", "findings", "output")


class Runner(QObject):
    session_changed = Signal()
    launch_changed = Signal()
    """The session runs with other inputs from now on."""
    status_changed = Signal()
    stopped = Signal()
    """The target has opened, paused or ended."""
    nodes_changed = Signal()
    rows_changed = Signal()
    hits_changed = Signal()
    findings_changed = Signal()
    watchpoints_changed = Signal()
    output_changed = Signal()
    problem = Signal(str)
    """Something that the user asked for could not be done."""
    message = Signal(str)
    """A passing remark for the status bar."""
    place_wanted = Signal(object)
    """A Finding to go to."""
    shutting_down = Signal()
    _woken = Signal()

    def __init__(self, parent: QObject | None = None) -> None:
        super().__init__(parent)
        self.session: Session | None = None
        self.status = Status()
        self.reads = Lane("reads", self)
        """For the recording and the graph, which always answer soon."""
        self.pulls = Lane("pulls", self)
        """For whatever asks the target, which may be busy or stuck."""
        self.chores = Lane("chores", self)
        """For files."""
        self._closing: list[threading.Thread] = []
        self._news: set[str] = set()
        self._lock = threading.Lock()
        self._timer = QTimer(self, singleShot=True, interval=_REFRESH_MS)
        self._timer.timeout.connect(self._publish)
        self._woken.connect(self._wake, Qt.ConnectionType.QueuedConnection)
        self.chores.failed.connect(self.problem)
        for lane in (self.reads, self.pulls):
            lane.failed.connect(self.message)

    @property
    def ready(self) -> bool:
        """Whether there is a recording to read, and a graph, the promise of one, or a data pipeline."""
        return (
            self.session is not None
            and self.status.state is not State.OPENING
            and bool(self.session.program.nodes or self.session.info.grows or self.session.info.pipeline)
        )

    @property
    def idle(self) -> bool:
        return not self._news and self.reads.idle and self.pulls.idle and self.chores.idle

    def can(self, command: Command) -> bool:
        return self.session is not None and self.session.can(command)

    def open(self, launch: Launch, watchpoints: Iterable[Watchpoint] = ()) -> None:
        self.adopt(ScratchSession(launch, watchpoints))

    def adopt(self, session: Session | None) -> None:
        """Show this session from now on, and close the one before."""
        if session is None or self.session not in (session.group or ()):
            self._release()
        self.session, self.status = session, Status()
        self.session_changed.emit()
        self.status_changed.emit()
        if session is not None:
            session.on_change = self._note
            for topic in _TOPICS:
                self._note(topic)

    def show_rank(self, session: Session) -> None:
        """Another of the same job. The one before stays open."""
        if session is not self.session:
            self.adopt(session)
            self.refresh()

    def close_aside(self, close: Callable[[], object]) -> None:
        """On a thread of its own, which `shutdown` waits for."""
        self._closing = [thread for thread in self._closing if thread.is_alive()]
        self._closing.append(threading.Thread(target=close, name="tensorstep-closing"))
        self._closing[-1].start()

    def restart(self) -> None:
        if self.session is not None:
            self.open(self.session.launch, self.session.watchpoints)

    def read(self, tag: str, work: Callable[[Session], Result], done: Callable[[Result], object]) -> None:
        """Ask the recording off the GUI thread. Answers about an earlier session are dropped."""
        self._submit(self.reads, tag, work, done, None, keep_stale=self.status.state is State.RUNNING)

    def pull(
        self,
        tag: str,
        work: Callable[[Session], Result],
        done: Callable[[Result], object],
        failed: Callable[[str], object] | None = None,
    ) -> None:
        """Like `read`, for work that may wait for the target."""
        self._submit(self.pulls, tag, work, done, failed, keep_stale=False)

    def refresh(self) -> None:
        """Publish now what a command has just changed, so that a second click meets the new state."""
        self._publish()

    def shutdown(self) -> None:
        self.shutting_down.emit()
        self._release()
        self.session = None
        self._timer.stop()
        for thread in self._closing:
            thread.join()
        for lane in (self.reads, self.pulls, self.chores):
            lane.close()

    def _submit(
        self,
        lane: Lane,
        tag: str,
        work: Callable[[Session], Result],
        done: Callable[[Result], object],
        failed: Callable[[str], object] | None,
        keep_stale: bool,
    ) -> None:
        session = self.session
        if session is not None and self.ready:
            lane.submit(
                tag,
                partial(work, session),
                lambda result: session is self.session and done(result),
                lambda message: session is self.session and (failed or self.message.emit)(message),
                keep_stale=keep_stale,
            )

    def _release(self) -> None:
        session = self.session
        if session is None:
            return
        for each in session.group or [session]:
            each.on_change = lambda topic: None
        self.close_aside((session.group or session).close)

    def _note(self, topic: str) -> None:
        session = self.session
        with self._lock:
            urgent = not self._news or (topic == "status" and session is not None and not session.status.busy)
            self._news.add(topic)
        if urgent:
            self._woken.emit()

    @Slot()
    def _wake(self) -> None:
        if self.session is not None and self.session.status.state is not State.RUNNING:
            self._publish()
        elif self.session is not None and not self._timer.isActive():
            self._timer.start()

    @Slot()
    def _publish(self) -> None:
        with self._lock:
            news, self._news = self._news, set()
        if self.session is None:
            return
        before, self.status = self.status, self.session.status
        if before.state is State.OPENING:
            news = set() if self.status.state is State.OPENING else set(_TOPICS)
        if self.status is not before:
            self.status_changed.emit()
        for topic in _TOPICS:
            if topic in news:
                getattr(self, f"{topic}_changed").emit()
        if self.status is not before and not self.status.busy:
            self.stopped.emit()
