"""What every kind of diagnosis may know about the run, and the events that it may listen to."""

from __future__ import annotations

import sys
import weakref
from collections.abc import Sequence
from typing import Any, ClassVar

import torch

from tensorstep.agent.target import AgentApi, Target
from tensorstep.graph.model import Frame
from tensorstep.targets.pytorch import finite
from tensorstep.targets.pytorch.diagnoses.record import Loss, Op, Record
from tensorstep.targets.pytorch.dispatch import Ops
from tensorstep.targets.pytorch.operators import Call, Invocation
from tensorstep.targets.pytorch.optimizers import parameters_of
from tensorstep.targets.script.frames import positions, user_stack
from tensorstep.wire.events import Finding, FindingKind, Reason


class Facts:
    def __init__(self, target: Target, agent: AgentApi, ops: Ops) -> None:
        self.target, self.agent, self.ops = target, agent, ops
        self.optimizers: weakref.WeakSet[Any] = weakref.WeakSet()
        self.updates = self.epochs = 0
        """How many optimizer steps there have been, and how many passes over a loader have begun."""
        self.closely = True
        """Whether the events that may cost time are heard now."""
        self.record = Record()
        self.record_until = 0
        """A kind may raise this above `updates`, to have the ops up to the next update recorded."""
        self.traced = True
        self.norms: dict[int, float] | None = None

    def trained(self) -> dict[int, Any]:
        """The parameters that optimizers own, by their ids."""
        return {id(each): each for optimizer in self.optimizers for each in parameters_of(optimizer)}

    def gradient_norms(self) -> dict[int, float]:
        """By the id of each trained parameter that has a gradient now."""
        if self.norms is None:
            found = {
                key: each.grad
                for key, each in self.trained().items()
                if each.is_leaf and each.grad is not None
            }
            self.norms = dict(zip(found, norms_of(list(found.values()))))
        return self.norms

    def name_of(self, parameter: Any) -> str:
        node = self.ops.weights.node_of(parameter)
        return node.name if node else "a parameter"

    def made_at(self, parameter: Any) -> Frame | None:
        node, port = self.ops.weights.node_of(parameter), self.ops.producers.of(parameter)
        node = node or (port and self.target.program.nodes[port.node])
        return next(iter(node.stack), None) if node else None

    def optimizer_line(self, optimizer: Any) -> Frame | None:
        return self.ops.provenance.made_at(optimizer)


class Kind:
    """One kind of fault. It overrides the events that it needs, and is dropped once it has reported.

    Events are called on the script's thread, where our ops are neither traced nor differentiated.
    """

    name: ClassVar[str]
    always: ClassVar[bool] = False
    """It is cheap enough to hear of every backward pass and update, and not only while the run is watched `closely`."""

    def __init__(self, facts: Facts) -> None:
        self.facts = facts
        self.has_reported = False

    def report(
        self,
        text: str,
        advice: str,
        frame: Frame | None,
        about: Op | Any = None,
        related: Sequence[tuple[str, Frame | None]] = (),
    ) -> None:
        """`about` is the op or the parameter to show in the graph."""
        if not self.has_reported:
            self.has_reported, facts = True, self.facts
            weight = None if about is None or isinstance(about, Op) else facts.ops.weights.node_of(about)
            node = about.node if isinstance(about, Op) else weight.id if weight else None
            why = [Reason(words, line) for words, line in related if line and line != frame]
            facts.agent.diagnose(
                Finding(FindingKind.DIAGNOSIS, facts.agent.step, text, node, stack=[frame] if frame else [],
                        why=why, advice=advice, diagnosis=self.name)
            )  # fmt: skip

    def look_closely(self) -> None:
        """The run has gone unheard for a while, so what was noted before may no longer hold."""

    def before_backward(self, losses: list[Any]) -> None: ...
    def after_backward(self) -> None: ...
    def before_update(self, optimizer: Any) -> None:
        """The gradients are those that it will apply."""

    def after_update(self, optimizer: Any) -> None: ...
    def model_called(self, model: Any, inputs: Any) -> None: ...
    def before_fetch(self, iterator: Any) -> None: ...
    def after_fetch(self, iterator: Any, batch: Any) -> None: ...
    def op_recorded(self, op: Op, call: Call, outputs: list[Any]) -> None: ...
    def loss_recorded(self, loss: Loss) -> None:
        """Before the first few backward passes, with all the ops that led to each."""

    def before_edit(self, invocation: Invocation, tensor: Any) -> None:
        """In a traced step, arithmetic is about to overwrite a tensor outside every model."""

    def finish(self) -> None: ...

    def patches(self) -> Sequence[tuple[Any, str, Any]]:
        """More functions to hear of: each one's owner, its name, and a method that gets its result and arguments."""
        return ()

    def wrappers(self) -> Sequence[tuple[Any, str, Any]]:
        """Like `patches`, but each method is called in the function's place, and also in forked workers."""
        return ()


def users_line() -> Frame | None:
    return next(iter(user_stack(positions(sys._getframe(1), None))), None)


def norms_of(tensors: list[Any]) -> list[float]:
    return finite.read(finite.norms(tensors, finite.Layout(tensors)))


def and_more(name: str, count: int) -> str:
    return name + f" and {count - 1:,} more" * (count > 1)


def graph_nodes(tensors: Sequence[Any], most: int = 1_000_000) -> list[Any]:
    """Autograd's nodes behind these tensors."""
    found, pending = dict[Any, None](), [each.grad_fn for each in tensors]
    while pending and len(found) < most:
        if (node := pending.pop()) is not None and node not in found:
            found[node] = None
            pending += [each for each, _ in node.next_functions]
    return list(found)


def leaves_of(tensors: Sequence[Any]) -> list[Any]:
    """Those that a backward pass from these tensors gives a gradient."""
    return [
        each.variable for each in graph_nodes(tensors) if isinstance(each, torch._C._functions.AccumulateGrad)
    ]
