"""ONNX Runtime starts at opset 7, and both the reference and the converter mistake how older ops broadcast."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from tensorstep.targets.onnx.numpy_ops import Kernel
from tensorstep.targets.onnx.protos import ModelProto

_OLDEST_OPSET = 7
_DROPPED_ATTRIBUTES = ("broadcast", "consumed_inputs", "is_test")


def is_too_old(model: ModelProto) -> bool:
    domain = model.graph.node[0].domain
    return not domain and any(not each.domain and each.version < _OLDEST_OPSET for each in model.opset_import)


def updated_kernel(model: ModelProto, start: Callable[[ModelProto], Kernel]) -> Kernel:
    """Runs the model's one op as of opset 7. Raises if that has other inputs or attributes."""
    for opset in model.opset_import:
        opset.version = opset.version if opset.domain else _OLDEST_OPSET
    proto = model.graph.node[0]
    given = {each.name: each.i for each in proto.attribute}
    # The second input used to be lined up from this axis of the first, instead of from its last.
    axis = 1 if proto.op_type == "PRelu" else given.get("axis") if "broadcast" in given else None
    for index, attribute in reversed(list(enumerate(proto.attribute))):
        if attribute.name in _DROPPED_ATTRIBUTES or (attribute.name == "axis" and axis is not None):
            del proto.attribute[index]
    kernel = start(model)
    if axis is None:
        return kernel

    def run(inputs: Sequence[Any]) -> Sequence[Any]:
        first, second = inputs
        trailing = first.ndim - axis % max(first.ndim, 1) - second.ndim
        return kernel([first, second.reshape(second.shape + (1,) * trailing)])

    return run
