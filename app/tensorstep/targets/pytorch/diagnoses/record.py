"""The ops of the first steps, with the values that flow between them."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import count
from typing import Any

import torch

from tensorstep.graph.model import Frame
from tensorstep.targets.pytorch.operators import Call, Invocation, tensors_in
from tensorstep.targets.pytorch.storage import stored
from tensorstep.targets.pytorch.tensors import shape_of
from tensorstep.targets.script.frames import Position, positions, user_stack
from tensorstep.watch.batch_axis import RESHAPES
from tensorstep.watch.op_names import names

KEEPS_VALUES = RESHAPES | names("clone cast alias t transpose permute expand")
_LARGEST_KEPT, _MOST_KEPT, _MOST_OPS = 1 << 16, 1 << 22, 200_000
_serials = count()


@dataclass(eq=False)
class Value:
    """A tensor, from one write to the next."""

    shape: tuple[int, ...]
    is_float: bool
    learns: bool
    """A gradient can flow back from it."""
    maker: Op | None = None
    parameter: int | None = None
    """Its id, if it is a leaf that gets a gradient."""
    data: Any = None
    """A copy, if it is small and either a single number or no part of autograd's graph."""
    tensor: Callable[[], Any] = lambda: None
    readers: list[Op] = field(default_factory=list)
    is_handed_out: bool = False
    """A model returned it, or a module returned it among other results."""

    @property
    def is_scalar(self) -> bool:
        return all(size == 1 for size in self.shape)

    @property
    def unviewed(self) -> Value:
        """Before any reshaping, copy or cast."""
        value = self
        while value.maker and value.maker.name in KEEPS_VALUES and value.maker.inputs:
            value = value.maker.inputs[0]
        return value


@dataclass(eq=False)
class Op:
    name: str
    settings: dict[str, str]
    inputs: list[Value]
    numbers: list[Any]
    """The plain numbers that it computes with, or the one that it gave to Python."""
    path: tuple[Position, ...]
    is_random: bool
    writes: bool
    outputs: list[Value] = field(default_factory=list)
    node: int | None = None
    built_at: Frame | None = None
    """The line that made the layer which ran it, for the few layers of which that is noted."""
    serial: int = field(default_factory=_serials.__next__)

    @cached_property
    def frame(self) -> Frame | None:
        return next(iter(user_stack(self.path)), None)


@dataclass
class ModuleCall:
    module: Callable[[], Any]
    inputs: list[Value]
    outputs: list[Value]
    path: tuple[Position, ...]
    is_outermost: bool

    @property
    def frame(self) -> Frame | None:
        return next(iter(user_stack(self.path)), None)


class Record:
    """What ran since the last backward pass. It keeps no tensor of the script's alive."""

    def __init__(self) -> None:
        self.ops: list[Op] = []
        self.calls: list[ModuleCall] = []
        self._values: dict[int, Value] = {}
        self._kept = 0

    @property
    def is_full(self) -> bool:
        return len(self.ops) >= _MOST_OPS

    def turn_page(self) -> None:
        self.ops, self.calls, self._kept = [], [], 0

    def value_of(self, tensor: Any) -> Value:
        value = self._values.get(id(tensor))
        is_parameter = tensor.requires_grad and tensor.is_leaf
        if value is None or (value.tensor() is not tensor and not (value.parameter and is_parameter)):
            value = self._new(tensor, tensor.requires_grad, None)
        if is_parameter:  # also one that the script has just switched on
            value.parameter, value.learns = id(tensor), True
        return value

    def add(
        self, invocation: Invocation, calls: list[Call], result: Any
    ) -> Iterator[tuple[Op, Call, list[Any]]]:
        operator, results = invocation.operator, list(tensors_in(result))
        path, settings = (
            positions(invocation.frame, None),
            operator.settings(invocation.args, invocation.kwargs),
        )
        for index, call in enumerate(calls):
            outputs = (results[index : index + 1] if operator.over_lists else results) or call.written
            read = [tensor for tensor, each in zip(call.tensors, call.inputs) if each is not None]
            numbers = [result] if operator.reads_number else call.inputs[len(call.tensors) :]
            inputs = [*map(self.value_of, read)]
            op = Op(operator.plain, settings, inputs, numbers, path, operator.is_random, bool(call.written))
            learns = torch.is_grad_enabled() and op.name != "detach" and any(each.learns for each in inputs)
            for value in inputs:
                value.readers.append(op)
            op.outputs = [self._new(each, learns and each.is_floating_point(), op) for each in outputs]
            self.ops.append(op)
            yield op, call, outputs

    def _new(self, tensor: Any, learns: bool, maker: Op | None) -> Value:
        value = self._values[id(tensor)] = Value(shape_of(tensor), tensor.is_floating_point(), learns, maker)
        if isinstance(tensor, torch.nn.Parameter):  # PyTorch refuses to swap one that has a weak reference
            value.maker = None
            return value
        value.tensor, size = weakref.ref(tensor), tensor.numel()
        if (
            (size == 1 or not learns)
            and size <= _LARGEST_KEPT
            and self._kept < _MOST_KEPT
            and stored(tensor) is tensor
        ):
            value.data, self._kept = tensor.detach().clone(), self._kept + size
        return value


def ancestors(values: Iterable[Value], follows: Callable[[Value], bool] = lambda value: True) -> set[Value]:
    """With themselves."""
    found, pending = set[Value](), list(values)
    while pending:
        if (value := pending.pop()) not in found and follows(value):
            found.add(value)
            pending += value.maker.inputs if value.maker else ()
    return found


def makers(values: Iterable[Value]) -> list[Op]:
    """In the order in which they ran."""
    return sorted({each.maker for each in values if each.maker}, key=lambda op: op.serial)


class Loss:
    """What a backward pass is about to differentiate."""

    def __init__(self, values: list[Value], record: Record) -> None:
        self.values, self.record = values, record
        self.reached_by = ancestors(values)
        self.live = ancestors(values, lambda value: value.learns)
        """The values that get a gradient."""
        self.ops = makers(self.reached_by)
        self.live_ops = makers(self.live)
