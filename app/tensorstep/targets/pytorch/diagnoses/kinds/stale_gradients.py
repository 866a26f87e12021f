"""Gradients that one update has used are applied again by the next."""

from __future__ import annotations

import math
from collections import Counter
from typing import Any

from tensorstep.graph.model import Frame
from tensorstep.targets.pytorch.diagnoses.facts import (
    Facts,
    Kind,
    and_more,
    users_line,
)
from tensorstep.targets.pytorch.optimizers import parameters_of
from tensorstep.targets.pytorch.producers import memory_of

_REPEATS = 2


class StaleGradients(Kind):
    name = "stale-gradients"

    def __init__(self, facts: Facts) -> None:
        super().__init__(facts)
        self.look_closely()

    def look_closely(self) -> None:
        self._used: dict[int, float] = {}
        """The norms of the gradients as an update has left them."""
        self._added_to: dict[int, Frame | None] = {}
        """Those that a backward pass then found unchanged, with its line."""
        self._unchanged: dict[int, float] = {}
        self._memory: dict[int, int] = {}
        self._repeats: Counter[int] = Counter()

    def before_backward(self, losses: list[Any]) -> None:
        norms, used, self._used = self.facts.gradient_norms(), self._used, {}
        self._added_to = {key: line for key, line in self._added_to.items() if norms.get(key)}
        self._unchanged = {
            key: norm for key, norm in used.items() if 0 < norm < math.inf and norm == norms.get(key)
        }
        if self._unchanged:
            self._added_to.update(dict.fromkeys(self._unchanged, users_line()))

    def after_backward(self) -> None:
        """Master weights keep an old gradient too, but it is replaced and not added to."""
        norms, trained = self.facts.gradient_norms(), self.facts.trained()
        for key, norm in self._unchanged.items():
            if norms.get(key) == norm:
                del self._added_to[key]
                self._used[key] = norm
        self._memory = {key: memory_of(trained[key].grad) for key in self._added_to if key in norms}

    def before_update(self, optimizer: Any) -> None:
        norms, owned = self.facts.gradient_norms(), parameters_of(optimizer)
        stale = [
            each
            for each in owned
            if norms.get(id(each)) and self._memory.get(id(each)) == memory_of(each.grad)
        ]
        self._repeats[id(optimizer)] = self._repeats[id(optimizer)] + 1 if stale else 0
        if self._repeats[id(optimizer)] >= _REPEATS:
            is_part = len(stale) < sum(bool(norms.get(id(each))) for each in owned)
            whose = (
                f"The gradients of {and_more(self.facts.name_of(stale[0]), len(stale))}"
                if is_part
                else "Gradients"
            )
            self.report(
                f"{whose} are never cleared: step {self.facts.agent.step} also applies those of the "
                f"{_REPEATS} updates before",
                "Your zero_grad() covers only the other parameters: call that of this optimizer too."
                if is_part
                else "Call optimizer.zero_grad() before backward().",
                self._added_to[id(stale[0])],
                stale[0],
            )

    def after_update(self, optimizer: Any) -> None:
        norms = self.facts.gradient_norms()
        for key in map(id, parameters_of(optimizer)):
            self._added_to.pop(key, None)
            self._memory.pop(key, None)
            self._used[key] = norms.get(key, 0.0)
