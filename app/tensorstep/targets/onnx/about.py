"""What a file says of itself, and what ONNX's libraries can tell about it without running it."""

from __future__ import annotations

import inspect
import math
from collections import Counter
from pathlib import Path
from typing import Any

from tensorstep.targets.onnx.describe import declared_spec
from tensorstep.targets.onnx.error_text import plain_message
from tensorstep.targets.onnx.model import Model
from tensorstep.targets.onnx.reader import read_model
from tensorstep.targets.onnx.stored import dense_part

_LARGEST_LOADED = 512 << 20
_MOST_PROPERTIES, _LONGEST = 50, 2000


def properties(model: Model) -> dict[str, Any]:
    header, nodes = model.header, model.program.nodes
    weights = [node.outputs[0].shape or () for node in nodes if node.kind == "weight"]
    places = (
        each
        for plan in model.plans
        for tensor in plan.stored.values()
        for each in dense_part(tensor).external_data
    )
    files = {model.path.name, *(each.value for each in places if each.key == "location")}
    return {
        "opsets": {
            _text(each.domain) or "ai.onnx": each.version for each in model.main.opsets[:_MOST_PROPERTIES]
        },
        "ir_version": header.ir_version,
        "producer": f"{_text(header.producer_name)} {_text(header.producer_version)}".strip(),
        "description": _text(header.doc_string),
        "metadata": {_text(each.key): _text(each.value) for each in header.metadata_props[:_MOST_PROPERTIES]},
        "parameters": sum(math.prod(size for size in shape if isinstance(size, int)) for shape in weights),
        "bytes": sum(_file_size(model.path.parent, each) for each in files),
    }


def _file_size(folder: Path, name: str) -> int:
    try:
        return (folder / name).stat().st_size
    except (OSError, ValueError, TypeError):  # opening says that it is missing
        return 0


def _text(value: str | bytes) -> str:
    return (value.decode(errors="replace") if isinstance(value, bytes) else value)[:_LONGEST]


def duplicate_names(model: Model) -> str:
    """Tensorstep runs such a file op by op, so it would otherwise pass for a sound one."""
    counts = Counter(op.entry.name for op in model.main.instructions)
    twice = [
        op.entry.name for op in model.main.instructions if counts[op.entry.name] > 1 and op.entry.proto.name
    ]
    if len(twice) == len(set(twice)):
        return ""
    return f"ONNX Runtime would refuse this file: several nodes are called {twice[0]:.200}."


def runtime_refusal(model: Model, threads: int | None) -> str:
    import onnxruntime as ort

    from tensorstep.targets.onnx.sessions import CPU, session_options

    try:
        ort.InferenceSession(model.path, session_options(threads), [CPU], enable_fallback=False)
    except Exception as error:  # the runtime's errors share no narrower base
        return plain_message(error).rpartition(f"{model.path.name} failed:")[2].rstrip(". ")
    return ""


def examine(model: Model, size: int, threads: int | None) -> dict[str, Any]:
    """Too slow for opening, so the window asks once the graph is drawn. A large file is not loaded for it."""
    refusal = size < _LARGEST_LOADED and not duplicate_names(model) and runtime_refusal(model, threads)
    return {
        "refusal": f"ONNX Runtime would refuse this file: {refusal}." if refusal else "",
        "shapes": _inferred_shapes(model),
    }


def _inferred_shapes(model: Model) -> list[Any]:
    from onnx import checker, shape_inference

    try:
        graph = shape_inference.infer_shapes(read_model(model.path), data_prop=True).graph
    except (shape_inference.InferenceError, checker.ValidationError, RuntimeError, ValueError):
        return []  # the run says what is wrong, at the op
    specs = {each.name: declared_spec(each) for each in graph.value_info}
    found = []
    for op in model.main.instructions:
        for slot, declared in enumerate(op.node.outputs):
            if (spec := specs.get(declared.name)) is not None and spec != declared:
                # The library makes up a name for each size that it cannot work out.
                shape = spec.shape and [
                    None if str(each).startswith("unk__") else each for each in spec.shape
                ]
                found.append((op.node.id, slot, spec.dtype, shape))
    return found


def operator_documentation(model: Model, node: int) -> dict[str, Any]:
    from onnx import defs

    found = model.program.nodes[node]
    domain = found.attributes.get("domain", "")
    version = next((each.version for each in model.plans[found.graph].opsets if each.domain == domain), 1)
    try:
        schema = defs.get_schema(found.op, version, domain)
    except defs.SchemaError:
        return {"text": ""}
    parts = [inspect.cleandoc(schema.doc or ""), f"Since opset {schema.since_version}."]
    for title, listed in (
        ("Input", schema.inputs),
        ("Output", schema.outputs),
        ("Attribute", schema.attributes.values()),
    ):
        parts += [f"{title} {each.name}: {' '.join(each.description.split())}" for each in listed]
    return {"text": "\n\n".join(filter(None, parts))}
