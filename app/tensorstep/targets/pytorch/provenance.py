"""Which calls led to each op, libraries included, and which lines made the optimizers and the losses."""

from __future__ import annotations

import os
import sys
import weakref
from collections.abc import Sequence
from itertools import takewhile
from typing import Any

import torch

from tensorstep.agent.provenance import CallSite, OptimizerSettings, Provenance
from tensorstep.graph.model import Frame, Node
from tensorstep.targets.pytorch.by_design import ByDesign
from tensorstep.targets.pytorch.guilty_sample import GuiltySamples
from tensorstep.targets.pytorch.weights import Weights
from tensorstep.targets.script.call_sites import Context
from tensorstep.targets.script.frames import Position, full_stack, is_users, positions, user_stack
from tensorstep.watch.stats import Stats
from tensorstep.watch.taint import TaintSource
from tensorstep.wire.events import GuiltySample

_TORCH = os.path.dirname(torch.__file__) + os.sep
_LAYERS, _OPTIMIZERS = _TORCH + os.path.join("nn", "modules", ""), _TORCH + os.path.join("optim", "")
_LOADERS = _TORCH + os.path.join("utils", "data", "")
_PLUMBING = (
    "forward",
    "backward",
    "wrapper",
    "wrapped",
    "fn",
    "inner",
    "decorate_context",
    "apply",
    "convert",
)


class TorchProvenance(Provenance):
    def __init__(self, weights: Weights, samples: GuiltySamples) -> None:
        self._weights, self._samples = weights, samples
        self.by_design = ByDesign(weights)
        self._calls: dict[int, tuple[tuple[Position, ...], Context]] = {}
        self._optimizers: weakref.WeakKeyDictionary[Any, tuple[Frame | None, Any]] = (
            weakref.WeakKeyDictionary()
        )
        self._layers: weakref.WeakKeyDictionary[Any, Frame | None] = weakref.WeakKeyDictionary()
        """For the few kinds of module whose settings may be at fault, the line that made each."""

    def add_op(self, node: Node, path: tuple[Position, ...], context: Context) -> None:
        self._calls[node.id] = (path, context)

    def add_optimizer(self, optimizer: Any) -> None:
        """Called while it is being made."""
        if isinstance(optimizer, torch.optim.Optimizer) and optimizer not in self._optimizers:
            self._optimizers[optimizer] = (_users_line(), optimizer.param_groups[0].get("lr"))

    def add_layer(self, module: Any) -> None:
        """Called while it is being made."""
        self._layers[module] = _users_line()

    def built_at(self, module: Any) -> Frame | None:
        return self._layers.get(module)

    def made_at(self, optimizer: Any) -> Frame | None:
        return self._optimizers.get(optimizer, (None,))[0]

    def call_site(self, node: Node) -> CallSite:
        if node.id not in self._calls:
            return CallSite(node.stack)
        path, context = self._calls[node.id]
        # Like its line, the frames of a backward op are those of its forward op.
        is_built_in = all(file.startswith(_TORCH) for file, _, _ in path)
        if is_built_in and context.forward is not None and context.forward.id in self._calls:
            return self.call_site(context.forward)
        calls = (*path, *context.path)
        inside = [*takewhile(lambda each: each[0].startswith(_TORCH), calls)]
        caller = calls[len(inside) : len(inside) + 1]
        library = full_stack(caller) if caller and not is_users(caller[0][0]) else ()
        function = self._function(node, inside[: len(path)], context)
        # The names of PyTorch's own gradients end in a number.
        is_written = not is_built_in and context.autograd.endswith("Backward")
        written = f"{context.autograd.removesuffix('Backward')}.backward" if is_written else ""
        return CallSite(
            full_stack(calls), function, library[0] if library else None, context.built_at, written
        )

    def optimizer(self, node: Node) -> OptimizerSettings | None:
        weight = self._weights.owner.get(node.id)
        groups = [
            (optimizer, group)
            for optimizer in self._optimizers
            for group in optimizer.param_groups
            if weight is None or any(self._weights.node_of(each) is weight for each in group["params"])
        ]
        if len({id(optimizer) for optimizer, _ in groups}) != 1:
            return None
        optimizer, group = max(groups, key=lambda each: _number(each[1].get("lr")) or 0.0)
        frame, first_rate = self._optimizers[optimizer]
        now = {name: _number(group.get(name)) for name in ("lr", "eps")}
        first_rate = first_rate if group is optimizer.param_groups[0] else group.get("initial_lr")
        return OptimizerSettings(type(optimizer).__name__, frame, now, _number(first_rate))

    def sample(self, source: TaintSource) -> GuiltySample | None:
        is_data = source.node.phase == "data"
        return (self._samples.carried_by(source) if is_data else None) or self._samples.born_in(source)

    def is_by_design(self, node: Node, step: int, stats: Stats, inputs: Sequence[Any]) -> bool:
        return (stats.zeros == stats.size or bool(node.role)) and self.by_design.holds_for(
            node, step, stats, inputs
        )

    def _function(self, node: Node, inside: list[Position], context: Context) -> str:
        """`inside` are PyTorch's own frames, from the op out to the call of its module or optimizer."""
        if any(file.startswith(_OPTIMIZERS) for file, _, _ in inside):
            settings = self.optimizer(node)
            return f"{settings.name}.step" if settings else "the optimizer's step"
        inside = [each for each in inside if not each[0].startswith(_LOADERS)]
        public = [name for _, _, name in inside if name[0] not in "_<" and name not in _PLUMBING]
        if public:
            return public[-1]
        return context.module if inside and inside[0][0].startswith(_LAYERS) else ""


def _users_line() -> Frame | None:
    return next(iter(user_stack(positions(sys._getframe(1), None))), None)


def _number(value: Any) -> float | None:
    is_number = isinstance(value, (int, float)) or (isinstance(value, torch.Tensor) and value.numel() == 1)
    return float(value) if is_number else None
