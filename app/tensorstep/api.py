"""The public Python API. All that is not named in `__all__` is private. See docs/python-api.md."""

from __future__ import annotations

import os
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from tensorstep.analysis.fusion.cost_model import Predictor
from tensorstep.analysis.fusion.features import GroupFeatures
from tensorstep.analysis.fusion.planner import DEFAULT_BEAM, Planner
from tensorstep.errors import TensorstepError
from tensorstep.graph.search import find_tensor
from tensorstep.queries.node_tensors import recorded_place
from tensorstep.session import report
from tensorstep.session.interpreter import with_script_options
from tensorstep.session.recheck import recheck
from tensorstep.session.session import Session
from tensorstep.session.state import State
from tensorstep.session.stored_steps import lies_ahead, read_step
from tensorstep.watch.watchpoint import Watchpoint
from tensorstep.wire import events
from tensorstep.wire.events import FindingKind
from tensorstep.wire.launch import DEFAULT_BUDGET, MAX_STEPS, Launch, Record

__all__ = [
    "Failure",
    "FusionGroup",
    "GroupFeatures",
    "Hit",
    "Origin",
    "Place",
    "Run",
    "TensorstepError",
    "plan_fusion",
]

_STATISTICS = ("size", "min", "max", "mean", "abs_mean", "zeros", "nan", "posinf", "neginf", "update_ratio")
_Result = TypeVar("_Result", bound="Place")


@dataclass(frozen=True)
class Place(Record):
    step: int
    phase: str | None
    rank: int
    node: str | None
    op: str | None
    slot: int | None
    file: str | None
    line: int | None


@dataclass(frozen=True)
class Hit(Place):
    watchpoint: int
    condition: str
    actual: float | None
    threshold: float | None
    error: str | None
    """Why the tensor could not be checked."""


@dataclass(frozen=True)
class Origin(Place):
    explanation: str
    outcome: str


@dataclass(frozen=True)
class Failure(Place):
    message: str
    details: str = ""
    """A script's traceback."""


class Run:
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
        self._session = Session(launch, output=sys.__stdout__)
        try:
            if self._session.wait().state is State.DIED:
                raise TensorstepError(self._session.status.message)
        except BaseException:
            self.close()
            raise

    def __enter__(self) -> Run:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._session.close()

    def watch(self, watchpoint: str) -> int:
        """Add a watchpoint, written as for `--watch`. Returns its number."""
        return self._session.watch(Watchpoint.parse(watchpoint)).id

    def run(self, steps: int | None = None, *, keep_going: bool = False) -> None:
        """Run this many more steps, or as many as `check` would. A finding stops it, unless `keep_going`."""
        if steps is not None and not (isinstance(steps, int) and 1 <= steps <= MAX_STEPS):
            raise TensorstepError(f"The number of steps must be from 1 to {MAX_STEPS:,}, not {steps!r}.")
        self._session.run(steps or self._session.info.default_steps, keep_going=keep_going)
        self._session.wait()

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
        recheck(self._session)

    def save(self, path: str | os.PathLike[str]) -> None:
        self._session.save(Path(path))

    @property
    def steps(self) -> int:
        """How many were begun."""
        return self._session.status.begun

    @property
    def nodes(self) -> list[str]:
        return [node.name for node in self._session.program.nodes]

    @property
    def hits(self) -> list[Hit]:
        return [Hit.from_json(each) for each in report.hits_json(self._session)]

    @property
    def origin(self) -> Origin | None:
        return _first(Origin, report.findings_json(self._session, FindingKind.ORIGIN))

    @property
    def error(self) -> Failure | None:
        return _first(Failure, report.errors_json(self._session))

    @property
    def complete(self) -> bool:
        """False if a part of the run went unwatched, so that finding nothing proves nothing. `notes` says why."""
        return not report.gaps(self._session)

    @property
    def notes(self) -> list[str]:
        notices = self._session.recording.findings(FindingKind.NOTICE)
        return [*(each.explanation for each in notices), *report.gaps(self._session)]

    def history(self, tensor: str) -> dict[str, np.ndarray]:
        """One column per statistic, and `step`, which is -1 for a weight's value before the run."""
        rows = self._session.recording.history(find_tensor(self._session.program, tensor))
        return {name: rows[name].copy() for name in ("step", *_STATISTICS)}

    def value(self, tensor: str, step: int | None = None) -> np.ndarray:
        """At that step, or at the latest in which it was made."""
        session = self._session
        port = find_tensor(session.program, tensor)
        if step is None:
            latest = session.recording.reading(port, session.status.step)
            step = session.status.step if latest is None else latest.place.step
        if session.info.stored_steps and session.status.state is not State.RECORDED:
            return session.value(events.Place(step, *port))
        return session.value(recorded_place(session.recording, port, step))


@dataclass(frozen=True)
class FusionGroup(Record):
    nodes: list[str]
    op_types: list[str]
    predicted_gain_us: float
    measured_gain_us: float | None
    spread_us: float | None
    within_noise: bool | None
    already_fused: str


def plan_fusion(
    model: str | os.PathLike[str],
    *,
    predictor: Predictor | None = None,
    beam: int = DEFAULT_BEAM,
    inputs: str | os.PathLike[str] | None = None,
    dims: Mapping[str, int] | None = None,
    threads: int | None = None,
    provider: str | None = None,
) -> list[FusionGroup]:
    """The best plan's groups. With a `predictor`, which stands for other hardware, they are not measured here."""
    launch = Launch(
        os.fspath(model), os.fspath(inputs) if inputs else None, dict(dims or {}), threads, provider=provider
    )
    with Planner(launch, predictor) as planner:
        planner.prepare()
        outcome = planner.plan(beam, prove=predictor is None)
    return [FusionGroup.from_json(each) for each in outcome.to_json()["groups"]]


def _first(kind: type[_Result], found: list[dict[str, Any]]) -> _Result | None:
    return kind.from_json(found[0]) if found else None
