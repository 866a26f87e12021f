"""Where each of the script's threads is."""

from __future__ import annotations

from dataclasses import dataclass, field
from itertools import count
from types import FrameType
from typing import Any

from tensorstep.targets.script.call_sites import Context

_visits = count()


@dataclass(eq=False, slots=True)
class ThreadState:
    """One per Python thread. Autograd's own threads work with that of the thread which called `backward`."""

    context: Context
    boundary: FrameType | None = None
    """The frame at which the context's call began."""
    visit: int = field(default_factory=_visits.__next__)
    """Changes when the same code runs again for other data, whose ops then get the same nodes."""
    backwards: int = 0
    """How many calls of `backward` it is in."""
    updates: int = 0
    """How many steps of optimizers and scalers it is in."""
    started: int = 0
    """How many threads it has started in this visit."""
    sequences: dict[int, int] = field(default_factory=dict)
    """By the thread that ran it, autograd's counter at the last op that it recorded."""
    wrapper_learns: bool = False
    """Autograd has recorded an op of a wrapper tensor, whose inner ops do not show that."""
    unwritten: Any = None
    """Inside a custom autograd function, the storages that it has made and that no op has written to."""

    def next_visit(self) -> None:
        self.visit, self.started = next(_visits), 0
