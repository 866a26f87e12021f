"""Make a tensor again that was not kept, by running the ops that lead to it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any

from tensorstep.errors import TensorstepError
from tensorstep.graph.model import Node
from tensorstep.targets.onnx.executor import Executor, Frame, Observer
from tensorstep.targets.onnx.plan import Instruction
from tensorstep.wire.events import Place

_RANDOM = ("Random", "Bernoulli", "Multinomial", "Sampling")


def is_random(instruction: Instruction, inputs: Sequence[Any] | None = None) -> bool:
    """Without `inputs`, as inside a body, a Dropout that can be switched on counts as on."""
    op, reads = instruction.node.op, instruction.entry.reads
    if instruction.callees:
        return _any_random(instruction)
    if op == "Dropout":
        return len(reads) > 2 and bool(reads[2]) and (inputs is None or bool(inputs[2]))
    return op.startswith(_RANDOM) or op.endswith("Dropout")


def _any_random(caller: Instruction) -> bool:
    waiting, seen = [caller], set()
    while waiting:
        for plan in (waiting.pop().callees or {}).values():
            if plan not in seen:
                seen.add(plan)
                waiting += (each for each in plan.instructions if each.callees)
                if any(not each.callees and is_random(each) for each in plan.instructions):
                    return True
    return False


class Replay:
    """Uses the live run's kernels. Only random ops have a state, and those are never run here."""

    def __init__(self, executor: Executor) -> None:
        self._executor = executor

    @cached_property
    def makers(self) -> dict[str, Instruction]:
        return {
            name: each
            for each in self._executor.model.main.instructions
            for name in each.entry.writes
            if name
        }

    def value(self, wanted: str, at_hand: Callable[[str], Any]) -> Any:
        """A tensor of the main graph. `at_hand` gives whatever is left of the step, or None."""
        values, needed = self._gather(wanted, at_hand)
        readers = Counter([wanted, *(name for each in needed for name in each.entry.reads)])
        for instruction in needed:
            entry = instruction.entry
            inputs = [values[name] for name in entry.reads]
            _refuse_random(instruction, inputs)
            values.update(zip(entry.writes, self._executor.apply(instruction, inputs)))
            readers.subtract(entry.reads)
            for name in {*entry.reads, *entry.writes}:
                if name and not readers[name]:
                    del values[name]
        return values[wanted]

    def inner_value(self, place: Place, inputs: Mapping[str, Any], most_events: float) -> Any:
        """A tensor of a body or a function. Passes count from the step's start, so the step is run again."""
        for instruction in self._executor.model.main.instructions:
            _refuse_random(instruction)
        try:
            self._executor.run(self._executor.start(inputs), _Seeker(place, most_events))
        except _Found as found:
            return found.args[0]
        return None

    def _gather(self, wanted: str, at_hand: Callable[[str], Any]) -> tuple[dict[str, Any], list[Instruction]]:
        """The values to start from, and the ops to run on them, in running order."""
        values: dict[str, Any] = {"": None}
        needed: dict[int, Instruction] = {}
        waiting = [wanted]
        while waiting:
            name = waiting.pop()
            if name in values:
                continue
            values[name] = at_hand(name)
            if values[name] is None and name in self.makers:
                maker = needed[self.makers[name].node.id] = self.makers[name]
                waiting += maker.entry.reads
        return values, [needed[node] for node in sorted(needed)]


def _refuse_random(instruction: Instruction, inputs: Sequence[Any] | None = None) -> None:
    if is_random(instruction, inputs):
        node = instruction.node
        raise TensorstepError(
            f"This value was not kept, and cannot be recomputed: {node.name} ({node.op}) is random."
        )


class _Found(BaseException):
    pass


class _Seeker(Observer):
    """Ends the run at a place, or where the live run is, which may be in a loop that never ends."""

    def __init__(self, place: Place, most_events: float) -> None:
        self._place, self._events_left = place, most_events

    def begin(self, frame: Frame) -> None:
        self._look(frame, (*frame.site.plan.inputs, *frame.site.plan.given_outputs))

    def op(
        self,
        frame: Frame,
        instruction: Instruction,
        inputs: Sequence[Any],
        outputs: Sequence[Any],
        seconds: float,
    ) -> None:
        self._look(frame, (instruction.node, *instruction.completes))

    def _look(self, frame: Frame, nodes: Iterable[Node]) -> None:
        place = self._place
        for node in nodes:
            if (node.id, frame.occurrence) == (place.node, place.occurrence):
                raise _Found(frame.alive[node.outputs[place.slot].name])
        self._events_left -= 1
        if self._events_left <= 0:
            raise _Found(None)
