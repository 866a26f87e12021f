"""The session as the GUI thread sees it: its events become signals, and its slow calls go to workers."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable
from functools import partial

from PySide6.QtCore import QObject, Qt, QTimer, Signal, Slot

from tensorstep.ranks.group import Group
from tensorstep.ranks.opening import open_group
from tensorstep.session.session import Session
from tensorstep.session.state import Command, State, Status
from tensorstep.ui.worker import Result, Worker
from tensorstep.watch.watchpoint import Watchpoint
from tensorstep.wire.launch import Capability, Launch, RunRequest

_REFRESH_MS = 80
_TOPICS = ("nodes", "watchpoints", "rows", "hits", "findings", "output")


class SessionModel(QObject):
    """Holds the open session for the panels, and turns its changes into Qt signals.

    It lives on the GUI thread. Panels ask the session through `read` and `pull`, which run on worker threads.
    """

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
    rank_stopped = Signal(object)
    """A session of the group that is not the shown one has paused or ended."""
    ranks_changed = Signal()
    """The group has gained or lost a rank, numbered them anew, or ended."""
    shutting_down = Signal()
    _group_changed = Signal()
    _woken = Signal()

    def __init__(self, parent: QObject | None = None) -> None:
        super().__init__(parent)
        self.session: Session | None = None
        self.group = Group(())
        """The shown session and the other ranks of its job."""
        self.status = Status()
        self.recording_worker = Worker("recording", self)
        """For the recording and the graph, which always answer soon."""
        self.target_worker = Worker("target", self)
        """For whatever asks the target, which may be busy or stuck."""
        self.file_worker = Worker("files", self)
        """For files."""
        self._listeners: dict[Session, Callable[[str], None]] = {}
        self._closing: list[threading.Thread] = []
        self._changed_topics: set[str] = set()
        self._lock = threading.Lock()
        self._timer = QTimer(self, singleShot=True, interval=_REFRESH_MS)
        self._timer.timeout.connect(self._publish)
        self._group_changed.connect(self._follow_group, Qt.ConnectionType.QueuedConnection)
        self._tell_of_group = self._group_changed.emit
        self._woken.connect(self._wake, Qt.ConnectionType.QueuedConnection)
        self.file_worker.failed.connect(self.problem)
        for worker in (self.recording_worker, self.target_worker):
            worker.failed.connect(self.message)

    @property
    def ready(self) -> bool:
        """Whether there is a recording to read, and a graph, the promise of one, or a data pipeline."""
        return (
            self.session is not None
            and self.status.state is not State.OPENING
            and bool(self.session.program.nodes or self.session.info.grows or self.session.info.pipeline)
        )

    def can(self, command: Command) -> bool:
        if self.group.goes_on and command is Command.TERMINATE:
            return True
        if command is Command.PAUSE and self.between_processes:
            return True
        return self.session is not None and self.session.can(command)

    @property
    def between_processes(self) -> bool:
        """Every rank so far has finished, but the command that started them has not."""
        return self.group.goes_on and all(each.status.state is State.FINISHED for each in self.group)

    @property
    def launch(self) -> Launch | None:
        """What would start all of the run again."""
        return None if self.session is None else self.group.launch or self.session.launch

    @property
    def wants_full_speed(self) -> bool:
        launch = self.launch
        if launch is None or self.session is None or 0 < launch.from_step <= self.status.completed:
            return False
        by_default = self.offers(Capability.FULL_SPEED_BY_DEFAULT) and not any(
            each.enabled for each in self.session.watchpoints
        )
        return launch.guard or (by_default and not launch.trace)

    def toggle_full_speed(self) -> None:
        self.group.set_full_speed(not self.wants_full_speed)

    def offers(self, capability: Capability) -> bool:
        return self.session is not None and self.session.info.can(capability)

    def is_traced(self, step: int) -> bool:
        return self.session is None or self.session.info.is_traced(step)

    def open(self, launch: Launch, watchpoints: Iterable[Watchpoint] = ()) -> None:
        self.adopt_group(open_group(launch, watchpoints))

    def adopt(self, session: Session | None) -> None:
        """Show this session from now on, and close the one before."""
        self.adopt_group(Group([session] if session else ()))

    def adopt_group(self, group: Group) -> None:
        self._release()
        group.listeners.append(self._tell_of_group)
        self._listen_to(group)
        self._show(next(iter(group), None))

    def open_other_ranks(self) -> None:
        """Those of the shown session's target, such as a folder of recordings."""
        if self.session is not None:
            self._listen_to(Group.around(self.session))

    def show_rank(self, session: Session) -> None:
        """Another of the same job. The one before stays open."""
        if self.session is not None and session is not self.session and session in self.group:
            self.group.hand_over(self.session, session)
            self._show(session)
            self.refresh()

    def run(self, request: RunRequest) -> None:
        if self.session is not None:
            self.group.run(self.session, request)
            self.refresh()

    def close_in_background(self, close: Callable[[], object]) -> None:
        """On a thread of its own, which `shutdown` waits for."""
        self._closing = [thread for thread in self._closing if thread.is_alive()]
        self._closing.append(threading.Thread(target=close, name="tensorstep-closing"))
        self._closing[-1].start()

    def restart(self) -> None:
        if self.session is not None and self.launch is not None:
            self.open(self.launch, self.session.watchpoints)

    def read(self, tag: str, work: Callable[[Session], Result], done: Callable[[Result], object]) -> None:
        """Ask the recording off the GUI thread. Answers about an earlier session are dropped."""
        self._submit(
            self.recording_worker, tag, work, done, None, keep_stale=self.status.state is State.RUNNING
        )

    def pull(
        self,
        tag: str,
        work: Callable[[Session], Result],
        done: Callable[[Result], object],
        failed: Callable[[str], object] | None = None,
    ) -> None:
        """Like `read`, for work that may wait for the target."""
        self._submit(self.target_worker, tag, work, done, failed, keep_stale=False)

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
        for worker in (self.recording_worker, self.target_worker, self.file_worker):
            worker.close()

    def _submit(
        self,
        worker: Worker,
        tag: str,
        work: Callable[[Session], Result],
        done: Callable[[Result], object],
        failed: Callable[[str], object] | None,
        keep_stale: bool,
    ) -> None:
        session = self.session
        if session is not None and self.ready:
            worker.submit(
                tag,
                partial(work, session),
                lambda result: session is self.session and done(result),
                lambda message: session is self.session and (failed or self.message.emit)(message),
                keep_stale=keep_stale,
            )

    def _show(self, session: Session | None) -> None:
        self.session, self.status = session, Status()
        self.session_changed.emit()
        self.status_changed.emit()
        if session is not None:
            for topic in _TOPICS:
                self._note(session, topic)

    def _listen_to(self, group: Group) -> None:
        self.group = group
        for session in group:
            if session not in self._listeners:
                self._listeners[session] = partial(self._note, session)
                session.listeners.append(self._listeners[session])

    @Slot()
    def _follow_group(self) -> None:
        if self.session is not None:
            self._listen_to(self.group)
            if self.session not in self.group:
                self.show_rank(next(iter(self.group)))
            self.ranks_changed.emit()
            # One may have stopped before we listened to it.
            for session in self.group:
                self._note(session, "status")

    def _release(self) -> None:
        self.group.listeners.clear()
        while self._listeners:
            session, listener = self._listeners.popitem()
            session.listeners.remove(listener)
        if self.group:
            self.close_in_background(self.group.close)
        self.group = Group(())

    def _note(self, session: Session, topic: str) -> None:
        stopped = topic == "status" and not session.status.busy
        if session is not self.session:
            if stopped:
                self.rank_stopped.emit(session)
            return
        with self._lock:
            urgent = not self._changed_topics or stopped
            self._changed_topics.add(topic)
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
            changed, self._changed_topics = self._changed_topics, set()
        if self.session is None:
            return
        before, self.status = self.status, self.session.status
        if before.state is State.OPENING:
            changed = set() if self.status.state is State.OPENING else set(_TOPICS)
        if self.status is not before:
            self.status_changed.emit()
        for topic in _TOPICS:
            if topic in changed:
                getattr(self, f"{topic}_changed").emit()
        if self.status is not before and not self.status.busy:
            self.stopped.emit()
