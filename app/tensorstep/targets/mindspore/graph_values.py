"""The types and values in a graph protobuf."""

from __future__ import annotations

from typing import Any

import numpy as np

from tensorstep.graph.model import TensorSpec
from tensorstep.targets.mindspore.schema import Message, parse
from tensorstep.targets.mindspore.values import array_from, byte_count, shape_of, typed

_INTEGERS = [f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)]
_SCALARS = dict(enumerate(("bool", *_INTEGERS, "float16", "float32", "float64", "string"), 1))
_DTYPES = {**_SCALARS, 43: "complex64", 44: "complex128", 46: "bfloat16"}
_SEQUENCES = {31: "tuple", 32: "list"}


def output_specs(declared: Message) -> tuple[TensorSpec, ...]:
    """A tuple gives one for each element."""
    return tuple(map(type_spec, declared.sequence_type.elem_types or [declared]))


def type_spec(declared: Message) -> TensorSpec:
    if declared.HasField("tensor_type"):
        tensor = declared.tensor_type
        return TensorSpec("", _DTYPES.get(tensor.elem_type), shape_of([dim.size for dim in tensor.shape.dim]))
    if declared.data_type in _SCALARS:
        return TensorSpec("", _SCALARS[declared.data_type], ())
    return TensorSpec("", _SEQUENCES.get(declared.data_type))


def python_value(value: Message) -> Any:
    """A tensor whose values the file leaves out comes as its TensorSpec."""
    for field, content in value.ListFields():
        match field.name:
            case "dtype":
                continue
            case "tensor_val":
                return _tensor(content)
            case "values":
                return [python_value(each) for each in content]
            case "dict_val":
                return {each.name: python_value(each.value) for each in content}
            case "type_val":
                return type_spec(content).dtype
        return list(content) if field.name.endswith("_vals") else typed(content, _SCALARS.get(value.dtype))
    return [] if value.dtype in _SEQUENCES else None


def _tensor(data: bytes) -> np.ndarray | TensorSpec:
    tensor = parse("SummaryTensor", data)
    if tensor is None or not tensor.HasField("data_type"):
        tensor = parse("DumpTensor", data)
    if tensor is None:
        return TensorSpec()
    spec = TensorSpec("", _DTYPES.get(tensor.data_type), shape_of(tensor.dims[:]))
    raw = tensor.raw_data
    for field, numbers in tensor.ListFields():
        if field.name.endswith("_data") and not raw and byte_count(spec):
            raw = typed(numbers[:], spec.dtype).tobytes()
    array = array_from(raw, spec)
    return spec if array is None else array
