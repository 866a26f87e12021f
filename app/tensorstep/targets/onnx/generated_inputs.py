"""Make up inputs that a model is likely to accept, from their names and from the ops that read them."""

from __future__ import annotations

import math
import re
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from tensorstep.graph.model import Node, Port, Program, TensorSpec
from tensorstep.targets.onnx.protos import numpy_dtype

_KEEP_VALUES = frozenset(
    ("Cast", "Identity", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose", "Slice", "Split",
     "Expand", "Tile", "Concat", "Pad", "Gather", "Where")
)  # fmt: skip
_DEFAULT_LENGTH = 16
_DEFAULT_SIDE = 224
_VITS_SCALES = (0.667, 1.0, 0.8)  # noise, length, and noise of the durations
_WORDS = np.array(["the", "quick", "brown", "fox", "jumps"], object)


def dimensions(spec: TensorSpec) -> list[int | str]:
    """The input's shape, with a name for each dimension that has neither a size nor a name."""
    shape = (None,) if spec.shape is None else spec.shape
    return [f"{spec.name}_{axis}" if size is None else size for axis, size in enumerate(shape)]


def default_sizes(specs: Sequence[TensorSpec]) -> dict[str, int]:
    sizes: dict[str, int] = {}
    # A leading dimension is a batch only in a tensor that has others, so those tensors decide first.
    for spec in sorted(specs, key=lambda spec: len(dimensions(spec)) < 2):
        shape = dimensions(spec)
        for axis, symbol in enumerate(shape):
            if isinstance(symbol, str):
                sizes.setdefault(symbol, _default_size(symbol.lower(), axis, shape, spec.name))
    return sizes


def _default_size(symbol: str, axis: int, shape: list[int | str], name: str) -> int:
    if "batch" in symbol:
        return 1
    if symbol.startswith("past") and "+" not in symbol:
        return 0  # an empty cache, so that the mask is as long as the tokens
    if axis == 0 and "seq" not in symbol and (len(shape) > 1 or _is_length(name)):
        return 1
    if len(shape) == 4 and not re.search("seq|len|time", symbol):
        return 3 if "chan" in symbol or (axis == 1 and shape[3] not in (1, 3)) else _DEFAULT_SIDE
    return 16_000 if "sample" in symbol else _DEFAULT_LENGTH


def _is_length(name: str) -> bool:
    return bool(re.search(r"len(gth)?s?($|[^a-z])", name.lower()))


def table_sizes(program: Program, inputs: Sequence[Node]) -> dict[str, int]:
    """For each input that indexes tables, the length of the shortest."""
    readers: dict[Port, list[tuple[Node, int]]] = defaultdict(list)
    for node in program.nodes:
        for index, port in enumerate(node.inputs):
            if port is not None:
                readers[port].append((node, index))
    sizes: dict[str, int] = {}
    for source in inputs:
        pending, seen = [Port(source.id)], set()
        while pending:
            for node, index in readers[pending.pop()]:
                if node.op.startswith("Gather") and index == 1:
                    size = _table_size(program, node)
                    sizes[source.name] = min(size, sizes.get(source.name, size))
                elif node.op in _KEEP_VALUES and node.id not in seen and _is_data(node.op, index):
                    seen.add(node.id)
                    pending += [Port(node.id, slot) for slot in range(len(node.outputs))]
    return sizes


def _is_data(op: str, port: int) -> bool:
    return op == "Concat" or (port > 0 if op == "Where" else port == 0)


def _table_size(program: Program, gather: Node) -> int:
    port, axis = gather.inputs[0], gather.attributes.get("axis", "0")
    while port is not None:
        node = program.nodes[port.node]
        try:
            return max(int((node.outputs[port.slot].shape or ())[int(axis)] or 1), 1)
        except (IndexError, ValueError):
            keeps_shape = node.op in ("Cast", "Identity", "DequantizeLinear") and node.inputs
            port = node.inputs[0] if keeps_shape else None
    return 1


def make_up(
    specs: Sequence[TensorSpec],
    shapes: dict[str, tuple[int, ...]],
    tables: dict[str, int],
    step: int,
    past: int,
) -> dict[str, np.ndarray]:
    """`past` is how many tokens a decoder's cache holds."""
    random = np.random.default_rng(step)
    length = next((shape[1] for shape in shapes.values() if len(shape) > 1), 1)
    arrays = {}
    for spec in specs:
        dtype, shape = numpy_dtype(spec.dtype or "float32"), shapes[spec.name]
        values = _values(spec.name.lower(), dtype, shape, tables.get(spec.name), length, past, random)
        arrays[spec.name] = np.broadcast_to(values, shape).astype(dtype, order="C")
    return arrays


def _values(
    name: str,
    dtype: np.dtype,
    shape: tuple[int, ...],
    table: int | None,
    length: int,
    past: int,
    random: np.random.Generator,
) -> np.ndarray | float | tuple[float, ...]:
    if dtype.kind == "O":
        return random.choice(_WORDS, shape)
    if "mask" in name:
        return 1
    if dtype.kind == "b":
        return "cache" not in name or past > 0
    if dtype.kind not in "iu" and table is None:
        if name == "scales" and shape == (3,):
            return _VITS_SCALES
        if re.search("scale|speed|temperature", name) and math.prod(shape) <= _DEFAULT_LENGTH:
            return 1
        return random.standard_normal(shape, np.float32)
    if re.search("token_type|segment", name):
        return 0
    if "position" in name and shape:
        return (past + np.arange(shape[-1])) % (table or past + shape[-1] or 1)
    if table is not None:
        return random.integers(min(table, np.iinfo(dtype).max) if dtype.kind in "iu" else table, size=shape)
    if _is_length(name):
        return length
    if dtype.itemsize == 1:
        return random.integers(np.iinfo(dtype).max, size=shape, endpoint=True)
    return 16_000 if name in ("sr", "sample_rate", "sampling_rate") else 1
