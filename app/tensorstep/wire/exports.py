"""What a script tells of a model that it has exported, and of running that model."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from tensorstep.graph.model import Frame
from tensorstep.watch.sketch import Sketch

WRITE_THROUGH_VIEW = "write through a view"
"""The op of a node that stands for a tensor after its memory was changed under another name."""


class Argument(NamedTuple):
    """A tensor or a number among the example's arguments. The files of a trial key it by its position."""

    names: list[str]
    """Those that its input may have in the file."""
    is_tensor: bool
    dynamic_axes: list[int]
    """Those that the script asked for."""


@dataclass
class Export:
    model: str
    """The name of its class."""
    path: str
    """A copy of the file."""
    arguments: list[Argument]
    example: str
    """An .npz file."""
    limits: dict[str, tuple[int, int]]
    """The sizes that the script allows a dimension."""
    training: list[str]
    """The modules that the exporter ran in training mode."""
    warned: list[tuple[str, int]]
    """The lines at which the exporter said that it turned a tensor into a Python value."""


class Call(NamedTuple):
    """What a node of an eager run has besides what any node has."""

    site: str
    """The same for the same call in another run."""
    module: str
    lines_before: int
    """How many of `EagerRun.lines` had run."""
    library: Frame | None = None
    """The line of a library that made the call for the user's."""


@dataclass
class EagerRun:
    rejected: str = ""
    """Why the model did not take these inputs."""
    program: dict[str, Any] = field(default_factory=dict)
    """All below is there only for a run that was recorded op by op."""
    calls: list[Call] = field(default_factory=list)
    sketches: list[list[Sketch | None]] = field(default_factory=list)
    """By node and slot."""
    lines: list[tuple[str, int]] = field(default_factory=list)
