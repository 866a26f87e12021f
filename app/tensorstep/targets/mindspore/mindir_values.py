"""The types and values in a MindIR file."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np

from tensorstep.errors import TensorstepError
from tensorstep.graph.model import TensorSpec
from tensorstep.targets.external_data import DataFiles
from tensorstep.targets.mindspore.schema import Message
from tensorstep.targets.mindspore.values import array_from, shape_of, typed

_SCALARS = {
    1: "float32", 2: "uint8", 3: "int8", 4: "uint16", 5: "int16", 6: "int32", 7: "int64", 8: "string", 9: "bool",
    10: "float16", 11: "float64", 12: "uint32", 13: "uint64", 14: "complex64", 15: "complex128", 16: "bfloat16",
}  # fmt: skip
_DTYPES = {**_SCALARS, 17: "float64"}
_SEQUENCES = {20: "tuple", 21: "list"}
_MONADS = (23, 24)
_CLOSURES = (27, 28, 29)
_ONE_VALUE, _MANY_VALUES = ("f", "i", "d", "s"), ("floats", "doubles", "ints", "strings")


def is_monad(attribute: Message) -> bool:
    """A monad has no value. It only puts side effects in order."""
    return attribute.type in _MONADS


def tensor_spec(tensor: Message, name: str = "") -> TensorSpec:
    return TensorSpec(name, _DTYPES.get(tensor.data_type), shape_of(tensor.dims[:]))


def declared_specs(declared: Message) -> tuple[TensorSpec, ...]:
    """What an attribute declares of a result. A tuple gives one for each element."""
    if declared.type in _SEQUENCES and declared.values:
        return tuple(map(_declared_spec, declared.values))
    return tuple(map(tensor_spec, declared.tensors)) or (_declared_spec(declared),)


def _declared_spec(declared: Message) -> TensorSpec:
    if declared.type in _CLOSURES:
        return TensorSpec(dtype="function")
    if declared.type in _SEQUENCES:
        return TensorSpec(dtype=_SEQUENCES[declared.type])
    if declared.tensors:
        return tensor_spec(declared.tensors[0])
    return TensorSpec("", _SCALARS[declared.type], ()) if declared.type in _SCALARS else TensorSpec()


class Values:
    """Reads the tensors and attributes of one model."""

    def __init__(self, path: Path, model: Message) -> None:
        self._files = DataFiles(path)
        self._big_endian = model.HasField("little_endian") and not model.little_endian

    def weight(self, tensor: Message, name: str) -> np.ndarray:
        array = self._array(tensor, self.external(tensor, name))
        if array is None:
            raise TensorstepError(
                f"The stored tensor {name} cannot be read: its data does not fit its type and shape."
            )
        return array

    def external(self, tensor: Message, name: str) -> np.ndarray | None:
        """The bytes of a tensor that is kept in a data file."""
        where = tensor.external_data
        return self._files.part(where.location, where.offset, where.length, name) if where.location else None

    def attribute(self, attribute: Message, in_tuple: bool = False) -> Any:
        """A tensor without its values comes as its TensorSpec."""
        if attribute.type in _SEQUENCES and attribute.values:
            return [self.attribute(each, in_tuple=True) for each in attribute.values]
        if tensors := attribute.tensors[:] or ([attribute.t] if attribute.HasField("t") else []):
            if attribute.ref_attr_name.startswith("type:"):
                return tensor_spec(tensors[0]).dtype
            arrays = [
                tensor_spec(each) if (array := self._array(each)) is None else array for each in tensors
            ]
            return arrays if arrays[1:] else arrays[0]
        dtype = _SCALARS.get(attribute.type)
        for field, content in attribute.ListFields():
            if field.name in _ONE_VALUE:
                return typed(content, dtype)
            if field.name in _MANY_VALUES:
                many = [typed(each, dtype) for each in content]
                return many[0] if in_tuple and dtype and len(many) == 1 else many
        return [] if attribute.type in _SEQUENCES else None

    def _array(self, tensor: Message, external: np.ndarray | None = None) -> np.ndarray | None:
        array = array_from(tensor.raw_data if external is None else external, tensor_spec(tensor))
        return array.byteswap() if array is not None and self._big_endian else array
