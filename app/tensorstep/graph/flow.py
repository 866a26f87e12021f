"""The members of one folder in the order of the data flow, and how many tensors pass between them."""

from __future__ import annotations

from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate

from tensorstep.graph.item import Item
from tensorstep.graph.model import Node

_LONGEST_PREPARATION = 4
"""How many ops in a row may work on a weight alone and still count as part of it."""


@dataclass(slots=True)
class Stage:
    """An op or a subfolder, with what only serves it."""

    item: Item
    plumbing: list[Item]
    """What the model view hides. It depends on nothing in `weights`."""
    weights: list[Item]
    """Weights, and the ops that prepare them."""
    depth: int
    """Stages of one depth do not depend on each other."""
    crossing: int = 0
    """The tensors that a cut just before this stage would sever."""


def is_plumbing(node: Node) -> bool:
    return (node.plumbing or node.kind == "constant") and not node.calls


def stages_of(members: list[Item], nodes: Sequence[Node]) -> list[Stage]:
    """In an order in which any run of stages can be boxed without making a cycle."""
    row_of = {node: row for row, member in enumerate(members) for node in _leaves(member)}
    feeders: list[list[int]] = [[] for _ in members]
    for node, row in row_of.items():
        for port in nodes[node].inputs:
            if port is not None and (feeder := row_of.get(port.node, row)) != row:
                feeders[row].append(feeder)
    serving = _serving(members, feeders, nodes)

    stages: list[Stage] = []
    plumbing: list[Item] = []
    weights: list[Item] = []
    depths, stage_of, weighty = [0] * len(members), [0] * len(members), set[int]()
    for row in _feeders_first(feeders, serving):
        member, stage_of[row] = members[row], len(stages)
        depths[row] = max([depths[feeder] for feeder in feeders[row]], default=0) + (not serving[row])
        if not serving[row]:
            stages.append(Stage(member, plumbing, weights, depths[row]))
            plumbing, weights, weighty = [], [], set()
        elif is_plumbing(nodes[member.node]) and weighty.isdisjoint(feeders[row]):
            plumbing.append(member)
        else:
            weights.append(member)
            weighty.add(row)

    made_at = {node: stage_of[row] for node, row in row_of.items() if not serving[row]}
    readers = ((node, stage_of[row]) for node, row in row_of.items())
    changes = [0] * (len(stages) + 1)
    for born, dead in _lives(readers, made_at, row_of.keys(), nodes):
        changes[born + 1] += 1
        changes[dead + 1] -= 1
    for stage, crossing in zip(stages, accumulate(changes)):
        stage.crossing = crossing
    return stages


def _lives(
    readers: Iterable[tuple[int, int]], made_at: dict[int, int], inside: Container[int], nodes: Sequence[Node]
) -> Iterable[tuple[int, int]]:
    """The first and last stage of each tensor that flows. What is saved for the backward pass does not."""
    lives: dict[int, tuple[int, int]] = {}
    for reader, here in readers:
        for port in filter(None, nodes[reader].inputs):
            source = port.node
            if source >= len(nodes) or (source in inside and source not in made_at):
                continue
            if nodes[source].phase == nodes[reader].phase and not _is_stored(nodes[source]):
                born, dead = lives.get(source) or (made_at.get(source, here),) * 2
                lives[source] = (here if here < born else born, here if here > dead else dead)
    return lives.values()


def _is_stored(node: Node) -> bool:
    return node.kind in ("weight", "constant")


def _leaves(item: Item) -> Iterator[int]:
    waiting = [item]
    while waiting:
        item = waiting.pop()
        if item.kind == "leaf":
            yield item.node
        waiting += reversed(item.children)


def _serving(members: list[Item], feeders: list[list[int]], nodes: Sequence[Node]) -> list[bool]:
    """Which members are plumbing, weights or made of weights alone, and feed a later member."""
    needed = {feeder for row, rows in enumerate(feeders) for feeder in rows if feeder < row}
    leads_to_folder = {feeder for row, rows in enumerate(feeders) if members[row].children for feeder in rows}
    from_storage: dict[int, int] = {}
    serving = [False] * len(members)
    for row, member in enumerate(members):
        if member.kind != "leaf":
            continue
        node = nodes[member.node]
        sources = [port.node for port in node.inputs if port is not None]
        if _is_stored(node):
            from_storage[node.id] = 0
        elif sources and sources[0] in from_storage:
            distance = 1 + max([from_storage.get(source, _LONGEST_PREPARATION) for source in sources])
            if distance <= _LONGEST_PREPARATION:
                from_storage[node.id] = distance
        serving[row] = (row in needed or row in leads_to_folder) and (
            node.id in from_storage or is_plumbing(node)
        )
    return serving


def _feeders_first(feeders: list[list[int]], serving: list[bool]) -> Iterator[int]:
    """Members as they ran, except that each waits for its feeders, and a serving one until it is needed."""
    seen = [False] * len(feeders)
    for start in range(len(feeders)):
        if serving[start] or seen[start]:
            continue
        seen[start] = True
        path = [(start, iter(feeders[start]))]
        while path:
            for feeder in path[-1][1]:
                if not seen[feeder]:
                    seen[feeder] = True
                    path.append((feeder, iter(feeders[feeder])))
                    break
            else:
                yield path.pop()[0]
