"""Sets of ops that could be cut out of their graph, or run as one."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from tensorstep.graph.model import Node, Port, Program

MAX_IGNORED_ELEMENTS = 5


class Use(NamedTuple):
    """A tensor, and one node that reads it."""

    port: Port
    consumer: int


class Dependencies:
    """What each node of one graph waits for. Nodes are numbered in running order, so paths only lead up."""

    def __init__(self, program: Program, graph: int = 0) -> None:
        self.nodes, self.graph = program.nodes[:], graph
        members = defaultdict[int, list[Node]](list)
        for node in self.nodes:
            members[node.graph].append(node)
        self.ops = [node.id for node in members[graph] if node.kind == "op"]
        self.reads = {node.id: _reads(program, members, node) for node in members[graph]}
        """With what a node's bodies read from outside."""
        self.uses: dict[int, list[Use]] = {op: [] for op in self.ops}
        self.before: dict[int, list[int]] = {op: [] for op in self.ops}
        self.after: dict[int, list[int]] = {op: [] for op in self.ops}
        for reader, ports in self.reads.items():
            for port in ports:
                if port.node in self.uses:
                    self.uses[port.node].append(Use(port, reader))
        for op in self.ops:
            for source in sorted({*(port.node for port in self.reads[op]), *self.nodes[op].control}):
                # A link from a later op brings a value of the step before.
                if source < op and source in self.after:
                    self.before[op].append(source)
                    self.after[source].append(op)

    def subgraph(self, ops: Iterable[int]) -> Subgraph:
        return Subgraph(self, tuple(sorted(set(ops))))

    def is_stored(self, port: Port) -> bool:
        return self.nodes[port.node].kind in ("weight", "constant")


def _reads(program: Program, members: Mapping[int, list[Node]], node: Node) -> tuple[Port, ...]:
    readers, inside = [node], set[int]()
    for reader in readers:
        for graph in reader.calls:
            if program.graphs[graph].kind == "body" and graph not in inside:
                inside.add(graph)
                readers += members[graph]
    ports = (port for reader in readers for port in reader.inputs if port is not None)
    return tuple(dict.fromkeys(port for port in ports if program.nodes[port.node].graph not in inside))


@dataclass(frozen=True)
class Subgraph:
    """Some ops of one graph, in running order. `Dependencies.subgraph` makes one."""

    within: Dependencies
    ops: tuple[int, ...]

    def __contains__(self, op: int) -> bool:
        return op in self._members

    def __len__(self) -> int:
        return len(self.ops)

    @cached_property
    def inputs(self) -> tuple[Port, ...]:
        """What is computed or fed outside, in the order of first use."""
        return tuple(port for port in self._entering if not self.within.is_stored(port))

    @cached_property
    def stored(self) -> tuple[Port, ...]:
        """Every weight and constant that it reads."""
        return tuple(filter(self.within.is_stored, self._entering))

    @cached_property
    def constants(self) -> tuple[Port, ...]:
        """Those of `stored` that are large enough to cost anything."""
        nodes = self.within.nodes
        return tuple(port for port in self.stored if not _is_tiny(nodes[port.node], port.slot))

    @cached_property
    def outputs(self) -> tuple[Use, ...]:
        """One for each outside consumer of each result. An output of the graph is a consumer."""
        return tuple(use for op in self.ops for use in self.within.uses[op] if use.consumer not in self)

    @cached_property
    def is_valid(self) -> bool:
        """Whether no path leaves it and comes back."""
        after = self.within.after
        return all(self._members.isdisjoint(after[op]) for op in self._reached(after))

    def completed(self) -> Subgraph:
        """The smallest valid subgraph that holds this one."""
        between = set(self._reached(self.within.after)).intersection(self._reached(self.within.before))
        return self.within.subgraph((*self.ops, *between))

    @cached_property
    def _members(self) -> frozenset[int]:
        return frozenset(self.ops)

    @cached_property
    def _entering(self) -> tuple[Port, ...]:
        ports = (port for op in self.ops for port in self.within.reads[op])
        return tuple(dict.fromkeys(port for port in ports if port.node not in self))

    def _reached(self, neighbours: Mapping[int, list[int]]) -> Iterator[int]:
        """Outside ops between its first and its last. The latest come first, as the nearest to a way back."""
        seen = set(self.ops)
        waiting = [other for op in self.ops for other in neighbours[op]]
        while waiting:
            op = waiting.pop()
            if op not in seen and self.ops[0] < op < self.ops[-1]:
                seen.add(op)
                yield op
                waiting += neighbours[op]


def _is_tiny(node: Node, slot: int) -> bool:
    shape = node.outputs[slot].shape
    sizes = [size for size in shape or () if isinstance(size, int)]
    return shape is not None and len(sizes) == len(shape) and math.prod(sizes) <= MAX_IGNORED_ELEMENTS


def is_valid_plan(groups: Sequence[Subgraph]) -> bool:
    """Whether the groups share no op, and the graph can still run with each as one op."""
    unit = {op: group.ops[0] for group in groups for op in group.ops}
    if len(unit) < sum(map(len, groups)):
        return False
    if not unit:
        return True
    after, last = groups[0].within.after, max(unit)
    edges, seen, waiting = defaultdict[int, list[int]](list), set(unit), list(unit)
    for op in waiting:
        for other in after[op]:
            if other <= last and unit.get(op, op) != unit.get(other, other):
                edges[unit.get(op, op)].append(unit.get(other, other))
                if other not in seen:
                    seen.add(other)
                    waiting.append(other)
    waits = Counter(target for targets in edges.values() for target in targets)
    ready = [each for each in edges if not waits[each]]
    for each in ready:
        for target in edges.get(each, ()):
            waits[target] -= 1
            if not waits[target]:
                ready.append(target)
    return not any(waits.values())
