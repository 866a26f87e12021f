"""What guarded steps leave to be plotted: the loss, the learning rate and norms, thinned out as the run grows long."""

from __future__ import annotations

import math
from collections.abc import Sequence

from tensorstep.agent.target import AgentApi, Target
from tensorstep.graph.model import Node, Phase, TensorSpec
from tensorstep.watch.stats import Stats

NORMS = "norms"
_LOSSES_PER_OCTAVE, _NORMS_PER_OCTAVE = 9, 2
"""As powers of two."""
_LONGEST_GAP = 4096


def samples_norms(step: int) -> bool:
    """The same steps on every rank."""
    return not step % _gap(step, _NORMS_PER_OCTAVE)


def note_pace(target: Target, step: int, traced: bool) -> None:
    """For the timeline: this is how the steps from here on are watched."""
    spans = target.info.untraced
    if traced and target.info.at_full_speed:
        target.update_info(untraced=[*spans[:-1], *[[spans[-1][0], step - 1]] * (spans[-1][0] < step)])
    elif not (traced or target.info.at_full_speed):
        target.update_info(untraced=[*spans, [step]])


def _gap(step: int, density: int) -> int:
    return min(1 << max(step.bit_length() - 1 - density, 0), _LONGEST_GAP)


class History:
    """A row of the loss covers all steps since the row before, so that no spike falls between two."""

    def __init__(self, target: Target, agent: AgentApi) -> None:
        self._program, self._agent = target.program, agent
        self._nodes: dict[object, Node] = {}
        self._values: dict[int, list[float]] = {}

    def add(self, node: Node, value: float) -> None:
        self._values.setdefault(node.id, []).append(value)

    def add_learning_rate(self, optimizer: int, group: int, value: float) -> None:
        label = "learning_rate" + (f"[{optimizer}.{group}]" if optimizer or group else "")
        self.add(self._nodes.get(label) or self._node(label, label, (), label, "optimizer"), value)

    def add_norms(self, step: int, nodes: Sequence[Node], values: Sequence[float]) -> None:
        for of, value in zip(nodes, values):
            node = self._nodes.get(of.id) or self._node(
                of.id, f"{of.name}.norm", (NORMS, *of.scope), f"{of.label}.norm", "optimizer"
            )
            self._agent.sample(node, _summary([value]), step)

    def end_step(self, force: bool = False) -> None:
        step = self._agent.step
        if self._values and (force or not step % _gap(step, _LOSSES_PER_OCTAVE)):
            for node, values in self._values.items():
                self._agent.sample(self._program.nodes[node], _summary(values))
            self._values = {}

    def _node(self, key: object, name: str, scope: tuple[str, ...], label: str, phase: Phase) -> Node:
        spec = TensorSpec(name, "float32", ())
        self._nodes[key] = self._program.add(
            Node(name, "Measure", "output", 0, scope, label, (), (spec,), phase=phase)
        )
        return self._nodes[key]


def _summary(values: list[float]) -> Stats:
    if len(values) == 1 and math.isfinite(value := values[0]):
        return Stats(1, value, value, value, abs(value), value == 0, value < 0)
    finite = [each for each in values if math.isfinite(each)] or [math.nan]
    mean, abs_mean = sum(finite) / len(finite), sum(map(abs, finite)) / len(finite)
    nan, posinf, neginf = any(map(math.isnan, values)), math.inf in values, -math.inf in values
    return Stats(1, min(finite), max(finite), mean, abs_mean, nan=nan, posinf=posinf, neginf=neginf)
