"""Find sibling blocks that are built alike, such as the layers of a transformer."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence

from tensorstep.graph.item import Item
from tensorstep.graph.model import Node

_LEAST_OPS = 3
"""Smaller blocks are alike by chance."""


def find_repeats(
    folders: Iterable[Item], leaves: Sequence[int], nodes: Sequence[Node]
) -> dict[str, tuple[int, int]]:
    # Plumbing does not count: exporters let later blocks share that of the first.
    counts = [node.kind == "op" and not node.plumbing for node in nodes]
    repeats = {}
    for folder in folders:
        blocks = [child for child in folder.children if child.kind in ("scope", "group")]
        if len(blocks) < 2:
            continue
        alike: dict[Hashable, list[Item]] = defaultdict(list)
        for block in blocks:
            ops = sorted([node for node in leaves[block.first : block.last] if counts[node]])
            if len(ops) >= _LEAST_OPS:
                alike[_structure(ops, nodes)].append(block)
        for same in alike.values():
            if len(same) > 1:
                repeats.update({block.key: (index, len(same)) for index, block in enumerate(same)})
    return repeats


def _structure(ops: list[int], nodes: Sequence[Node]) -> Hashable:
    """Each op's type, followed by the ops of the block that feed it."""
    place = {node: index for index, node in enumerate(ops)}
    structure: list[str | int] = []
    for node in ops:
        structure.append(nodes[node].op)
        for port in nodes[node].inputs:
            if port is not None and port.node in place:
                structure.append(place[port.node])
    return tuple(structure)
