"""Gradients are clipped while they are scaled, or where no update sees it."""

from __future__ import annotations

import math
import weakref
from collections.abc import Sequence
from typing import Any

import torch

from tensorstep.agent.why.wording import number
from tensorstep.graph.model import Frame
from tensorstep.targets.pytorch.diagnoses.facts import (
    Facts,
    Kind,
    users_line,
)

_REPEATS = 3


class MisplacedClipping(Kind):
    name = "misplaced-clipping"
    always = True

    def __init__(self, facts: Facts) -> None:
        super().__init__(facts)
        self._scaler: Any = lambda: None
        self._is_fresh = self._clipped_fresh = False
        """There are gradients that no update has used; those have been clipped."""
        self._too_early: Frame | None = None
        self._wasted = self._scaled = 0

    def patches(self) -> Sequence[tuple[Any, str, Any]]:
        return [
            (torch.nn.utils, "clip_grad_norm_", self._clipped_norm),
            (torch.nn.utils, "clip_grad_value_", self._clipped_value),
            (torch.amp.GradScaler, "scale", self._loss_scaled),
        ]

    def after_backward(self) -> None:
        self._is_fresh = True

    def before_update(self, optimizer: Any) -> None:
        if self._is_fresh:
            self._wasted = self._wasted + 1 if self._too_early and not self._clipped_fresh else 0
        if self._wasted >= _REPEATS:
            self.report(
                f"Clipping has no effect: in {_REPEATS} steps it ran before backward() or after the update, and never "
                "between them",
                "Clip after backward() and before optimizer.step().",
                self._too_early,
            )
        self._is_fresh, self._clipped_fresh, self._too_early = False, False, None

    def _loss_scaled(self, _: Any, scaler: Any, *__: Any, **___: Any) -> None:
        self._scaler = weakref.ref(scaler)

    def _clipped_value(self, _: Any, parameters: Any, clip_value: float, *__: Any, **___: Any) -> None:
        self._clipped(float(clip_value), None)

    def _clipped_norm(self, norm: Any, parameters: Any, max_norm: float, *_: Any, **__: Any) -> None:
        self._clipped(float(max_norm), norm)

    def _clipped(self, limit: float, norm: Any) -> None:
        if not math.isfinite(limit):
            return
        self._clipped_fresh |= self._is_fresh
        if not self._is_fresh:
            self._too_early = self._too_early or users_line()
        elif self.facts.closely and (scaler := self._scaler()) and scaler.is_enabled():
            stages = [each["stage"].name for each in scaler._per_optimizer_states.values()]
            scale, is_round = scaler.get_scale(), limit == float(f"{limit:.2g}")
            if all(each == "READY" for each in stages) and is_round and limit < scale / 8:
                self._scaled += norm is None or limit < float(norm) < math.inf
            if self._scaled >= _REPEATS:
                self.report(
                    f"Gradients are clipped while they are still multiplied by the loss scale of {scale:,.0f}, so the "
                    f"limit of {number(limit)} acts as one of {number(limit / scale)}",
                    "Call scaler.unscale_(optimizer) before clipping.",
                    users_line(),
                )
