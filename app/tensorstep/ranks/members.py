"""The sessions that a job has besides a script's: one for its command, and one for each process that calls in."""

from __future__ import annotations

import contextlib
import threading
import time
from collections.abc import Iterable
from pathlib import Path
from typing import IO, Any

import psutil

from tensorstep.errors import TensorstepError
from tensorstep.session import crashes
from tensorstep.session.process import Process
from tensorstep.session.recorder import RUNNING
from tensorstep.session.session import Session
from tensorstep.session.state import Command, State
from tensorstep.watch.watchpoint import Watchpoint
from tensorstep.wire.channel import Channel, Disconnected
from tensorstep.wire.events import FindingKind, StopReason
from tensorstep.wire.launch import Capability, Launch, TargetInfo, grace_period

_POLL_SECONDS = 0.02
_SECONDS_TO_ANSWER = 2


class CommandSession(Session):
    """The process of a command, which the first `run` starts. It has output and an exit code, but no agent."""

    def __init__(self, launch: Launch, **options: Any) -> None:
        self._go = threading.Event()
        super().__init__(launch, **options)

    def can(self, command: Command) -> bool:
        return command is not Command.ASK and super().can(command)

    def run(self, steps: int | None = None, **limits: Any) -> None:
        super().run()
        self._go.set()

    def terminate(self, patient: bool = False) -> None:
        """The job ends the processes under it. This only kills what is left after the grace period."""
        self._interrupted, self._ending = self._interrupted or self.status.busy, True
        self._go.set()
        if self.process is not None:
            self.process.kill_after(grace_period())

    def _open(self, record: Path | None, output: IO[str] | None) -> None:
        launch = self.launch
        self._begin_recording(record)
        self.info = TargetInfo(
            format="command",
            grows=True,
            runs_user_code=True,
            capabilities=[Capability.FULL_SPEED, Capability.CONSOLE],
        )
        self._note(
            info=self.info.to_json(), progress={"step": 0, "begun": 0, "completed": 0, "current": None}
        )
        self._set(state=State.PAUSED, reason=StopReason.OPENED)
        self._go.wait()
        if self._ending:
            return
        # Into a pipe, Python would print only once it has some kilobytes.
        unbuffered = {} if output else {"PYTHONUNBUFFERED": "1"}
        try:
            variables = {**unbuffered, **launch.variables, **self._environment}
            process = Process(launch.command, variables, output, launch.folder)
        except TensorstepError as error:
            self._set(state=State.REFUSED, reason=StopReason.REFUSED, message=str(error))
            return
        self.process = process
        process.read_output(self.add_output)
        if self._ending:
            process.kill()
        code = process.wait()
        process.close(end_children=self._interrupted)
        if self._ending:
            self._set(state=State.TERMINATED, reason=StopReason.END)
        elif code:
            self._died(f"The command {crashes.ending_text(code)}")
        else:
            self._set(state=State.FINISHED, reason=StopReason.END)


class FollowedSession(Session):
    """A Python process under a job's command or script, which has imported a framework and called in."""

    def __init__(
        self,
        launch: Launch,
        channel: Channel,
        pid: int,
        folder: Path,
        watchpoints: Iterable[Watchpoint],
        temporary: bool,
    ) -> None:
        self.pid = pid
        self.released = self.signalled = self._expects_end = False
        self.os_process: psutil.Process | None = None
        with contextlib.suppress(psutil.Error):
            self.os_process = psutil.Process(pid)
        self._channel, self._crash_file = channel, folder / f"{pid}.crash"
        super().__init__(launch, watchpoints=watchpoints, temporary=temporary)

    @property
    def alive(self) -> bool:
        with contextlib.suppress(psutil.Error):
            process = self.os_process
            return process is not None and process.is_running() and process.status() != psutil.STATUS_ZOMBIE
        return False

    def can(self, command: Command) -> bool:
        return super().can(command) and not (self.released and command is not Command.RESTART)

    def release(self) -> None:
        """Let the process go on unobserved, or exit if it has ended."""
        self.released = True
        self._connection.send({"type": "detach"})
        self._connection.later(self._connection.end)

    def prepare_to_end(self) -> None:
        """Returns once the process would outlast a SIGTERM from its launcher."""
        self._expects_end = True
        with contextlib.suppress(TensorstepError):
            self._connection.request({"type": "prepare_to_end"}, _SECONDS_TO_ANSWER)

    def terminate(self, patient: bool = False) -> None:
        if not (self.released or self._ending):
            self._ending = True
            # A launcher has no op to wait for, and must be on its way out before it sees its ranks go.
            self._connection.send({"type": "end", **({} if self.info.trains else {"wait": 0})})
            if self.can(Command.ASK):
                self._set(state=State.TERMINATED, reason=StopReason.END)

    def await_exit(self, deadline: float) -> bool:
        """False if it had to be killed. One that was let go is not ours to end."""
        while not self.released and self.alive:
            if time.monotonic() > deadline and self.os_process is not None:
                with contextlib.suppress(psutil.Error):
                    self.os_process.kill()
                self._connection.end()
                return False
            time.sleep(_POLL_SECONDS)
        if not self.released:
            self._channel.stop_waiting()
        return True

    def _open(self, record: Path | None, output: IO[str] | None) -> None:
        self._connection.channel = self._channel
        self._begin_recording(record)
        with contextlib.suppress(Disconnected):
            self._converse(self._channel)
        if self._ending or self.released or self.status.state in (State.FINISHED, State.FAILED):
            return
        stack = crashes.take_stack(self._crash_file)
        if stack or (self.ended_by is not None and self.info.trains):  # which is told as a run cut short
            self._died("The process crashed", stack)
            return
        if self.status.begun > self.status.completed and not self._expects_end:
            text = f"Process {self.pid} was killed, or left without a word, in step {self.status.step}."
            self.add_finding(FindingKind.UNWATCHED, text)
        self._note(**{RUNNING: False})
        self._set(state=State.TERMINATED, reason=StopReason.END)
