"""A model's layers, and the tensors by which each measure judges them, from roles and scopes alone."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

from tensorstep.graph.model import Node, Program

_Key = tuple[int, tuple[str, ...]]


class Layer(NamedTuple):
    """A scope of the forward graph. A node outside all scopes is a layer of its own."""

    name: str
    ops: list[Node]
    weights: list[Node]
    gradients: list[Node]
    """Those of its weights."""


Pick = Callable[[Layer], Sequence[Node]]


def outputs_of(layer: Layer) -> Sequence[Node]:
    """Its activations, or else its last op."""
    return [node for node in layer.ops if node.role == "activation"] or layer.ops[-1:]


def matrices_of(nodes: Sequence[Node]) -> Sequence[Node]:
    """A bias may get no gradient by construction, as that of attention's keys, so it counts only where it is alone."""
    return [node for node in nodes if any(len(each.shape or ()) > 1 for each in node.outputs)] or nodes


def layers_of(program: Program, nodes: Sequence[Node]) -> list[Layer]:
    """In the order in which they first run."""

    def key(node: Node) -> _Key:
        path = (*program.graph_path(node.graph), *node.scope)
        return program.main_graph_of(node.graph), path or (node.label,)

    ops, weights, gradients = (defaultdict[_Key, list[Node]](list) for _ in range(3))
    for node in nodes:
        if node.trainable:
            weights[key(node)].append(node)
        elif node.kind == "op" and node.phase in ("data", "forward") and not node.plumbing:
            ops[key(node)].append(node)
    owners = {f"{node.name}.grad": owner for owner, held in weights.items() for node in held}
    backward = [node for node in nodes if node.role == "gradient"]
    for node in backward:
        if node.name in owners:
            gradients[owners[node.name]].append(node)
    if not gradients:
        # Where no node is named as a weight's gradient, it is the one at which the backward pass ends.
        passed_on = {port.node for node in backward for port in node.inputs if port is not None}
        for node in backward:
            if node.id not in passed_on and node.forward is not None:
                gradients[key(nodes[node.forward])].append(node)
    keys = sorted({*ops, *weights}, key=lambda each: (each[0], (ops.get(each) or weights[each])[0].id))
    return [
        Layer(_name(program, each, keys[0][0]), ops[each], weights[each], gradients[each]) for each in keys
    ]


def _name(program: Program, key: _Key, first_graph: int) -> str:
    graph, path = key
    return "/".join(path) if graph == first_graph else f"{program.graphs[graph].name}: {'/'.join(path)}"
