"""Show the watchpoints what a guarded step has: its losses, gradients and weights."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

from tensorstep.agent.target import AgentApi, Target
from tensorstep.graph.model import Node
from tensorstep.targets.pytorch.steps import Steps
from tensorstep.targets.pytorch.weights import Weight
from tensorstep.watch.watchpoint import Watchpoint
from tensorstep.wire.events import Place

_NO_OPS = (
    "At full speed, watchpoints are judged on the weights, their gradients and the loss. "
    "Other tensors are judged only in steps that are replayed or traced."
)


class Watching:
    """A watchpoint for NaN and Inf is shown nothing until the guard's own sums have found one."""

    def __init__(self, target: Target, agent: AgentApi, steps: Steps) -> None:
        self._program, self._agent, self._steps, self._weights = (
            target.program,
            agent,
            steps,
            steps.ops.weights,
        )
        self._known: Sequence[Watchpoint] = ()
        self._needs_values = False

    def notice_changes(self) -> None:
        if (watchpoints := self._agent.watchpoints) is not self._known:
            self._known, self._needs_values = watchpoints, any(map(_needs_values, watchpoints))
            if any(each.needs_tracing(self._program) for each in watchpoints):
                self._steps.say_once(_NO_OPS)

    def show_loss(self, node: Node, loss: Any) -> None:
        if self._needs_values and self._is_always_shown(node):
            self._agent.tensor(node, loss)

    def follow_losses(self, losses: Sequence[tuple[Node, Any]], values: Sequence[float]) -> None:
        passes: Counter[int] = Counter()
        for (node, _), value in zip(losses, values) if self._agent.spikes.are_watched else ():
            for watchpoint in self._agent.watchpoints_on(node):
                if watchpoint.condition.finds_spikes:
                    self._agent.spikes.add(
                        Place(self._agent.step, node.id, 0, passes[node.id]), value, watchpoint
                    )
            passes[node.id] += 1

    def show_bad_losses(self, losses: Sequence[tuple[Node, Any]], values: Sequence[float]) -> None:
        for (node, total), value in zip(losses, values):
            if not math.isfinite(value) and self._is_shown(node, faulty=True):
                self._agent.tensor(node, total)

    def show_gradients(self, weights: Iterable[Weight], tensors: Iterable[Any], faulty: bool = False) -> None:
        for weight, tensor in zip(weights, tensors) if self._shows(faulty) else ():
            if tensor.grad is not None and self._is_shown(
                node := self._weights.gradient_node(weight, tensor.grad), faulty
            ):
                self._agent.tensor(node, tensor.grad)

    def show_weights(self, step: int, faulty: bool = False) -> None:
        """As `step` has left them."""
        if self._shows(faulty):
            now, self._agent.step = self._agent.step, step
            try:
                self._weights.report(
                    (each for each in self._weights if self._is_shown(each[0].node, faulty)), harmful=False
                )
            finally:
                self._agent.step = now

    def _shows(self, faulty: bool) -> bool:
        return bool(self._known) if faulty else self._needs_values

    def _is_shown(self, node: Node, faulty: bool) -> bool:
        """Each node is shown once: in every step, or else when something is `faulty`."""
        if faulty:
            watchpoints = self._agent.watchpoints_on(node)
            return any(
                each.condition.needs_only_finiteness for each in watchpoints
            ) and not self._is_always_shown(node)
        return self._is_always_shown(node)

    def _is_always_shown(self, node: Node) -> bool:
        return any(map(_needs_values, self._agent.watchpoints_on(node)))


def _needs_values(watchpoint: Watchpoint) -> bool:
    condition = watchpoint.condition
    return not (condition.needs_only_finiteness or condition.initial_only or condition.finds_spikes)
