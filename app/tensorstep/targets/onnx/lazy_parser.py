"""Parse a large model without its weights, which stay in the file until a run needs them."""

from __future__ import annotations

import mmap
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from google.protobuf.message import DecodeError

from tensorstep.targets.onnx.protos import GraphProto, ModelProto, TensorProto

IN_MODEL_FILE = "tensorstep.in_model_file"
"""The external-data key of a tensor whose `offset` and `length` are within the model's own file."""

_WORTH_SKIPPING = 1 << 14
_VARINT, _DELIMITED = 0, 2
_FIXED_SIZES = {1: 8, 5: 4}


class _Field(NamedTuple):
    number: int
    """0 unless it holds bytes or a message."""
    start: int
    content: int
    end: int


def parse_lazily(path: Path) -> ModelProto:
    """Raises DecodeError for a file that it cannot follow."""
    model = ModelProto()
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        whole = _Field(0, 0, 0, len(data))
        graphs, rest = _taken_apart(data, whole, ModelProto.GRAPH_FIELD_NUMBER)
        model.MergeFromString(rest)
        for graph in graphs:
            tensors, rest = _taken_apart(data, graph, GraphProto.INITIALIZER_FIELD_NUMBER)
            model.graph.MergeFromString(rest)
            for tensor in tensors:
                _parse_tensor(data, tensor, model.graph.initializer.add())
    return model


def _parse_tensor(data: mmap.mmap, field: _Field, tensor: TensorProto) -> None:
    if field.end - field.content >= _WORTH_SKIPPING:
        raw, rest = _taken_apart(data, field, TensorProto.RAW_DATA_FIELD_NUMBER)
        tensor.MergeFromString(rest)
        if not raw or tensor.data_location == TensorProto.EXTERNAL:
            return
        tensor.data_location = TensorProto.EXTERNAL
        entries = {IN_MODEL_FILE: 1, "offset": raw[-1].content, "length": raw[-1].end - raw[-1].content}
        for key, value in entries.items():
            tensor.external_data.add(key=key, value=str(value))
    else:
        tensor.MergeFromString(data[field.content : field.end])


def _taken_apart(data: mmap.mmap, message: _Field, number: int) -> tuple[list[_Field], bytes]:
    """The fields of this number, and the message without them."""
    found = [field for field in _fields(data, message) if field.number == number]
    starts = [message.content, *(field.end for field in found)]
    ends = [*(field.start for field in found), message.end]
    return found, b"".join([data[start:end] for start, end in zip(starts, ends)])


def _fields(data: mmap.mmap, message: _Field) -> Iterator[_Field]:
    start = message.content
    while start < message.end:
        tag, content = _varint(data, start)
        if tag & 7 == _DELIMITED:
            size, content = _varint(data, content)
        elif tag & 7 == _VARINT:
            size = _varint(data, content)[1] - content
        else:
            size = _FIXED_SIZES.get(tag & 7, message.end)
        if tag < 8 or content + size > message.end:
            raise DecodeError
        yield _Field(tag >> 3 if tag & 7 == _DELIMITED else 0, start, content, content + size)
        start = content + size


def _varint(data: mmap.mmap, start: int) -> tuple[int, int]:
    """Its value, and where it ends."""
    value = 0
    for place, byte in enumerate(data[start : start + 10]):
        value |= (byte & 0x7F) << 7 * place
        if byte < 0x80:
            return value, start + place + 1
    raise DecodeError
