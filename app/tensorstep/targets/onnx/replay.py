"""Make a tensor again that was not kept, by running only the ops that lead to it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any

from tensorstep.errors import TensorstepError
from tensorstep.targets.onnx.order import bodies
from tensorstep.targets.onnx.plan import Instruction
from tensorstep.targets.onnx.protos import NodeProto
from tensorstep.targets.onnx.shortcuts import Kernel

_RANDOM = ("Random", "Bernoulli", "Multinomial", "Sampling")


class Replay:
    """Uses the live run's kernels. Only random ops have a state, and those are never run here."""

    def __init__(
        self, instructions: Sequence[Instruction], kernels: Mapping[int, Kernel], functions: Iterable[Any]
    ) -> None:
        self._instructions, self._kernels = instructions, kernels
        self._functions = {(each.domain, each.name, each.overload): each for each in functions}

    @cached_property
    def makers(self) -> dict[str, Instruction]:
        return {name: each for each in self._instructions for name in each.entry.writes if name}

    def value(self, wanted: str, at_hand: Callable[[str], Any]) -> Any:
        """`at_hand` gives the step's inputs, the stored tensors and whatever else is left of it, or None."""
        values, needed = self._gather(wanted, at_hand)
        readers = Counter([wanted, *(name for each in needed for name in each.entry.reads)])
        for instruction in needed:
            node, entry = instruction.node, instruction.entry
            inputs = [values[name] for name in entry.reads]
            if self._is_random(entry.proto, inputs):
                raise TensorstepError(
                    f"This value was not kept, and cannot be recomputed: {node.name} ({node.op}) is random."
                )
            try:
                outputs = self._kernels[node.id](inputs)
            except Exception as error:  # the runtime's errors share no narrower base
                raise TensorstepError(f"This value could not be recomputed: {node.name} failed.") from error
            values.update(zip(entry.writes, outputs))
            readers.subtract(entry.reads)
            for name in {*entry.reads, *entry.writes}:
                if name and not readers[name]:
                    del values[name]
        return values[wanted]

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
            if values[name] is None:
                maker = needed[self.makers[name].node.id] = self.makers[name]
                waiting += maker.entry.reads
        return values, [needed[node] for node in sorted(needed)]

    def _is_random(self, proto: NodeProto, inputs: Sequence[Any] | None = None) -> bool:
        """Without `inputs`, as inside a body, a Dropout that can be switched on counts as on."""
        if (function := self._functions.get((proto.domain, proto.op_type, proto.overload))) is not None:
            return any(map(self._is_random, function.node))
        if proto.op_type == "Dropout":
            switched = len(proto.input) > 2 and bool(proto.input[2])
            return switched and (inputs is None or bool(inputs[2]))
        return (
            proto.op_type.startswith(_RANDOM)
            or proto.op_type.endswith("Dropout")
            or any(self._is_random(inner) for body in bodies(proto) for inner in body.node)
        )
