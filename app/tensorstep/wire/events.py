"""What the agent reports: places, findings and rows of statistics."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from tensorstep.graph.model import Frame, Port
from tensorstep.watch.stats import Stats
from tensorstep.wire.launch import Name, Record

INITIAL_STEP = -1
"""The step of a weight's value before the run began."""

ROW = np.dtype(
    [
        ("node", "<u4"),
        ("slot", "<u2"),
        ("step", "<i4"),
        ("occurrence", "<u4"),
        ("spec", "<u4"),
        ("seconds", "<f4"),
        ("order", "<u4"),
    ]
    + [
        (name, "<u1" if name in ("previous", "born") else "<f8" if isinstance(default, float) else "<i8")
        for name, default in Stats._field_defaults.items()
    ]
)
"""One tensor at one step. Raw doubles carry NaN and Inf.

`spec` indexes the table of dtypes and shapes. `order` rises as the step's tensors are made.
"""
ROW_HEAD = 7


class Place(NamedTuple):
    """One tensor at one time. `occurrence` counts the runs of its node within the step, such as a loop's passes."""

    step: int
    node: int
    slot: int = 0
    occurrence: int = 0

    @property
    def port(self) -> Port:
        return Port(self.node, self.slot)


class Hit(NamedTuple):
    place: Place
    watchpoint: int
    actual: float | None = None
    error: int = 0


class FindingKind(Name):
    ORIGIN = "origin"
    """The op that made a harmful NaN or Inf."""
    ERROR = "error"
    """An op, the script or its process failed."""
    REFUSED = "refused"
    """The target's input turned out to be bad."""
    ABSORBED = "absorbed"
    """A NaN or Inf that did no harm."""
    SENT = "sent"
    """A NaN or Inf that went to other ranks."""
    DIVERGENCE = "divergence"
    """Replicas that should be equal are not."""
    DIAGNOSIS = "diagnosis"
    """A fault of training that makes no NaN."""
    NOTICE = "notice"
    UNWATCHED = "unwatched"
    """A part of the run could not be watched, so finding nothing proves nothing."""

    @property
    def is_fault(self) -> bool:
        return self in FAULTS


FAULTS = (FindingKind.ORIGIN, FindingKind.ERROR)


class StopReason(Name):
    NONE = ""
    OPENED = "opened"
    STEP = "step"
    OP = "op"
    NODE = "node"
    LINE = "line"
    PAUSE = "pause"
    HIT = "hit"
    ORIGIN = "origin"
    ERROR = "error"
    REFUSED = "refused"
    END = "end"

    @property
    def is_fault(self) -> bool:
        return self in (StopReason.ORIGIN, StopReason.ERROR)

    @property
    def is_finding(self) -> bool:
        """Whether something was found that the run can go on from."""
        return self in (StopReason.HIT, StopReason.ORIGIN)


@dataclass(frozen=True)
class Reason(Record):
    """One link of the chain that leads from an origin back to its root."""

    text: str
    frame: Frame | None = None
    place: Place | None = None
    """The tensor that it speaks of."""
    index: list[int] = field(default_factory=list)
    """Of the guilty element in that tensor. Empty if unknown."""

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Reason:
        frame, place = data.get("frame"), data.get("place")
        return super().from_json({**data, "frame": frame and Frame(*frame), "place": place and Place(*place)})


@dataclass(frozen=True)
class GuiltySample(Record):
    text: str
    index: int | None = None
    """In the data set."""
    row: int | None = None
    """In the batch."""
    key: str | int | None = None
    """Of the batch's field."""


@dataclass(frozen=True)
class Finding(Record):
    """Something that the user should know about the run, in a sentence, with its place if it has one."""

    kind: FindingKind
    step: int
    explanation: str
    node: int | None = None
    slot: int = 0
    occurrence: int = 0
    outcome: str = ""
    """The harm that it did, or what absorbed it."""
    path: list[int] = field(default_factory=list)
    index: list[int] = field(default_factory=list)
    """Of the first bad value."""
    details: str = ""
    """A traceback."""
    stack: list[Frame] = field(default_factory=list)
    """The user's frames, innermost first, where no node has them."""
    headline: str = ""
    """An origin in the user's words, such as "Inf in the gradient of sqrt, step 5"."""
    why: list[Reason] = field(default_factory=list)
    advice: str = ""
    full_stack: list[Frame] = field(default_factory=list)
    """An origin's frames, innermost first, with those of libraries."""
    library_frame: Frame | None = None
    """The line of a library that called the op, if the user's own code did not."""
    sample: GuiltySample | None = None
    diagnosis: str = ""
    """Which kind of silent fault it is."""

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Finding:
        stacks = {key: [Frame(*each) for each in data.get(key, ())] for key in ("stack", "full_stack")}
        why, library = [*map(Reason.from_json, data.get("why", ()))], data.get("library_frame")
        parts = {"kind": FindingKind(data["kind"]), "why": why, "library_frame": library and Frame(*library)}
        sample = data.get("sample") and GuiltySample.from_json(data["sample"])
        return super().from_json({**data, **stacks, **parts, "sample": sample})

    @property
    def place(self) -> Place | None:
        return None if self.node is None else Place(self.step, self.node, self.slot, self.occurrence)
