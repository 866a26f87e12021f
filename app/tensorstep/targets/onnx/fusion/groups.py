"""A group of ops as a model of its own, with its real inputs."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from onnx import helper, numpy_helper

from tensorstep.targets.onnx.compare.model_run import ModelRun
from tensorstep.targets.onnx.plan import Instruction
from tensorstep.targets.onnx.protos import ModelProto, code_of
from tensorstep.targets.onnx.runtime import IR_VERSION, for_runtime


def entering(ops: Iterable[Instruction]) -> list[str]:
    made = {""}
    found: dict[str, None] = {}
    for op in ops:
        found.update(dict.fromkeys(name for name in op.entry.reads if name not in made))
        made.update(op.entry.writes)
    return list(found)


def group_model(
    side: ModelRun, ops: list[Instruction], values: Mapping[str, Any]
) -> tuple[ModelProto, dict[str, np.ndarray]]:
    """And what to feed it. Shapes are fixed, so what follows from them or from weights alone is a constant."""
    model = ModelProto(ir_version=IR_VERSION, opset_import=side.plan.opsets, functions=side.model.functions)
    graph, members, feeds = model.graph, set(ops), {}
    graph.name = "group"
    graph.node.extend(op.entry.proto for op in ops)
    side.model.storage.inline(model)
    for name in entering(ops):
        value, maker = values[name], side.maker.get(name)
        if name in side.live and not (maker and maker.node.computes_shape):
            graph.input.append(helper.make_tensor_value_info(name, code_of(value.dtype), value.shape))
            feeds[name] = value
        else:
            graph.initializer.append(numpy_helper.from_array(value, name))
    for op in ops:
        is_read = any(name in side.readers for name in filter(None, op.entry.writes))
        for name in filter(None, op.entry.writes):
            if name in side.outputs or not is_read or not members.issuperset(side.readers.get(name, ())):
                graph.output.add(name=name)
    return for_runtime(model), feeds
