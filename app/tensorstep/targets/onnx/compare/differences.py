"""The nodes, attributes and weights in which two models differ."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from tensorstep.graph.model import Node
from tensorstep.targets.onnx.compare.model_run import ModelRun
from tensorstep.targets.onnx.compare.overflows import overflow_text
from tensorstep.targets.onnx.compare.pairing import Match, match_names
from tensorstep.targets.onnx.order import bodies
from tensorstep.targets.onnx.plan import Instruction, Plan
from tensorstep.targets.onnx.protos import AttributeProto, literal
from tensorstep.watch.mismatch import Precision, Tolerance, mismatch
from tensorstep.watch.stats import is_numeric
from tensorstep.wire.comparison import Difference

_FAIR_SHARE = 20


class Differences:
    def __init__(self, a: ModelRun, b: ModelRun, matches: dict[str, Match]) -> None:
        self._a, self._b = a, b
        self.found: list[Difference] = []
        self.edits: list[Difference] = []
        """Those that are more than another type or a rounding: other attributes, weights or ops in a body."""
        self.overflows: list[Difference] = []
        """The weights that became Inf or 0 in a narrower type."""
        self.twins: list[tuple[int, int]] = []
        self.counterpart: dict[Instruction, Instruction] = {}
        """For ops of B, the op of A of the same type that they answer to."""
        self._seen: set[tuple[Plan, Plan] | tuple[int, int]] = set()
        for ours, theirs in ((a.plan.inputs, b.plan.inputs), (a.plan.outputs, b.plan.outputs)):
            ids = [{node.name: node.id for node in nodes} for nodes in (ours, theirs)]
            self.twins += [(ids[0][own], ids[1][name]) for name, own in match_names(*map(list, ids)).items()]
        makers = [
            (a.maker[each.name], b.maker[name])
            for name, each in matches.items()
            if name in b.maker and each.name in a.maker
        ]
        self.twins += [(ours.node.id, theirs.node.id) for ours, theirs in makers]
        self._graphs(
            a.plan, b.plan, {theirs: ours for ours, theirs in makers if ours.node.op == theirs.node.op}
        )
        self.twins = list(dict.fromkeys(self.twins))
        self.edits += (each for each in self.found if each.kind == "attribute")

    def _graphs(self, ours: Plan, theirs: Plan, known: dict[Instruction, Instruction]) -> None:
        if (ours, theirs) in self._seen:
            return
        self._seen.add((ours, theirs))
        taken = set(known.values())
        by_name = {each.node.name: each for each in ours.instructions if each not in taken}
        for op in theirs.instructions:
            other = known.get(op) or by_name.pop(op.node.name, None)
            if other is None:
                self.found.append(
                    Difference("node", None, op.node.id, f"{_title(op.node)} is only in B", op.node.id)
                )
                continue
            taken.add(other)
            self.twins.append((other.node.id, op.node.id))
            if other.node.op != op.node.op:
                text = f"{op.node.name} is {other.node.op} in A and {op.node.op} in B"
                self.found.append(Difference("node", other.node.id, op.node.id, text, op.node.id))
                if op.node.graph:
                    self.edits.append(self.found[-1])
                continue
            self.counterpart[op] = other
            self.found += (
                Difference("attribute", other.node.id, op.node.id, text, op.node.id)
                for text in _attributes(other, op)
            )
            self._weights(other, op)
            for key in (other.callees or {}).keys() & (op.callees or {}).keys():
                self._graphs((other.callees or {})[key], (op.callees or {})[key], {})
        self.found += (
            Difference("node", each.node.id, None, f"{_title(each.node)} is only in A")
            for each in ours.instructions
            if each not in taken
        )

    def _weights(self, ours: Instruction, theirs: Instruction) -> None:
        for own_name, name in zip(ours.entry.reads, theirs.entry.reads):
            own, other = _stored_node(self._a, ours, own_name), _stored_node(self._b, theirs, name)
            if own is None or other is None or (own.id, other.id) in self._seen:
                continue
            self._seen.add((own.id, other.id))
            self.twins.append((own.id, other.id))
            before, after = _value(self._a, own), _value(self._b, other)
            if text := _change(before, after):
                text = f"the {other.kind} {other.outputs[0].name} {text}"
                self.found.append(Difference("weight", own.id, other.id, text, theirs.node.id))
                if before.dtype != after.dtype and _lost_text(before, after):
                    self.overflows.append(self.found[-1])
                tolerance = Tolerance(Precision.of(before.dtype.name))
                if before.dtype == after.dtype and mismatch(after, before, tolerance).beyond:
                    self.edits.append(self.found[-1])


def _title(node: Node) -> str:
    return f"{node.name} ({node.op})"


def _attributes(ours: Instruction, theirs: Instruction) -> Iterator[str]:
    own, other = (
        {each.name: each for each in op.entry.proto.attribute if each.name not in bodies(op.entry.proto)}
        for op in (ours, theirs)
    )
    for name in own | other:
        if own.get(name) != other.get(name) and not _is_default(ours, own.get(name), other.get(name)):
            before, after = (op.node.attributes.get(name, "unset") for op in (ours, theirs))
            change = "differs" if before == after else f"is {before} in A and {after} in B"
            yield f"the attribute {name} of {theirs.node.name} {change}"


def _is_default(op: Instruction, one: AttributeProto | None, other: AttributeProto | None) -> bool:
    """Whether one side spells out what the other leaves unset."""
    from onnx import defs

    given, proto = other if one is None else one, op.entry.proto
    if given is None or None not in (one, other) or not defs.has(proto.op_type, proto.domain):
        return False
    declared = defs.get_schema(proto.op_type, domain=proto.domain).attributes.get(given.name)
    return (
        declared is not None
        and literal(given) is not None
        and literal(declared.default_value) == literal(given)
    )


def _stored_node(side: ModelRun, op: Instruction, name: str) -> Node | None:
    """The weight or constant behind an input, through any conversions of it."""
    nodes, port = side.model.program.nodes, op.entry.reads.index(name)
    if not op.node.graph and name in side.maker and name not in side.live:
        while (source := side.converted(side.maker.get(name))) is not None:
            op, name, port = side.maker[name], source, 0
    source_port = op.node.inputs[port] if port < len(op.node.inputs) else None
    return (
        nodes[source_port.node]
        if source_port and nodes[source_port.node].kind in ("weight", "constant")
        else None
    )


def _value(side: ModelRun, node: Node) -> Any:
    return side.model.stored(side.model.plans[node.graph], node.outputs[0].name)


def _lost_text(before: np.ndarray, after: np.ndarray) -> str:
    """Among many weights a few tiny ones always become 0, so that counts only for a fair share."""
    if before.shape != after.shape or not before.dtype.kind == after.dtype.kind == "f":
        return ""
    vanished = (after == 0) & (before != 0)
    if before.size == 1 and (vanished.any() or overflow_text(before, after)):
        return f"its {before.flat[0]:.5g} became {'0' if vanished.any() else 'Inf'}"
    if vanished.sum() * _FAIR_SHARE < max(before.size, 1) or overflow_text(before, after):
        return overflow_text(before, after)
    largest = np.abs(before[vanished]).max()
    return f"{int(vanished.sum()):,} of {before.size:,} values became 0 in B, where A has up to {largest:.5g}"


def _change(before: np.ndarray, after: np.ndarray) -> str:
    if before.dtype != after.dtype:
        types = f"is {before.dtype.name} in A and {after.dtype.name} in B"
        return ", and ".join(filter(None, (types, _lost_text(before, after))))
    found = mismatch(after, before, Tolerance(rtol=0, atol=0))
    if not found.max_abs:
        return ""
    if before.shape == after.shape and before.size == 1:
        return f"is {before.flat[0]!s} in A and {after.flat[0]!s} in B"
    if before.shape != after.shape or not is_numeric(before) or not np.isfinite(found.max_abs):
        return f"differs: {found.text}"
    return f"differs in {np.count_nonzero(before != after):,} of {before.size:,} values, by up to {found.max_abs:.4g}"
