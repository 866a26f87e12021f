"""Every learning rate stays at zero."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch

from tensorstep.graph.model import Frame
from tensorstep.targets.pytorch.diagnoses.facts import (
    Facts,
    Kind,
    users_line,
)
from tensorstep.targets.pytorch.optimizers import learning_rates

_STEPS = 8


class ZeroLearningRate(Kind):
    name = "zero-learning-rate"
    always = True

    def __init__(self, facts: Facts) -> None:
        super().__init__(facts)
        self._steps = self._scheduled = 0
        self._written_at: Frame | None = None

    def patches(self) -> Sequence[tuple[Any, str, Any]]:
        return [(torch.optim.lr_scheduler.LRScheduler, "step", self._scheduler_stepped)]

    def before_update(self, optimizer: Any) -> None:
        self._steps = self._steps + 1 if _is_zero(optimizer) else 0
        if self._steps >= _STEPS and any(self.facts.gradient_norms().values()):
            is_over = self._scheduled >= _STEPS - 1
            self.report(
                f"The learning rate has been exactly 0 for {self._steps} steps in a row, so their gradients changed nothing",
                "The schedule is stepped at each update: give it its length in updates, or step it once per epoch."
                if is_over
                else "Call scheduler.step() after each optimizer.step(), or start the warm-up above 0."
                if self._written_at
                else "Give the optimizer a learning rate above 0.",
                self._written_at or self.facts.optimizer_line(optimizer) or users_line(),
                related=[("the optimizer steps here", users_line())],
            )

    def _scheduler_stepped(self, _: Any, scheduler: Any, *__: Any, **___: Any) -> None:
        is_zero = _is_zero(scheduler.optimizer)
        self._scheduled, self._written_at = (self._scheduled + 1, users_line()) if is_zero else (0, None)


def _is_zero(optimizer: Any) -> bool:
    """A rate that lies on a device is not read, since that would wait for it."""
    rates = learning_rates(optimizer)
    return bool(rates) and all(getattr(rate, "is_cpu", True) and rate == 0 for rate in rates)
