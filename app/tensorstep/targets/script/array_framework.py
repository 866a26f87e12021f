"""What the frameworks share whose tensors are looked at through NumPy."""

from __future__ import annotations

from typing import Any

from tensorstep.agent.target import AgentApi
from tensorstep.targets.script.reporter import Calls, Reporter
from tensorstep.targets.script.target import ScriptTarget
from tensorstep.wire.events import Place


class ArrayFramework:
    """A part of a `Framework`. Beside another framework it stands by, until the script trains with it."""

    def __init__(self, target: ScriptTarget, agent: AgentApi, calls: Calls, device: str) -> None:
        self._target, self._agent, self._device = target, agent, device
        self.reporter, self._is_active = Reporter(target, agent, calls), False

    def is_watched(self) -> bool:
        is_watched = self._target.is_watching(self)
        if is_watched and not self._is_active:
            self._is_active = True
            self.activate()
        self._is_active = is_watched
        return is_watched

    def activate(self) -> None:
        self.reporter.activate(self._device)

    def take_over(self) -> bool:
        return self._target.take_over(self, self._agent) and self.is_watched()

    def rank(self) -> tuple[int, int] | None:
        return None

    def value(self, place: Place) -> Any:
        return self.reporter.weight_at(place)

    def release(self) -> None:
        self.reporter.numpy_errors.stop()
