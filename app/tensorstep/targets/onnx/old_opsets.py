"""ONNX Runtime starts at opset 7. An older op is converted, since the reference ignores how it broadcasts."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

from tensorstep.targets.onnx.protos import ModelProto
from tensorstep.targets.onnx.shortcuts import Kernel

OLDEST_OPSET = 7
_CONVERTED_TO = 11


def is_too_old(model: ModelProto) -> bool:
    domain = model.graph.node[0].domain
    return not domain and any(not each.domain and each.version < OLDEST_OPSET for each in model.opset_import)


def converted_kernel(
    model: ModelProto, inputs: Sequence[Any], start: Callable[[ModelProto], Kernel]
) -> Kernel:
    """Raises if the op cannot be converted. The converter needs real shapes, so it runs for each set of them."""
    from onnx import version_converter

    @lru_cache(maxsize=16)
    def for_shapes(*shapes: tuple[int, ...]) -> Kernel:
        for info, shape in zip(model.graph.input, shapes):
            info.type.tensor_type.shape.Clear()
            for size in shape:
                info.type.tensor_type.shape.dim.add(dim_value=size)
        return start(version_converter.convert_version(model, _CONVERTED_TO))

    def kernel_for(values: Sequence[Any]) -> Kernel:
        return for_shapes(*(each.shape for each in values if each is not None))

    kernel_for(inputs)
    return lambda values: kernel_for(values)(values)
