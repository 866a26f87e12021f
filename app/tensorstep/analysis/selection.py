"""From what a user picked to the ops that can be cut out."""

from __future__ import annotations

import difflib
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from tensorstep.errors import TensorstepError
from tensorstep.graph.model import Node, Program
from tensorstep.graph.subgraph import Dependencies, Subgraph
from tensorstep.wire.events import Finding, Place

_MOST_COMPARED = 20_000


class Selection(NamedTuple):
    ops: Subgraph
    added: list[Node]
    """Ops that were not picked, without which the others could not stand alone."""


def op_of(program: Program, about: Finding | Place) -> Node:
    """For a fault that came with an input or a weight, the first op that it went through."""
    path = about.path if isinstance(about, Finding) else ()
    nodes = [program.nodes[node] for node in (about.node, *path) if node is not None]
    return next((node for node in nodes if node.kind == "op"), nodes[0])


class Selector:
    """Turns the names or nodes that a user picked into a set of ops that can run by itself."""

    def __init__(self, program: Program) -> None:
        self._program = program
        self._callers = {graph: node for node in reversed(program.nodes) for graph in node.calls}

    def select(self, picked: Sequence[Node]) -> Selection:
        ops = [node for node in picked if node.kind == "op"]
        if not ops:
            what = f"{picked[0].name} is not an op" if len(picked) == 1 else "The selection holds no op"
            raise TensorstepError(f"{what}: {self._advice(picked)}.")
        called = self._called_by(ops)
        chains = [self._chain(node) for node in [node for node in ops if node.graph not in called] or ops]
        # Ops of different graphs are stood for by their callers, in the innermost graph that they share.
        shared = set.intersection(*({node.graph for node in chain} for chain in chains))
        lifted = [next(node for node in chain if node.graph in shared) for chain in chains]
        whole = Dependencies(self._program, lifted[0].graph).subgraph(node.id for node in lifted).completed()
        return Selection(
            whole, [self._program.nodes[op] for op in sorted({*whole.ops} - {op.id for op in ops})]
        )

    def named(self, name: str) -> list[Node]:
        """An op by its name or path, else all of a scope, else the node that makes a tensor of this name."""
        for key in (name, name.strip("/")):
            if key in self._by_name:
                return self._by_name[key]
        close = difflib.get_close_matches(name[:200], [*self._by_name][:_MOST_COMPARED], 1)
        suggestion = f"; did you mean '{close[0]}'?" if close else ": the window's Nodes panel lists them."
        raise TensorstepError(f"There is no node or scope named '{name}'{suggestion}")

    def shares_pass(self, node: Node, graph: int) -> bool:
        """Whether the node's passes are those of this graph. A branch has the pass of the graph around it."""
        for each in self._chain(node):
            if each is not node and each.op != "If":
                return False
            if each.graph == graph:
                return True
        return False

    @cached_property
    def _by_name(self) -> dict[str, list[Node]]:
        program, found = self._program, dict[str, list[Node]]()
        ops = [node for node in program.nodes if node.kind == "op"]
        for name_of in (lambda node: node.name, program.full_path, lambda node: node.path):
            for node in ops:
                found.setdefault(name_of(node), [node])
        scopes: dict[str, list[Node]] = {}
        for node in program.nodes:
            parts = (*program.graph_path(node.graph), *node.scope)
            for depth in range(len(parts)):
                scopes.setdefault("/".join(parts[: depth + 1]), []).append(node)
        # With a slash at its end, a scope is told from an op of the same name.
        found = found | {key: nodes for key, nodes in scopes.items() if key not in found}
        found |= {f"{key}/": nodes for key, nodes in scopes.items() if found[key] is not nodes}
        for node in (*ops, *program.nodes):
            for name in filter(None, (node.name, node.path, *(spec.name for spec in node.outputs))):
                found.setdefault(name, [node])
        return found

    def _chain(self, node: Node) -> list[Node]:
        """The node, and the ops that call it from the inside out."""
        chain = [node]
        while graph := chain[-1].graph:
            if graph not in self._callers or self._callers[graph] in chain:
                raise TensorstepError(f"{node.name} never runs, because nothing calls its function.")
            chain.append(self._callers[graph])
        return chain

    def _called_by(self, ops: Iterable[Node]) -> set[int]:
        callers, called = [node for node in self._program.nodes if node.calls], set[int]()
        graphs = {graph for node in ops for graph in node.calls}
        while graphs:
            called |= graphs
            graphs = {graph for node in callers if node.graph in graphs for graph in node.calls} - called
        return called

    def _advice(self, picked: Sequence[Node]) -> str:
        neighbour = next(self._neighbours(picked), None)
        example = f", such as '{neighbour.name}'" if neighbour else ""
        return f"select an op{example}, and its inputs and weights come along"

    def _neighbours(self, picked: Sequence[Node]) -> Iterator[Node]:
        ids, sources = (
            {node.id for node in picked},
            {port.node for node in picked for port in node.inputs if port},
        )
        for node in self._program.nodes:
            if node.kind == "op" and (
                node.id in sources or any(port and port.node in ids for port in node.inputs)
            ):
                yield node
