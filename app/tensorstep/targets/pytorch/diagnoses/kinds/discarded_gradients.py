"""A backward pass's gradients are cleared before anything has used them."""

from __future__ import annotations

import math
import re
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch

from tensorstep.graph.model import Frame
from tensorstep.targets.pytorch.diagnoses.facts import (
    Facts,
    Kind,
    leaves_of,
    users_line,
)
from tensorstep.targets.script.frames import is_ours

_REPEATS = 3
_CLEARS_OR_CLIPS = re.compile(r"torch.(optim|nn|amp)\W")


@dataclass
class _Pass:
    parameters: list[int]
    epoch: int
    line: Frame | None
    cleared_at: Frame | None = None


class DiscardedGradients(Kind):
    """Some methods read the gradients and then clear them, as SAM does. So a suspect's reads of `grad` are watched."""

    name = "discarded-gradients"

    def __init__(self, facts: Facts) -> None:
        super().__init__(facts)
        self._before: dict[int, float] = {}
        self._is_for_inputs = self._suspects = False
        self.look_closely()

    def look_closely(self) -> None:
        self._pending: _Pass | None = None
        self._discarded: list[_Pass] = []
        self._repeats = 0

    def patches(self) -> Sequence[tuple[Any, str, Any]]:
        return [(owner, "zero_grad", self._cleared) for owner in (torch.optim.Optimizer, torch.nn.Module)]

    def before_backward(self, losses: list[Any]) -> None:
        self._judge()
        self._before = self.facts.gradient_norms()
        self._is_for_inputs = self._suspects and not all(
            isinstance(each, torch.nn.Parameter) for each in leaves_of(losses)
        )

    def after_backward(self) -> None:
        norms = self.facts.gradient_norms()
        changed = [key for key, norm in norms.items() if norm and norm != self._before.get(key)]
        if changed and all(map(math.isfinite, norms.values())) and not self._is_for_inputs:
            self._pending = _Pass(changed, self.facts.epochs, users_line())
            if self._suspects:
                torch.Tensor.grad = property(self._read_gradient, self._set_gradient, _GRAD.__delete__)

    def model_called(self, model: Any, inputs: Any) -> None:
        _stop_watching()

    def finish(self) -> None:
        _stop_watching()

    def before_update(self, optimizer: Any) -> None:
        self._judge()
        discarded, self._discarded, self._pending = self._discarded, [], None
        self._repeats = self._repeats + 1 if discarded else 0
        if self._repeats >= _REPEATS:
            applies = "only the last pass" if any(self.facts.gradient_norms().values()) else "nothing"
            passes = "a backward pass" if len(discarded) == 1 else f"{len(discarded)} backward passes"
            self.report(
                f"Gradients are cleared before they are used: in each of {_REPEATS} steps, those of {passes} were "
                f"thrown away, and the optimizer applied {applies}",
                "Call zero_grad() once for each update, just after optimizer.step().",
                discarded[0].cleared_at or discarded[0].line,
                related=[("the gradients are made here", discarded[0].line)],
            )

    def _judge(self) -> None:
        _stop_watching()
        pending, norms = self._pending, self.facts.gradient_norms()
        # What is left over at the end of an epoch may be dropped on purpose.
        if pending and pending.epoch == self.facts.epochs and not any(map(norms.get, pending.parameters)):
            self._discarded += [pending] * self._suspects
            self._suspects = True
        self._pending = None

    def _cleared(self, *_: Any, **__: Any) -> None:
        if self._pending and not self._pending.cleared_at:
            self._pending.cleared_at = users_line()

    def _read_gradient(self, tensor: Any) -> Any:
        reader = sys._getframe(1).f_code
        # A mode, such as that of `set_default_device`, repeats a read that has been judged already.
        is_repeat = reader.co_name in ("__torch_function__", "handle_torch_function")
        if (
            not (is_repeat or is_ours(reader.co_filename) or _CLEARS_OR_CLIPS.search(reader.co_filename))
            and _GRAD.__get__(tensor) is not None
        ):
            self._pending = None
        return _GRAD.__get__(tensor)

    def _set_gradient(self, tensor: Any, value: Any) -> None:
        self._cleared()
        _GRAD.__set__(tensor, value)


_GRAD = torch.Tensor.grad


def _stop_watching() -> None:
    if "grad" in vars(torch.Tensor):
        del torch.Tensor.grad
