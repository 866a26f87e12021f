"""Compare any two targets that can be compared."""

from __future__ import annotations

import math
import os
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import IO

import msgspec

from tensorstep.analysis.compare.export.check import ExportCheck
from tensorstep.analysis.compare.models import LEVELS, compare_models
from tensorstep.analysis.compare.result import Compared
from tensorstep.analysis.compare.runs.compare import compare_runs, run_to_end
from tensorstep.analysis.jobs import Progress, quiet
from tensorstep.analysis.task import Task
from tensorstep.errors import TargetFailed, TensorstepError
from tensorstep.recording.schema import SUFFIX, is_recording
from tensorstep.session import report
from tensorstep.session.session import Session
from tensorstep.session.state import State
from tensorstep.wire.exports import Export
from tensorstep.wire.launch import Capability, Launch, is_demo, is_script


@dataclass(frozen=True)
class Request:
    a: Launch
    b: str | None = None
    """None stands for the files that a script exports, or for a model under the runtime's optimisations at `level`."""
    level: str = "all"
    rtol: float | None = None
    atol: float | None = None
    steps: int | None = None
    """How far to compare two runs, if not to their end."""

    @property
    def is_export(self) -> bool:
        return self.b is None and is_script(self.a.target)


class Comparer(Task):
    """One comparison. Its values can be asked for until this is closed.

    `run` blocks, so the window calls it on a worker thread.
    """

    def __init__(self, request: Request, output: IO[str] | None = None) -> None:
        """`output` gets what scripts print."""
        super().__init__()
        self.request, self._output = request, output

    def run(self, progress: Progress = quiet) -> Compared:
        request = self.request
        for flag, limit in (("rtol", request.rtol), ("atol", request.atol)):
            if limit is not None and not 0 <= limit < math.inf:
                raise TensorstepError(f"{flag} must be a number from 0 up, not {limit}.")
        if request.level not in LEVELS:
            raise TensorstepError(
                f"The level of optimisation is one of {', '.join(LEVELS)}, not '{request.level}'."
            )
        if request.b is not None and not (is_demo(request.b) or os.path.exists(request.b)):
            raise TensorstepError(f"{request.b} does not exist.")

        def unless_cancelled(share: float, doing: str) -> None:
            self.check_cancelled()
            progress(share, doing)

        self._folder = self.scratch()
        if request.is_export:
            return self._exports(unless_cancelled)
        a = self._open(request.a)
        if a.info.can(Capability.COMPARE_MODELS):
            return self._models(a, progress)
        if request.b is None:
            raise TensorstepError(
                f"Name a second run to compare {request.a.target} with: only a model or an export script can do without."
            )
        b = self._open(replace(request.a, target=request.b))
        if b.info.can(Capability.COMPARE_MODELS):
            raise _mixed(request.b, request.a.target)
        return self._runs(a, b, unless_cancelled)

    def _exports(self, progress: Progress) -> Compared:
        """The answer is about the first that is wrong. The script always runs to its end."""
        request = self.request
        results: list[Compared] = []
        script = self.open(replace(request.a, exports=True), output=self._output)
        while True:
            progress(0.0, f"Running {request.a.name}")
            script.run()
            if script.wait().state is not State.PAUSED:
                break
            with self.noticing_death(script):
                answer = script.call("describe_export", folder=str(self._folder / str(len(results))))
                export = msgspec.convert(answer, Export)
                file = self.open(Launch(export.path, threads=request.a.threads, provider=request.a.provider))
                with self.noticing_death(file):
                    results.append(
                        ExportCheck(export, script, file, self._folder, request.rtol, request.atol).run(
                            progress
                        )
                    )
        self.check_cancelled()
        failures = report.errors(script)
        if not results:
            if failures:
                raise TargetFailed(failures[0].explanation)
            raise TensorstepError(
                f"{request.a.name} did not call torch.onnx.export: to compare two runs, name the second."
            )
        shown = min(results, key=lambda each: (each.found.cause is None, each.complete))
        shown.found.notes += [
            f"Another export: {each.found.verdict}" for each in results if each is not shown
        ]
        if failures:
            shown.error = report.error_json(script, failures[0])
            shown.found.notes.append(failures[0].explanation)
        return shown

    def _models(self, a: Session, progress: Progress) -> Compared:
        request, b = self.request, self.request.b
        if b is not None and (is_demo(b) or is_script(b) or os.path.isdir(b) or is_recording(Path(b))):
            raise _mixed(request.a.target, b)
        with self.noticing_death(a):
            return compare_models(a, b, self._folder, request.level, request.rtol, request.atol, progress)

    def _runs(self, a: Session, b: Session, progress: Progress) -> Compared:
        request, ours, theirs = self.request, {*a.ranks, a.rank}, {*b.ranks, b.rank}
        if a.ranks or b.ranks:
            ranks = [(self._rank(a, rank), self._rank(b, rank)) for rank in sorted(ours & theirs)]
        else:
            ranks, theirs = [(a, b)], ours
        if not ranks:
            raise TensorstepError(f"{request.a.target} and {request.b} have no rank in common.")
        for session in chain(*ranks):
            run_to_end(session, request.steps, progress)
            session.terminate()  # the next may need its memory
        progress(0.0, "Pairing the ops")
        compared = compare_runs(ranks, request.rtol, request.atol, request.steps, progress)
        for side, only in (("A", ours - theirs), ("B", theirs - ours)):
            if only:
                listed = ", ".join(map(str, sorted(only)))
                compared.found.notes.append(f"Left out, as only {side} has them: the ranks {listed:.200}.")
        return compared

    def _rank(self, session: Session, rank: int) -> Session:
        return session if rank == session.rank else self._open(replace(session.launch, rank=rank))

    def _open(self, launch: Launch) -> Session:
        record = self._folder / f"{len(self._sessions)}{SUFFIX}"
        return self.open(replace(launch, full_stats=True, keep_recent=True), record, self._output)


def _mixed(model: str, run: str) -> TensorstepError:
    return TensorstepError(
        f"{model} is a model and {run} is not: compare two models, or two runs (`check --record` makes one of a model)."
    )
