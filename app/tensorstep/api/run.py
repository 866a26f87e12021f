"""A target in a process of its own, under a program's control."""

from __future__ import annotations

import os
import sys
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from tensorstep.api.results import Results
from tensorstep.errors import TensorstepError
from tensorstep.ranks.group import Group
from tensorstep.session.breakpoints import checked_condition, line_named
from tensorstep.session.interpreter import with_script_options
from tensorstep.session.recheck import recheck
from tensorstep.session.session import Session
from tensorstep.session.state import State
from tensorstep.session.stored_steps import lies_ahead, read_step
from tensorstep.watch.watchpoint import Watchpoint
from tensorstep.wire.events import StopReason
from tensorstep.wire.launch import DEFAULT_BUDGET, MAX_STEPS, Launch, RunRequest

if TYPE_CHECKING:
    from tensorstep.ranks.job import Job


class Run(Results):
    """An open target, paused before its first step, or a recording. Close it, or use it in a `with`."""

    def __init__(
        self,
        target: str | os.PathLike[str],
        *,
        inputs: str | os.PathLike[str] | None = None,
        dims: Mapping[str, int] | None = None,
        threads: int | None = None,
        budget: int = DEFAULT_BUDGET,
        python: str | os.PathLike[str] | None = None,
        arguments: Sequence[str | os.PathLike[str]] = (),
        provider: str | None = None,
    ) -> None:
        if isinstance(arguments, str):
            raise TensorstepError(
                f"A script's arguments are a list, such as {arguments.split()!r}, not one string."
            )
        launch = Launch(
            os.fspath(target),
            os.fspath(inputs) if inputs else None,
            dict(dims or {}),
            threads,
            budget=budget,
            provider=provider,
        )
        launch = with_script_options(
            launch, None if python is None else os.fspath(python), map(str, arguments)
        )
        self._job: Job | None = None
        if launch.is_users_code:
            from tensorstep.ranks import job  # it needs psutil, which `watch` does without

            self._job = job.Job(launch, output=sys.__stdout__)
        self._main = self._job.main if self._job else Session(launch, output=sys.__stdout__)
        self._group = self._job or Group([self._main])
        try:
            if self._main.wait().state is State.DIED:
                raise TensorstepError(self._main.status.message)
            self._breakpoints: dict[tuple[str, int], str] = {}
            if self._job is not None:
                self._job.set_breakpoints([])
        except BaseException:
            self.close()
            raise

    @property
    def _sessions(self) -> Group:
        return self._group

    def __enter__(self) -> Run:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._group.close()

    def watch(self, watchpoint: str) -> int:
        """Add a watchpoint, written as for `--watch`. Returns its number."""
        parsed = Watchpoint.parse(watchpoint)
        for each in {*self._sessions} - {self._main}:
            each.watch(parsed)
        return self._main.watch(parsed).id

    def run(self, steps: int | None = None, *, keep_going: bool = False) -> None:
        """Run this many more steps, or as many as `check` would. A finding stops it, unless `keep_going`."""
        if steps is not None and not (isinstance(steps, int) and 1 <= steps <= MAX_STEPS):
            raise TensorstepError(f"The number of steps must be from 1 to {MAX_STEPS:,}, not {steps!r}.")
        if self._job is None:
            self._main.run(steps or self._main.info.default_steps, keep_going=keep_going)
            self._main.wait()
        else:
            from tensorstep.ranks.unattended import run_unattended

            run_unattended(self._job, RunRequest(steps, keep_going=keep_going))

    def break_at(self, where: str, condition: str | None = None) -> None:
        """`run` then pauses before this line runs, as in `break_at("train.py:17", "loss > 10")`."""
        if self._job is None:
            raise TensorstepError("Only a script that is running has lines to break at.")
        launch = self._main.launch
        file, line = line_named(
            where, [launch.folder or "", os.path.dirname(launch.target)], self._main.program
        )
        self._breakpoints[file, line] = checked_condition(condition or "")
        self._job.set_breakpoints([[*place, text] for place, text in self._breakpoints.items()])

    def evaluate(self, source: str) -> str:
        """Run an expression or a statement in the paused frame. Returns what a console would show."""
        paused = next(
            (each for each in self._sessions if each.status.reason is StopReason.LINE), self._session
        )
        answer = paused.ask_console("evaluate", source=source)
        if answer["error"]:
            raise TensorstepError(answer["error"].splitlines()[-1])
        return "\n".join(filter(None, (answer["text"], answer["tensor"] and answer["tensor"]["text"])))

    def jump(self, step: int) -> None:
        """Read this step of a dump and none before it. The run goes on from the latest that was read."""
        session = self._session
        if not session.info.stored_steps or session.status.state is State.RECORDED:
            raise TensorstepError("Only a dump can jump to a step.")
        if not isinstance(step, int):
            raise TensorstepError(f"A step is a whole number, not {step!r}.")
        if missing := session.info.lacks_step(step):
            raise TensorstepError(missing)
        if lies_ahead(session, step):
            session.run(to_step=step)
            session.wait()
        else:
            read_step(session, step)

    def recheck(self) -> None:
        """Replace the hits with those that today's watchpoints have in the recorded history."""
        for each in self._sessions:
            recheck(each)
