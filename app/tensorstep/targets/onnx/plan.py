"""Turn an ONNX model's graphs into the program's nodes and plans for running them."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from tensorstep.errors import TensorstepError
from tensorstep.graph.model import (
    MAX_NODES,
    MAX_SCOPE_DEPTH,
    TOO_MANY_NODES,
    Graph,
    Node,
    Port,
    Program,
    TensorSpec,
)
from tensorstep.targets.onnx import describe
from tensorstep.targets.onnx.order import Entry, bodies, captured, entries_of, running_order
from tensorstep.targets.onnx.protos import (
    FunctionProto,
    GraphProto,
    ModelProto,
    NodeProto,
    OperatorSetIdProto,
    TensorProto,
    ValueInfoProto,
)
from tensorstep.targets.onnx.stored import Stored, constant_of, dense_part
from tensorstep.watch import op_names

FUNCTION = ""
MAX_OUTPUTS = 10_000
_SMALL = 16
_NOT_ARITHMETIC = ("Random", "Bernoulli", "Multinomial", "Dropout", "DequantizeLinear")
_KEEP_FINITE = frozenset(
    """Identity Reshape Flatten Squeeze Unsqueeze Transpose Slice Split Concat Expand Tile Gather GatherND
    GatherElements Where Shape Size Equal Less Greater Not And Or NonZero Neg Abs Relu Erf Tanh""".split()  # noqa: SIM905
)


@dataclass(slots=True, eq=False)
class Instruction:
    node: Node
    entry: Entry
    repeats: bool = False
    """Its results follow from shapes and constants alone, so they may be those of the step before."""
    sound: tuple[int, ...] | None = None
    """A 0 for each output, if the op cannot make NaN or Inf out of finite inputs, so that none is read."""
    frees: list[str] = field(default_factory=list)
    """Tensors that nothing reads after this op."""
    completes: list[Node] = field(default_factory=list)
    """The graph's outputs that this op makes."""
    callees: dict[str, Plan] | None = None
    """Its bodies by attribute, or under FUNCTION the function that it calls."""


@dataclass(eq=False)
class Plan:
    """One graph, body or function. Tensors go by their names in the file."""

    graph: int
    opsets: list[OperatorSetIdProto]
    function: FunctionProto | None = None
    inputs: list[Node] = field(default_factory=list)
    input_types: list[ValueInfoProto] = field(default_factory=list)
    captured: list[str] = field(default_factory=list)
    """The values of the graphs around it that a body reads."""
    stored: dict[str, Stored] = field(default_factory=dict)
    """Weights and constants that have not been read yet."""
    fixed: dict[str, Any] = field(default_factory=dict)
    """Those that have."""
    sources: list[Node] = field(default_factory=list)
    """The nodes of all weights and constants."""
    instructions: list[Instruction] = field(default_factory=list)
    outputs: list[Node] = field(default_factory=list)
    given_outputs: list[Node] = field(default_factory=list)
    """Outputs that no op makes."""


def function_key(proto: NodeProto | FunctionProto) -> tuple[str, str, str]:
    return proto.domain, proto.op_type if isinstance(proto, NodeProto) else proto.name, proto.overload


def plan_model(model: ModelProto, program: Program) -> list[Plan]:
    """One plan for each of the program's graphs, the main one first. A function's ops serve all its callers."""
    return _Agenda(model, program).plans


class _Agenda:
    """Graphs are planned whole, one after another, so that a search by name meets the main graph's first."""

    def __init__(self, model: ModelProto, program: Program) -> None:
        self.program = program
        self.plans: list[Plan] = []
        self.functions: dict[tuple[str, str, str], Plan] = {}
        self._waiting: deque[tuple[Plan, GraphProto, _Planner | None]] = deque()
        opsets = _copies(model.opset_import) or [OperatorSetIdProto(version=1)]
        self.add(Graph(model.graph.name or "main"), model.graph, opsets)
        for each in _copies(model.functions):
            name = f"{each.name}:{each.overload}" if each.overload else each.name
            plan = self.add(Graph(name, "function", 0), _as_graph(each), each.opset_import[:] or opsets)
            plan.function, self.functions[function_key(each)] = each, plan
        while self._waiting:
            _Planner(self, *self._waiting.popleft())

    def add(
        self, about: Graph, graph: GraphProto, opsets: list[OperatorSetIdProto], outer: _Planner | None = None
    ) -> Plan:
        self.plans.append(plan := Plan(self.program.add_graph(about), opsets))
        self._waiting.append((plan, graph, outer))
        return plan


def _copies(messages: Iterable[Any]) -> list[Any]:
    """Any part of a parsed message keeps all of it alive. With the rest copied, the weights can be let go."""
    return [type(each).FromString(each.SerializeToString()) for each in messages]


def _as_graph(function: FunctionProto) -> GraphProto:
    declared = {each.name: each for each in function.value_info}

    def infos(names: Sequence[str]) -> list[ValueInfoProto]:
        return [declared.get(name) or ValueInfoProto(name=name) for name in names]

    return GraphProto(
        node=function.node,
        input=infos(function.input),
        output=infos(function.output),
        value_info=function.value_info,
    )


class _Planner:
    def __init__(self, agenda: _Agenda, plan: Plan, graph: GraphProto, outer: _Planner | None) -> None:
        self.plan, self._agenda, self._program, self._graph = plan, agenda, agenda.program, plan.graph
        if len(graph.node) + len(graph.initializer) > MAX_NODES:
            raise TensorstepError(TOO_MANY_NODES)
        self._scopes_left = max(MAX_SCOPE_DEPTH - len(self._program.graph_path(plan.graph)), 0)
        self._ports: dict[str, Port] = {}
        self._shape_like = {""}
        if outer is not None:
            plan.captured = captured(graph)
            self._ports = {name: outer._ports[name] for name in plan.captured}
            self._shape_like |= outer._shape_like.intersection(plan.captured)
        self._specs = {each.name: describe.declared_spec(each) for each in (*graph.value_info, *graph.output)}
        initializers: list[Stored] = [*graph.initializer, *graph.sparse_initializer]
        names = [dense_part(each).name for each in initializers]
        plan.stored = dict(zip(names, initializers))
        # Old files list their weights among the inputs too.
        plan.input_types = _copies(each for each in graph.input if each.name not in plan.stored)
        inputs = [describe.declared_spec(each) for each in plan.input_types]
        # A copy, for the reason that `_copies` gives.
        entries = entries_of(GraphProto(node=graph.node).node)
        order = running_order(entries, [*plan.captured, *names, *(spec.name for spec in inputs)])
        for spec in inputs:
            plan.inputs.append(self._add(Node(spec.name, "Input", "input", label=spec.name, outputs=(spec,))))
        for entry in order:
            self._add_op(entry)
        for name in filter(lambda name: name not in self._ports, names):
            self._add_initializer(name, ())
        outputs = [each.name for each in graph.output]
        self._add_outputs(outputs)
        self._mark_deaths({"", *outputs, *plan.stored, *(spec.name for spec in inputs)})

    def _add(self, node: Node) -> Node:
        node.graph = self._graph
        self._program.add(node)
        if node.kind != "output":
            for slot, spec in enumerate(node.outputs):
                self._ports[spec.name] = Port(node.id, slot)
        return node

    def _add_source(self, node: Node) -> None:
        self.plan.sources.append(self._add(node))
        spec = node.outputs[0]
        if node.kind == "constant" and (_is_whole(spec) or math.prod(_sizes(spec)) <= _SMALL):
            self._shape_like.add(spec.name)

    def _add_initializer(self, name: str, scope: tuple[str, ...]) -> None:
        tensor = self.plan.stored[name]
        spec = describe.stored_spec(name, tensor)
        node = Node(name, "Initializer", "weight", scope=scope, outputs=(spec,), role="weight")
        if not spec.shape or (_is_whole(spec) and math.prod(_sizes(spec)) <= _SMALL):
            node.kind, node.role = "constant", ""
            if isinstance(tensor, TensorProto):
                node.attributes = {"value": describe.tensor_text(tensor)}
        self._add_source(node)

    def _add_op(self, entry: Entry) -> None:
        proto, op, ports = entry.proto, entry.proto.op_type, self._ports
        if len(entry.writes) > MAX_OUTPUTS:
            raise TensorstepError(
                f"{entry.name} has {len(entry.writes):,} outputs, and the limit is {MAX_OUTPUTS:,}."
            )
        scope, stack = describe.whereabouts(proto, entry.name)
        scope = scope[: self._scopes_left]
        node = Node(entry.name, op, scope=scope, attributes=describe.attribute_texts(proto), stack=stack)
        if op == "Constant" and (tensor := constant_of(proto)) is not None:
            self.plan.stored[entry.writes[0]] = tensor
            node.kind, node.outputs = "constant", (describe.stored_spec(entry.writes[0], tensor),)
            self._add_source(node)
            return
        for name in entry.reads:
            if name and name not in ports:
                self._add_initializer(name, scope)
        # What a body reads from outside is linked to the ops in it.
        reads = proto.input if entry.has_bodies else entry.reads
        node.inputs = tuple([ports[name] if name else None for name in reads])
        function = self._agenda.functions.get(function_key(proto)) if self._agenda.functions else None
        node.outputs = tuple([self._specs.get(name) or TensorSpec(name) for name in entry.writes])
        instruction = Instruction(
            node, entry, sound=(0,) * len(entry.writes) if op in _KEEP_FINITE and not proto.domain else None
        )
        if op in ("Shape", "Size") or (
            self._shape_like.issuperset(entry.reads)
            and not (entry.has_bodies or proto.domain or function)
            and not op.startswith(_NOT_ARITHMETIC)
        ):
            self._shape_like.update(entry.writes)
            node.plumbing = True
            instruction.repeats = op not in ("Shape", "Size")
        elif op == "Identity":
            node.plumbing = True
        elif op_names.plain_name(op) in op_names.ACTIVATIONS:
            node.role = "activation"
        self._add(node)
        if function is not None or entry.has_bodies:
            instruction.callees = self._add_bodies(node, proto) | ({FUNCTION: function} if function else {})
            node.calls = tuple(each.graph for each in instruction.callees.values())
        self.plan.instructions.append(instruction)

    def _add_bodies(self, node: Node, proto: NodeProto) -> dict[str, Plan]:
        return {
            attribute: self._agenda.add(
                Graph(f"{node.label} {attribute}", "body", self._graph, node.scope, body.name),
                body,
                self.plan.opsets,
                self,
            )
            for attribute, body in bodies(proto).items()
        }

    def _add_outputs(self, names: list[str]) -> None:
        makers = {each.node.id: each for each in self.plan.instructions}
        for name in names:
            if not name or name not in self._ports:
                raise TensorstepError(f"The model is invalid: nothing defines its output '{name}'.")
            port = self._ports[name]
            node = self._add(
                Node(name, "Output", "output", label=name, inputs=(port,), outputs=(self._specs[name],))
            )
            self.plan.outputs.append(node)
            (makers[port.node].completes if port.node in makers else self.plan.given_outputs).append(node)

    def _mark_deaths(self, needed: set[str]) -> None:
        for instruction in reversed(self.plan.instructions):
            for name in instruction.entry.reads + instruction.entry.writes:
                if name not in needed:
                    needed.add(name)
                    instruction.frees.append(name)


def _is_whole(spec: TensorSpec) -> bool:
    # Narrower integers are quantized weights.
    return spec.dtype in ("int64", "int32", "bool")


def _sizes(spec: TensorSpec) -> list[int]:
    return [size for size in spec.shape or () if isinstance(size, int)]
