"""What a framework has to provide to be debugged."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from tensorstep.graph.model import Program
from tensorstep.watch.tensor_adapter import TensorAdapter
from tensorstep.wire.events import Place
from tensorstep.wire.launch import Launch, TargetInfo

if TYPE_CHECKING:
    from tensorstep.agent.agent import Agent


class Target:
    """Reads its files into `program` and `info` when it is made, then runs ops and reports them.

    Bad input, at any time, is a TensorstepError.
    """

    info: TargetInfo
    exit_code: int | str | None = 0
    """What its process would exit with, were it not debugged."""

    def __init__(self, launch: Launch) -> None:
        self.launch = launch
        self.program = Program()
        self.adapter = TensorAdapter()
        self.services: dict[str, Callable[..., dict[str, Any]]] = {}
        """What a session may ask for by name, with JSON arguments, while the target is paused."""

    def run(self, agent: Agent) -> None:
        """Run to the end, telling the agent of each op and each step. The agent blocks while paused."""
        raise NotImplementedError

    def release(self) -> None:
        """The window of an attached job has gone. A target with a life of its own runs on unobserved."""
        raise SystemExit

    def value(self, place: Place) -> Any:
        """A tensor that the agent did not keep, if the target still has it or can make it again."""
        return None
