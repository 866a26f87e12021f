"""Each step's loss is kept with its graph, so memory grows without end."""

from __future__ import annotations

import re
import sys
import weakref
from typing import Any

import torch

from tensorstep.targets.pytorch.diagnoses.facts import (
    Facts,
    Kind,
    graph_nodes,
    users_line,
)
from tensorstep.targets.pytorch.diagnoses.record import (
    Loss,
    Op,
    Value,
    ancestors,
)
from tensorstep.targets.pytorch.operators import tensors_in
from tensorstep.targets.pytorch.weights import variables

_STEPS = 4
_KEY = "tensorstep"


class _Mark:
    """It lives as long as the autograd node that holds it."""


class KeptGraph(Kind):
    name = "kept-graph"

    def __init__(self, facts: Facts) -> None:
        super().__init__(facts)
        self.look_closely()

    def look_closely(self) -> None:
        self._marks: dict[int, weakref.ref[_Mark]] = {}
        self._earlier: set[Value] = set()
        self._added_at: Op | None = None

    def loss_recorded(self, loss: Loss) -> None:
        for value in self._earlier:
            for op in value.readers:
                op = (
                    next((each for each in op.outputs[0].readers if each.name == "add"), op)
                    if op.outputs and op.name != "add"
                    else op
                )
                if op.name == "add" and op.outputs[0].learns and op.outputs[0] not in self._earlier:
                    self._added_at = op
        self._earlier = ancestors(loss.values, lambda value: value.learns and value.is_scalar)

    def before_backward(self, losses: list[Any]) -> None:
        kept = [
            step for step, mark in self._marks.items() if mark() is not None and step < self.facts.updates
        ]
        if len(kept) >= _STEPS and (name := _holder()):
            self.report(
                f"`{name}` keeps the graphs of the last {len(kept)} steps alive, so memory grows with every step",
                "Keep only the number: add or append loss.item() or loss.detach().",
                self._added_at.frame if self._added_at else users_line(), self._added_at,
            )  # fmt: skip
        # The loss that is kept may be the one before it was scaled or divided.
        node = losses[0].grad_fn if losses else None
        while node is not None and re.match(r"Div|Mul|Add|ToCopy", node.name()) and node.next_functions[0][0]:
            node = node.next_functions[0][0]
        if node is not None and not hasattr(node, "variable") and self.facts.updates not in self._marks:
            self._marks[self.facts.updates] = weakref.ref(node.metadata.setdefault(_KEY, _Mark()))


def _holder() -> str:
    for name, value in variables(sys._getframe()):
        held = (
            [
                each
                for each in tensors_in(value[:64] if type(value) is list else value, 2)
                if each.grad_fn is not None
            ]
            if type(value) in (list, dict, torch.Tensor)
            else []
        )
        if sum(_KEY in node.metadata for node in graph_nodes(held, 100_000)) >= _STEPS:
            return name
    return ""
