"""The recent norms of each layer's gradients, as `backward` left them, before any clipping."""

from __future__ import annotations

import math
from collections import Counter, defaultdict, deque
from collections.abc import Collection
from typing import Any, NamedTuple

import torch

from tensorstep.graph.model import Node
from tensorstep.targets.pytorch import finite
from tensorstep.targets.pytorch.weights import Weights
from tensorstep.watch.spikes import NORMS_KEPT, Layer, jumped_layers, measures_norms


class _Norms(NamedTuple):
    """They stay on their device, unread, unless there is a spike."""

    weights: list[Node]
    values: list[Any]
    scale: Any

    def by_layer(self, wanted: Collection[int] | None) -> dict[str, float]:
        scale, *values = finite.read([self.scale, *self.values])
        layers: dict[str, float] = {}
        for weight, value in zip(self.weights, values):
            if wanted is None or weight.id in wanted:
                name = ".".join(weight.scope) or weight.name
                layers[name] = math.hypot(layers.get(name, 0), value / scale if scale else math.nan)
        return layers


class Gradients:
    """Each loss has a past of its own, since a GAN's two losses give one layer different gradients."""

    def __init__(self, weights: Weights) -> None:
        self._weights = weights
        self._steps: Counter[int] = Counter()
        self._earlier: defaultdict[int, deque[_Norms]] = defaultdict(lambda: deque(maxlen=NORMS_KEPT))
        self._loss = -1
        self._now: _Norms | None = None

    def after_backward(self, loss: Node, scale: Any, spiked: bool) -> None:
        """With accumulation, the step's last one counts."""
        self._loss, self._now = loss.id, None
        if spiked or measures_norms(self._steps[loss.id]):
            found = [
                (weight.node, each.grad)
                for weight, each in self._weights
                if each.is_leaf and each.grad is not None
            ]
            scale = scale.clone() if isinstance(scale, torch.Tensor) else 1.0
            gradients = [each for _, each in found]
            self._now = _Norms(
                [node for node, _ in found], finite.norms(gradients, finite.Layout(gradients)), scale
            )

    def jumped(self, weights: Collection[int] | None) -> list[Layer] | None:
        """Among the layers of these nodes. None if it cannot be told."""
        now, self._now, earlier = self._now, None, self._earlier[self._loss]
        if now is None or not (now.weights and earlier):
            return None
        return jumped_layers(now.by_layer(weights), [each.by_layer(weights) for each in earlier])

    def end_step(self) -> None:
        if self._now is not None:
            self._earlier[self._loss].append(self._now)
        self._steps[self._loss] += 1
        self._loss, self._now = -1, None
