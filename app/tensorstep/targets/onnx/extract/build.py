"""Make a model of some ops and the values that they were given."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from onnx import defs, helper, numpy_helper, shape_inference

from tensorstep import __version__
from tensorstep.graph.model import Node, Port
from tensorstep.graph.subgraph import Subgraph
from tensorstep.targets.onnx.executor import Site, with_attributes
from tensorstep.targets.onnx.extract.boundary import Boundary, Names
from tensorstep.targets.onnx.model import Model
from tensorstep.targets.onnx.order import bodies
from tensorstep.targets.onnx.plan import Instruction, Plan, function_key
from tensorstep.targets.onnx.protos import (
    FunctionProto,
    ModelProto,
    NodeProto,
    TensorProto,
    code_of,
    numpy_dtype,
)
from tensorstep.targets.onnx.sessions import newest_opset

Store = Callable[[np.ndarray, str], TensorProto]
_LEAST_IR_VERSION = 10
"""It has all that functions need, and every supported runtime reads it."""
_CONSTANTS_OF_ANY_TYPE = 9


class Part(NamedTuple):
    """A model, what to feed it, and what it should give."""

    model: ModelProto
    inputs: dict[str, np.ndarray]
    outputs: dict[str, np.ndarray]


def build_part(
    model: Model,
    ops: Subgraph,
    values: Mapping[str, Any],
    site: Site | None = None,
    store: Store = numpy_helper.from_array,
) -> Part:
    """`values` has, by name, each of the ops' inputs. The types of results that it lacks are inferred.

    `site` gives the ops of a function their caller's attributes, and `store` makes the weights' messages.
    """
    program, plan = model.program, model.plans[ops.within.graph]
    part = ModelProto(producer_name="tensorstep", producer_version=__version__)
    graph = part.graph
    graph.name = f"part of {model.path.name}".encode(errors="replace").decode()
    boundary = Boundary(graph, Names(spec.name for node in program.nodes for spec in node.outputs))
    chosen, omitted = instructions_of(model, ops), set[str]()
    for port in ops.inputs:
        name, optional = program.tensor_name(port), _is_optional(ops, port, chosen)
        if values[name] is None and not optional:  # a function's caller left it out
            omitted.add(name)
        else:
            boundary.take(name, values[name], optional)
    names, first = Names(), len(graph.node)
    for instruction in chosen:
        graph.node.append(with_attributes(instruction.entry.proto, site or Site(plan)))
        graph.node[-1].name = names.fresh(instruction.node.name)
    for proto in walk(graph.node[first:]) if omitted else ():
        proto.input[:] = ["" if name in omitted else name for name in proto.input]
    part.functions.extend(functions_for(model, graph.node))
    _import_opsets(part, plan, model.main)
    part.ir_version = max(_LEAST_IR_VERSION, helper.find_min_ir_version_for(part.opset_import, True))
    model.storage.inline(part)
    _add_stored(part, model, [program.nodes[port.node] for port in ops.stored], store, names)
    for port in _results(ops):
        if (name := program.tensor_name(port)) in values:
            boundary.give(name, values[name], _is_optional(ops, port, ()))
        else:
            graph.output.add(name=name)
    _infer_outputs(part, model, ops)
    return Part(part, boundary.inputs, boundary.outputs)


def instructions_of(model: Model, ops: Subgraph) -> list[Instruction]:
    return [each for each in model.plans[ops.within.graph].instructions if each.node.id in ops]


def result_names(model: Model, ops: Subgraph) -> list[str]:
    return [model.program.tensor_name(port) for port in _results(ops)]


def walk(nodes: Iterable[NodeProto]) -> Iterator[NodeProto]:
    """With the ops in their bodies."""
    for proto in nodes:
        yield proto
        for body in bodies(proto).values():
            yield from walk(body.node)


def functions_for(model: Model, nodes: Iterable[NodeProto]) -> list[FunctionProto]:
    """Those that the ops call, directly or not."""
    unused, waiting = {function_key(each): each for each in model.functions}, [nodes]
    for each in waiting if unused else ():
        waiting += [unused.pop(key).node for key in map(function_key, walk(each)) if key in unused]
    return [each for each in model.functions if function_key(each) not in unused]


def _results(ops: Subgraph) -> list[Port]:
    """What is read outside, and the results of ops that nothing reads."""
    within = ops.within
    unread = (
        Port(op, slot)
        for op in ops.ops
        if not within.uses[op]
        for slot, spec in enumerate(within.nodes[op].outputs)
        if spec.name
    )
    return sorted({*(use.port for use in ops.outputs), *unread})


def _is_optional(ops: Subgraph, port: Port, readers: Iterable[Instruction]) -> bool:
    """A value does not tell, since an optional is held as its content."""
    node = ops.within.nodes[port.node]
    spec = node.outputs[port.slot]
    if spec.dtype is not None:
        return spec.dtype == "optional"
    return node.op == "Optional" or any(
        each.node.op in ("OptionalGetElement", "OptionalHasElement") and spec.name in each.entry.reads
        for each in readers
    )


def _import_opsets(part: ModelProto, plan: Plan, main: Plan) -> None:
    sources = (plan.opsets, main.opsets, *(each.opset_import for each in part.functions))
    for opset in (each for source in sources for each in source):
        if all(opset.domain != each.domain for each in part.opset_import):
            part.opset_import.append(opset)
    # An opset that is newer than the runtime mostly leaves these ops as they were.
    protos = walk([*part.graph.node, *(proto for each in part.functions for proto in each.node)])
    types = {each.op_type for each in protos if not each.domain and defs.has(each.op_type)}
    for opset in (each for owner in (part, *part.functions) for each in owner.opset_import):
        if not opset.domain and opset.version > newest_opset():
            changed = (defs.get_schema(op, opset.version).since_version for op in types)
            opset.version = max([newest_opset(), *changed])


def _add_stored(part: ModelProto, model: Model, nodes: list[Node], store: Store, names: Names) -> None:
    """A Constant op stays one, so that a finding names the same node in the part."""
    version = next((each.version for each in part.opset_import if not each.domain), 0)
    for node in nodes:
        name = node.outputs[0].name
        tensor = store(model.stored(model.plans[node.graph], name), name)
        if node.op == "Constant" and version >= _CONSTANTS_OF_ANY_TYPE:
            constant = helper.make_node("Constant", [], [name], names.fresh(node.name), value=tensor)
            part.graph.node.insert(0, constant)
        else:
            part.graph.initializer.append(tensor)


def _infer_outputs(part: ModelProto, model: Model, ops: Subgraph) -> None:
    """The checker wants a dtype and an ndim even of an op that fails. The last resort is the first input's."""
    untyped = [each for each in part.graph.output if not each.HasField("type")]
    if not untyped:
        return
    inferred = {}
    with suppress(shape_inference.InferenceError):
        inferred = {each.name: each.type for each in shape_inference.infer_shapes(part).graph.output}
    specs = {spec.name: spec for op in ops.ops for spec in model.program.nodes[op].outputs}
    like = part.graph.input[0].type.tensor_type if part.graph.input else None
    for output in untyped:
        spec = specs[output.name]
        if output.name in inferred:
            output.type.CopyFrom(inferred[output.name])
        if output.type.WhichOneof("value") not in (None, "tensor_type"):
            continue
        tensor = output.type.tensor_type
        if not tensor.elem_type:
            tensor.elem_type = like.elem_type if like else TensorProto.FLOAT
            with suppress(TypeError):
                tensor.elem_type = code_of(numpy_dtype(spec.dtype or ""))
        if not tensor.HasField("shape"):
            tensor.shape.SetInParent()
            for _ in spec.shape if spec.shape is not None else like.shape.dim if like else ():
                tensor.shape.dim.add()
