"""Parse a model file, or say why it is not one."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from google.protobuf.message import DecodeError

from tensorstep.errors import TensorstepError
from tensorstep.system.wrong_file_types import refuse_lookalike
from tensorstep.targets.onnx.lazy_parser import parse_lazily
from tensorstep.targets.onnx.protos import ModelProto

MAX_FILE = 2**31
MAX_BODY_DEPTH = 30
"""Protobuf follows messages 100 deep, and each body is three."""
_PARSE_LAZILY_FROM = 1 << 24
_IR_VERSION_TAG = b"\x08"


def read_model(path: Path) -> ModelProto:
    """External data stays on disk, and so do the weights of a large file."""
    data, model = _read(path)
    if not model.graph.node and not model.graph.output:
        refuse_lookalike(path)
        if data.startswith(_IR_VERSION_TAG):
            raise TensorstepError(f"{path.name} is truncated or damaged: its graph cannot be read.")
        raise TensorstepError(f"{path.name} is not an ONNX model.")
    # The opsets follow the graph in the file, so a cut between the two still parses.
    if not model.opset_import and model.ir_version >= 3:
        raise TensorstepError(f"{path.name} is truncated or damaged: it names no operator set.")
    return model


@contextmanager
def expecting_text(model: ModelProto, path: Path) -> Iterator[None]:
    """Protobuf gives bytes for a string that is not UTF-8, which code for text meets with a TypeError."""
    try:
        yield
    except TypeError:
        if (name := next(_undecoded(model), None)) is None:
            raise
        raise TensorstepError(f"{path.name} is damaged: the name {name[:60]!r} is not UTF-8 text.") from None


def _undecoded(message: Any) -> Iterator[bytes]:
    for field, value in message.ListFields():
        if field.type in (field.TYPE_STRING, field.TYPE_MESSAGE):
            is_single = isinstance(value, (str, bytes)) or hasattr(value, "ListFields")
            for each in [value] if is_single else value:
                if not isinstance(each, str):
                    yield from [each] if isinstance(each, bytes) else _undecoded(each)


def _read(path: Path) -> tuple[bytes, ModelProto]:
    """How the file begins, and the model, which is empty if it cannot be parsed."""
    try:
        size = path.stat().st_size
        if not size:
            raise TensorstepError(f"{path.name} is empty.")
        if size >= MAX_FILE:
            raise TensorstepError(f"{path.name} is not an ONNX model: the format ends at 2 GB a file.")
        with path.open("rb") as file:
            beginning = file.read(len(_IR_VERSION_TAG))
        return beginning, parse_lazily(path) if size >= _PARSE_LAZILY_FROM else ModelProto.FromString(
            path.read_bytes()
        )
    except DecodeError as error:
        if "depth" in str(error).lower():
            raise TensorstepError(
                f"{path.name} nests bodies or types more than {MAX_BODY_DEPTH} deep, which is the limit."
            ) from None
        return beginning, ModelProto()
    except FileNotFoundError:
        raise TensorstepError(f"{path} does not exist.") from None
    except OSError as error:
        raise TensorstepError(f"{path} cannot be read: {error.strerror}.") from None
