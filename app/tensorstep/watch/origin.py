"""Follow each NaN and Inf from the op that made it until it does harm or is absorbed.

A tensor that is not finite carries one strand per birth that it descends from. Through elementwise ops a strand
knows which positions are its own, so a value that `where` drops later takes no blame for its neighbours.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tensorstep.graph.model import Node
from tensorstep.watch import op_names
from tensorstep.watch.explain import describe_faults, describe_source, explain
from tensorstep.watch.lens import NAN, NEGINF, POSINF, Lens
from tensorstep.watch.strands import Birth, Fate, Op, Strand, distinct, most_guilty


class Tracer:
    def __init__(self, lens: Lens, source_of: Callable[[Node, int], tuple[Node, int] | None]) -> None:
        self._lens = lens
        self._source_of = source_of
        self._serial = 0
        self.tainted: dict[int, tuple[weakref.ref[Any], list[Strand], object]] = {}
        self.harms: list[Fate] = []
        self.absorbed: list[Fate] = []
        self.sent: dict[Birth, Fate] = {}
        """What went to other ranks, where it may do the harm that it does not do here."""
        self._listed: set[int] = set()
        self._suspects: dict[int, Fate] = {}

    def strands(self, value: Any) -> list[Strand]:
        if value is None or isinstance(value, (int, float)):
            return []
        entry = self.tainted.get(id(self._lens.owner(value)))
        if entry is None:
            return []
        _, strands, layout = entry
        return strands if layout == self._lens.layout(value) else _unplaced(strands)

    def taint(self, value: Any, strands: list[Strand]) -> None:
        owner, tainted = self._lens.owner(value), self.tainted
        key = id(owner)
        if key in tainted and not self._lens.is_whole(value):
            strands = distinct(_unplaced([*strands, *tainted[key][1]]))
        if strands:
            tainted[key] = (
                weakref.ref(owner, lambda _: tainted.pop(key, None)),
                strands,
                self._lens.layout(value),
            )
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
            for value in op.outputs:
                if self.strands(value):
                    self.taint(value, [])  # overwritten in place
            return False
        self._adopt_strays(op, carried)
        traced = [(slot, self._trace(op, slot, carried)) for slot, faults in enumerate(op.faults) if faults]
        for slot, strands in traced:
            self.taint(op.outputs[slot], strands)
        return not any(carried) and op.node.kind == "op" and not traced[0][1][0].birth.meant

    def carry(self, sources: Sequence[Any], made: Any) -> None:
        """`made` holds values of `sources`, though no op was seen, as when a loop stacks its results."""
        strands = [strand for each in sources for strand in self.strands(each)] if self.tainted else []
        if strands and self._lens.faults(made):
            self.taint(made, distinct(_unplaced(strands)))

    def reach(self, value: Any, node: Node, text: str, spare_meant: bool = False) -> None:
        """A value arrives where NaN and Inf do harm: at an output, the loss or a parameter."""
        strands = [each for each in self.strands(value) if not (spare_meant and each.birth.meant)]
        if strands and self._lens.faults(value):
            self.harms.append(Fate(most_guilty(strands), node, text))

    def suspect(self, value: Any, node: Node, text: str) -> None:
        """A value leaves a model, but the code around the model may yet drop its NaN and Inf."""
        strands = [each for each in self.strands(value) if not each.birth.meant]
        if strands and self._lens.faults(value):
            strand = most_guilty(strands)
            earlier = self._suspects.get(strand.birth.node.id)
            if earlier is None or earlier.strand.birth.dropped:
                strand.birth.dropped = False
                self._suspects[strand.birth.node.id] = Fate(strand, node, text)

    def send(self, value: Any, node: Node) -> None:
        strands = [each for each in self.strands(value) if not each.birth.meant]
        if strands and self._lens.faults(value):
            strand = most_guilty(strands)
            self.sent.setdefault(strand.birth, Fate(strand, node, f"{node.name} sent it to other ranks"))

    def receive(self, value: Any, node: Node, slot: int, step: int) -> None:
        """A collective has filled this. What this rank did not put in itself is born there."""
        faults, own = self._lens.faults(value), self.strands(value)
        if faults and not any(
            not (each.birth.meant or each.birth.dropped) or each.faults == faults for each in own
        ):
            self.taint(
                value, [self._bear(Op(node, step, 0, (), [value] * (slot + 1), [faults] * (slot + 1)), slot)]
            )

    def convict(self) -> None:
        """The suspects that nothing has dropped by now did harm."""
        self.harms += [fate for fate in self._suspects.values() if not fate.strand.birth.dropped]
        self._suspects.clear()

    def blame_latest(self, node: Node, step: int, text: str) -> None:
        """Charge a failure to this step's NaN or Inf that is still in memory, as a script's own check raises."""
        alive = [
            strand
            for _, strands, _ in list(self.tainted.values())
            for strand in strands
            if strand.birth.step == step
            and not (strand.birth.meant or strand.birth.dropped)
            and strand.birth.node.phase != "data"
        ]
        if alive:
            self.harms.append(Fate(most_guilty(alive), node, text))

    def absorb(self, fate: Fate) -> None:
        """List it, once per node, so that a mask in every pass costs no memory."""
        if fate.strand.birth.node.id not in self._listed:
            self._listed.add(fate.strand.birth.node.id)
            self.absorbed.append(fate)

    def forget(self, fates: list[Fate]) -> None:
        """These births were thrown away with their step, so reused buffers must not carry them on."""
        births = {fate.strand.birth for fate in fates}
        for key, (_, strands, _) in list(self.tainted.items()):
            if all(strand.birth in births for strand in strands):
                self.tainted.pop(key, None)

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
        return distinct([strand.through(op.node, strand.faults) for strand in unmeant or incoming])

    def _trace_positions(self, op: Op, slot: int, carried: list[list[Strand]]) -> list[Strand]:
        if not all(map(self._lens.has_values, (*op.inputs, op.outputs[slot]))):
            return []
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
        return distinct(strands)

    def _bear(self, op: Op, slot: int, mask: np.ndarray | None = None) -> Strand:
        lens, value, faults = self._lens, op.outputs[slot], op.faults[slot]
        self._serial += 1
        birth = Birth(op.node, slot, op.step, op.occurrence, self._serial, faults)
        if not faults & NAN and any(isinstance(each, float) and np.isinf(each) for each in op.inputs):
            birth.meant, birth.reason = True, "it was given as a constant"
            return Strand(birth, op.node, None, 1, faults, mask)
        if not lens.has_values(value):
            birth.reason = f"by its statistics, at least {describe_faults(lens.stats(value))}"
            return Strand(birth, op.node, None, 1, faults, mask)
        output = lens.array(value)
        if op.node.collective:
            birth.meant = faults == NEGINF and _looks_like_a_mask(output, faults, op.node)
            birth.reason = "it came from another rank"
        elif any(isinstance(each, float) and each != each for each in op.inputs):
            birth.reason = "it was given as a constant"
        elif all(each is None for each in op.inputs):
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
            arrays = [
                lens.array(each) if each is not None and lens.has_values(each) else None
                for each in birth.inputs
            ]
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
            if not overwritten and not self._lens.faults(value):
                continue  # a sound part of tainted memory
            suspects = [strand for strand in strands if not strand.birth.meant]
            text = ""
            if suspects:
                strand = most_guilty(suspects)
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
            elif not self._is_test(op):
                for each in strands:
                    each.birth.dropped = True
                    self.absorb(Fate(each, op.node, f"{op.node.name} ({op.node.op}) absorbed it"))

    def _is_test(self, op: Op) -> bool:
        """Such as `isnan`, which looks at a value and leaves it where it is."""
        return all(each is None or self._lens.spec(each)[0] == "bool" for each in op.outputs)

    def _is_garbage(self, op: Op, name: str) -> bool:
        return name != "cast" or self._lens.spec(op.outputs[0])[0] != "bool"

    def _has_zeros(self, op: Op) -> bool:
        return op_names.plain_name(op.node.op) != "pow" or self._lens.stats(op.outputs[0]).zeros > 0


def _unplaced(strands: list[Strand]) -> list[Strand]:
    return [strand._replace(mask=None) for strand in strands]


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
