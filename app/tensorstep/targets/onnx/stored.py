"""Turn the tensors stored in a model into arrays."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from tensorstep.errors import TensorstepError
from tensorstep.targets.external_data import DataFiles
from tensorstep.targets.onnx.lazy_parser import IN_MODEL_FILE
from tensorstep.targets.onnx.protos import (
    PLAIN_DTYPES,
    AttributeProto,
    NodeProto,
    SparseTensorProto,
    TensorProto,
    dtype_of,
    literal,
    to_array,
)
from tensorstep.targets.onnx.sizes import room_for

Stored = TensorProto | SparseTensorProto


def constant_of(proto: NodeProto) -> Stored | None:
    """The value of a well-formed Constant op."""
    if proto.domain not in ("", "ai.onnx") or len(proto.attribute) != 1 or len(proto.output) != 1:
        return None
    attribute = proto.attribute[0]
    if attribute.ref_attr_name:
        return None
    if attribute.type == AttributeProto.TENSOR:
        return attribute.t
    if attribute.type == AttributeProto.SPARSE_TENSOR:
        return attribute.sparse_tensor
    value = literal(attribute)
    if value is None:
        return None
    dims, values = ([len(value)], value) if isinstance(value, list) else ([], [value])
    if attribute.type in (AttributeProto.FLOAT, AttributeProto.FLOATS):
        return TensorProto(dims=dims, data_type=TensorProto.FLOAT, float_data=values)
    if attribute.type in (AttributeProto.INT, AttributeProto.INTS):
        return TensorProto(dims=dims, data_type=TensorProto.INT64, int64_data=values)
    return TensorProto(dims=dims, data_type=TensorProto.STRING, string_data=values)


def dense_part(tensor: Stored) -> TensorProto:
    """The message that has the name and the type."""
    return tensor.values if isinstance(tensor, SparseTensorProto) else tensor


class Storage:
    """The tensors of the model at `path`, whether in the file or beside it."""

    def __init__(self, path: Path) -> None:
        self._path, self._files = path, DataFiles(path)
        self._edition = _edition(path)

    def array(self, tensor: Stored, name: str) -> np.ndarray:
        try:
            if isinstance(tensor, SparseTensorProto):
                values, indices = self.array(tensor.values, name), self.array(tensor.indices, name)
                with room_for(f"The sparse tensor {name}", tensor.dims, values.itemsize):
                    dense = np.zeros(tuple(tensor.dims), values.dtype)
                np.put(
                    dense,
                    indices if indices.ndim == 1 else np.ravel_multi_index(tuple(indices.T), dense.shape),
                    values,
                )
                return dense
            if tensor.data_location == TensorProto.EXTERNAL:
                data, code = self._mapped(tensor), tensor.data_type
                if code in PLAIN_DTYPES or code == TensorProto.BFLOAT16:
                    return data.view(dtype_of(code)).reshape(tensor.dims[:])
                tensor = TensorProto(dims=tensor.dims, data_type=code, raw_data=data.tobytes())
            return to_array(tensor)
        except (ValueError, TypeError, KeyError, IndexError, MemoryError):
            raise TensorstepError(
                f"The stored tensor {name} is damaged: its data does not fit its type and shape."
            ) from None

    def inline(self, message: Any) -> None:
        """Pull in the external data of every tensor in a message, so that the runtime opens no file."""
        if isinstance(message, TensorProto):
            if message.data_location == TensorProto.EXTERNAL:
                message.raw_data = self._mapped(message).tobytes()
                message.ClearField("external_data")
                message.ClearField("data_location")
            return
        for field, value in message.ListFields():
            if field.message_type is not None:
                for each in [value] if hasattr(value, "ListFields") else value:
                    self.inline(each)

    def problem(self, tensors: Iterable[Stored]) -> str:
        """Why one of these cannot be read from its data file, or "". No value is read."""
        try:
            for tensor in map(dense_part, tensors):
                skipped = any(entry.key == IN_MODEL_FILE for entry in tensor.external_data)
                if tensor.data_location == TensorProto.EXTERNAL and not skipped:
                    self._mapped(tensor)
        except TensorstepError as error:
            return str(error)
        return ""

    def _mapped(self, tensor: TensorProto) -> np.ndarray:
        """The tensor's bytes, which the system reads when they are touched."""
        entries = {entry.key: entry.value for entry in tensor.external_data}
        offset, length = entries.get("offset", 0), entries.get("length", 0)
        if IN_MODEL_FILE not in entries:
            return self._files.part(entries.get("location", ""), offset, length, tensor.name or "a constant")
        try:
            return self._skipped(int(offset), int(length))
        except (OSError, ValueError) as error:
            raise TensorstepError(f"{self._path.name} cannot be read: {error}.") from None

    def _skipped(self, offset: int, length: int) -> np.ndarray:
        """A copy, since the next export may overwrite the file."""
        if _edition(self._path) != self._edition:
            raise TensorstepError(
                f"{self._path.name} has changed since it was opened: restart to read it anew."
            )
        return np.fromfile(self._path, np.uint8, min(length, self._edition[0]), offset=offset)


def _edition(path: Path) -> tuple[int, int]:
    """The file's size and when it was written."""
    try:
        status = path.stat()
    except OSError:
        return 0, 0
    return status.st_size, status.st_mtime_ns
