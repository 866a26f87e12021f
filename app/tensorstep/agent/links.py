"""Which run of its producer made each tensor that an op reads."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tensorstep.agent.outbox import Outbox
from tensorstep.agent.target import Target
from tensorstep.graph.model import Node
from tensorstep.wire.events import Place

_GENERATION = 20_000
_PASSES_COMPARED = 256
_NEVER = (0, 0)


class Links:
    """A node's inputs name nodes, and a node may run many times in a step. This finds the runs, and reports them."""

    def __init__(self, target: Target, outbox: Outbox, latest: dict[int, tuple[int, int]]) -> None:
        self._program, self._identity, self._outbox = target.program, target.adapter.identity, outbox
        self._grows, self._latest = target.info.grows, latest
        self._new: dict[object, tuple[int, int, int, int]] = {}
        self._old: dict[object, tuple[int, int, int, int]] = {}
        self._reported: dict[tuple[int, int], object] = {}

    def forget(self) -> None:
        self._new, self._old, self._reported = {}, {}, {}

    def made(
        self,
        node: Node,
        step: int,
        occurrence: int,
        outputs: Sequence[Any],
        identities: Sequence[object] = (),
    ) -> None:
        if self._grows and (node.kind != "output" or node.role == "gradient"):
            if len(self._new) >= _GENERATION:
                self._old, self._new = self._new, {}
            for slot, value in enumerate(outputs):
                if value is not None:
                    key = identities[slot] if identities else self._identity(value)
                    self._new[key] = (step, node.id, slot, occurrence)

    def places(self, node: Node, step: int, inputs: Sequence[Any]) -> list[Place | None]:
        """One for each of the node's ports. Ask before `made` is told of the node's own results."""
        nodes, places = self._program.nodes, list[Place | None]()
        for number, port in enumerate(node.inputs):
            if port is None:
                places.append(None)
                continue
            maker = self._maker(inputs[number]) if self._grows and number < len(inputs) else None
            # An optimizer updates weights and state in place, which the graph's edges leave out.
            if maker and (maker[1] == port.node or nodes[maker[1]].phase == node.phase == "optimizer"):
                places.append(Place(*maker))
                continue
            made, occurrence = self._latest.get(port.node, (step, 0))
            if nodes[port.node].trainable and made >= step:
                made = step - 1  # a step ends with its weights, so its ops read those of the step before
            places.append(Place(min(made, step), *port, occurrence))
        return places

    def earlier_passes(self, node: Node, step: int, inputs: Sequence[Any]) -> Sequence[Place | None]:
        """Like `places`, but quickly empty where no producer has run twice, as each port then means its latest run."""
        for port in node.inputs if self._grows else ():
            if port is not None and self._latest.get(port.node, _NEVER)[1]:
                return self.places(node, step, inputs)
        return ()

    def vary(self, node: Node) -> bool:
        """Whether the graph alone does not tell what a run of it read: in a script, or from the body around its own."""
        if self._grows or not node.graph:
            return self._grows
        graphs = {self._program.nodes[port.node].graph for port in node.inputs if port} - {node.graph}
        return any(self._program.graphs[graph].kind != "main" for graph in graphs)

    def report(self, node: Node, step: int, occurrence: int, places: Sequence[Place | None]) -> None:
        """Most steps repeat the one before, and then nothing is sent."""
        if not places or not self.vary(node):
            return
        read = [place and (place.node, place.slot, step - place.step, place.occurrence) for place in places]
        if self._reported.get((node.id, occurrence)) != read:
            self._outbox.links.append((step, node.id, occurrence, read))
            if occurrence < _PASSES_COMPARED:
                self._reported[node.id, occurrence] = read

    def _maker(self, value: Any) -> tuple[int, int, int, int] | None:
        if value is None or isinstance(value, (int, float)):
            return None
        key = self._identity(value)
        if key not in self._new and key in self._old:
            self._new[key] = self._old[key]
        return self._new.get(key)


def placed_tensors(places: Sequence[Place | None], inputs: Sequence[Any]) -> list[tuple[Place, Any]]:
    return [
        (place, value)
        for place, value in zip(places, inputs)
        if place is not None and value is not None and not isinstance(value, (int, float))
    ]
