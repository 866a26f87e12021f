"""Follow each NaN and Inf from the op that made it until it does harm or is absorbed.

A tensor that is not finite carries one taint per source that it descends from. Through elementwise ops a taint
knows which positions are its own, so a value that `where` drops later takes no blame for its neighbours.
"""

from __future__ import annotations

import contextlib
import math
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tensorstep.graph.model import Node, Phase
from tensorstep.watch import op_names
from tensorstep.watch.explain import describe_faults, describe_source, explain
from tensorstep.watch.intent import has_two_levels, is_logistic, is_meant, looks_like_a_mask
from tensorstep.watch.stats import unbroadcast
from tensorstep.watch.taint import Op, Outcome, Taint, TaintSource, distinct, most_guilty
from tensorstep.watch.tensor_adapter import NAN, NEGINF, POSINF, TensorAdapter

FindMaker = Callable[[np.ndarray, Phase], tuple[Node, str] | None]
"""For values that came from outside the framework: the call that made their NaN or Inf, and a reason."""


class Tracer:
    """Follows NaN and Inf through the ops that the inspector shows it, and collects what became of each.

    It lives in the target process, on whichever thread reports an op; the target lets in one at a time.
    """

    def __init__(
        self, adapter: TensorAdapter, source_of: Callable[[Node, int], tuple[Node, int] | None]
    ) -> None:
        self._adapter = adapter
        self._source_of = source_of
        self._serial = 0
        self.tainted: dict[int, tuple[weakref.ref[Any], list[Taint], object]] = {}
        self.harms: list[Outcome] = []
        self.absorbed: list[Outcome] = []
        self.sent: dict[TaintSource, Outcome] = {}
        """What went to other ranks, where it may do the harm that it does not do here."""
        self.find_maker: FindMaker = lambda values, phase: None
        self._number: tuple[int, Taint] | None = None
        """The latest NaN or Inf that the script took out of a tensor, and the step."""
        self._listed: set[int] = set()
        self._suspects: dict[int, Outcome] = {}

    def taints(self, value: Any) -> list[Taint]:
        if value is None or isinstance(value, (int, float)):
            return []
        entry = self.tainted.get(id(self._adapter.owner(value)))
        if entry is None:
            return []
        _, taints, layout = entry
        return taints if layout == self._adapter.layout(value) else _unplaced(taints)

    def holds(self, value: Any) -> bool:
        """Whether a NaN or Inf has been followed into it."""
        return bool(self.taints(value))

    def found(self, value: Any, node: Node, step: int) -> None:
        """A value of this node that no op was seen to make."""
        if faults := self._adapter.faults(value):
            self.follow(Op(node, step, 0, (), [value], [faults]))

    def doubt(self, value: Any, node: Node, step: int, why: str) -> None:
        """What seems born at this node may be older."""
        for source in (taint.source for taint in self.taints(value)):
            if source.node is node and source.step == step and not (source.unsure or source.reported):
                source.unsure, source.reason = True, f"{describe_faults(self._adapter.stats(value))}{why}"

    def taint(self, value: Any, taints: list[Taint]) -> None:
        owner, tainted = self._adapter.owner(value), self.tainted
        key = id(owner)
        if key in tainted and not self._adapter.is_whole(value):
            taints = distinct(_unplaced([*taints, *tainted[key][1]]))
        if taints:
            tainted[key] = (
                weakref.ref(owner, lambda _: tainted.pop(key, None)),
                taints,
                self._adapter.layout(value),
            )
        else:
            tainted.pop(key, None)

    def follow(self, op: Op) -> bool:
        """Take note of an op. True if it made something non-finite out of finite inputs."""
        if not op.inputs and op.node.kind != "op" and any(op.faults) and self.taints(op.outputs[0]):
            return False  # an output or a weight that shows what an op made
        carried = [self.taints(value) for value in op.inputs]
        if not any(op.faults):
            if any(carried):
                self._handle_absorbed(op, carried)
            for value in op.outputs:
                if self.taints(value):
                    self.taint(value, [])  # overwritten in place
            return False
        self._taint_untracked_inputs(op, carried)
        traced = [(slot, self._trace(op, slot, carried)) for slot, faults in enumerate(op.faults) if faults]
        for slot, taints in traced:
            self.taint(op.outputs[slot], taints)
        return not any(carried) and op.node.kind == "op" and not traced[0][1][0].source.intentional

    def carry(self, sources: Sequence[Any], made: Any) -> None:
        """`made` holds values of `sources`, though no op was seen, as when a loop stacks its results."""
        taints = [taint for each in sources for taint in self.taints(each)] if self.tainted else []
        if taints and self._adapter.faults(made):
            self.taint(made, distinct(_unplaced(taints)))

    def reach(self, value: Any, node: Node, text: str, spare_intentional: bool = False) -> None:
        """A value arrives where NaN and Inf do harm: at an output, the loss or a parameter."""
        taints = [each for each in self.taints(value) if not (spare_intentional and is_meant(each))]
        if taints and self._adapter.faults(value):
            self.harms.append(Outcome(most_guilty(taints), node, text))

    def suspect(self, value: Any, node: Node, text: str) -> None:
        """A value leaves a model, but the code around the model may yet drop its NaN and Inf."""
        taints = [each for each in self.taints(value) if not each.source.intentional]
        if taints and self._adapter.faults(value):
            taint = most_guilty(taints)
            earlier = self._suspects.get(taint.source.node.id)
            if earlier is None or earlier.taint.source.dropped:
                taint.source.dropped = False
                self._suspects[taint.source.node.id] = Outcome(taint, node, text)

    def read_as_number(self, value: Any, step: int) -> None:
        """As by `item`. The script may yet compute with it."""
        if taints := [each for each in self.taints(value) if not each.source.intentional]:
            self._number = step, most_guilty(taints)._replace(faults=self._adapter.faults(value))

    def send(self, value: Any, node: Node) -> None:
        taints = [each for each in self.taints(value) if not each.source.intentional]
        if taints and self._adapter.faults(value):
            taint = most_guilty(taints)
            self.sent.setdefault(taint.source, Outcome(taint, node, f"{node.name} sent it to other ranks"))

    def receive(self, value: Any, node: Node, slot: int, step: int) -> None:
        """A collective has filled this. What this rank did not put in itself is born there."""
        faults, own = self._adapter.faults(value), self.taints(value)
        if faults and not any(
            not (each.source.intentional or each.source.dropped) or each.faults == faults for each in own
        ):
            self.taint(
                value,
                [self._new_source(Op(node, step, 0, (), [value] * (slot + 1), [faults] * (slot + 1)), slot)],
            )

    def confirm_suspects(self) -> None:
        """The suspects that nothing has dropped by now did harm."""
        self.harms += [outcome for outcome in self._suspects.values() if not outcome.taint.source.dropped]
        self._suspects.clear()

    def blame_latest(self, node: Node, step: int, text: str) -> None:
        """Charge a failure to this step's NaN or Inf that is still in memory, as a script's own check raises."""
        if alive := self._alive(step):
            self.harms.append(Outcome(most_guilty(alive), node, text))

    def absorb(self, outcome: Outcome) -> None:
        """List it, once per node, so that a mask in every pass costs no memory."""
        if outcome.taint.source.node.id not in self._listed:
            self._listed.add(outcome.taint.source.node.id)
            self.absorbed.append(outcome)

    def forget(self, outcomes: list[Outcome]) -> None:
        """These sources were thrown away with their step, so reused buffers must not carry them on."""
        sources = {outcome.taint.source for outcome in outcomes}
        for key, (_, taints, _) in list(self.tainted.items()):
            if all(taint.source in sources for taint in taints):
                self.tainted.pop(key, None)

    def _alive(self, step: int) -> list[Taint]:
        """What was born in this step by accident, and is still in memory."""
        return [
            taint
            for _, taints, _ in list(self.tainted.values())
            for taint in taints
            if taint.source.step == step
            and not (taint.source.intentional or taint.source.dropped)
            and taint.source.node.phase != "data"
        ]

    def _taint_untracked_inputs(self, op: Op, carried: list[list[Taint]]) -> None:
        """Settle what the inputs carry: memory may have been cleaned, or filled where no op was seen."""
        for port, value in enumerate(op.inputs):
            if value is None or isinstance(value, (int, float)):
                continue
            overwritten = any(value is each for each in op.outputs)
            faults = 0 if overwritten else self._adapter.faults(value)
            if not faults and not overwritten:
                carried[port] = []
            elif faults and not carried[port]:
                node, slot = self._source_of(op.node, port) or (op.node, 0)
                first_seen = Op(node, op.step, 0, (), [value] * (slot + 1), [faults] * (slot + 1))
                carried[port] = [self._first_seen(first_seen, slot)]
                self.taint(value, carried[port])

    def _first_seen(self, op: Op, slot: int) -> Taint:
        if op_names.plain_name(op.node.op) not in op_names.UNINITIALISED:
            return self._new_source(op, slot)
        # A kernel that writes through a raw pointer shows no inputs, so it may only have passed this on.
        if alive := self._alive(op.step):
            return most_guilty(alive).through(op.node, op.faults[slot])
        taint = self._new_source(op, slot)
        taint.source.unsure = True
        taint.source.reason += ". Nothing wrote to this memory, or a custom kernel did"
        return taint

    def _trace(self, op: Op, slot: int, carried: list[list[Taint]]) -> list[Taint]:
        faults, name = op.faults[slot], op_names.plain_name(op.node.op)
        incoming = [taint for taints in carried for taint in taints]
        if not incoming:
            number = self._number_read_before(op) if name in op_names.SCALES else None
            return [self._new_source(op, slot) if number is None else number.through(op.node, faults)]
        unintended = [taint for taint in incoming if not taint.source.intentional]
        if unintended and all(taint.source.reported for taint in unintended):
            return [unintended[0].through(op.node, faults)]
        known = 0
        for taint in incoming:
            known |= taint.faults
        if not unintended and not faults & ~known:
            return [incoming[0].through(op.node, faults)]
        if faults & NAN and unintended and self._lets_through(op, unintended, carried):
            return [self._blame_for_missing_values(op, slot, most_guilty(unintended).source)]
        turns_nan = bool(faults & NAN and not known & NAN)
        if name in op_names.ELEMENTWISE and (taints := self._trace_positions(op, slot, carried)):
            return self._turned_nan(op, slot, taints) if turns_nan else taints
        if not unintended and faults & NAN and name not in op_names.MIXES_VALUES:
            return [self._new_source(op, slot)]
        if not unintended and faults & NAN:
            incoming[0].source.intentional = False
        passed = self._turned_nan(op, slot, unintended or incoming) if turns_nan else unintended or incoming
        return distinct([taint.through(op.node, taint.faults) for taint in passed])

    def _number_read_before(self, op: Op) -> Taint | None:
        if self._number is None or self._number[0] < op.step - 1:
            return None
        taint = self._number[1]
        fits = (math.isnan(each) == bool(taint.faults & NAN) for each in filter(_is_bad_number, op.inputs))
        return taint if any(fits) else None

    def _turned_nan(self, op: Op, slot: int, taints: list[Taint]) -> list[Taint]:
        """Of an overflow in many places, only some may do harm, such as a row of a softmax. Point at those."""
        if not self._adapter.has_values(op.outputs[slot]):
            return [taint._replace(faults=taint.faults | NAN) for taint in taints]
        broken, guilty = np.isnan(self._adapter.array(op.outputs[slot])), []
        for taint in taints:
            placed = taint.mask is not None and taint.mask.shape == broken.shape
            harmful = broken & taint.mask if placed and taint.mask is not None else broken
            if harmful.any():
                guilty.append(taint.source)
                if taint.source.output is not None and (taint.mask is not None or taint.length == 1):
                    _point_at(taint.source, self._adapter.array(taint.source.output), harmful)
        return [
            taint._replace(faults=taint.faults | NAN) if taint.source in (guilty or [taint.source]) else taint
            for taint in taints
        ]

    def _lets_through(self, op: Op, taints: list[Taint], carried: list[list[Taint]]) -> bool:
        """Whether these are missing values in the data, which the script tries to leave out too late."""
        if not all(
            taint.source.given and taint.source.faults == NAN and taint.source.node.phase == "data"
            for taint in taints
        ):
            return False
        if op.node.phase == "backward":
            return all(taint.source.dropped for taint in taints)  # the loss was spared them
        factors = [each for each in op.inputs if each is not None and self._adapter.has_values(each)]
        if op_names.plain_name(op.node.op) != "mul" or len(factors) != 2:
            return False
        values, mask = map(self._adapter.array, factors if carried[0] else factors[::-1])
        return bool(mask.ndim and (np.isnan(values) == (mask == 0)).all())

    def _blame_for_missing_values(self, op: Op, slot: int, missing: TaintSource) -> Taint:
        taint = self._new_source(op, slot)
        taint.source.lets_through = missing
        taint.source.reason = "0 × NaN is still NaN, so " + (
            "missing values (NaN) in the data spoil this op's gradient, though the loss leaves them out"
            if op.node.phase == "backward"
            else "multiplying by a mask does not remove the missing values (NaN) in the data"
        )
        return taint

    def _trace_positions(self, op: Op, slot: int, carried: list[list[Taint]]) -> list[Taint]:
        if not all(map(self._adapter.has_values, (*op.inputs, op.outputs[slot]))):
            return []
        output = self._adapter.array(op.outputs[slot])
        unexplained = bad = ~np.isfinite(output)
        name, taints = op_names.plain_name(op.node.op), []
        for port, incoming in enumerate(carried):
            if not incoming:
                continue
            values = self._adapter.array(op.inputs[port])
            once = unbroadcast(values, values.strides)
            try:
                reached = np.broadcast_to(~np.isfinite(once), bad.shape) & bad
                if name == "where" and port:
                    reached = reached & (self._adapter.array(op.inputs[0]).astype(bool) == (port == 1))
            except ValueError:
                return []
            for taint in incoming:
                mask = (
                    reached & own
                    if (own := taint.mask) is not None and own.shape == values.shape
                    else reached
                )
                if taint.source.intentional:
                    mask = mask & ~np.isnan(output)
                if mask.any():
                    faults = NAN if np.isnan(once).any() and taint.faults & NAN else POSINF | NEGINF
                    taints.append(taint.through(op.node, faults & op.faults[slot] or faults, mask))
                    unexplained = unexplained & ~mask
        if unexplained.any():
            taints.append(self._new_source(op, slot, unexplained))
        return distinct(taints)

    def _new_source(self, op: Op, slot: int, mask: np.ndarray | None = None) -> Taint:
        adapter, value, faults = self._adapter, op.outputs[slot], op.faults[slot]
        if mask is not None and not np.isnan(adapter.array(value)[mask]).any():
            faults = faults & ~NAN or faults  # the NaN beside it are older
        self._serial += 1
        source = TaintSource(op.node, slot, op.step, op.occurrence, self._serial, faults)
        name, constants = op_names.plain_name(op.node.op), [*filter(_is_bad_number, op.inputs)]
        is_setting = bool(constants) and op.node.phase == "optimizer" and name in op_names.SCALES
        if not faults & NAN and np.isinf(constants).any() and not is_setting:
            source.intentional, source.reason = True, "it was given as a constant"
            return Taint(source, op.node, None, 1, faults, mask)
        if not adapter.has_values(value):
            source.reason = f"by its statistics, at least {describe_faults(adapter.stats(value))}"
            return Taint(source, op.node, None, 1, faults, mask)
        output = adapter.array(value)
        if op.node.collective:
            source.intentional = faults == NEGINF and looks_like_a_mask(output, faults, op.node)
            source.reason = "it came from another rank"
        elif is_setting or np.isnan(constants).any():
            source.given, source.reason = True, "it was given as a constant"
            self._move_to_maker(source, np.array(constants))
        elif all(each is None for each in op.inputs):
            source.intentional = looks_like_a_mask(output, faults, op.node)
            source.reason = describe_source(output)
            source.given = name in op_names.FROM_OUTSIDE or op.node.kind == "input"
            if source.given and self._move_to_maker(source, output) and not has_two_levels(output):
                source.intentional = False
        else:
            source.inputs = [
                None
                if each is None or any(each is output for output in op.outputs)
                else each
                if isinstance(each, (int, float))
                else adapter.snapshot(each)
                for each in op.inputs
            ]
            arrays = [
                adapter.array(each) if each is not None and adapter.has_values(each) else None
                for each in source.inputs
            ]
            if name == "addcdiv":
                arrays[0] = output  # overwritten in place, and no part of the division
            source.reason = explain(op.node.op, arrays, output, adapter.spec(value)[0])
        once = unbroadcast(output, output.strides)
        first = mask if mask is not None else np.isnan(once) if faults & NAN else np.isinf(once)
        source.index = tuple(map(int, np.unravel_index(int(first.argmax()), first.shape)))
        # A copy, since the tensor itself would keep its own taint, and so this source, alive for ever.
        source.output = None if source.intentional else adapter.copy(value)
        taint = Taint(source, source.node, None, 1, faults, mask)
        return taint if source.node is op.node else taint.through(op.node, faults, mask)

    def _move_to_maker(self, source: TaintSource, values: np.ndarray) -> bool:
        if (found := self.find_maker(values, source.node.phase)) is not None:
            source.node, source.reason = found
            source.slot = source.occurrence = 0
        return found is not None

    def _handle_absorbed(self, op: Op, carried: list[list[Taint]]) -> None:
        name = op_names.plain_name(op.node.op)
        for port, taints in enumerate(carried):
            value = op.inputs[port]
            if not taints or all(taint.source.reported for taint in taints):
                continue
            overwritten = any(value is each for each in op.outputs)
            if not overwritten and not self._adapter.faults(value):
                continue  # a sound part of tainted memory
            suspects = [taint for taint in taints if not taint.source.intentional]
            text = ""
            if not overwritten and self._is_infinite_variance(op, name, value):
                taint = most_guilty(taints)
                text = f"{op.node.name} ({op.node.op}) took it as a variance, which made its output constant"
            elif suspects:
                taint = most_guilty(suspects)
                if taint.faults & NAN and name in op_names.SWALLOWS_NAN and self._is_garbage(op, name):
                    text = f"{op.node.name} ({op.node.op}) silently turned it into an ordinary number"
                elif (
                    op_names.DIVISOR_PORT.get(name) == port and not is_logistic(taint) and self._has_zeros(op)
                ):
                    text = f"{op.node.name} ({op.node.op}) divided by it, which silently zeroed the result"
            if text:
                self.harms.append(Outcome(taint, op.node, text))
            elif not self._is_test(op):
                for each in taints:
                    each.source.dropped = True
                    self.absorb(Outcome(each, op.node, f"{op.node.name} ({op.node.op}) absorbed it"))

    def _is_infinite_variance(self, op: Op, name: str, value: Any) -> bool:
        if name not in op_names.BATCH_NORMS:
            return False
        tensors = [each for each in op.inputs if not isinstance(each, (int, float))]
        return len(tensors) > 2 and value is tensors[-1] and bool(self._adapter.faults(value) & POSINF)

    def _is_test(self, op: Op) -> bool:
        """Such as `isnan`, which looks at a value and leaves it where it is."""
        return all(each is None or self._adapter.spec(each)[0] == "bool" for each in op.outputs)

    def _is_garbage(self, op: Op, name: str) -> bool:
        return name != "cast" or self._adapter.spec(op.outputs[0])[0] != "bool"

    def _has_zeros(self, op: Op) -> bool:
        return op_names.plain_name(op.node.op) != "pow" or self._adapter.stats(op.outputs[0]).zeros > 0


def _unplaced(taints: list[Taint]) -> list[Taint]:
    return [taint._replace(mask=None) for taint in taints]


def _is_bad_number(value: Any) -> bool:
    return isinstance(value, float) and not math.isfinite(value)


def _point_at(source: TaintSource, born: np.ndarray, harmful: np.ndarray) -> None:
    """Nothing changes unless the two line up, by broadcasting."""
    with contextlib.suppress(ValueError):
        both = np.broadcast_to(~np.isfinite(born), harmful.shape) & harmful
        if both.any():
            index = np.unravel_index(int(both.argmax()), both.shape)[both.ndim - born.ndim :]
            source.index = tuple(min(int(each), size - 1) for each, size in zip(index, born.shape))
