"""What a run has found, whichever way it was started."""

from __future__ import annotations

import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from tensorstep.graph.search import find_tensor
from tensorstep.queries.node_tensors import recorded_place
from tensorstep.ranks import findings
from tensorstep.ranks.diagnoses import diagnoses, diagnosis_json
from tensorstep.recording.rank_files import make_rank_folder, rank_file
from tensorstep.session import report
from tensorstep.session.session import Session
from tensorstep.session.state import State
from tensorstep.wire import events
from tensorstep.wire.launch import Record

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
    cell: int | None = field(default=None, kw_only=True)
    """In a notebook, the cell that `line` is counted in."""


@dataclass(frozen=True)
class Hit(Place):
    watchpoint: int
    condition: str
    actual: float | None
    threshold: float | None
    error: str | None
    """Why the tensor could not be checked."""
    spike: dict[str, Any] | None = field(default=None, hash=False)
    """For `loss_spike`: the `loss`, the `usual` one, and the `samples` and `layers` that stood out."""


@dataclass(frozen=True)
class Reason(Record):
    text: str
    file: str | None = None
    line: int | None = None
    cell: int | None = None


@dataclass(frozen=True)
class StackFrame(Record):
    file: str | None
    line: int
    function: str
    cell: int | None = None


@dataclass(frozen=True)
class Sample(Record):
    text: str
    index: int | None = None
    """In the data set."""
    row: int | None = None
    """In the batch."""
    key: str | int | None = None
    """Of the batch's field."""


@dataclass(frozen=True)
class Origin(Place):
    explanation: str
    outcome: str
    headline: str = ""
    why: tuple[Reason, ...] = ()
    """From the op back to the root."""
    advice: str | None = None
    stack: tuple[StackFrame, ...] = ()
    """Innermost first, with the frames of libraries."""
    sample: Sample | None = None

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Origin:
        why, stack = (
            map(Reason.from_json, data.get("why", ())),
            map(StackFrame.from_json, data.get("stack", ())),
        )
        sample = data.get("sample") and Sample.from_json(data["sample"])
        return super().from_json({**data, "why": tuple(why), "stack": tuple(stack), "sample": sample})


@dataclass(frozen=True)
class Diagnosis(Place):
    kind: str
    explanation: str
    advice: str


@dataclass(frozen=True)
class Failure(Place):
    message: str
    details: str = ""
    """A script's traceback."""


class Results:
    @property
    def _sessions(self) -> Iterable[Session]:
        """One for each rank."""
        raise NotImplementedError

    @property
    def _session(self) -> Session:
        """The rank that has the first fault, or else the first rank."""
        ranks = list(self._sessions)
        found = findings.first(ranks) if ranks[1:] else None
        return found.session if found else ranks[0]

    def save(self, path: str | os.PathLike[str]) -> None:
        """A job with several ranks is saved as a folder."""
        ranks, destination = list(self._sessions), Path(path)
        if ranks[1:]:
            make_rank_folder(destination, ranks[0].launch.ranks)
        for each in ranks:
            each.save(rank_file(destination, each.rank) if ranks[1:] else destination)

    @property
    def steps(self) -> int:
        """How many were begun."""
        return max(each.status.begun for each in self._sessions)

    @property
    def nodes(self) -> list[str]:
        return [node.name for node in self._session.program.nodes]

    @property
    def hits(self) -> list[Hit]:
        return [Hit.from_json(each) for each in findings.hits_json(self._sessions)]

    @property
    def origin(self) -> Origin | None:
        return _first(Origin, [report.finding_json(*each) for each in findings.origins(self._sessions)])

    @property
    def diagnoses(self) -> list[Diagnosis]:
        """The faults of training that make no NaN."""
        return [Diagnosis.from_json(diagnosis_json(*each)) for each in diagnoses(list(self._sessions))]

    @property
    def error(self) -> Failure | None:
        return _first(Failure, [report.error_json(*each) for each in findings.errors(self._sessions)])

    @property
    def complete(self) -> bool:
        """False if a part of the run went unwatched, so that finding nothing proves nothing. `notes` says why."""
        return not any(map(report.gaps, self._sessions))

    @property
    def notes(self) -> list[str]:
        return findings.notes(self._sessions)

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


def _first(kind: type[_Result], found: list[dict[str, Any]]) -> _Result | None:
    return kind.from_json(found[0]) if found else None
