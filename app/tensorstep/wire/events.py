"""What the agent reports: places, findings and rows of statistics."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from tensorstep.graph.model import Port
from tensorstep.watch.stats import Stats
from tensorstep.wire.launch import Record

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


@dataclass(frozen=True)
class Finding(Record):
    """An origin, a value that was absorbed, or a failure."""

    kind: str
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

    @property
    def place(self) -> Place | None:
        return None if self.node is None else Place(self.step, self.node, self.slot, self.occurrence)
