"""A dump's graphs, and how values flow in them past the ops that have no files."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from tensorstep.graph.model import Graph, Node, Port, Program, TensorSpec
from tensorstep.targets.mindspore.dump.names import Label, spellings
from tensorstep.targets.mindspore.ops import is_update, op_node, plain_type
from tensorstep.watch.op_names import hands_on

if TYPE_CHECKING:
    import numpy as np

_PACKS = re.compile("(real)?make(tuple|list)")
_WRITES = ("assign", "scatter", "inplace", "batchnorm", "bntraining", "fusedbatchnorm")


class DumpGraph:
    def __init__(
        self, root: int, nodes: list[Node], constants: dict[int, np.ndarray], has_edges: bool = True
    ) -> None:
        self.root, self.constants, self.has_edges = root, constants, has_edges
        self.nodes = {node.id: node for node in nodes}
        self.history: set[int] = set()
        self.ops = [node for node in nodes if node.kind == "op" and node.outputs and not _only_wires(node)]
        """Those that compute, as they run."""

    def of_kind(self, kind: str) -> list[Node]:
        return [node for node in self.nodes.values() if node.kind == kind]

    def source(self, port: Port) -> Port:
        """Who really made what comes out of this port."""
        for _ in self.nodes:  # a damaged graph may have a cycle
            node = self.nodes[port.node]
            if not (hands_on(node.op) and node.inputs and node.inputs[0]):
                break
            given = node.inputs[0]
            whole_tuple = port.slot < len(self.nodes[given.node].outputs) and len(node.outputs) > 1
            port = Port(given.node, port.slot) if whole_tuple else given
        return port

    def leaves(self, port: Port | None) -> list[Port]:
        """Its source, or of a tuple, those of the elements."""
        found, waiting, seen = [], [port], set()
        while waiting:
            if (each := waiting.pop()) is not None and (each := self.source(each)) not in seen:
                seen.add(each)
                if _PACKS.fullmatch(plain_type(self.nodes[each.node].op)):
                    waiting += reversed(self.nodes[each.node].inputs)
                else:
                    found.append(each)
        return found

    @cached_property
    def reads(self) -> dict[int, list[list[Port]]]:
        """For each op and output, the tensors at each of its inputs."""
        return {node.id: [*map(self.leaves, node.inputs)] for node in (*self.ops, *self.of_kind("output"))}

    @cached_property
    def readers(self) -> dict[Port, list[tuple[Node, int | None]]]:
        """Ops in order, each with the slot of its input file. From a tuple on, the slots are not known."""
        found = defaultdict(list)
        for node in self.ops:
            in_step = True
            for slot, ports in enumerate(self.reads[node.id]):
                in_step &= len(ports) < 2
                for port in ports:
                    found[port].append((node, slot if in_step else None))
        return dict(found)

    def writers(self, weight: Node) -> list[Node]:
        """The ops that may change it in place."""
        return [node for node, _ in self.readers.get(Port(weight.id), ()) if writes_in_place(node)]


def writes_in_place(node: Node) -> bool:
    return is_update(node) or plain_type(node.op).startswith(_WRITES)


def _only_wires(node: Node) -> bool:
    return hands_on(node.op) or bool(_PACKS.fullmatch(plain_type(node.op)))


def graph_from_names(program: Program, root: int, labels: Iterable[Label], order: Sequence[str]) -> DumpGraph:
    """Where the graph's file is lost, the tensors' files still tell the ops, though not the edges."""
    graph, first = program.add_graph(Graph(f"graph_{root}")), len(program.nodes)
    listed = {spelt: (row, name) for row, name in enumerate(order) for spelt in spellings(name)}
    slots: dict[tuple[str, str], int] = {}
    for label in sorted(labels, key=lambda each: (listed.get(each.name, (len(order),))[0], each.time)):
        if not label.is_input:
            slots[label.op, label.name] = max(slots.get((label.op, label.name), 0), label.slot + 1)
    for (op, name), count in slots.items():
        outputs = (TensorSpec(),) * count
        if op == "Parameter":
            program.add(Node(name, op, "weight", graph, outputs=outputs, role="weight"))
        else:
            program.add(op_node(listed.get(name, (0, name))[1], op, graph, outputs))
    return DumpGraph(root, program.nodes[first:], {}, has_edges=False)
