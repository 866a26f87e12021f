"""Run a model op by op, into its bodies and functions, and tell an observer of each."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from time import perf_counter
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from tensorstep.errors import TensorstepError
from tensorstep.graph.model import Node
from tensorstep.targets.onnx.control import control_for
from tensorstep.targets.onnx.error_text import plain_message
from tensorstep.targets.onnx.model import Model
from tensorstep.targets.onnx.numpy_ops import Kernel, remembering
from tensorstep.targets.onnx.order import bodies
from tensorstep.targets.onnx.plan import FUNCTION, Instruction, Plan
from tensorstep.targets.onnx.protos import AttributeProto, NodeProto

if TYPE_CHECKING:
    from tensorstep.targets.onnx.runtime import Runtime


@dataclass(eq=False)
class Site:
    """A graph as one chain of calls reaches it. Callers differ in types and attributes, so in kernels too."""

    plan: Plan
    depth: int = 0
    attributes: Mapping[str, AttributeProto] = field(default_factory=dict)
    kernels: dict[int, Kernel] = field(default_factory=dict)
    inner: dict[tuple[int, str], Site] = field(default_factory=dict)


@dataclass(slots=True)
class Frame:
    """One pass through a graph."""

    site: Site
    alive: dict[str, Any]
    occurrence: int = 0


class Observer:
    """Is told what a run does. This one only raises its failures."""

    def begin(self, frame: Frame) -> None:
        """The graph's inputs are in `frame.alive`."""

    def op(
        self,
        frame: Frame,
        instruction: Instruction,
        inputs: Sequence[Any],
        outputs: Sequence[Any],
        seconds: float,
    ) -> None:
        pass

    def call(
        self,
        frame: Frame,
        instruction: Instruction,
        inputs: Sequence[Any],
        outputs: Sequence[Any],
        seconds: float,
    ) -> None:
        """An op that was stepped into has ended. Its time is that of the ops inside."""
        self.op(frame, instruction, inputs, outputs, seconds)

    def carry(self, sources: Sequence[Any], made: np.ndarray) -> None:
        """Values were cut from or stacked into a tensor, by no op."""

    def fell_back(self, node: Node, reason: str) -> None:
        """The runtime refused this op, so it runs on `onnx.reference`."""

    def fail(self, frame: Frame, node: Node, message: str, inputs: Sequence[Any]) -> NoReturn:
        raise TensorstepError(f"{node.name} ({node.op}) failed: {message.rstrip('. ')}.")


class Executor:
    """Runs a model one op at a time, on the caller's thread, and keeps the kernels from run to run."""

    def __init__(self, model: Model, runtime: Runtime) -> None:
        self.model, self.runtime = model, runtime
        self.top = Site(model.main)

    def start(self, inputs: Mapping[str, Any]) -> Frame:
        return Frame(self.top, {"": None, **self.model.all_stored(self.model.main), **inputs})

    def run(self, frame: Frame, observer: Observer | None = None) -> list[Any]:
        """The whole model, from `start`, to its outputs."""
        return _Run(self, observer or Observer()).through(frame)

    def apply(
        self, instruction: Instruction, inputs: Sequence[Any], observer: Observer | None = None
    ) -> list[Any]:
        """One op of the main graph, on values that line up with `instruction.entry.reads`."""
        frame = Frame(self.top, dict(zip(instruction.entry.reads, inputs)))
        _Run(self, observer or Observer()).perform(frame, [instruction], frees=False)
        return [frame.alive[name] if name else None for name in instruction.entry.writes]


class _Run:
    def __init__(self, executor: Executor, observer: Observer) -> None:
        self.model, self.runtime, self.observer = executor.model, executor.runtime, observer
        self.passes: Counter[int] = Counter()
        self._seconds = 0.0

    def through(self, frame: Frame) -> list[Any]:
        plan = frame.site.plan
        self.observer.begin(frame)
        self.perform(frame, plan.instructions)
        return [frame.alive[node.name] for node in plan.outputs]

    def perform(self, frame: Frame, instructions: Sequence[Instruction], frees: bool = True) -> None:
        alive, kernels, observer = frame.alive, frame.site.kernels, self.observer
        for instruction in instructions:
            node, entry = instruction.node, instruction.entry
            inputs = [alive[name] for name in entry.reads]
            try:
                kernel = kernels.get(node.id)
                before = self._seconds
                outputs = self._step_into(frame, instruction, inputs) if instruction.callees else None
                if outputs is None:
                    kernel = kernel or self._kernel(frame.site, instruction, inputs)
                    start = perf_counter()
                    outputs = kernel(inputs)
                    self._seconds += perf_counter() - start
            except TensorstepError:
                raise
            except Exception as error:  # the runtime's errors share no narrower base
                observer.fail(frame, node, plain_message(error), inputs)
            for name, value in zip(entry.writes, outputs):
                alive[name] = value
            (observer.op if kernel else observer.call)(
                frame, instruction, inputs, outputs, self._seconds - before
            )
            if frees:
                for name in instruction.frees:
                    del alive[name]

    def _kernel(self, site: Site, instruction: Instruction, inputs: Sequence[Any]) -> Kernel:
        entry = instruction.entry._replace(proto=with_attributes(instruction.entry.proto, site))
        kernel = self.runtime.kernel(
            entry, inputs, site.plan, partial(self.observer.fell_back, instruction.node)
        )
        kernel = site.kernels[instruction.node.id] = remembering(kernel) if instruction.repeats else kernel
        return kernel

    def _step_into(self, frame: Frame, instruction: Instruction, inputs: list[Any]) -> Sequence[Any] | None:
        proto, writes, plans = instruction.entry.proto, instruction.entry.writes, instruction.callees or {}
        callees, given = _Callees(self, frame, instruction, plans), inputs[: len(proto.input)]
        if plans.keys() == {FUNCTION}:
            outputs = callees.run(FUNCTION, given)
        elif (control := control_for(proto, plans)) is not None:
            outputs = control(with_attributes(proto, frame.site, bodies_too=False), given, callees)
        else:
            return None
        if len(outputs) < len(writes):
            raise ValueError(f"it has {len(writes)} outputs, but the graph that it runs gives {len(outputs)}")
        return [value if name else None for name, value in zip(writes, outputs)]


@dataclass
class _Callees:
    outer_run: _Run
    frame: Frame
    instruction: Instruction
    plans: dict[str, Plan]

    def run(self, attribute: str, parameters: Sequence[Any]) -> list[Any]:
        run, plan = self.outer_run, self.plans[attribute]
        alive = {"": None, **run.model.all_stored(plan)}
        alive.update((name, self.frame.alive[name]) for name in plan.captured)
        alive.update(dict.fromkeys(node.name for node in plan.inputs))
        alive.update(zip((node.name for node in plan.inputs), parameters))
        # A branch that a loop takes only now and then still counts the loop's passes.
        occurrence = self.frame.occurrence if self.instruction.node.op == "If" else run.passes[plan.graph]
        run.passes[plan.graph] += 1
        return run.through(Frame(self._site(attribute), alive, occurrence))

    def carry(self, sources: Sequence[Any], made: np.ndarray) -> np.ndarray:
        self.outer_run.observer.carry(sources, made)
        return made

    def _site(self, attribute: str) -> Site:
        outer, plan, key = self.frame.site, self.plans[attribute], (self.instruction.node.id, attribute)
        if key not in outer.inner:
            attributes = outer.attributes
            if plan.function is not None:
                passed = with_attributes(self.instruction.entry.proto, outer).attribute
                attributes = {each.name: each for each in (*plan.function.attribute_proto, *passed)}
            outer.inner[key] = Site(plan, outer.depth + 1, attributes)
        return outer.inner[key]


def with_attributes(proto: NodeProto, site: Site, bodies_too: bool = True) -> NodeProto:
    """The op with the caller's attributes put in. One that the caller leaves out is left out."""
    if not site.depth or not (bodies_too or any(each.ref_attr_name for each in proto.attribute)):
        return proto
    copy = NodeProto()
    copy.CopyFrom(proto)
    _bind(copy, site.attributes)
    return copy


def _bind(proto: NodeProto, given: Mapping[str, AttributeProto]) -> None:
    for body in bodies(proto).values():
        for inner in body.node:
            _bind(inner, given)
    for index, attribute in reversed(list(enumerate(proto.attribute))):
        name, reference = attribute.name, attribute.ref_attr_name
        if reference in given:
            attribute.CopyFrom(given[reference])
            attribute.name = name
        elif reference:
            del proto.attribute[index]
