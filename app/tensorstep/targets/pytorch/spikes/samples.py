"""Take a loss apart again into what each sample added, by the reductions that the run made it with."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from tensorstep.targets.pytorch.fetches import Fetches
from tensorstep.targets.pytorch.operators import Call, Invocation
from tensorstep.targets.pytorch.producers import memory_of
from tensorstep.targets.pytorch.spikes.rows import Batch, Rows, goes_by_rows
from tensorstep.watch.spikes import Rise, Sample, excess_by_row, main_samples

_LABEL_LOSSES = ("nll_loss_forward", "nll_loss2d_forward")
_LOSSES = (
    *_LABEL_LOSSES, "mse_loss", "smooth_l1_loss", "huber_loss", "soft_margin_loss", "binary_cross_entropy",
    "binary_cross_entropy_with_logits",
)  # fmt: skip
_KEEPS = ("clone", "to_copy", "view", "squeeze", "unsqueeze", "alias", "sum", "mean")
_NO_REDUCTION = 0
_MOST_TERMS = 256


@dataclass(eq=False)
class _Reduction:
    name: str
    arguments: dict[str, Any]
    """Emptied once the loss has been used, since they may be as large as the logits."""
    batch: Batch | None

    def by_row(self, rows: int) -> tuple[np.ndarray, np.ndarray] | None:
        """What each row added to the result, and of how many terms."""
        given = self.arguments
        learned = next((each for each in given.values() if getattr(each, "grad_fn", None)), None)
        if learned is None or not goes_by_rows(learned, rows):
            return None
        if self.name in _LOSSES:
            terms = getattr(torch.ops.aten, self.name)(*{**given, "reduction": _NO_REDUCTION}.values())
            averages = given["reduction"] == 1
        else:
            terms, averages = learned, self.name == "mean"
        if self.name in _LABEL_LOSSES:
            terms, counts = terms[0], (counted := given["target"] != given["ignore_index"])
            if given["weight"] is not None:
                counts = given["weight"][given["target"] * counted] * counted
        else:
            counts = torch.ones_like(terms)
        terms, counts = (
            np.array(each.reshape(rows, -1).sum(1, dtype=torch.float32).tolist()) for each in (terms, counts)
        )
        return terms / (counts.sum() if averages else 1), counts


Terms = list[tuple[_Reduction, tuple[tuple[Any, int], ...]]]
"""A sum of reductions, each with its factors. A factor is a number or a tensor, with the power 1 or -1."""


class Samples:
    """Notes each op that makes a number to be differentiated. It computes nothing until it is asked."""

    def __init__(self, fetches: Fetches) -> None:
        self.rows = Rows(fetches)
        self._numbers: dict[int, tuple[Any, Terms]] = {}
        """By memory, which the tensor beside the terms keeps from being used again."""

    def note(self, invocation: Invocation, calls: list[Call], result: Any) -> None:
        context = invocation.thread.context
        if context.phase not in (None, "forward") or len(calls) != 1:
            return
        inputs, made = calls[0].tensors, result[0] if isinstance(result, tuple) and result else result
        if not context.in_module:
            self.rows.follow(invocation, inputs, result)
        if type(made) is torch.Tensor and made.numel() == 1 and any(each.requires_grad for each in inputs):
            terms = self._terms(invocation, inputs)
            self._numbers[memory_of(made)] = made, terms if len(terms) <= _MOST_TERMS else []

    def of(self, loss: Any, rise: Rise) -> list[Sample] | None:
        """None if it cannot be told."""
        excess: dict[Batch, np.ndarray] = {}
        total = 0.0
        for batch, losses, counts in self._parts(loss):
            excess[batch] = excess.get(batch, 0) + excess_by_row(losses, counts)
            total += losses.sum()
        # What is left of the loss, such as a penalty, may be what rose.
        if not excess or not np.isfinite(total):
            return None
        batch = max(excess, key=lambda each: excess[each].max())
        is_whole = abs(total - rise.loss) < (rise.loss - rise.usual) / 4
        samples = main_samples(excess[batch], batch.indices, rise)
        return samples if is_whole or (samples and batch.rows > 1) else None

    def release(self, loss: Any) -> None:
        for reduction, _ in self._known(loss):
            reduction.arguments = {}

    def clear(self) -> None:
        self._numbers.clear()

    def _parts(self, loss: Any) -> Iterator[tuple[Batch, np.ndarray, np.ndarray]]:
        for reduction, factors in self._known(loss):
            if reduction.batch is not None and (found := reduction.by_row(reduction.batch.rows)):
                factor = np.prod([np.float64(float(each)) ** power for each, power in factors])
                yield reduction.batch, factor * found[0], found[1]

    def _known(self, value: Any) -> Terms:
        return self._numbers.get(memory_of(value), (None, []))[1] if isinstance(value, torch.Tensor) else []

    def _terms(self, invocation: Invocation, inputs: list[Any]) -> Terms:
        name, args = invocation.operator.label.rstrip("_"), invocation.args
        if name in _LOSSES or (name in ("sum", "mean") and inputs[0].numel() > 1):
            schema = getattr(torch.ops.aten, name).default._schema.arguments if name in _LOSSES else ()
            given = {each.name: each.default_value for each in schema}
            given |= dict(zip(given or ["self"], args)) | (invocation.kwargs if schema else {})
            return [(_Reduction(name, given, self.rows.batch_of(invocation, inputs)), ())]
        first, second = (*map(self._known, args[:2]), [], [])[:2]
        if name in _KEEPS:
            return first
        if name == "neg":
            return _scaled(first, -1)
        if name in ("add", "sub"):
            return first + _scaled(second, invocation.kwargs.get("alpha", 1) * (1 if name == "add" else -1))
        if name == "rsub":
            return _scaled(first, -1) + second
        if name in ("mul", "div") and first and not second:
            return _scaled(first, args[1], 1 if name == "mul" else -1)
        return _scaled(second, args[0]) if name == "mul" and not first else []


def _scaled(terms: Terms, factor: Any, power: int = 1) -> Terms:
    return [(reduction, (*factors, (factor, power))) for reduction, factors in terms]
