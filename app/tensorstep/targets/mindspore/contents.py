"""What a reader finds in a file besides the nodes that it adds to the program."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from tensorstep.errors import TensorstepError
from tensorstep.graph.pipeline import Description
from tensorstep.targets.mindspore.file_types import reading
from tensorstep.targets.mindspore.schema import MAX_MESSAGE


@dataclass
class Contents:
    title: str
    """For the status bar."""
    pipeline: Description | None = None
    values: dict[int, np.ndarray | Callable[[], np.ndarray]] = field(default_factory=dict)
    """Weights and constants by node, or how to read them."""
    notes: list[str] = field(default_factory=list)


def message_bytes(path: Path) -> bytes:
    """A file that is one protobuf message."""
    with reading(path) as file:
        if path.stat().st_size > MAX_MESSAGE:
            raise TensorstepError(f"{path.name} is larger than 2 GiB, the limit for a protobuf file.")
        if data := file.read():
            return data
    raise TensorstepError(f"{path.name} is empty.")


def incomplete(file: str, gaps: list[str]) -> list[str]:
    """The note on a graph that names what the file does not define."""
    more = f" (and {len(gaps) - 1:,} more)" if gaps[1:] else ""
    return [f"{file} is incomplete or damaged: {gap:.300}{more}." for gap in gaps[:1]]
