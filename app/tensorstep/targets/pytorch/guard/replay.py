"""Make the calls of a tape again, under the tracer, and leave no trace of that in the script."""

from __future__ import annotations

import contextlib
import io
import sys
import warnings
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from tensorstep.agent.target import AgentApi, Target
from tensorstep.errors import TensorstepError
from tensorstep.targets.pytorch.fetches import Fetches
from tensorstep.targets.pytorch.generators import Generators
from tensorstep.targets.pytorch.guard.surroundings import Buffers, buffer_slots
from tensorstep.targets.pytorch.guard.tape import Entry, Given, Made, rebuild, with_sources
from tensorstep.targets.pytorch.operators import tensors_in
from tensorstep.targets.pytorch.steps import Steps
from tensorstep.targets.pytorch.storage import stored
from tensorstep.targets.pytorch.threads import ThreadState
from tensorstep.targets.script.frames import Position, resumed_at


class Replay:
    """One run of a tape. It lives on the script's thread, while the script waits in one of its calls."""

    def __init__(
        self, target: Target, agent: AgentApi, steps: Steps, entries: list[Entry], fetches: Fetches
    ) -> None:
        self._adapter, self._agent, self._steps, self._fetches = target.adapter, agent, steps, fetches
        self.entries = list(with_sources(entries))
        self.results: dict[Entry, list[Any]] = {}
        self.error: Exception | None = None
        """What stopped it, if anything did."""
        self._given: dict[int, Any] = {}

    @property
    def inputs_overwritten(self) -> bool:
        return any(
            each.overwritten
            for entry in self.entries
            for each in entry.given
            if not self._is_weight(each.tensor)
        )

    @contextlib.contextmanager
    def undone(self, weights: Sequence[Any]) -> Iterator[None]:
        """Afterwards gradients, buffers, attributes and random generators are as they were. Nothing is printed."""
        roots = list(
            {id(each.module): each.module for each in self.entries if each.module is not None}.values()
        )
        roots = [*roots, *self._steps.ops.weights.models]  # a compiled function may call any of these
        modules = [module for root in roots for module in root.modules()]
        given = [
            each.tensor for entry in self.entries for each in entry.given if self._is_weight(each.tensor)
        ]
        with self._steps.untraced():
            attributes = [dict(vars(each)) for each in modules]
            buffers = Buffers([slot for root in roots for slot in buffer_slots(root)], small_only=False)
            leaves = {
                id(each): each
                for each in (*weights, *given, *(p for root in roots for p in root.parameters()))
            }
            gradients = [(each, each.grad) for each in leaves.values() if each.is_leaf]
            own = [
                (each.own_generator[0], each.own_generator[0].get_state())
                for each in self.entries
                if each.own_generator
            ]
            generators = Generators.now()
            for tensor, _ in gradients:
                tensor.grad = None
        try:
            with (
                contextlib.redirect_stdout(io.StringIO()),
                contextlib.redirect_stderr(io.StringIO()),
                warnings.catch_warnings(),
            ):
                yield
        finally:
            with self._steps.untraced():
                self._steps.ops.batcher.flush()
                for module, before in zip(modules, attributes):
                    for name in vars(module).keys() - before.keys():
                        del vars(module)[name]
                    vars(module).update(before)
                buffers.restore()
                for tensor, gradient in gradients:
                    tensor.grad = gradient
                for generator, state in own:
                    generator.set_state(state)
                generators.restore()

    def rewind_buffers(self) -> None:
        """Or what the bad step wrote into a batch norm's statistics would seem to have been there before it."""
        for entry in reversed(self.entries):
            if entry.buffers is not None:
                entry.buffers.restore()

    def run(self, thread: ThreadState, alone: bool) -> None:
        """A rank that replays `alone` must not wait for the others."""
        with self._steps.untraced():
            for buffers in filter(None, (each.buffers for each in reversed(self.entries))):
                buffers.restore()
            self._steps.ops.weights.catch_up()
        try:
            with _without_collectives() if alone else contextlib.nullcontext():
                for entry in self.entries:
                    self._run(thread, entry)
        except Exception as error:
            self.error = error

    def up_to_the_loss(self) -> list[Any]:
        """The last entry is a `backward`, which is left out. So autograd need save nothing, and memory stays low."""
        *forward, backward = self.entries
        try:
            with (
                _without_collectives(),
                torch.autograd.graph.saved_tensors_hooks(lambda _: None, lambda _: None),
            ):
                for entry in forward:
                    self._run(None, entry)
            return list(tensors_in(rebuild(backward.arguments[0][0], self._tensor_for)))
        except Exception:  # such a step is only left undiagnosed
            return []

    def _run(self, thread: ThreadState | None, entry: Entry) -> None:
        for given in entry.given:
            if id(given.tensor) not in self._given:
                self._given[id(given.tensor)] = self._stand_in(thread, given.tensor)
        args = [rebuild(each, self._tensor_for) for each in entry.arguments[0]]
        kwargs = {name: rebuild(each, self._tensor_for) for name, each in entry.arguments[1].items()}
        with self._steps.untraced():
            if entry.buffers is not None:
                entry.buffers.restore()
            if entry.generators is not None:
                entry.generators.restore()
            if entry.own_generator is not None:
                entry.own_generator[0].set_state(entry.own_generator[1])
            if entry.module is not None and entry.module.training != entry.training:
                for module in entry.module.modules():
                    module.training = entry.training
        with entry.switches.applied():
            result = _call(entry.path, entry.function, args, kwargs)
        self.results[entry] = list(tensors_in(result))

    def _tensor_for(self, captured: Made | Given) -> Any:
        if isinstance(captured, Made):
            return self.results[captured.entry][captured.slot]
        return self._given[id(captured.tensor)]

    def _stand_in(self, thread: ThreadState | None, tensor: Any) -> Any:
        """A copy, which the replay may overwrite and differentiate as it likes."""
        if self._is_weight(tensor) or stored(tensor) is not tensor:
            return tensor
        made = None
        with self._steps.untraced():
            faulty = self._adapter.faults(tensor) and not self._agent.taints.holds(tensor)
        if (
            faulty
            and thread
            and (fetch := self._fetches.of(tensor))
            and fetch.generators
            and fetch.indices is not None
        ):
            with self._steps.untraced():
                fetch.generators.restore()
            context = self._steps.child_at(fetch.path, "data", ("data",))
            thread.next_visit()
            again = list(tensors_in(self._steps.within(thread, context, sys._getframe(), fetch.repeat)))[
                fetch.slot
            ]
            with self._steps.untraced():
                # Random augmentation in a worker cannot be repeated.
                if again.shape == tensor.shape and torch.allclose(
                    again, tensor, rtol=0, atol=0, equal_nan=True
                ):
                    made = again
        if made is None:
            with self._steps.untraced():
                made = tensor.detach().clone()
                self._agent.taints.carry([tensor], made)
        if made is not None:
            self._fetches.note_copy(tensor, made)
        return tensor if made is None else made.requires_grad_() if tensor.requires_grad else made

    def _is_weight(self, tensor: Any) -> bool:
        ops = self._steps.ops
        return (
            isinstance(tensor, torch.nn.Parameter)
            or id(tensor) in ops.weights.optimized
            or ops.weights.node_of(tensor) is not None
        )


def _call(path: tuple[Position, ...], function: Any, args: list[Any], kwargs: dict[str, Any]) -> Any:
    with resumed_at(sys._getframe(), path):
        return function(*args, **kwargs)


def _without_collectives() -> contextlib.AbstractContextManager[Any]:
    in_group = torch.distributed.is_available() and torch.distributed.is_initialized()
    return _NoCollectives() if in_group else contextlib.nullcontext()


class _NoCollectives(TorchDispatchMode):
    supports_higher_order_operators = True

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False

    def __torch_dispatch__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if "c10d" in getattr(function, "namespace", ""):
            raise TensorstepError("it calls a collective, which one rank cannot repeat alone")
        return function(*args, **(kwargs or {}))
