"""The one state machine: what a run is doing, and which commands that allows."""

from __future__ import annotations

from dataclasses import dataclass
from enum import Enum

from tensorstep.wire.events import Place, StopReason


class State(Enum):
    OPENING = "opening"
    PAUSED = "paused"
    RUNNING = "running"
    FINISHED = "finished"
    FAILED = "failed"
    """An op or the script failed. The target is still there, so its values can be read."""
    TERMINATED = "terminated"
    DIED = "died"
    REFUSED = "refused"
    """The target could not be opened."""
    RECORDED = "recorded"


class Command(Enum):
    RUN = "run"
    PAUSE = "pause"
    TERMINATE = "terminate"
    RESTART = "restart"
    ASK = "ask"


ALLOWED = {
    State.OPENING: {Command.TERMINATE},
    State.PAUSED: {Command.RUN, Command.TERMINATE, Command.RESTART, Command.ASK},
    State.RUNNING: {Command.PAUSE, Command.TERMINATE, Command.RESTART, Command.ASK},
    State.FINISHED: {Command.TERMINATE, Command.RESTART, Command.ASK},
    State.FAILED: {Command.TERMINATE, Command.RESTART, Command.ASK},
    State.TERMINATED: {Command.RESTART},
    State.DIED: {Command.RESTART},
    State.REFUSED: {Command.RESTART},
    State.RECORDED: set(),
}


@dataclass(frozen=True)
class Status:
    """Where a run is. A session replaces its status whole, so any thread may read one."""

    state: State = State.OPENING
    step: int = 0
    begun: int = 0
    completed: int = 0
    current: int | None = None
    """The op that ran last."""
    occurrence: int = 0
    """Its pass, from 0."""
    reason: StopReason = StopReason.NONE
    focus: Place | None = None
    """What that pause is about."""
    message: str = ""

    @property
    def busy(self) -> bool:
        return self.state in (State.OPENING, State.RUNNING)
