"""What the window shows of an op: its scope, source lines, attributes and declared tensors."""

from __future__ import annotations

import math
import re
from functools import cache, lru_cache
from typing import Any

from tensorstep.graph.model import MAX_SCOPE_DEPTH, Frame, TensorSpec, shape_text
from tensorstep.targets.onnx.protos import (
    AttributeProto,
    NodeProto,
    TensorProto,
    ValueInfoProto,
    dtype_of,
    literal,
    to_array,
)
from tensorstep.targets.onnx.stored import Stored, dense_part

MAX_ATTRIBUTE_BYTES = 1024
_MAX_SHOWN_VALUES = 16
_FRAME = re.compile(r'File "(.+)", line (\d+), in (.+)(?:\n(?!\s*File ")(.*))?')
_TORCH_ITSELF = re.compile(r"-packages[/\\]torch[/\\]")


@cache
def dtype_name(code: int) -> str | None:
    if code == TensorProto.STRING:
        return "string"
    try:
        return dtype_of(code).name
    except KeyError:
        return None


def declared_spec(info: ValueInfoProto) -> TensorSpec:
    kind = info.type.WhichOneof("value")
    if kind != "tensor_type":
        return TensorSpec(info.name, kind and kind.removesuffix("_type"))
    tensor, shape = info.type.tensor_type, None
    if tensor.HasField("shape"):
        shape = tuple([_dimension(each) for each in tensor.shape.dim])
    return TensorSpec(info.name, dtype_name(tensor.elem_type), shape)


def unwrapped(info: ValueInfoProto) -> tuple[tuple[str, ...], TensorSpec]:
    """The containers, such as "optional" and "sequence", from the outside in, and the tensors in them."""
    wrappers, declared = [], info.type
    while (kind := declared.WhichOneof("value")) in ("optional_type", "sequence_type"):
        wrappers.append(kind.removesuffix("_type"))
        declared = getattr(declared, kind).elem_type
    return tuple(wrappers), declared_spec(ValueInfoProto(name=info.name, type=declared))


def _dimension(dim: Any) -> int | str | None:
    if dim.HasField("dim_value"):
        return dim.dim_value if dim.dim_value >= 0 else None
    return None if dim.dim_param in ("", "?", "None", "-1") else dim.dim_param


def stored_spec(name: str, tensor: Stored) -> TensorSpec:
    return TensorSpec(name, dtype_name(dense_part(tensor).data_type), tuple(tensor.dims[:]))


def whereabouts(proto: NodeProto, name: str) -> tuple[tuple[str, ...], tuple[Frame, ...]]:
    """The op's scope and the user's frames that made it."""
    if not proto.metadata_props:
        return _name_scope(name.rpartition("/")[0]), ()
    metadata = {entry.key: entry.value for entry in proto.metadata_props}
    scope = _module_scope(metadata.get("namespace", "").rpartition("/")[0])
    stack = _stack(metadata.get("pkg.torch.onnx.stack_trace", ""))
    return scope or _name_scope(name.rpartition("/")[0]), stack


@lru_cache(maxsize=1024)
def _name_scope(path: str) -> tuple[str, ...]:
    return tuple(filter(None, path.split("/")))[:MAX_SCOPE_DEPTH]


@lru_cache(maxsize=1024)
def _module_scope(namespace: str) -> tuple[str, ...]:
    """`: Net/layer1: Sequential/layer1.0: Block` is layer1/0."""
    scope, parent = [], ""
    for part in namespace.split("/"):
        module = part.partition(":")[0].strip()
        if module:
            scope.append(module.removeprefix(f"{parent}."))
            parent = module
    return tuple(scope[:MAX_SCOPE_DEPTH])


@lru_cache(maxsize=1024)
def _stack(trace: str) -> tuple[Frame, ...]:
    return tuple(
        Frame(file, int(line), function, code.strip())
        for file, line, function, code in reversed(_FRAME.findall(trace))
        if not _TORCH_ITSELF.search(file)
    )


def attribute_texts(proto: NodeProto) -> dict[str, str]:
    texts = {each.name: _attribute_text(each) for each in proto.attribute[:]}
    if proto.domain:
        texts["domain"] = proto.domain
    return texts


def _attribute_text(attribute: AttributeProto) -> str:
    kind = attribute.type
    if attribute.ref_attr_name:
        return f"the caller's {attribute.ref_attr_name}"
    if kind == AttributeProto.INT:
        return str(attribute.i)
    if kind == AttributeProto.TENSOR:
        return tensor_text(attribute.t)
    if kind == AttributeProto.GRAPH:
        return f"graph {attribute.g.name} of {len(attribute.g.node):,} ops"
    if (size := attribute.ByteSize()) <= MAX_ATTRIBUTE_BYTES and (value := literal(attribute)) is not None:
        return _value_text(value)
    return f"({size:,} bytes, not shown)"


def tensor_text(tensor: TensorProto) -> str:
    """The values if they are few, else the type and shape."""
    dims = tensor.dims[:]
    if (
        math.prod(each or 1 for each in dims) <= _MAX_SHOWN_VALUES
        and tensor.data_location != TensorProto.EXTERNAL
    ):
        data = tensor.SerializeToString()
        if len(data) <= MAX_ATTRIBUTE_BYTES and (text := _values_text(data)):
            return text
    return f"{dtype_name(tensor.data_type)} [{shape_text(tuple(dims))}]"


# Exporters repeat the same few constants thousands of times.
@lru_cache(maxsize=1024)
def _values_text(data: bytes) -> str:
    try:
        return _value_text(to_array(TensorProto.FromString(data)).tolist())
    except (ValueError, TypeError, KeyError):
        return ""  # the run reports the damage


def _value_text(value: Any) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_value_text, value))}]"
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    return f"{value:.7g}" if isinstance(value, float) else str(value)
