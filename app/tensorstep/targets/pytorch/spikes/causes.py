"""Gather what explains a loss spike while its step runs, and report it before the optimizer applies that step."""

from __future__ import annotations

from collections import Counter
from typing import Any

from tensorstep.agent.target import AgentApi
from tensorstep.graph.model import Node
from tensorstep.targets.pytorch.dispatch import Ops
from tensorstep.targets.pytorch.optimizers import parameters_of
from tensorstep.targets.pytorch.spikes.gradients import Gradients
from tensorstep.targets.pytorch.spikes.samples import Samples
from tensorstep.watch.spikes import Rise, Sample, Spike
from tensorstep.wire.events import Place


class SpikeCauses:
    """It serves traced steps and replays alike. Its callers are `untraced`, and leave it alone unless it is `on`."""

    def __init__(self, agent: AgentApi, ops: Ops) -> None:
        self._agent, self._ops = agent, ops
        self.on = False
        self.samples, self.gradients = Samples(ops.fetches), Gradients(ops.weights)
        self.scaler: Any = None
        self._loss: Node | None = None
        self._passes: Counter[int] = Counter()
        self._found: dict[Place, list[Sample] | None] = {}

    def note_guarded_loss(self, node: Node) -> None:
        self._loss = node

    def note_traced_loss(self, node: Node, loss: Any) -> None:
        """Before `backward` frees what the loss was made of."""
        self._ops.batcher.flush()
        self._loss, place = node, Place(self._agent.step, node.id, 0, self._passes[node.id])
        self._passes[node.id] += 1
        if (hits := self._agent.spikes.pending.get(place)) and loss.numel() == 1:
            rise = hits[0][1]
            # A replay may give another loss, as compiled dropout does, and then explains nothing.
            if abs(loss.item() - rise.loss) < (rise.loss - rise.usual) / 2:
                self._found[place] = self.samples.of(loss, rise)
        self.samples.release(loss)

    def after_backward(self) -> None:
        if self._loss is not None:
            scale = self.scaler and self.scaler._scale
            self.gradients.after_backward(self._loss, scale, bool(self._agent.spikes.pending))

    def report(self, optimizer: Any, with_layers: bool = True) -> None:
        if not self._agent.spikes.pending:
            return
        nodes = None if optimizer is None else map(self._ops.weights.node_of, parameters_of(optimizer))
        layers = self.gradients.jumped(None if nodes is None else {each.id for each in nodes if each})

        def explain(place: Place, rise: Rise) -> Spike:
            if place not in self._found:
                return Spike(rise.loss, rise.usual)
            return Spike(rise.loss, rise.usual, self._found[place], layers if with_layers else None)

        self._agent.report_spikes(explain)

    def end_step(self) -> None:
        self.gradients.end_step()
        self.samples.clear()
        self._passes.clear()
        self._found.clear()
        self._loss = self.scaler = None
