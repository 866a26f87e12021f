"""What a cost model is told about a group."""

from __future__ import annotations

import math
import re
from collections import Counter
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

from tensorstep.analysis.fusion.op_kinds import CATEGORIES, CATEGORY_OF, CODE_OF, MOVES_NOTHING
from tensorstep.analysis.fusion.survey import Survey
from tensorstep.graph.model import Node, Port
from tensorstep.graph.subgraph import MAX_IGNORED_ELEMENTS, Subgraph

MAX_OPS, MAX_INPUTS, DIMENSIONS = 16, 5, 5
VECTOR_LENGTH = 71
_LAYOUTS = ("ND", "NCW", "NCHW", "NCDHW")
_DTYPES = ("float32", "float16", "bfloat16", "float64", "int8", "uint8", "int32", "int64", "bool")
_CHANNELS_FIRST = re.compile("Conv|Pool|^(Batch|Instance|Group)Norm|LRN")
_OPERATIONS_OF_A_COMPLEX_OP = 8
_CONVOLUTION_CODES = 1000
# A plain core's pace. The trees learn how far each kind of group is from it.
_MICROSECONDS_PER_OP, _OPERATIONS_PER_MICROSECOND, _BYTES_PER_MICROSECOND = 2.0, 40e3, 10e3


class InputFeatures(NamedTuple):
    layout: str
    shape: tuple[int, ...]
    """Padded in front with ones to five dimensions."""
    dtype: str
    constant: bool


@dataclass(frozen=True)
class GroupFeatures:
    """Equal for groups that do the same work."""

    op_types: tuple[str, ...]
    """In running order. A convolution has its kernel's size, as in Conv3x3."""
    category_counts: tuple[int, ...]
    inputs: tuple[InputFeatures, ...]
    operations: int
    matrix_operations: int
    boundary_bytes: int
    """Read from outside and written for outside: what one fused kernel would move."""
    unfused_bytes: int
    light_bytes: int
    """The part of `unfused_bytes` that ops other than matrix ones move."""

    @property
    def plain_estimate(self) -> float:
        """Microseconds, unfused, from operations and bytes alone."""
        return _estimate(len(self.op_types), self.operations, self.unfused_bytes)

    @property
    def light_estimate(self) -> float:
        """The same without the matrix ops, which fusing leaves as they are."""
        return _estimate(len(self.op_types), self.operations - self.matrix_operations, self.light_bytes)

    def vector(self) -> list[float]:
        """In the order that docs/fusion.md gives."""
        numbers: list[float] = [
            *map(_op_code, self.op_types),
            *[0] * (MAX_OPS - len(self.op_types)),
            *self.category_counts,
        ]
        for each in self.inputs:
            dtype = (*_DTYPES, each.dtype).index(each.dtype)
            numbers += [_LAYOUTS.index(each.layout) + 1, *each.shape, dtype + 1, int(each.constant)]
        numbers += [0] * ((DIMENSIONS + 3) * (MAX_INPUTS - len(self.inputs)))
        sizes = (
            self.operations,
            self.matrix_operations,
            self.boundary_bytes,
            self.unfused_bytes,
            self.light_bytes,
        )
        return [*numbers, len(self.op_types), *sizes, self.light_estimate / self.plain_estimate]


def _estimate(ops: int, operations: int, moved: int) -> float:
    return (
        ops * _MICROSECONDS_PER_OP + operations / _OPERATIONS_PER_MICROSECOND + moved / _BYTES_PER_MICROSECOND
    )


@cache
def _op_code(op_type: str) -> int:
    if op_type in CODE_OF:
        return CODE_OF[op_type]
    name = op_type.rstrip("0123456789x")
    return _CONVOLUTION_CODES * CODE_OF[name] + min(math.prod(map(int, op_type[len(name) :].split("x"))), 999)


class _OpCost(NamedTuple):
    op_type: str
    category: str
    operations: int
    moved: int


class Describer:
    """Turns a group of ops into its `GroupFeatures`, or says why an op cannot be in a group."""

    def __init__(self, survey: Survey) -> None:
        self.survey, self._nodes = survey, survey.program.nodes
        self._cost, self._bytes, self._input = (
            cache(self._cost_of),
            cache(self._bytes_of),
            cache(self._input_of),
        )
        self._objection = cache(survey.objection)

    def misfit(self, group: Subgraph) -> str:
        """Why the group has to stay unfused, or ""."""
        if objection := next(filter(None, map(self._objection, group.ops)), ""):
            return objection
        if len(group) > MAX_OPS:
            return f"it has {len(group):,} ops, and a group takes {MAX_OPS}"
        inputs = self._inputs(group)
        if len(inputs) > MAX_INPUTS:
            return f"it has {len(inputs)} inputs, and a group takes {MAX_INPUTS}"
        if any(len(self._shape(port)) > DIMENSIONS for port in inputs):
            return f"an input has more than {DIMENSIONS} dimensions"
        return ""

    def features(self, group: Subgraph) -> GroupFeatures:
        costs, inputs = [self._cost(op) for op in group.ops], self._inputs(group)
        counts = Counter(each.category for each in costs)
        constants = [port for port in group.constants if len(self._shape(port)) <= DIMENSIONS]
        results = {use.port for use in group.outputs}
        return GroupFeatures(
            tuple(each.op_type for each in costs),
            tuple(counts[category] for category in CATEGORIES),
            tuple(map(self._input, [*inputs, *constants][:MAX_INPUTS])),
            sum(each.operations for each in costs),
            sum(each.operations for each in costs if each.category == "matrix"),
            min(
                sum(map(self._bytes, (*inputs, *group.constants, *results))),
                moved := sum(each.moved for each in costs),
            ),
            moved,
            sum(each.moved for each in costs if each.category != "matrix"),
        )

    def _inputs(self, group: Subgraph) -> list[Port]:
        shape_ops = self.survey.shape_ops
        return [
            port
            for port in group.inputs
            if port.node not in shape_ops or math.prod(self._shape(port)) > MAX_IGNORED_ELEMENTS
        ]

    def _shape(self, port: Port | None) -> tuple[int, ...]:
        shape = self._nodes[port.node].outputs[port.slot].shape if port else ()
        return tuple(size if isinstance(size, int) else 1 for size in shape or ())

    def _bytes_of(self, port: Port) -> int:
        bits = re.search(r"\d+", self._nodes[port.node].outputs[port.slot].dtype or "")
        return math.prod(self._shape(port)) * (int(bits[0]) if bits else 8) // 8

    def _input_of(self, port: Port) -> InputFeatures:
        shape, graph = self._shape(port), self.survey.graph
        near = [port.node, *(use.consumer for use in graph.uses.get(port.node, ()))]
        is_image = len(shape) == 4 or (
            len(shape) in (3, 5) and any(_CHANNELS_FIRST.search(self._nodes[op].op) for op in near)
        )
        dtype = self._nodes[port.node].outputs[port.slot].dtype or ""
        padded = (1,) * (DIMENSIONS - len(shape)) + shape
        return InputFeatures(
            _LAYOUTS[len(shape) - 2 if is_image else 0], padded, dtype, graph.is_stored(port)
        )

    def _cost_of(self, op: int) -> _OpCost:
        node = self._nodes[op]
        reads = [port for port in node.inputs if port is not None]
        writes = [Port(op, slot) for slot, spec in enumerate(node.outputs) if spec.name]
        sizes, made = (
            [math.prod(self._shape(port)) for port in reads],
            sum(math.prod(self._shape(port)) for port in writes),
        )
        op_type, category, operations = node.op, CATEGORY_OF[node.op], max([made, *sizes])
        written, read = sum(map(self._bytes, writes)), sum(map(self._bytes, reads))
        if category == "matrix":
            op_type, operations = self._matrix_work(node, reads, made)
        elif category == "elementwise" and any(1 < size < made for size in sizes):
            category = "broadcast"
        elif category == "accumulating":
            operations = max(
                operations,
                made * math.prod(map(int, re.findall(r"\d+", node.attributes.get("kernel_shape", "")))),
            )
        elif category == "complex":
            operations *= _OPERATIONS_OF_A_COMPLEX_OP
        elif category == "concat and slice":
            operations, read = made, min(read, written)
        return _OpCost(
            op_type, category, *((0, 0) if node.op in MOVES_NOTHING else (operations, read + written))
        )

    def _matrix_work(self, node: Node, reads: list[Port], made: int) -> tuple[str, int]:
        first = self._shape(reads[0])
        if "Conv" not in node.op:
            return node.op, 2 * made * (first or (1,))[0 if node.attributes.get("transA") == "1" else -1]
        weight = self._shape(reads[3 if node.op == "QLinearConv" else 1])
        positions = math.prod(first) if node.op == "ConvTranspose" else made
        return node.op + "x".join(map(str, weight[2:])), 2 * positions * math.prod(weight[1:])
