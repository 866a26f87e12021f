"""Read the trail: what each op took, and which op wrote an element."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from tensorstep.agent.target import Target
from tensorstep.agent.why.trail import Entry
from tensorstep.graph.model import Node, Port
from tensorstep.watch.op_names import plain_name
from tensorstep.watch.stats import is_numeric
from tensorstep.wire.events import Place

Index = tuple[int, ...]
_LARGEST_READ = 256 << 20


@dataclass(eq=False)
class Operand:
    """A tensor as an op read it."""

    reader: Run
    number: int
    maker: Node | None
    place: Place | None
    value: Any
    """None if it was not kept, or has been overwritten since."""
    memory: Any
    """A tensor that lies where it lay."""
    run: Run | None
    """That of its maker, if the trail has it."""

    @cached_property
    def array(self) -> np.ndarray | None:
        return self.reader.evidence.array(self.value)


@dataclass(eq=False)
class Run:
    """One run of an op, at its position in the trail."""

    evidence: Evidence
    position: int
    entry: Entry
    inputs: Sequence[Any] = ()
    """Their values, where they are known better than from the trail."""

    @property
    def node(self) -> Node:
        return self.entry.node

    @property
    def name(self) -> str:
        return plain_name(self.node.op)

    @cached_property
    def operands(self) -> list[Operand]:
        return [self.evidence.operand(self, number, port) for number, port in enumerate(self.entry.ports)]

    @cached_property
    def output(self) -> np.ndarray | None:
        return self.evidence.array(self.evidence.unchanged(self.entry.outputs[0], self.position + 1))

    def array(self, number: int) -> np.ndarray | None:
        """Of an operand. Plain numbers come after the tensors."""
        if number < len(self.operands):
            return self.operands[number].array
        numbers = self.entry.numbers[number - len(self.operands) :]
        return np.asarray(numbers[0]) if numbers else None


class Evidence:
    """The trail as it stood at one moment."""

    def __init__(
        self,
        target: Target,
        entries: list[Entry],
        changed: set[int],
        stored: Callable[[Node], tuple[Place, Any]],
    ) -> None:
        self.target, self.nodes, self._adapter = target, target.program.nodes, target.adapter
        self.entries, self.changed, self.stored = entries, changed, stored

    def array(self, value: Any) -> np.ndarray | None:
        if (
            value is None
            or not self._adapter.has_values(value)
            or self._adapter.nbytes(value) > _LARGEST_READ
        ):
            return None
        return array if is_numeric(array := self._adapter.array(value)) else None

    def run(self, position: int) -> Run:
        return Run(self, position, self.entries[position])

    def latest(self, node: int, before: int | None = None) -> Run | None:
        positions = reversed(range(len(self.entries) if before is None else before))
        return next((self.run(each) for each in positions if self.entries[each].node.id == node), None)

    def runs_of(self, node: int) -> Iterator[Run]:
        """The latest first."""
        run = self.latest(node)
        while run is not None:
            yield run
            run = self.latest(node, run.position)

    def readers(self, run: Run) -> list[Run]:
        later = range(run.position + 1, len(self.entries))
        return [self.run(each) for each in later if Port(run.node.id) in self.entries[each].ports]

    def operand(self, reader: Run, number: int, port: Port | None) -> Operand:
        given = reader.inputs[number] if number < len(reader.inputs) else None
        maker, place, memory, run = None if port is None else self.nodes[port.node], None, None, None
        if port is not None and maker is not None:
            if maker.kind in ("weight", "constant"):
                place, memory = self.stored(maker)
            elif (run := self._maker_of(reader, number, port)) and port.slot < len(run.entry.outputs):
                place = Place(run.entry.step, *port, run.entry.occurrence)
                memory = run.entry.outputs[port.slot]
        value = self.unchanged(memory, reader.position) if given is None else given
        return Operand(reader, number, maker, place, value, memory, run)

    def _maker_of(self, reader: Run, number: int, port: Port) -> Run | None:
        """A node may run many times in a step, as once for each record of a batch."""
        read = reader.entry.read[number] if number < len(reader.entry.read) else None
        if read is None or read.node != port.node:
            return self.latest(port.node, reader.position)
        position = self._positions.get((read.node, read.step, read.occurrence), reader.position)
        return self.run(position) if position < reader.position else None

    @cached_property
    def _positions(self) -> dict[tuple[int, int, int], int]:
        return {(each.node.id, each.step, each.occurrence): at for at, each in enumerate(self.entries)}

    def unchanged(self, value: Any, since: int) -> Any:
        """None if an op at that position or a later one wrote to its memory."""
        if value is None or self._adapter.layout(value) is None:
            return value
        written = any(position >= since for position, _ in self._writes(value))
        return None if written or self._adapter.faults(value) else value

    def writer(self, operand: Operand, index: Index) -> tuple[Run, int, Index | None] | None:
        """The op that last wrote this element, through whichever view, with its slot and the element's index there."""
        layout: Any = None if operand.memory is None else self._adapter.layout(operand.memory)
        if layout is None or len(layout[1]) != len(index):
            return (operand.run, operand.place.slot, index) if operand.run and operand.place else None
        offset = layout[0] + sum(each * stride for each, stride in zip(index, layout[2]))
        for position, slot in reversed(self._writes(operand.memory)):
            written = self._adapter.layout(self.entries[position].outputs[slot])
            if position < operand.reader.position and (there := _index_at(offset, written)) is not None:
                return self.run(position), slot, there
        return None

    def _writes(self, value: Any) -> list[tuple[int, int]]:
        return self._writes_by_memory.get(id(self._adapter.owner(value)), (None, []))[1]

    @cached_property
    def _writes_by_memory(self) -> dict[int, tuple[Any, list[tuple[int, int]]]]:
        found: dict[int, tuple[Any, list[tuple[int, int]]]] = {}
        for position, entry in enumerate(self.entries):
            for slot, value in enumerate(entry.outputs) if entry.node.kind == "op" else ():
                if value is not None and not entry.node.plumbing:
                    owner = self._adapter.owner(value)
                    found.setdefault(id(owner), (owner, []))[1].append((position, slot))
        return found


def _index_at(offset: int, layout: Any) -> Index | None:
    """None if the tensor does not cover that place in its memory."""
    if layout is None:
        return None
    start, shape, strides = layout
    offset, index = offset - start, [0] * len(shape)
    for axis in sorted(range(len(shape)), key=lambda each: -strides[each]):
        if strides[axis] and shape[axis] > 1 and offset > 0:
            index[axis] = min(offset // strides[axis], shape[axis] - 1)
            offset -= index[axis] * strides[axis]
    return None if offset or 0 in shape else tuple(index)


def first(mask: Any) -> Index | None:
    """The index of the first true element, or of the largest number."""
    mask = np.asarray(mask)
    return tuple(map(int, np.unravel_index(int(mask.argmax()), mask.shape))) if mask.any() else None


def broadcast_index(index: Index, shape: Sequence[int]) -> Index | None:
    """Where an operand of this shape is read for an element of the result."""
    if len(shape) > len(index):
        return None
    own = tuple(each if size > 1 else 0 for each, size in zip(index[len(index) - len(shape) :], shape))
    return own if all(each < size for each, size in zip(own, shape)) else None


def element(array: np.ndarray | None, index: Index | None) -> float | None:
    own = None if array is None or index is None else broadcast_index(index, array.shape)
    return None if array is None or own is None or array.dtype.kind == "c" else float(array[own])
