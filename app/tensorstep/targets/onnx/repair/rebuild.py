"""Make a model of B in which some of A's ops stand in for their lowered versions."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable
from pathlib import Path
from typing import Any

import numpy as np
from onnx import helper

from tensorstep.targets.onnx.compare.model_run import ModelRun
from tensorstep.targets.onnx.compare.pairing import Match
from tensorstep.targets.onnx.extract.files import store_beside
from tensorstep.targets.onnx.order import bodies, captured
from tensorstep.targets.onnx.plan import Instruction
from tensorstep.targets.onnx.protos import ModelProto, NodeProto, TensorProto, code_of
from tensorstep.targets.onnx.reader import read_model
from tensorstep.watch.mismatch import Precision

Store = Callable[[np.ndarray, str], TensorProto]
_FIRST_WITH_PLAIN_WEIGHTS = 4


class Rebuilder:
    """Knows where the two graphs can be joined: at the tensors that are paired."""

    def __init__(self, a: ModelRun, b: ModelRun, matches: dict[str, Match]) -> None:
        self.a, self.b, self._matches = a, b, matches
        self.forms: dict[str, list[str]] = {}
        """For a tensor of A, the one of B that stands for it, followed by that one's conversions."""
        for name, match in matches.items():
            if name in b.live and a.samples[match.name].shape == b.samples[name].shape:
                self.forms.setdefault(match.name, []).append(name)
        self.lowered = [op for op in a.instructions if self._is_lowered(op)]
        names = [*b.maker, *b.stored]
        self.suffix = "_restored"
        while any(name.endswith(self.suffix) for name in names):  # B may have been repaired before
            self.suffix += "_again"
        self._header = _header(read_model(b.model.path), read_model(a.model.path), b)

    def is_quantized(self, op: Instruction | None) -> bool:
        """In the QDQ form: it stands between a DequantizeLinear and a QuantizeLinear."""
        b = self.b
        return (
            op is not None
            and any(
                name in b.maker and b.maker[name].node.op == "DequantizeLinear" for name in op.entry.reads
            )
            and any(
                each.node.op == "QuantizeLinear"
                for name in op.entry.writes
                for each in b.readers.get(name, ())
            )
        )

    def _is_lowered(self, op: Instruction) -> bool:
        made = [self.forms[name][0] for name in op.entry.writes if name in self.forms]
        maker = self.b.maker.get(made[0]) if made else None
        if maker is None or op.node.op in ("Shape", "Size"):
            return False
        precision = (
            Precision.QUANTIZED
            if self.is_quantized(maker)
            else self.b.behind(maker, self._matches.__contains__)[1]
        )
        return precision > max(self.a.precision(op), Precision.FLOAT64)

    def build(self, restored: Collection[Instruction], store: Store) -> tuple[ModelProto, list[Instruction]]:
        """The model, and all ops of A that went into it: also those that B has fused into the restored ones."""
        joined = _Joined(self, restored)
        model = ModelProto()
        model.CopyFrom(self._header)
        for each in joined.needed(node.name for node in self.b.plan.outputs):
            if isinstance(each, str):
                model.graph.initializer.append(store(joined.stored[each], each))
            else:
                model.graph.node.append(each)
        taken: set[str] = set()
        for node in model.graph.node:
            while node.name and node.name in taken:
                node.name += "_"
            taken.add(node.name)
        written = {name for node in model.graph.node for name in node.output}
        return model, [op for op in self.a.instructions if not written.isdisjoint(joined.copies.get(op, ()))]


class _Joined:
    """All nodes that the new model might need, by the tensors that they make."""

    def __init__(self, rebuilder: Rebuilder, restored: Collection[Instruction]) -> None:
        self._rebuilder, self._a, self._b, self._forms = rebuilder, rebuilder.a, rebuilder.b, rebuilder.forms
        self._restored, self._suffix = restored, rebuilder.suffix
        self.stored: dict[str, Any] = dict(self._b.stored)
        self.copies: dict[Instruction, list[str]] = {}
        self._makers: dict[str, NodeProto] = {name: op.entry.proto for name, op in self._b.maker.items()}
        self._waiting = list(restored)
        for op in self._waiting:
            self._copy(op)
        for name in (name for op in restored for name in op.entry.writes if name in self._forms):
            self._hand_back(name)

    def needed(self, outputs: Iterable[str]) -> list[NodeProto | str]:
        """Nodes in running order, and the names of weights."""
        order: list[NodeProto | str] = []
        seen, stack = {""}, [(name, False) for name in outputs][::-1]
        while stack:
            name, is_ready = stack.pop()
            if is_ready:
                order.append(self._makers[name])
            elif name not in seen:
                seen.add(name)
                if (node := self._makers.get(name)) is not None:
                    seen.update(node.output)
                    reads = [
                        *node.input,
                        *(each for body in bodies(node).values() for each in captured(body)),
                    ]
                    stack += [(name, True), *((each, False) for each in reversed(reads))]
                elif name in self.stored:
                    order.append(name)
        return order

    def _add(self, node: NodeProto) -> None:
        self._makers.update(dict.fromkeys(filter(None, node.output), node))

    def _copy(self, op: Instruction) -> None:
        if op not in self.copies:
            self.copies[op] = [name + self._suffix for name in op.entry.writes if name]
            names = {name: self._source(name) for name in op.entry.reads if name}
            self._add(
                _renamed(
                    op.entry.proto, names | {name: name + self._suffix for name in op.entry.writes if name}
                )
            )

    def _source(self, name: str) -> str:
        """What a restored op reads in place of this tensor of A."""
        a, b, own = self._a, self._b, name + self._suffix
        if name in a.stored and name not in a.inputs:
            theirs = b.stored.get(name)
            if theirs is not None and theirs.dtype == a.stored[name].dtype and _same(theirs, a.stored[name]):
                return name
            self.stored[own] = a.stored[name]
            return own
        if name in a.maker and (a.maker[name] in self._restored or name not in self._forms):
            self._waiting.append(a.maker[name])
            return own
        first, *later = self._forms.get(name, [name])
        # A quantized op keeps its QuantizeLinear as its only reader, or the runtime would not fuse them.
        if first in b.codes or self._rebuilder.is_quantized(b.maker.get(first)):
            first = next((each for each in later if b.maker[each].node.op == "DequantizeLinear"), first)
        if first in b.codes:
            self._add(helper.make_node("DequantizeLinear", [first, *self._code(first)], [f"{own}_real"]))
            return f"{own}_real"
        if name not in a.samples or a.samples[name].dtype == b.samples[first].dtype:
            return first
        self._add(_cast(first, f"{own}_wide", a.samples[name].dtype))
        return f"{own}_wide"

    def _hand_back(self, name: str) -> None:
        """B's ops go on with the restored result."""
        b, own, (first, *later) = self._b, name + self._suffix, self._forms[name]
        if b.maker[first].node.op == "QuantizeLinear":  # which stood in for a Relu or a Clip
            self._add(_renamed(self._makers[first], {self._makers[first].input[0]: own}))
        elif first in b.codes:
            self._replace(helper.make_node("QuantizeLinear", [own, *self._code(first)], [first]))
        else:
            self._replace(self._converted(name, first))
        for form in later:
            is_needed = (
                any(map(self._rebuilder.is_quantized, b.readers.get(form, ()))) and form not in b.outputs
            )
            if form not in b.codes and not is_needed:
                self._replace(self._converted(name, form))

    def _converted(self, name: str, form: str) -> NodeProto:
        if (dtype := self._b.samples[form].dtype) == self._a.samples[name].dtype:
            return helper.make_node("Identity", [name + self._suffix], [form], f"{form}_as_restored")
        return _cast(name + self._suffix, form, dtype)

    def _replace(self, node: NodeProto) -> None:
        old = self._makers[name := node.output[0]]
        self._add(_renamed(old, {name: f"{name}_lowered"}))
        self._add(node)

    def _code(self, name: str) -> list[str]:
        """The scale and zero point of a quantized tensor, which follow it among the inputs of its readers."""
        while not (
            found := [
                op for op in self._b.readers[name] if len(op.entry.reads) > op.entry.reads.index(name) + 2
            ]
        ):
            name = self._b.readers[name][0].entry.writes[0]
        reads = found[0].entry.reads
        return reads[reads.index(name) + 1 :][:2]


def _same(one: np.ndarray, other: np.ndarray) -> bool:
    return one.shape == other.shape and np.array_equal(one, other)


def _cast(source: str, result: str, dtype: str) -> NodeProto:
    return helper.make_node("Cast", [source], [result], f"{result}_cast", to=code_of(np.dtype(dtype)))


def _renamed(node: NodeProto, names: dict[str, str]) -> NodeProto:
    copy = NodeProto()
    copy.CopyFrom(node)
    nodes = [copy]
    for each in nodes:
        each.input[:] = [names.get(name, name) for name in each.input]
        for body in bodies(each).values():
            nodes += body.node
            for output in body.output:
                output.name = names.get(output.name, output.name)
    copy.output[:] = [names.get(name, name) for name in copy.output]
    return copy


def _header(b: ModelProto, a: ModelProto, run: ModelRun) -> ModelProto:
    """B without its nodes and weights, with what A's ops may need."""
    for field in ("node", "initializer", "sparse_initializer", "value_info", "input"):
        b.graph.ClearField(field)
    b.graph.input.extend(run.plan.input_types)
    b.ir_version = max(b.ir_version, _FIRST_WITH_PLAIN_WEIGHTS)
    b.opset_import.extend(
        [each for each in a.opset_import if each.domain not in {own.domain for own in b.opset_import}]
    )
    b.functions.extend([each for each in a.functions if each.name not in {own.name for own in b.functions}])
    return b


def stored_in(path: Path) -> Store:
    """Each weight is written once, however many models use it."""
    written: dict[str, TensorProto] = {}

    def store(array: np.ndarray, name: str) -> TensorProto:
        if name not in written:
            written[name] = store_beside(path, array, name)
        return written[name]

    return store
