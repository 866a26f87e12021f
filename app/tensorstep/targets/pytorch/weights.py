"""Find the script's models, and give their modules, parameters and buffers the names they have there."""

from __future__ import annotations

import inspect
import sys
import weakref
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from types import FrameType
from typing import Any

import torch

from tensorstep.agent.target import AgentApi, Target
from tensorstep.graph.model import Node, Port, TensorSpec
from tensorstep.targets.pytorch.batching import Batcher
from tensorstep.targets.pytorch.introspection import attributes
from tensorstep.targets.pytorch.optimizers import parameters_of
from tensorstep.targets.pytorch.producers import Producers
from tensorstep.targets.pytorch.storage import mark_packed, stored, unwrapped, version_of
from tensorstep.targets.pytorch.tensors import dtype_name, shape_of
from tensorstep.targets.script.call_sites import GRADIENTS
from tensorstep.targets.script.frames import is_users, walk
from tensorstep.wire.events import INITIAL_STEP, Place

Scope = tuple[str, ...]
_WRAPPERS = ("DistributedDataParallel", "DataParallel", "FullyShardedDataParallel", "OptimizedModule")


@dataclass(eq=False)
class Weight:
    node: Node
    tensor: Any
    """A weak reference, so that a model which the script drops is freed."""
    gradient: Node | None = None
    reported: tuple[int, int] = (INITIAL_STEP, 0)
    """The step of the last report, and the tensor's version then."""


class Weights:
    """The parameters and buffers of the script's models, each with its node. It holds none of them alive."""

    def __init__(self, target: Target, producers: Producers, batcher: Batcher, agent: AgentApi) -> None:
        self._target, self._program, self._agent = target, target.program, agent
        self._producers, self._batcher = producers, batcher
        self._by_tensor: dict[int, Weight] = {}
        self._by_name: dict[str, Weight] = {}
        self._scopes: weakref.WeakKeyDictionary[Any, Scope] = weakref.WeakKeyDictionary()
        self._roots: weakref.WeakKeyDictionary[Any, Scope] = weakref.WeakKeyDictionary()
        self._pinned: list[Any] = []
        self.owner: dict[int, Node] = {}
        """The parameter that a node is about: itself, its gradient, and the ops that update it."""
        self.optimized: set[int] = set()
        """The ids of the tensors that optimizers update. Each goes when its tensor may, as Python uses ids again."""
        self._optimizers: dict[int, tuple[weakref.ref[Any], set[int]]] = {}

    def __iter__(self) -> Iterator[tuple[Weight, Any]]:
        for weight in list(self._by_tensor.values()):
            if (tensor := weight.tensor()) is not None:
                yield weight, tensor

    def node_of(self, tensor: Any) -> Node | None:
        weight = self._by_tensor.get(id(tensor))
        return weight.node if weight else None

    def add_optimizer(self, optimizer: Any) -> None:
        """Also when it has got more parameters."""
        key, updated = id(optimizer), {*map(id, parameters_of(optimizer))}
        self._optimizers[key] = weakref.ref(optimizer, lambda _: self._drop_optimizer(key)), updated
        self.optimized |= updated

    def _drop_optimizer(self, key: int) -> None:
        _, updated = self._optimizers.pop(key)
        still_held = [each for _, each in list(self._optimizers.values())]
        self.optimized -= updated.difference(self._by_tensor, *still_held)

    def scope_of(self, module: Any, frame: FrameType | None) -> Scope | None:
        """None for a module that belongs to no model and holds nothing, such as a loss."""
        if module not in self._scopes and (
            has_parameters(module) or next(module.children(), None) is not None
        ):
            self.discover(frame, module)
        return self._scopes.get(module)

    def discover(self, frame: FrameType | None, called: Any = None) -> None:
        """Name the models that the user's variables hold. With several, each name starts with its variable's."""
        for root, scope in list(self._roots.items()):
            self._enter(root, scope)
        found = {
            id(value): (name, value)
            for name, value in reversed(list(variables(frame)))
            if issubclass(type(value), torch.nn.Module)
            and value not in self._scopes
            and has_parameters(value)
        }
        if called is not None and called not in self._scopes:
            found.setdefault(id(called), (type(without_wrappers(called)).__name__, called))
        inner = {id(each) for _, module in found.values() for each in module.modules() if each is not module}
        roots = [root for key, root in reversed(found.items()) if key not in inner]
        for name, root in roots:
            if without_wrappers(root) in self._scopes:
                scope = self._scopes[without_wrappers(root)]
            else:
                alone = has_parameters(root) and len(roots) == 1 and not any(map(has_parameters, self._roots))
                scope = () if alone else self._free(name)
            self._roots[root] = scope
            self._enter(root, scope)

    def adopt(self, tensor: Any, frame: FrameType | None) -> Node:
        """A parameter that is in use, though no module has brought it."""
        self.discover(frame)
        if id(tensor) not in self._by_tensor:
            name = next((name for name, value in variables(frame) if value is tensor), "parameter")
            self._add(tensor, self._free(name), "weight")
        return self._by_tensor[id(tensor)].node

    def weight_of(self, tensor: Any, frame: FrameType | None) -> Weight:
        if id(tensor) not in self._by_tensor:
            self.adopt(tensor, frame)
        return self._by_tensor[id(tensor)]

    def gradient_node(self, weight: Weight, gradient: Any) -> Node:
        if weight.gradient is None:
            node = weight.node
            spec = TensorSpec(f"{node.name}.grad", dtype_name(gradient.dtype), shape_of(gradient))
            weight.gradient = self._program.add(
                Node(spec.name, "Gradient", "output", 0, (GRADIENTS, *node.scope), f"{node.label}.grad", (None,), (spec,),
                     role="gradient", phase="backward", forward=node.id, stack=node.stack)
            )  # fmt: skip
            self.owner[weight.gradient.id] = node
        return weight.gradient

    @property
    def models(self) -> list[Any]:
        return list(self._roots)

    def catch_up(self) -> None:
        """Tracing resumes, and its ops will read the weights as the step before has left them."""
        agent, step = self._agent, self._agent.step
        agent.step = agent.next_step - 1
        try:
            behind = [each for each in self if each[0].reported[0] < agent.step]
            for weight, _ in behind:
                agent.begin_from(weight.node, None)
            self.report(behind, harmful=False)
        finally:
            agent.step = step

    def report(self, some: Iterable[tuple[Weight, Any]] | None = None, harmful: bool = True) -> None:
        """The step has ended."""
        agent = self._agent
        for weight, tensor in self if some is None else some:
            node = weight.node
            if node.role == "weight" and node.trainable != tensor.requires_grad:
                node.trainable, node.attributes = tensor.requires_grad, _attributes(tensor, node.role)
                agent.changed(node)
            self._producers.made(tensor, Port(node.id))
            weight.reported = (agent.step, version_of(tensor))
            # The op that wrote a parameter was checked, but some kernels write their buffers unseen.
            if (
                node.role == "buffer"
                or agent.needs_stats(node)
                or agent.taints.tainted
                or agent.watches(node)
            ):
                agent.tensor(node, tensor)
            else:
                agent.observe(node, (), (tensor,), known=(0,))
            what = "buffer" if node.role == "buffer" else "parameter"
            if harmful:
                agent.reach(node, tensor, f"the {what} {node.name}", spare_intentional=True)

    def value(self, place: Place) -> Any:
        for weight, tensor in self:
            if weight.node.id == place.node and weight.reported == (place.step, version_of(tensor)):
                return None if stored(tensor) is None else unwrapped(tensor)
        return None

    def pin(self) -> None:
        """Keep them for inspection once the script has ended."""
        self._pinned = [tensor for _, tensor in self]

    def add_replica(self, module: Any, replica: Any) -> None:
        """DataParallel's copy of a module for one device goes by the original's name."""
        self._scopes[replica] = self._scopes.get(module, ())

    @contextmanager
    def unreferenced(self, *tensors: Any) -> Iterator[None]:
        """PyTorch refuses to swap a tensor that has a weak reference."""
        known = [(self._by_tensor[id(each)], each) for each in tensors if id(each) in self._by_tensor]
        for weight, _ in known:
            weight.tensor = lambda: None
        try:
            yield
        finally:
            for weight, tensor in known:
                weight.tensor = self._reference(tensor)

    def _reference(self, tensor: Any) -> Any:
        key = id(tensor)
        return weakref.ref(tensor, lambda _: self._drop_tensor(key))

    def _drop_tensor(self, key: int) -> None:
        self._by_tensor.pop(key, None)
        self.optimized.discard(key)

    def _free(self, name: str) -> Scope:
        taken = {*self._roots.values(), *((each.node.name,) for each, _ in self)}
        return next(
            (each,)
            for each in (name, *(f"{name}#{n}" for n in range(2, len(taken) + 3)))
            if (each,) not in taken
        )

    def _enter(self, module: Any, scope: Scope) -> None:
        pending, seen = [(module, scope)], set()
        while pending:
            module, scope = pending.pop()
            if id(module) in seen:
                continue
            seen.add(id(module))
            scope = self._scopes.setdefault(module, scope)
            for role, held in (("weight", module._parameters), ("buffer", module._buffers)):
                for name, tensor in held.items():
                    if (
                        tensor is not None
                        and id(tensor) not in self._by_tensor
                        and not torch.nn.parameter.is_lazy(tensor)
                    ):
                        self._add(tensor, (*scope, name), role)
            if type(module).__name__ == "FullyShardedDataParallel":
                self._target.update_info(sharded=True)  # its shards are ordinary tensors
            wraps = without_wrappers(module) is not module
            children = [
                (child, scope if wraps else (*scope, name)) for name, child in module.named_children()
            ]
            pending += reversed(children)

    def _add(self, tensor: Any, path: Scope, role: Any) -> None:
        name, key = ".".join(path), id(tensor)
        reference = self._reference(tensor)
        if getattr(tensor, "quant_state", None) is not None:  # bitsandbytes
            mark_packed(tensor)
        weight, spec = self._by_name.get(name), TensorSpec(name, dtype_name(tensor.dtype), shape_of(tensor))
        # A tensor that takes the place of one that is gone, as in the next fold of a cross-validation, keeps its node.
        if weight is None or weight.tensor() is not None or weight.node.outputs != (spec,):
            made = self._producers.of(tensor)
            node = Node(
                name, "Parameter" if role == "weight" else "Buffer", "weight", 0, path[:-1], path[-1], (), (spec,),
                _attributes(tensor, role), role, trainable=role == "weight" and tensor.requires_grad,
                stack=self._program.nodes[made.node].stack if made else (),
            )  # fmt: skip
            weight = self._by_name[name] = Weight(
                self._program.add(node), reference, reported=(INITIAL_STEP, version_of(tensor))
            )
            self.owner[node.id] = node
            self._batcher.flush()
            self._agent.initial(node, tensor)
        weight.tensor, self._by_tensor[key] = reference, weight
        self._producers.made(tensor, Port(weight.node.id))


def is_parametrization(module: Any) -> bool:
    """Reading a weight calls such a module, which is no model."""
    return type(module).__module__.startswith("torch.nn.utils.parametriz")


def has_parameters(module: Any) -> bool:
    return next(module.parameters(), None) is not None


def _attributes(tensor: Any, role: str) -> dict[str, str]:
    frozen = {"frozen": str(not tensor.requires_grad)} if role == "weight" else {}
    return {"device": str(tensor.device), **frozen}


def without_wrappers(module: Any) -> Any:
    """Wrappers add a level to every name that the user did not write."""
    while type(module).__name__ in _WRAPPERS:
        module = next(module.children())
    return module


def variables(frame: FrameType | None) -> Iterator[tuple[str, Any]]:
    for each in walk(frame):
        if is_users(each.f_code.co_filename):
            for name, value in (*_locals(each), *each.f_globals.items()):
                if name != "self":
                    yield name, value
                elif issubclass(type(value), torch.nn.Module):
                    yield type(value).__name__, value
                else:
                    yield from attributes(value).items()  # a trainer that holds its models


def _locals(frame: FrameType) -> list[tuple[str, Any]]:
    held = frame.f_locals
    found = list(held.items())
    # Before Python 3.13 this is a copy that stays with the frame, and would keep a model alive past its `del`.
    is_a_copy = type(held) is dict and frame.f_code.co_flags & inspect.CO_OPTIMIZED
    if is_a_copy and sys.getrefcount(held) <= 3:  # more, and the script holds it from `locals()`
        for name in (*frame.f_code.co_varnames, *frame.f_code.co_cellvars):
            held.pop(name, None)
    return found
