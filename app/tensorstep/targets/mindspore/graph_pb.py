"""The graph protobuf of dumps, save_graphs and summaries, as nodes of a program."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from tensorstep.graph.model import Graph, Node, Program
from tensorstep.targets.mindspore.frames import user_frames
from tensorstep.targets.mindspore.graph_values import output_specs, python_value, type_spec
from tensorstep.targets.mindspore.ops import connect, op_node
from tensorstep.targets.mindspore.parameters import settle
from tensorstep.targets.mindspore.schema import Message, parse
from tensorstep.targets.mindspore.values import as_array, constant_spec, value_text

_CONTROL = 1


class AddedGraph(NamedTuple):
    graph: int
    nodes: list[Node]
    """Parameters and constants stand before their first reader. `name` is the full name, where there is one."""
    values: dict[int, np.ndarray]
    """What the file holds of its constants, by node."""


def parse_graph(data: bytes) -> Message | None:
    """The GraphProto in a ModelProto, or a bare one. None if the data is neither."""
    model = parse("Model", data)
    if model is not None and is_graph(model.graph):
        return model.graph
    bare = parse("Graph", data)
    return bare if bare is not None and is_graph(bare) else None


def is_graph(graph: Message) -> bool:
    """Other frameworks' files may parse too, but without ops that have a name and a type."""
    if not graph.node:
        return bool(graph.name and graph.outputs and graph.outputs[0].name)
    return all(each.name and each.op_type for each in graph.node) and any(
        each.scope or each.full_name or each.HasField("output_type") for each in graph.node
    )


def gaps_in(graph: Message) -> list[str]:
    """What it names and does not define. A bare graph that is cut short between two nodes still parses."""
    known = {each.name for each in (*graph.node, *graph.parameters, *graph.const_vals)}
    return [
        f"input {port} of {each.full_name or each.name} is {source.name}, which the file does not define"
        for each in graph.node
        for port, source in enumerate(each.input)
        if source.name not in known
    ]


def add_graph(program: Program, proto: Message, order: Sequence[str] = (), name: str = "") -> AddedGraph:
    """Add it as a main graph. `order` has full names as they run; other ops go before their first reader."""
    first = len(program.nodes)
    graph = program.add_graph(Graph(name or proto.name or "graph"))
    constants = {each.name: python_value(each.value) for each in proto.const_vals}
    named = {each.name: _parameter(each, graph) for each in proto.parameters}
    named.update((each.name, _constant(each, constants[each.name], graph)) for each in proto.const_vals)
    waiting, ops = dict(named), []
    for each in _in_running_order(proto.node[:], order):
        for source in each.input:
            if source.name in waiting:
                program.add(waiting.pop(source.name))
        ops.append((each, program.add(_op(each, graph))))
    for unread in waiting.values():
        program.add(unread)
    values = {
        named[key].id: array for key, value in constants.items() if (array := as_array(value)) is not None
    }

    named.update((each.name, node) for each, node in ops)
    for each, node in ops:
        inputs = [(source.name, source.type == _CONTROL) for source in each.input]
        node.control = tuple([named[key].id for key, control in inputs if control and key in named])
        keys = [key for key, control in inputs if not control]
        connect(node, [named.get(key) for key in keys], constants.get(keys[1]) if keys[1:] else None)
    for each in proto.outputs:
        node = program.add(
            Node("", "Output", "output", graph, label="output", outputs=output_specs(each.type))
        )
        connect(node, [named.get(each.name)])
    nodes = program.nodes[first:]
    settle(program, nodes, find_inputs=True)
    return AddedGraph(graph, nodes, values)


def _parameter(proto: Message, graph: int) -> Node:
    return Node(
        proto.name, "Parameter", "weight", graph, outputs=(type_spec(proto.type)._replace(name=proto.name),)
    )


def _constant(proto: Message, value: Any, graph: int) -> Node:
    node = Node(proto.full_name or proto.name, "Const", "constant", graph, label=proto.name)
    node.outputs, node.attributes = (
        (constant_spec(value),),
        {} if value is None else {"value": value_text(value)},
    )
    return node


def _op(proto: Message, graph: int) -> Node:
    name = proto.full_name or f"{proto.scope}/{proto.op_type}-op{proto.name}".lstrip("/")
    node = op_node(name, proto.op_type, graph, output_specs(proto.output_type), proto.scope)
    node.attributes = {each.name: value_text(python_value(each.value)) for each in proto.attribute}
    node.stack = user_frames(proto.source_address)
    return node


def _in_running_order(protos: list[Message], order: Sequence[str]) -> Iterator[Message]:
    row_of = {each.name: row for row, each in enumerate(protos)}
    row_of_full_name = {each.full_name: row for row, each in enumerate(protos)}
    listed = dict.fromkeys(row_of_full_name[name] for name in order if name in row_of_full_name)
    seen = set(listed)

    def feeders(row: int) -> Iterator[int]:
        return (row_of[each.name] for each in protos[row].input if each.name in row_of)

    def after_its_feeders(start: int) -> Iterator[Message]:
        seen.add(start)
        path = [(start, feeders(start))]
        while path:
            feeder = next((row for row in path[-1][1] if row not in seen), None)
            if feeder is None:
                yield protos[path.pop()[0]]
            else:
                seen.add(feeder)
                path.append((feeder, feeders(feeder)))

    for row in listed:
        yield from after_its_feeders(row)
    for row in range(len(protos)):
        if row not in seen:
            yield from after_its_feeders(row)
