"""Tell from the losses of the latest steps whether training has been blowing up."""

from __future__ import annotations

import math
from collections import deque
from itertools import pairwise
from typing import Any, NamedTuple

from tensorstep.agent.why.wording import number
from tensorstep.graph.model import Node
from tensorstep.watch.tensor_adapter import TensorAdapter

_STEPS_KEPT = 1000
_MOST_LOSSES = 16
_LARGEST_LOSS = 4096
"""In bytes of memory."""
_LEAST_GROWTH = 100


class Growth(NamedTuple):
    text: str
    layer: Node | None = None
    layer_text: str = ""


class Losses:
    """They are read only once something has gone wrong, since a read would stall a device."""

    def __init__(self, adapter: TensorAdapter) -> None:
        self._adapter = adapter
        self._by_node: dict[int, deque[tuple[int, Any]]] = {}

    def add(self, node: Node, step: int, loss: Any) -> None:
        """Of any number that is reported; only the losses are kept."""
        if node.kind != "output" or not node.label.startswith("loss") or node.label.endswith(".norm"):
            return
        if node.id not in self._by_node and len(self._by_node) < _MOST_LOSSES:
            self._by_node[node.id] = deque(maxlen=_STEPS_KEPT)
        if not isinstance(loss, float):
            loss = self._adapter.alias(loss, _LARGEST_LOSS)[0]
        if loss is not None and node.id in self._by_node:
            self._by_node[node.id].append((step, loss))

    def growth(self, step: int) -> str:
        """How the loss has grown up to this step, or nothing if it has not, or did so in one jump."""
        for kept in self._by_node.values():
            sizes = {when: self._size(loss) for when, loss in kept if when <= step}
            series = [(when, size) for when, size in sizes.items() if 0 < size < math.inf]
            if not series or step - series[-1][0] > 3 + step // 100:  # a guard thins its samples out
                continue
            start = len(series) - 1
            # A blow-up swings, so a step or two of decline does not end it.
            while earlier := [
                n for n in range(max(start - 3, 0), start) if series[n][1] * 1.05 < series[start][1]
            ]:
                start = min(earlier, key=lambda n: series[n][1])
            rise = series[start:]
            if sum(after > 1.5 * before for (_, before), (_, after) in pairwise(rise)) < 2 and len(rise) < 10:
                continue
            (since, low), (until, high) = rise[0], rise[-1]
            if high > _LEAST_GROWTH * low:
                rate = math.exp((math.log(high) - math.log(low)) / (until - since))
                return (
                    f"the loss has grown since step {since}, from {number(low)} to {number(high)}, "
                    f"by a factor of {rate:.3g} a step on average"
                )
        return ""

    def _size(self, loss: Any) -> float:
        return abs(loss) if isinstance(loss, float) else self._adapter.stats(loss).abs_mean
