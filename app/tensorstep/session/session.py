"""One debugging session. The window, the command line and the Python API all drive this."""

from __future__ import annotations

import contextlib
import os
import secrets
import tempfile
import threading
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import IO, Any

from tensorstep import __version__
from tensorstep.errors import TensorstepError
from tensorstep.graph.model import Program
from tensorstep.recording.rank_files import choose_rank, rank_targets
from tensorstep.recording.recording import Recording
from tensorstep.recording.schema import is_recording, refuse_to_replace_foreign
from tensorstep.session import crashes
from tensorstep.session.connection import Connection
from tensorstep.session.process import Process
from tensorstep.session.recorder import PROGRESS, RUNNING, Recorder
from tensorstep.session.reopening import read_run
from tensorstep.session.state import ALLOWED, Command, State, Status
from tensorstep.session.target_process import target_process
from tensorstep.session.temporary import scratch_path
from tensorstep.session.tensor_reader import TensorReader
from tensorstep.session.watchlist import Watchlist
from tensorstep.system import log
from tensorstep.watch import views
from tensorstep.watch.watchpoint import Watchpoint
from tensorstep.wire.channel import Channel, Disconnected, Message
from tensorstep.wire.events import Finding, FindingKind, Hit, Place, StopReason
from tensorstep.wire.launch import Capability, Launch, RunRequest, TargetInfo, grace_period, is_demo

_SECONDS_FOR_RECENT_VALUES = 20
_SECONDS_TO_DIE = 2


class Session:
    """One target: it starts it, sends it commands, and records what comes back on a thread of its own.

    Any thread may call it, and only `wait`, `call`, `view`, `value`, `save` and `close` block. Its `listeners` are
    told, on any thread, what has changed: status, nodes, rows, hits, findings, watchpoints or output.
    """

    attached = False
    """The user started the job, so it outlives this session."""

    def __init__(
        self,
        launch: Launch,
        record: Path | None = None,
        output: IO[str] | None = None,
        watchpoints: Iterable[Watchpoint] = (),
        temporary: bool = False,
        environment: Mapping[str, str] | None = None,
    ) -> None:
        """A `temporary` session records to a file that goes when it is closed. A script's children get `environment`."""
        self.launch = launch
        self._temporary, self._environment = temporary, dict(environment or {})
        self.ranks: list[int] = []
        """Of a target that has several. This session is about one of them."""
        self.rank_was_named = launch.rank is not None
        self.filter_finding: Callable[[Finding], Finding] = lambda finding: finding
        self.info = TargetInfo()
        self.status = Status()
        self.listeners: list[Callable[[str], object]] = []
        self.watchpoints = Watchlist(self._watchpoints_changed)
        self.watchpoints.restore(watchpoints)
        self.hits_outdated = False
        """Some steps were judged by other watchpoints than the present ones."""
        self.had_hits = True
        """When the watchpoints last changed."""
        self._has_hits = False
        self.unsaved_findings = False
        self.process: Process | None = None
        self._recording: Recording | None = None
        reader = TensorReader(lambda place: self.recording.value(place), self._ask_for_view)
        self.view, self.value = reader.view, reader.value
        self._changed = threading.Condition()
        self.ended_by: int | None = None
        """The signal that was passed on to end the target."""
        self.cut_short = False
        """The recording that was opened stops in the middle of its run."""
        self._ending = self._has_run = self._interrupted = False
        self._record_later: Path | None = None
        self._connection = Connection()
        self._thread = threading.Thread(
            target=self._work, args=(record, output), name="tensorstep-session", daemon=True
        )
        self._thread.start()

    def __enter__(self) -> Session:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def recording(self) -> Recording:
        if self._recording is None:
            raise TensorstepError(self.status.message or "The target is not open yet.")
        return self._recording

    @property
    def rank(self) -> int:
        return self.launch.rank or 0

    @property
    def program(self) -> Program:
        return Program() if self._recording is None else self._recording.program

    @property
    def _unwinds(self) -> bool:
        return self.info.runs_user_code and self._has_run and not self.attached

    def can(self, command: Command) -> bool:
        return command in ALLOWED[self.status.state] and not (command is Command.RUN and self.info.cannot_run)

    def wait(self, timeout: float | None = None) -> Status:
        """Until the target has opened, paused or ended. Input that it refused is raised."""
        with self._changed:
            self._changed.wait_for(lambda: not self.status.busy, timeout)
        if self.status.reason is StopReason.REFUSED:
            raise TensorstepError(self.status.message)
        return self.status

    def run(self, steps: int | None = None, **limits: Any) -> None:
        """The arguments are those of a `RunRequest`."""
        with self._changed:
            if not self.can(Command.RUN):
                raise TensorstepError(
                    self.info.cannot_run or f"A run that is {self.status.state.value} cannot go on."
                )
            self._has_run = True
            self._set(state=State.RUNNING, reason=StopReason.NONE, focus=None, message="")
            self._connection.send({"type": "run", **RunRequest(steps, **limits).to_json()})

    def pause(self) -> None:
        self._connection.send({"type": "pause"})

    def terminate(self, patient: bool = False) -> None:
        """End the target. What was recorded stays.

        The user's code is unwound, and killed only after the grace period, or never if `patient`.
        """
        with self._changed:
            if not self._ending:
                self._interrupted = self.status.busy or self.status.state is State.PAUSED
            self._ending = True
        if self._unwinds:
            self._connection.send({"type": "end"})
            if self.process is not None and not patient:
                self.process.kill_after(grace_period())
            if self.can(Command.ASK):
                self._set(state=State.TERMINATED, reason=StopReason.END)
            return
        if self.process is not None:
            self.process.kill()
        self._connection.end()

    def send_signal(self, number: int, to_group: bool = False) -> None:
        """Pass on one that asks the script to end. It is killed if it has not done so after the grace period."""
        self.ended_by = number
        if self.process is not None:
            self.process.send_signal(number, to_group)
            self.process.kill_after(grace_period())

    def join(self) -> None:
        """Until the target's process has ended, after `terminate`."""
        self._thread.join()

    def close(self) -> None:
        self.terminate()
        self.join()
        self._connection.close()
        if self._recording is not None:
            self._recording.close()
            if (
                self._temporary
                and self._recording.path is not None
                and self.status.state is not State.RECORDED
            ):
                with contextlib.suppress(OSError):
                    self._recording.path.unlink()

    def watch(self, watchpoint: Watchpoint) -> Watchpoint:
        return self.watchpoints.add(watchpoint)

    def set_budget(self, budget: int) -> None:
        """How many bytes of tensor values to keep."""
        if self.can(Command.ASK):
            self.launch = replace(self.launch, budget=budget)
            self._connection.send({"type": "budget", "budget": budget})
            self._connection.later(lambda: self._trim_values(budget))

    def set_full_speed(self, on: bool) -> None:
        """Guard the steps after the present one, or trace them."""
        self.launch = replace(self.launch, guard=on, trace=not on, from_step=0)
        self._connection.send({"type": "speed", "guard": on})

    def set_breakpoints(self, breakpoints: list[list[Any]]) -> None:
        """Each is a file, a line and a condition. Even with none, this switches on the console and `breakpoint()`."""
        self.launch = replace(self.launch, breakpoints=breakpoints)
        self._connection.send({"type": "breakpoints", "breakpoints": breakpoints})

    def ask_console(self, request: str, **arguments: Any) -> dict[str, Any]:
        if not (self.can(Command.ASK) and self.info.can(Capability.CONSOLE)):
            raise TensorstepError(
                "Only a script that is paused can evaluate code. A recording never runs any."
            )
        if self.status.busy or not self._has_run:
            raise TensorstepError(
                "The script is running: pause it first." if self._has_run else "The script has not begun yet."
            )
        return self.call(Capability.CONSOLE, request=request, **arguments)

    def interrupt_console(self) -> None:
        self._connection.send({"type": "interrupt"})

    def set_rank(self, **changes: Any) -> None:
        """`rank`, `ranks`, `job` and `independent`, which a job learns only as its processes run."""
        if (launch := replace(self.launch, **changes)) != self.launch:
            self.launch = launch
            self._note_launch()

    def set_inputs(self, **choices: Any) -> None:
        """A model's `inputs`, `dims`, `provider` and `threads`, from the next step on."""
        self.call("set_inputs", **choices)
        self.launch = replace(self.launch, **choices)

    def replace_hits(self, hits: Iterable[Hit], judged_by: list[Watchpoint]) -> None:
        self.recording.replace_hits(hits, {each.id: each for each in judged_by})
        self.hits_outdated, self._has_hits = list(self.watchpoints) != judged_by, True
        self._notify("hits")

    def keep_recent_values(self) -> None:
        """Fill what hits and origins leave of the budget with the target's latest values."""
        if self.can(Command.ASK):
            # A target that is stuck or dies must not keep the rest from being saved.
            try:
                self._trim_values(self.launch.budget, below_priority=1)
                self._connection.call("send_recent", {}, _SECONDS_FOR_RECENT_VALUES)
            except TensorstepError as error:
                self.add_finding(
                    FindingKind.NOTICE, f"The latest tensor values were only partly saved. {error}"
                )

    def add_finding(self, kind: FindingKind, text: str, **more: Any) -> None:
        """One that the target cannot know of."""
        with contextlib.suppress(TensorstepError):  # a full disk has its own message
            self._recorder.store_finding(Finding(kind, self.status.step, text, **more))
            self._notify("findings")
        if kind is FindingKind.ERROR and self.status.state is State.FINISHED:
            self._set(state=State.FAILED, reason=StopReason.ERROR, message=text)
        elif not self.status.busy:
            self._set()

    def add_output(self, data: bytes) -> None:
        with contextlib.suppress(TensorstepError):  # the target must not block on a full pipe
            self._recorder.store_output(data)
            self._notify("output")

    def save(self, path: Path) -> None:
        self.keep_recent_values()
        self._note(
            watchpoints=[each.to_json() for each in self.watchpoints], hits_outdated=self.hits_outdated
        )
        self.recording.save_as(path)
        self.unsaved_findings = False

    def call(self, name: str, /, **arguments: Any) -> dict[str, Any]:
        """Ask the target for one of its services."""
        return self._connection.call(name, arguments)[0]

    def _ask_for_view(self, **arguments: Any) -> views.Answer:
        if not self.can(Command.ASK):
            raise TensorstepError("This value was not kept.")
        return self._connection.call("view", arguments)

    def _trim_values(self, budget: int, below_priority: int = 0) -> None:
        with self.recording.writing():
            self.recording.trim_values(budget, below_priority)

    def _watchpoints_changed(self) -> None:
        self.hits_outdated = self.status.begun > 0
        self.had_hits = self._has_hits or self.status.state is State.RECORDED
        self._send_watchpoints()
        self._notify("watchpoints")

    def _send_watchpoints(self) -> None:
        with self._changed:
            listed = [each.to_json() for each in self.watchpoints]
            if self.status.state is not State.OPENING:
                self._connection.send({"type": "watch", "watchpoints": listed})
                self._connection.later(lambda: self._note(watchpoints=listed))

    def _notify(self, topic: str) -> None:
        for listener in tuple(self.listeners):
            listener(topic)

    def _note(self, **meta: Any) -> None:
        with self.recording.writing():
            for key, value in meta.items():
                self.recording.set_meta(key, value)

    def _set(self, **changes: Any) -> None:
        with self._changed:
            was_opening = self.status.state is State.OPENING
            self.status = replace(self.status, **changes)
            if was_opening and self.status.state is State.PAUSED:
                self._send_watchpoints()
            self._changed.notify_all()
        self._notify("status")

    def _work(self, record: Path | None, output: IO[str] | None) -> None:
        try:
            self._open(record, output)
        except TensorstepError as error:
            if self.status.state is State.OPENING:
                self._set(state=State.REFUSED, reason=StopReason.REFUSED, message=str(error))
            else:
                self._set(state=State.DIED, reason=StopReason.ERROR, message=f"The run was stopped. {error}")
        finally:
            self._connection.end()
            if self._ending and self._has_run:
                with contextlib.suppress(TensorstepError):
                    self._note(**{RUNNING: False})
            if self.status.busy or self.can(Command.ASK):
                self._set(state=State.TERMINATED, reason=StopReason.END)

    def _open(self, record: Path | None, output: IO[str] | None) -> None:
        target = self.launch.target
        if not is_demo(target) and not os.path.exists(target):
            raise TensorstepError(f"{target} does not exist.")
        if targets := rank_targets(target):
            self.launch = replace(self.launch, rank=choose_rank(self.launch, targets), ranks=len(targets))
            self.ranks, target = list(targets), targets[self.rank]
        if is_recording(Path(target)):
            self._reopen(Path(target))
        else:
            self._debug(record, output)

    def _reopen(self, path: Path) -> None:
        self._recording = recording = Recording.open(path)
        self.launch, self.info, status, watchpoints = read_run(recording, path, self.launch)
        given = list(self.watchpoints)
        self.watchpoints.remove(*(each.id for each in given))
        self.watchpoints.restore(watchpoints)
        self.hits_outdated = recording.meta("hits_outdated", False)
        self.cut_short = recording.meta(RUNNING) is True
        self._set(**vars(status))
        for watchpoint in given:
            self.watch(watchpoint)

    def _begin_recording(self, record: Path | None) -> None:
        if record is not None and record.exists():
            # An earlier recording gives way only to a run that has really begun.
            refuse_to_replace_foreign(record)
            record, self._record_later = None, record
        if self._temporary:
            with contextlib.suppress(TensorstepError):  # a read-only home folder leaves memory to record in
                self._recording = Recording.create(scratch_path(self.launch))
        self._recording = self._recording or Recording.create(record)
        self._recorder = Recorder(self._recording)
        self._note(written_by=__version__, started=time.time())
        self._note_launch()

    def _note_launch(self) -> None:
        self._note(launch=replace(self.launch, variables={}).to_json())

    def _debug(self, record: Path | None, output: IO[str] | None) -> None:
        if self.launch.rank and not (self.launch.job or self.ranks):
            raise TensorstepError(f"{self.launch.target} has no ranks, so it has no rank {self.rank}.")
        self._begin_recording(record)
        self.process = process = target_process(self.launch.python, output, self.launch.folder)
        process.read_output(self.add_output)
        crash_file = Path(tempfile.gettempdir(), f"tensorstep-{secrets.token_hex(8)}.crash")
        reaper = threading.Thread(target=self._reap, args=(process,), name="tensorstep-reaper", daemon=True)
        reaper.start()
        lost = False
        try:
            if not self._ending:
                self._connection.channel = process.accept()
                self._converse(
                    self._connection.channel, crash_file=str(crash_file), environment=self._environment
                )
        except Disconnected:
            lost = not self._ending
        finally:
            self._connection.end()  # which a script takes as the order to end
            if not (self._ending and self._unwinds):
                process.kill_after(grace_period() if self._unwinds else _SECONDS_TO_DIE * lost)
            reaper.join()
            process.close(end_children=self._interrupted and self._unwinds)
            stack = crashes.take_stack(crash_file)
        if lost:
            self._died(f"The target process {crashes.ending_text(process.wait())}", stack)
        elif process.overdue and self._unwinds:
            text = f"The script had not ended after {grace_period():g} seconds, so it was killed."
            self.add_finding(FindingKind.NOTICE, text)

    def _reap(self, process: Process) -> None:
        if process.wait() < 0 and self.ended_by is None:
            process.kill()  # its workers would wait for ever
        if self._connection.channel is not None:  # a child that was forked in C may hold it open
            self._connection.channel.stop_waiting()

    def _died(self, sentence: str, stack: str = "") -> None:
        said = "".join(text for _, text in self.recording.output()[-20:])[-4000:]
        death = self._filtered(crashes.death(sentence, self.status.step, stack, said))
        self._recorder.store_finding(death)
        self._note(**{RUNNING: False})
        self.unsaved_findings = self.status.begun > 0
        self._notify("findings")
        state = State.DIED if death.kind is FindingKind.ERROR else State.TERMINATED
        self._set(state=state, reason=StopReason.ERROR, message=death.explanation)

    def _filtered(self, finding: Finding) -> Finding:
        if finding.kind is FindingKind.ERROR and self.ended_by is not None:
            text = f"The run was cut short by {crashes.signal_name(self.ended_by)} in step {finding.step}."
            return Finding(FindingKind.UNWATCHED, finding.step, text)
        return self.filter_finding(finding)

    def _converse(self, channel: Channel, **extras: Any) -> None:
        channel.send({"type": "open", **replace(self.launch, variables={}).to_json(), **extras})
        while True:
            message, payload = channel.receive()
            kind = message.pop("type")
            if kind == "batch":
                self._take_batch(message, payload)
            elif kind == "nodes":
                self._recorder.store_nodes(message)
                self._notify("nodes")
            elif kind == "value":
                self._recorder.store_value(message, payload, self.launch.budget)
            elif kind == "reply":
                self._connection.resolve(message, payload)
            elif kind == "log":
                log.write_target_error(message["text"])
            elif kind == "refused":
                raise TensorstepError(message["message"])

    def _take_batch(self, batch: Message, rows: bytes) -> None:
        if self._record_later is not None and batch["begun"]:
            path, self._record_later = self._record_later, None
            self.recording.move_to(path)
        topics, findings, info = self._recorder.store_batch(
            batch, rows, self.watchpoints.ever, self._filtered
        )
        self.info = info or self.info
        self._has_hits |= bool(batch["hits"])
        if batch["hits"] or any(each.kind.is_fault for each in findings):
            self.unsaved_findings = True
        for topic in topics:
            self._notify(topic)
        if batch.get("skipped") or self._ending:
            return
        changes = {key: batch[key] for key in (*PROGRESS, "occurrence")}
        if "state" in batch:
            failures = [each for each in findings if each.kind in (FindingKind.ERROR, FindingKind.REFUSED)]
            if not failures and batch["state"] == State.FAILED.value:
                failures = findings[-1:]
            changes.update(
                state=State(batch["state"]),
                reason=StopReason(batch["reason"]),
                focus=Place(*batch["focus"]) if batch["focus"] else None,
                message=" ".join(each.explanation for each in failures),
            )
        self._set(**changes)
