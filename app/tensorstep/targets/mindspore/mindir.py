"""A MindIR file: a main graph, the functions that it calls, and its weights."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import Any

from tensorstep.errors import TensorstepError
from tensorstep.graph.model import Graph, Node, Program, TensorSpec
from tensorstep.targets.mindspore.contents import Contents, incomplete, message_bytes
from tensorstep.targets.mindspore.graph_file import foreign
from tensorstep.targets.mindspore.mindir_values import Values, declared_specs, is_monad, tensor_spec
from tensorstep.targets.mindspore.ops import connect, op_node
from tensorstep.targets.mindspore.parameters import settle
from tensorstep.targets.mindspore.schema import Message, parse
from tensorstep.targets.mindspore.values import as_array, constant_spec, value_text

_REFERENCE = "REF::"


def read_mindir(path: Path, program: Program) -> Contents:
    data = message_bytes(path)
    model = parse("IrModel", data)
    if model is None or not model.HasField("ir_version") or not (model.graph.node or model.graph.output):
        problem = foreign(data) or "is not a MindIR model, or is cut short, damaged or encrypted"
        raise TensorstepError(f"{path.name} {problem}.")
    return _Reader(path, model, program).contents


class _Reader:
    """All nodes are added before any is linked, since a function may read what another graph defines."""

    def __init__(self, path: Path, model: Message, program: Program) -> None:
        self.contents = Contents(f"MindIR of MindSpore {model.model_version:.20}".strip())
        self._program, self._values = program, Values(path, model)
        self._primitives = {each.name: each for each in model.primitives}
        self._constants: dict[int, Any] = {}
        self._gaps: list[str] = []
        self._reads: list[tuple[Node, list[str]]] = []
        protos = [model.graph, *model.functions]
        numbers = [program.add_graph(Graph(model.graph.name or "main"))]
        numbers += [
            program.add_graph(Graph(each.name or "function", "function", numbers[0])) for each in protos[1:]
        ]
        self._graphs = {each.name: number for each, number in zip(protos, numbers) if each.name}
        self._names: dict[int, dict[str, Node]] = {number: {} for number in numbers}
        for proto, number in zip(protos, numbers):
            self._add_graph(proto, number)
        anywhere = {name: node for names in reversed(self._names.values()) for name, node in names.items()}
        for node, names in self._reads:
            self._link(node, names, ChainMap(self._names[node.graph], anywhere))
        settle(program, program.nodes, find_inputs=False)
        self.contents.notes += incomplete(path.name, self._gaps)

    def _add_graph(self, proto: Message, graph: int) -> None:
        names, prefix = self._names[graph], f"{proto.name}:"
        for each in proto.input:
            name = each.name.removeprefix(prefix)
            node = names[each.name] = Node(name, "Input", "input", graph, label=name, phase="data")
            node.plumbing = is_monad(each.attr_info)
            node.outputs = () if node.plumbing else _specs(each)
            self._program.add(node)
        waiting = {each.name: each for each in proto.parameter}

        def add_weights(read: Iterable[str]) -> None:
            for tensor in (waiting.pop(name) for name in read if name in waiting):
                names[tensor.name] = self._add_weight(
                    tensor, tensor.ref_key or tensor.name.removeprefix(prefix), graph
                )

        for each in proto.node:
            add_weights(each.input)
            node = (
                self._add_constant(each, graph) if each.op_type == "Constant" else self._add_op(each, graph)
            )
            names.update(dict.fromkeys(each.output or [each.name], node))
        add_weights(list(waiting))
        for each in proto.output:
            node = Node("output", "Output", "output", graph, outputs=_specs(each))
            self._reads.append((self._program.add(node), [each.name]))

    def _add_weight(self, tensor: Message, name: str, graph: int) -> Node:
        node = Node(name, "Parameter", "weight", graph, label=name, outputs=(tensor_spec(tensor, name),))
        self.contents.values[self._program.add(node).id] = partial(self._values.weight, tensor, name)
        if not self.contents.notes:
            try:
                self._values.external(tensor, name)
            except TensorstepError as error:
                self.contents.notes.append(str(error))
        return node

    def _add_constant(self, proto: Message, graph: int) -> Node:
        node = self._program.add(Node(proto.name, "Constant", "constant", graph, outputs=(TensorSpec(),)))
        for attribute in proto.attribute:
            if is_monad(attribute):
                node.outputs = ()
            elif attribute.name == "value":
                value = self._constants[node.id] = self._values.attribute(attribute)
                node.outputs, node.attributes = (constant_spec(value),), {"value": value_text(value)}
                if (array := as_array(value)) is not None:
                    self.contents.values[node.id] = array
        return node

    def _add_op(self, proto: Message, graph: int) -> Node:
        op, attributes, reads = proto.op_type, proto.attribute[:], proto.input[:]
        name, called = proto.domain, None
        if op.startswith(_REFERENCE):
            target = op.removeprefix(_REFERENCE)
            if primitive := self._primitives.get(target):
                op, attributes = primitive.op_type, [*primitive.attribute, *attributes]
            elif target in self._graphs or (called := self._names[graph].get(target)):
                op, reads = "Call", [target, *reads]
            else:
                op = target.rpartition(":")[0] or target
                self._gaps.append(f"{name or proto.name} is a {target}, which the file does not define")
        if name.isdecimal() or not name:
            name = "/".join((*(called.scope if called else ()), f"{op}-op{name}" if name else op))
        shape = next((each for each in proto.attribute if _declares_result(each)), None)
        node = op_node(name, op or "?", graph, () if shape is None else declared_specs(shape))
        node.attributes = {
            each.name: value_text(self._values.attribute(each)) for each in attributes if each != shape
        }
        self._reads.append((self._program.add(node), reads))
        return node

    def _link(self, node: Node, reads: list[str], known: ChainMap[str, Node]) -> None:
        functions = [name for name in reads if name in self._graphs and name not in known]
        if functions:
            node.calls = tuple(dict.fromkeys(self._graphs[name] for name in functions))
            node.attributes["function"] = value_text(", ".join(functions))
        for port, name in enumerate(reads):
            if name not in known and name not in self._graphs:
                self._gaps.append(f"input {port} of {node.name} is {name}, which the file does not define")
        sources = [known.get(name) for name in reads if name in known or name not in self._graphs]
        index = sources[1] if sources[1:] else None
        connect(node, sources, index and self._constants.get(index.id))


def _declares_result(attribute: Message) -> bool:
    return attribute.name == "shape" or attribute.ref_attr_name.startswith("shape:")


def _specs(value: Message) -> tuple[TensorSpec, ...]:
    return tuple(map(tensor_spec, value.tensor)) or declared_specs(value.attr_info)
