"""How long each op, or each type of op, ran within one step."""

from __future__ import annotations

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from tensorstep.graph.model import Node
from tensorstep.queries.node_measures import timed_runs
from tensorstep.recording.recording import Recording


class OpTime(NamedTuple):
    node: Node
    """For a type, its slowest op."""
    ops: int
    passes: int
    seconds: float


def op_times(recording: Recording, step: int) -> list[OpTime]:
    """An op that was stepped into is left out, as its time is that of the ops inside."""
    runs = timed_runs(recording.rows_at(step))
    nodes = recording.program.nodes
    passes, seconds = np.bincount(runs["node"]), np.bincount(runs["node"], runs["seconds"])
    ran = [nodes[node] for node in np.flatnonzero(passes).tolist()]
    entered = {node.graph for node in ran}
    return [
        OpTime(node, 1, int(passes[node.id]), float(seconds[node.id]))
        for node in ran
        if entered.isdisjoint(node.calls)
    ]


def by_type(times: list[OpTime]) -> list[OpTime]:
    types = defaultdict[str, list[OpTime]](list)
    for each in times:
        types[each.node.op].append(each)
    return [
        OpTime(
            max(alike, key=lambda each: each.seconds).node,
            len(alike),
            sum(each.passes for each in alike),
            sum(each.seconds for each in alike),
        )
        for alike in types.values()
    ]
