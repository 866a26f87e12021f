"""Run an op that ONNX Runtime refuses on the onnx package's own, slower, implementation."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from onnx import shape_inference
from onnx.reference import ReferenceEvaluator

from tensorstep.targets.onnx.numpy_ops import Kernel
from tensorstep.targets.onnx.protos import ModelProto, dtype_of
from tensorstep.targets.onnx.values import TensorList


def reference_kernel(model: ModelProto, reads: Sequence[str], writes: Sequence[str]) -> Kernel:
    """Raises for an op that is unknown, or invalid: NumPy would make something of mismatched types."""
    model = shape_inference.infer_shapes(model, check_type=True)
    evaluator = ReferenceEvaluator(model)
    codes = {each.name: each.type.tensor_type.elem_type for each in model.graph.output}

    def run(inputs: Sequence[Any]) -> Sequence[Any]:
        # Some of its ops write into their inputs.
        feeds = {name: value.copy() for name, value in zip(reads, inputs) if name}
        with np.errstate(all="ignore"), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            made: Any = evaluator.run(None, feeds)
            by_name = {name: _conformed(value, code) for (name, code), value in zip(codes.items(), made)}
        return [by_name.get(name) for name in writes]

    return run


def _conformed(value: Any, code: int) -> Any:
    if isinstance(value, list):
        return TensorList(value) if all(isinstance(each, np.ndarray) for each in value) else value
    if value is None or isinstance(value, dict):
        return value
    # Always a new array, because tracing tells tensors apart by identity.
    return np.array(value, dtype_of(code) if code else None, order="C")
