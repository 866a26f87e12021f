"""ONNX's message classes alone: importing the whole onnx package takes longer than opening a model."""

from __future__ import annotations

import importlib
import importlib.util
import sys
from importlib.machinery import PathFinder
from types import ModuleType
from typing import TYPE_CHECKING, Any

import numpy as np

__all__ = [
    "AttributeProto", "FunctionProto", "GraphProto", "ModelProto", "NodeProto", "OperatorSetIdProto",
    "SparseTensorProto", "TensorProto", "TypeProto", "ValueInfoProto",
]  # fmt: skip

_GENERATED = "onnx.onnx_ml_pb2"


def _generated_module() -> ModuleType:
    package = None if "onnx" in sys.modules else importlib.util.find_spec("onnx")
    spec = package and PathFinder.find_spec(_GENERATED, package.submodule_search_locations)
    if not spec or not spec.loader:
        return importlib.import_module("onnx")
    # Under its own name, so that a later `import onnx` shares these classes.
    module = sys.modules[_GENERATED] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


if TYPE_CHECKING:
    from onnx import (
        AttributeProto,
        FunctionProto,
        GraphProto,
        ModelProto,
        NodeProto,
        OperatorSetIdProto,
        SparseTensorProto,
        TensorProto,
        TypeProto,
        ValueInfoProto,
    )
else:
    _module = _generated_module()
    globals().update({name: getattr(_module, name) for name in __all__})

PLAIN_DTYPES: dict[int, np.dtype] = {
    TensorProto.FLOAT16: np.dtype("float16"),
    TensorProto.FLOAT: np.dtype("float32"),
    TensorProto.DOUBLE: np.dtype("float64"),
    TensorProto.BOOL: np.dtype("bool"),
    TensorProto.INT8: np.dtype("int8"),
    TensorProto.INT16: np.dtype("int16"),
    TensorProto.INT32: np.dtype("int32"),
    TensorProto.INT64: np.dtype("int64"),
    TensorProto.UINT8: np.dtype("uint8"),
    TensorProto.UINT16: np.dtype("uint16"),
    TensorProto.UINT32: np.dtype("uint32"),
    TensorProto.UINT64: np.dtype("uint64"),
}
"""The element types that NumPy has itself. The others need the onnx package."""
_CODES = {dtype: code for code, dtype in PLAIN_DTYPES.items()}
_FIELDS: dict[int, str] = {
    AttributeProto.FLOAT: "f",
    AttributeProto.INT: "i",
    AttributeProto.STRING: "s",
    AttributeProto.FLOATS: "floats",
    AttributeProto.INTS: "ints",
    AttributeProto.STRINGS: "strings",
}


def dtype_of(code: int) -> np.dtype:
    if code in PLAIN_DTYPES:
        return PLAIN_DTYPES[code]
    from onnx import helper

    return helper.tensor_dtype_to_np_dtype(code)


def numpy_dtype(name: str) -> np.dtype:
    return np.dtype(object if name == "string" else name)


def code_of(dtype: np.dtype) -> int:
    if dtype in _CODES:
        return _CODES[dtype]
    from onnx import helper

    return helper.np_dtype_to_tensor_dtype(dtype)


def to_array(tensor: TensorProto) -> np.ndarray:
    code, dims = tensor.data_type, tensor.dims[:]
    if code in PLAIN_DTYPES and tensor.HasField("raw_data") and sys.byteorder == "little":
        return np.frombuffer(tensor.raw_data, PLAIN_DTYPES[code]).reshape(dims)
    if code in PLAIN_DTYPES and not tensor.HasField("raw_data"):
        if code == TensorProto.FLOAT16:  # stored as its bits
            return np.array(tensor.int32_data).astype(np.uint16).view(np.float16).reshape(dims)
        listed = tensor.float_data or tensor.double_data or tensor.int32_data or tensor.int64_data
        return np.array(listed or tensor.uint64_data).astype(PLAIN_DTYPES[code]).reshape(dims)
    from onnx import numpy_helper

    return numpy_helper.to_array(tensor)


def literal(attribute: AttributeProto) -> Any:
    """The value of an attribute that holds numbers or bytes, else None."""
    field = _FIELDS.get(attribute.type)
    if field is None:
        return None
    value = getattr(attribute, field)
    return value if len(field) == 1 else value[:]
