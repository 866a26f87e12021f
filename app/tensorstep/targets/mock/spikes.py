"""What made a spike of the mock device's loss."""

from __future__ import annotations

from collections import deque
from collections.abc import Mapping

import numpy as np

from tensorstep.agent.target import AgentApi
from tensorstep.graph.model import Port, Program
from tensorstep.watch.spikes import NORMS_KEPT, Rise, Spike, excess_by_row, jumped_layers, main_samples
from tensorstep.wire.events import Place


class SpikeCauses:
    def __init__(self, program: Program, values: Mapping[Port, np.ndarray]) -> None:
        self._nodes, self._values = program.nodes, values
        self._gradients = [
            (program.nodes[weight.node].name.rpartition(".")[0], gradient)
            for node in program.nodes
            if node.op == "ApplyMomentum" and (weight := node.inputs[0]) and (gradient := node.inputs[2])
        ]
        self._norms: deque[dict[str, float]] = deque(maxlen=NORMS_KEPT)

    def report(self, agent: AgentApi, trained: bool) -> None:
        """A graph has run."""
        if not agent.spikes.are_watched:
            return
        norms: dict[str, float] = {}
        for layer, gradient in self._gradients if trained else ():
            norms[layer] = float(
                np.hypot(norms.get(layer, 0), np.linalg.norm(self._values[gradient].astype(float)))
            )
        if agent.spikes.pending:
            agent.report_spikes(lambda place, rise: self._explain(place, rise, norms))
            agent.checkpoint()
        elif trained:
            self._norms.append(norms)

    def _explain(self, place: Place, rise: Rise, norms: dict[str, float]) -> Spike:
        node = self._nodes[place.node]
        if not node.is_loss or node.inputs[0] is None:
            return Spike(rise.loss, rise.usual)
        log_probabilities, labels = (
            self._values[port] for port in self._nodes[node.inputs[0].node].inputs if port
        )
        losses = -log_probabilities[np.arange(len(labels)), labels] / len(labels)
        samples = main_samples(excess_by_row(losses, np.ones(len(labels))), None, rise)
        return Spike(rise.loss, rise.usual, samples, jumped_layers(norms, self._norms) if norms else None)
