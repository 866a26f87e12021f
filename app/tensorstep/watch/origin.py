"""Follow each NaN and Inf from the op that made it until it does harm or is absorbed.

A tensor that is not finite carries one strand per birth that it descends from. Through elementwise ops a strand
knows which positions are its own, so a value that `where` drops later takes no blame for its neighbours.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from tensorstep.graph.model import Node
from tensorstep.watch import op_names
from tensorstep.watch.explain import describe_source, explain
from tensorstep.watch.lens import NAN, NEGINF, POSINF, Lens

_MAX_STRANDS = 4
_MAX_PATH = 2000


@dataclass(eq=False)
class Birth:
    node: Node
    slot: int
    step: int
    occurrence: int
    serial: int
    faults: int
    meant: bool = False
    """An Inf that someone wrote down, such as a mask. The op that turns it into NaN takes the blame."""
    reason: str = ""
    index: tuple[int, ...] = ()
    inputs: list[Any] = field(default_factory=list)
    output: Any = None
    reported: bool = False

    @property
    def explanation(self) -> str:
        kind = "NaN" if self.faults & NAN else "−Inf" if self.faults == NEGINF else "Inf"
        when = f"step {max(self.step, 0)}" + (f", pass {self.occurrence + 1}" if self.occurrence else "")
        return f"{kind} born in {self.node.name} ({self.node.op}), {when}: {self.reason}"


class Strand(NamedTuple):
    birth: Birth
    node: Node
    parent: Strand | None
    length: int
    faults: int
    mask: np.ndarray | None = None
    """The positions that descend from this birth; None for all that are not finite."""

    def through(self, node: Node, faults: int, mask: np.ndarray | None = None) -> Strand:
        if self.birth.reported or self.length >= _MAX_PATH:
            return self._replace(faults=faults, mask=mask)
        return Strand(self.birth, node, self, self.length + 1, faults, mask)

    def nodes(self) -> list[Node]:
        strand, path = self, [self.node]
        while strand.parent is not None:
            strand = strand.parent
            path.append(strand.node)
        return path[::-1]


class Fate(NamedTuple):
    """Where a strand ended, and what it did there."""

    strand: Strand
    node: Node
    text: str


class Op(NamedTuple):
    node: Node
    step: int
    occurrence: int
    inputs: Sequence[Any]
    """Tensors, Python numbers, or None."""
    outputs: Sequence[Any]
    faults: Sequence[int]


class Tracer:
    def __init__(self, lens: Lens, source_of: Callable[[Node, int], tuple[Node, int] | None]) -> None:
        self._lens = lens
        self._source_of = source_of
        self._serial = 0
        self.tainted: dict[int, tuple[weakref.ref[Any], list[Strand]]] = {}
        self.harms: list[Fate] = []
        self.absorbed: list[Fate] = []

    def strands(self, value: Any) -> list[Strand]:
        if value is None or isinstance(value, (int, float)):
            return []
        entry = self.tainted.get(id(self._lens.owner(value)))
        return entry[1] if entry else []

    def taint(self, value: Any, strands: list[Strand]) -> None:
        owner, tainted = self._lens.owner(value), self.tainted
        key = id(owner)
        if strands:
            tainted[key] = (weakref.ref(owner, lambda _: tainted.pop(key, None)), strands)
        else:
            tainted.pop(key, None)

    def follow(self, op: Op) -> bool:
        """Take note of an op. True if it made something non-finite out of finite inputs."""
        if not op.inputs and op.node.kind != "op" and any(op.faults) and self.strands(op.outputs[0]):
            return False  # an output or a weight that shows what an op made
        carried = [self.strands(value) for value in op.inputs]
        if not any(op.faults):
            if any(carried):
                self._vanish(op, carried)
            return False
        self._adopt_strays(op, carried)
        traced = [(slot, self._trace(op, slot, carried)) for slot, faults in enumerate(op.faults) if faults]
        for slot, strands in traced:
            self.taint(op.outputs[slot], strands)
        return not any(carried) and op.node.kind == "op" and not traced[0][1][0].birth.meant

    def reach(self, value: Any, node: Node, text: str, spare_meant: bool = False) -> None:
        """A value arrives where NaN and Inf do harm: at an output, the loss or a parameter."""
        strands = [each for each in self.strands(value) if not (spare_meant and each.birth.meant)]
        if strands and self._lens.faults(value):
            self.harms.append(Fate(_most_guilty(strands), node, text))

    def _adopt_strays(self, op: Op, carried: list[list[Strand]]) -> None:
        """Settle what the inputs carry: memory may have been cleaned, or filled where no op was seen."""
        for port, value in enumerate(op.inputs):
            if value is None or isinstance(value, (int, float)):
                continue
            overwritten = any(value is each for each in op.outputs)
            faults = 0 if overwritten else self._lens.faults(value)
            if not faults and not overwritten:
                carried[port] = []
            elif faults and not carried[port]:
                node, slot = self._source_of(op.node, port) or (op.node, 0)
                source = Op(node, op.step, 0, (), [value] * (slot + 1), [faults] * (slot + 1))
                carried[port] = [self._bear(source, slot)]
                self.taint(value, carried[port])

    def _trace(self, op: Op, slot: int, carried: list[list[Strand]]) -> list[Strand]:
        faults, name = op.faults[slot], op_names.plain_name(op.node.op)
        incoming = [strand for strands in carried for strand in strands]
        if not incoming:
            return [self._bear(op, slot)]
        unmeant = [strand for strand in incoming if not strand.birth.meant]
        if unmeant and all(strand.birth.reported for strand in unmeant):
            return [unmeant[0].through(op.node, faults)]
        known = 0
        for strand in incoming:
            known |= strand.faults
        if not unmeant and not faults & ~known:
            return [incoming[0].through(op.node, faults)]
        if name in op_names.ELEMENTWISE and (strands := self._trace_positions(op, slot, carried)):
            return strands
        if not unmeant and faults & NAN and name not in op_names.MIXES_VALUES:
            return [self._bear(op, slot)]
        if not unmeant and faults & NAN:
            incoming[0].birth.meant = False
        return _distinct([strand.through(op.node, strand.faults) for strand in unmeant or incoming])

    def _trace_positions(self, op: Op, slot: int, carried: list[list[Strand]]) -> list[Strand]:
        output = self._lens.array(op.outputs[slot])
        unexplained = bad = ~np.isfinite(output)
        name, strands = op_names.plain_name(op.node.op), []
        for port, incoming in enumerate(carried):
            if not incoming:
                continue
            values = self._lens.array(op.inputs[port])
            try:
                reached = np.broadcast_to(~np.isfinite(values), bad.shape) & bad
                if name == "where" and port:
                    reached = reached & (self._lens.array(op.inputs[0]).astype(bool) == (port == 1))
            except ValueError:
                return []
            for strand in incoming:
                mask = (
                    reached & own
                    if (own := strand.mask) is not None and own.shape == values.shape
                    else reached
                )
                if strand.birth.meant:
                    mask = mask & ~np.isnan(output)
                if mask.any():
                    faults = NAN if np.isnan(values).any() and strand.faults & NAN else POSINF | NEGINF
                    strands.append(strand.through(op.node, faults & op.faults[slot] or faults, mask))
                    unexplained = unexplained & ~mask
        if unexplained.any():
            strands.append(self._bear(op, slot, unexplained))
        return _distinct(strands)

    def _bear(self, op: Op, slot: int, mask: np.ndarray | None = None) -> Strand:
        lens, value, faults = self._lens, op.outputs[slot], op.faults[slot]
        self._serial += 1
        birth = Birth(op.node, slot, op.step, op.occurrence, self._serial, faults)
        if not faults & NAN and any(isinstance(each, float) and np.isinf(each) for each in op.inputs):
            birth.meant, birth.reason = True, "it was given as a constant"
            return Strand(birth, op.node, None, 1, faults, mask)
        output = lens.array(value)
        if all(each is None for each in op.inputs):
            birth.meant = _looks_like_a_mask(output, faults, op.node)
            birth.reason = describe_source(output)
        else:
            birth.inputs = [
                None
                if each is None or each is value
                else each
                if isinstance(each, (int, float))
                else lens.snapshot(each)
                for each in op.inputs
            ]
            arrays = [None if each is None else lens.array(each) for each in birth.inputs]
            if op_names.plain_name(op.node.op) == "addcdiv":
                arrays[0] = output  # overwritten in place, and no part of the division
            birth.reason = explain(op.node.op, arrays, output, lens.spec(value)[0])
        first = mask if mask is not None else np.isnan(output) if faults & NAN else np.isinf(output)
        birth.index = tuple(map(int, np.unravel_index(int(first.argmax()), first.shape)))
        # A copy, since the tensor itself would keep its own taint, and so this birth, alive for ever.
        birth.output = None if birth.meant else lens.copy(value)
        return Strand(birth, op.node, None, 1, faults, mask)

    def _vanish(self, op: Op, carried: list[list[Strand]]) -> None:
        name = op_names.plain_name(op.node.op)
        for port, strands in enumerate(carried):
            value = op.inputs[port]
            if not strands or all(strand.birth.reported for strand in strands):
                continue
            overwritten = any(value is each for each in op.outputs)
            suspects = [strand for strand in strands if not strand.birth.meant]
            text = ""
            if suspects and (overwritten or self._lens.faults(value)):
                strand = _most_guilty(suspects)
                if strand.faults & NAN and name in op_names.SWALLOWS_NAN and self._is_garbage(op, name):
                    text = f"{op.node.name} ({op.node.op}) silently turned it into an ordinary number"
                elif (
                    op_names.DIVISOR_PORT.get(name) == port
                    and not _is_logistic(strand)
                    and self._has_zeros(op)
                ):
                    text = f"{op.node.name} ({op.node.op}) divided by it, which silently zeroed the result"
            if text:
                self.harms.append(Fate(strand, op.node, text))
            else:
                self.absorbed += [
                    Fate(each, op.node, f"{op.node.name} ({op.node.op}) absorbed it") for each in strands
                ]

    def _is_garbage(self, op: Op, name: str) -> bool:
        return name != "cast" or self._lens.spec(op.outputs[0])[0] != "bool"

    def _has_zeros(self, op: Op) -> bool:
        return op_names.plain_name(op.node.op) != "pow" or self._lens.stats(op.outputs[0]).zeros > 0


def _distinct(strands: list[Strand]) -> list[Strand]:
    by_birth: dict[Birth, Strand] = {}
    for strand in sorted(strands, key=_guilt):
        seen = by_birth.setdefault(strand.birth, strand)
        if seen is not strand and seen.mask is not None and strand.mask is not None:
            by_birth[strand.birth] = seen._replace(mask=seen.mask | strand.mask)
    return list(by_birth.values())[:_MAX_STRANDS]


def _guilt(strand: Strand) -> tuple[bool, bool, int]:
    # Of two births that both arrive, one that carries NaN is worse than one that is still Inf.
    return strand.birth.meant, not strand.faults & NAN, strand.birth.serial


def _most_guilty(strands: list[Strand]) -> Strand:
    return min(strands, key=_guilt)


def _is_logistic(strand: Strand) -> bool:
    """In `x / (1 + exp(y))` an overflow gives the right answer, which is zero."""
    return [name for node in strand.nodes() if (name := op_names.plain_name(node.op)) != "cast"] == [
        "exp",
        "add",
    ]


def _looks_like_a_mask(values: np.ndarray, faults: int, node: Node) -> bool:
    if faults & NAN or node.trainable or (faults & POSINF and node.phase == "data"):
        return False
    finite = values[np.isfinite(values)]
    if faults == NEGINF and finite.size <= 0.9 * values.size and values.size > 16:
        return True
    return not finite.size or bool(((finite == finite.min()) | (finite == finite.max())).all())
