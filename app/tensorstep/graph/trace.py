"""Everything that some nodes depend on, or that depends on them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Literal

from tensorstep.graph.model import Node

Towards = Literal["inputs", "outputs"]


def trace(nodes: Sequence[Node], start: Iterable[int], towards: Towards) -> frozenset[int]:
    """`start` is included. A call that is reached brings along all that it runs, but not its other callers."""
    neighbours, members, callers = (defaultdict[int, list[int]](list) for _ in range(3))
    for node in nodes:
        members[node.graph].append(node.id)
        for graph in node.calls:
            callers[graph].append(node.id)
        for source in (*(port.node for port in node.inputs if port is not None), *node.control):
            if towards == "outputs":
                neighbours[source].append(node.id)
            elif source < len(nodes):
                neighbours[node.id].append(source)
    border = "input" if towards == "inputs" else "output"
    reached, passed, entered = set[int](), set[int](), set[int]()
    waiting = list(start)
    while waiting:
        node = nodes[waiting.pop()]
        if node.id in reached:
            continue
        reached.add(node.id)
        waiting += neighbours[node.id]
        for graph in set(node.calls) - entered:
            entered.add(graph)
            waiting += members[graph]
        if node.kind == border and node.graph not in entered:
            # The way out of a body leads through its caller, without entering the body again.
            passed.update(callers[node.graph])
            waiting += (each for caller in callers[node.graph] for each in neighbours[caller])
    return frozenset(reached | passed)
