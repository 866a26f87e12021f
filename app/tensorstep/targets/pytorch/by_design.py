"""Tell the zeros and the unchanged weights that are normal from those that the recommended watchpoints are after."""

from __future__ import annotations

import weakref
from collections.abc import Sequence
from typing import Any

import torch

from tensorstep.graph.model import Node
from tensorstep.targets.pytorch.optimizers import learning_rates, parameters_of
from tensorstep.targets.pytorch.storage import stored
from tensorstep.targets.pytorch.weights import Weights
from tensorstep.watch.stats import Stats
from tensorstep.wire.events import INITIAL_STEP


class ByDesign:
    def __init__(self, weights: Weights) -> None:
        self._weights = weights
        self._rates: weakref.WeakKeyDictionary[Any, list[float]] = weakref.WeakKeyDictionary()
        self._stepped: Any = None
        self._moving: set[int] | None = None
        self._zero_at_first: set[int] = set()
        self._gradient_in: dict[int | None, int] = {}
        """By weight, the last step in which it had a gradient that was not zero."""

    def note_update(self, optimizer: Any) -> None:
        self._stepped, self._moving = weakref.ref(optimizer), None

    def holds_for(self, node: Node, step: int, stats: Stats, inputs: Sequence[Any]) -> bool:
        is_zero = stats.zeros == stats.size
        if not stats.finite:  # a parameter may forbid a choice with -Inf
            return node.role == "weight" and not (stats.nan or stats.posinf)
        if node.role == "gradient":
            if not is_zero:
                self._gradient_in[node.forward] = step
            return is_zero  # as for an idle expert, or behind a layer that starts at zero. A vanishing one is tiny
        if node.role != "weight":
            # An op that is given only zeros, such as a first hidden state, gives zeros.
            return is_zero and node.phase == "forward" and any(map(_is_zero, inputs))
        if step == INITIAL_STEP:
            self._zero_at_first.update([node.id] * is_zero)
            return is_zero and self._has_other_matrices()
        is_idle = self._gradient_in.get(node.id) != step
        return (
            is_idle
            or node.id in self._zero_at_first
            or (self._stepped is not None and node.id not in self._owned())
        )

    def _has_other_matrices(self) -> bool:
        """One layer that starts at zero, as an adapter's does, still learns from the others."""
        return any(
            each.dim() > 1 and not _is_zero(each)
            for model in self._weights.models
            for each in model.parameters()
        )

    def _owned(self) -> set[int]:
        """The weights that the latest optimizer moves, unless its rate is 0 or still warming up."""
        if self._moving is None:
            self._moving = set()
            if (optimizer := self._stepped()) is not None:
                rates, earlier = [*map(float, learning_rates(optimizer))], self._rates.get(optimizer)
                self._rates[optimizer] = rates
                groups = [each["params"] for each in getattr(optimizer, "param_groups", ())] or [
                    parameters_of(optimizer)
                ]
                for group, rate, before in zip(groups, rates, earlier or rates):
                    if 0 < rate <= before and rate >= _first_rate(optimizer) / 100:
                        self._moving.update(
                            node.id for each in group if (node := self._weights.node_of(each))
                        )
        return self._moving


def _first_rate(optimizer: Any) -> float:
    """What a scheduler has noted as the full rate."""
    return min(
        (float(each.get("initial_lr", 0)) for each in getattr(optimizer, "param_groups", ())), default=0.0
    )


def _is_zero(value: Any) -> bool:
    values = stored(value) if isinstance(value, torch.Tensor) else None
    return values is not None and values.dim() > 1 and not values.any()
