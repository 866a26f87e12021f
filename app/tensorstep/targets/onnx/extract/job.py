"""Write some of the target's ops as a model, with their inputs and outputs."""

from __future__ import annotations

import copy
import zlib
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path

from onnx import helper, numpy_helper

from tensorstep.agent.jobs import Job
from tensorstep.errors import TensorstepError
from tensorstep.graph.subgraph import Dependencies, Subgraph
from tensorstep.targets.onnx.extract.build import (
    Part,
    Store,
    build_part,
    instructions_of,
    walk,
)
from tensorstep.targets.onnx.extract.capture import Captured, OpFailed, capture
from tensorstep.targets.onnx.extract.files import save_arrays, store_beside
from tensorstep.targets.onnx.extract.verify import complaint, replay
from tensorstep.targets.onnx.input_files import listing
from tensorstep.targets.onnx.job_context import JobContext
from tensorstep.targets.onnx.model import Model
from tensorstep.targets.onnx.protos import ModelProto, NodeProto
from tensorstep.targets.onnx.reader import read_model
from tensorstep.targets.onnx.replay import is_random

MAX_EMBEDDED_BYTES = 2_000_000_000
"""A file ends at 2 GiB, and the ops need some of that."""
_SEEDED = ("Random", "Bernoulli", "Multinomial", "Dropout")


def extract(
    context: JobContext, graph: int, ops: list[int], step: int, occurrence: int | None, paths: dict[str, str]
) -> Job:
    """`paths` are those of the model, its data, inputs and outputs. Only the files that are needed are written.

    Afterwards the service `replay_part` tries the part, and the target is good for nothing else.
    """
    model, executor = context.model, context.executor()
    chosen = Dependencies(model.program, graph).subgraph(ops)
    seeded = _seed(model, chosen)
    try:
        found = yield from capture(executor, chosen, context.feed.arrays(step), occurrence)
    except OpFailed as failure:
        return {"failed": f"The run does not get as far as these ops, because {failure}"}
    if found is None:
        when = "" if occurrence is None else f" in a pass {occurrence:,}"
        raise TensorstepError(
            f"With these inputs, the run does not step into {model.program.graphs[graph].name}{when}."
        )
    yield 1.0, "Writing the part"
    files = {kind: Path(path) for kind, path in paths.items()}
    part = build_part(model, chosen, found.values, found.site, _store(model, chosen, files["data"]))
    try:
        objection = _write(part, found, files)
    except OSError as error:
        raise TensorstepError(f"Cannot write {files['model'].name}: {error.strerror}.") from None
    context.services["replay_part"] = partial(replay, part, files["model"].parent, executor.runtime.provider)
    return {
        "occurrence": found.occurrence,
        "inputs": list(part.inputs),
        "outputs": list(part.outputs),
        "error": found.failure and {"node": found.failure.node.id, "message": str(found.failure)},
        "objection": objection,
        "notes": [*filter(None, [context.feed.notice]), *_notes(part, found, seeded)],
        "sources": _data_files(model),
    }


def _seed(model: Model, ops: Subgraph) -> list[str]:
    """Give each random op a seed, so that every new session draws the same. Returns the ops that draw."""
    drawing = [each for each in instructions_of(model, ops) if is_random(each)]
    # Bodies and functions run from copies of their ops, which the same names give the same seeds.
    protos = [each.entry.proto for plan in model.plans for each in plan.instructions]
    protos += [proto for function in model.functions for proto in function.node]
    for proto in _unseeded(walk(protos)) if drawing else ():
        seed = zlib.crc32(proto.output[0].encode()) >> 8
        proto.attribute.append(
            helper.make_attribute("seed", seed if proto.op_type == "Dropout" else float(seed))
        )
    return [each.node.name for each in drawing]


def _unseeded(protos: Iterable[NodeProto]) -> Iterator[NodeProto]:
    for proto in protos:
        drawing = proto.op_type.startswith(_SEEDED) and (proto.op_type != "Dropout" or len(proto.input) > 2)
        if (
            drawing
            and proto.output
            and not proto.domain
            and all(each.name != "seed" for each in proto.attribute)
        ):
            yield proto


def _store(model: Model, ops: Subgraph, data: Path) -> Store:
    nodes = (model.program.nodes[port.node] for port in ops.stored)
    size = sum(model.stored(model.plans[node.graph], node.outputs[0].name).nbytes for node in nodes)
    return numpy_helper.from_array if size <= MAX_EMBEDDED_BYTES else partial(store_beside, data)


def _write(part: Part, found: Captured, files: dict[str, Path]) -> str:
    """Returns what the checker has against it."""
    save_arrays(files["inputs"], part.inputs)
    if found.failure is None:
        save_arrays(files["outputs"], part.outputs)
    objection = _save(part.model, files["model"])
    if objection:
        # With its sizes left open, an op that fails is a valid model that fails when it runs.
        loose = copy.deepcopy(part.model)
        for each in (*loose.graph.input, *loose.graph.output):
            for dimension in each.type.tensor_type.shape.dim:
                dimension.Clear()
        return _save(loose, files["model"]) and _save(part.model, files["model"])
    return objection


def _save(model: ModelProto, path: Path) -> str:
    path.write_bytes(model.SerializeToString())
    return complaint(path)


def _notes(part: Part, found: Captured, seeded: list[str]) -> Iterator[str]:
    if found.drawn_by is not None:
        yield f"{found.drawn_by.name} is random and runs before the part, so another run may give it other inputs."
    if seeded:
        yield f"Random ops are seeded ({listing(seeded)}): a new session's first run gives the saved outputs."
    arrays = part.inputs | part.outputs
    if widened := [name for name, array in arrays.items() if array.dtype.isbuiltin == 2]:
        yield f"Saved as float32 or int8, because NumPy's files lack their type: {listing(widened)}."
    if not found.failure and (
        maps := [each.name for each in part.model.graph.output if each.name not in arrays]
    ):
        yield f"Not saved, because NumPy's files cannot hold maps: {listing(maps)}."


def _data_files(model: Model) -> list[str]:
    """The files beside the model that it needs. A tensor that has been read no longer names its file."""
    graph = read_model(model.path).graph
    attributes = [attribute for proto in walk(graph.node) for attribute in proto.attribute]
    tensors = [
        *graph.initializer,
        *(tensor for each in attributes for tensor in (each.t, *each.g.initializer)),
    ]
    names = {entry.value for tensor in tensors for entry in tensor.external_data if entry.key == "location"}
    return [str(model.path.parent / name) for name in names]
