"""Find the values that enter and leave some ops, by running no more of the model than leads to them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Generator, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NoReturn

from tensorstep.graph.model import Node
from tensorstep.graph.subgraph import Subgraph
from tensorstep.targets.onnx.executor import Executor, Frame, Observer, Site
from tensorstep.targets.onnx.extract.build import instructions_of, result_names
from tensorstep.targets.onnx.plan import Instruction
from tensorstep.targets.onnx.replay import is_random


@dataclass
class OpFailed(BaseException):
    """Not an Exception, which the op around a body would take for its own failure."""

    node: Node
    message: str

    def __str__(self) -> str:
        return f"{self.node.name} ({self.node.op}) failed: {self.message.rstrip('. ')}."


@dataclass
class Captured:
    site: Site
    occurrence: int
    values: dict[str, Any] = field(default_factory=dict)
    """By name: the inputs, and the results unless an op failed."""
    failure: OpFailed | None = None
    drawn_by: Node | None = None
    """A random op that ran before them."""


def capture(
    executor: Executor, ops: Subgraph, inputs: Mapping[str, Any], occurrence: int | None
) -> Generator[tuple[float, str], None, Captured | None]:
    """In that pass through their graph, by default its first, or None if there is no such pass.

    Raises OpFailed for an op before them. The executor is left at their graph.
    """
    model, watcher = executor.model, _Watcher(ops.within.graph, occurrence)
    try:
        executor.run(executor.start(inputs), watcher)
        return None
    except _Arrived as arrived:
        frame: Frame = arrived.args[0]
    executor.top, watcher.graph = frame.site, None
    entering = [model.program.tensor_name(port) for port in ops.inputs]
    before, chosen = _leading_to(entering, frame.site.plan.instructions), instructions_of(model, ops)
    kept = [*entering, *result_names(model, ops)]
    readers = Counter([*kept, *(name for each in before + chosen for name in each.entry.reads)])
    found = Captured(frame.site, frame.occurrence)
    for done, instruction in enumerate(before + chosen):
        yield done / (len(before) + len(chosen)), "Running the model"
        entry = instruction.entry
        if done <= len(before):
            found.drawn_by = watcher.drawn_by
        try:
            made = executor.apply(instruction, [frame.alive[name] for name in entry.reads], watcher)
        except OpFailed as failure:
            if done < len(before):
                raise
            found.failure, kept = failure, entering
            break
        frame.alive.update(zip(entry.writes, made))
        readers.subtract(entry.reads)
        for name in {*entry.reads, *entry.writes}:
            if name and not readers[name]:
                del frame.alive[name]
    found.values = {name: frame.alive[name] for name in kept}
    return found


def _leading_to(names: Iterable[str], instructions: Sequence[Instruction]) -> list[Instruction]:
    wanted, needed = set(names), []
    for instruction in reversed(instructions):
        if not wanted.isdisjoint(filter(None, instruction.entry.writes)):
            needed.append(instruction)
            wanted.update(instruction.entry.reads)
    return needed[::-1]


class _Arrived(BaseException):
    pass


class _Watcher(Observer):
    """Ends the run where one pass through a graph begins."""

    def __init__(self, graph: int | None, occurrence: int | None) -> None:
        self.graph, self._occurrence = graph, occurrence
        self.drawn_by: Node | None = None

    def begin(self, frame: Frame) -> None:
        if frame.site.plan.graph == self.graph and self._occurrence in (None, frame.occurrence):
            raise _Arrived(frame)

    def op(
        self,
        frame: Frame,
        instruction: Instruction,
        inputs: Sequence[Any],
        outputs: Sequence[Any],
        seconds: float,
    ) -> None:
        if self.drawn_by is None and not instruction.callees and is_random(instruction, inputs):
            self.drawn_by = instruction.node

    def fail(self, frame: Frame, node: Node, message: str, inputs: Sequence[Any]) -> NoReturn:
        raise OpFailed(node, message)
