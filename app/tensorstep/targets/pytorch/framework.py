"""PyTorch as a framework of the script target."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch.optim.optimizer import register_optimizer_step_pre_hook
from torch.utils import _device as default_device

from tensorstep.agent.target import AgentApi, Target
from tensorstep.errors import TensorstepError, headline
from tensorstep.graph.model import Node
from tensorstep.targets.pytorch.batches import Batches
from tensorstep.targets.pytorch.diagnoses.diagnoser import Diagnoser
from tensorstep.targets.pytorch.failures import Failures
from tensorstep.targets.pytorch.generators import Generators
from tensorstep.targets.pytorch.guard.guard import Guard
from tensorstep.targets.pytorch.hooks import Hooks
from tensorstep.targets.pytorch.interceptor import Interceptor
from tensorstep.targets.pytorch.introspection import attributes, is_a
from tensorstep.targets.pytorch.loader_workers import LoaderWorkers
from tensorstep.targets.pytorch.rescue.rescue import Rescue
from tensorstep.targets.pytorch.steps import Steps
from tensorstep.targets.pytorch.training import Training
from tensorstep.targets.script.frames import hide_detour
from tensorstep.wire.events import Place
from tensorstep.wire.launch import Capability


class PyTorch:
    """Puts the parts together, and hooks them into torch as soon as the script has imported it."""

    def __init__(self, target: Target, agent: AgentApi) -> None:
        hide_detour(torch.overrides.handle_torch_function.__code__, default_device.__file__)
        self._agent = agent
        self._steps = steps = Steps(target, agent)
        workers = LoaderWorkers(target.adapter)
        self._diagnoser = diagnoser = Diagnoser(target, agent, steps)
        self._interceptor = Interceptor(target, agent, steps, workers, diagnoser)
        self._failures = Failures(target, agent, steps)
        training, batches = Training(target, agent, steps, diagnoser), Batches(target, agent, steps, workers)
        self._training, self._refusal = training, contextlib.ExitStack()
        if target.launch.in_process:
            training.adopt_optimizers()
        self._guard = Guard(target, agent, steps, training, batches, diagnoser)
        target.services[Capability.RESCUE] = Rescue(target, agent, steps, self._guard).save
        self.hooks = Hooks(steps, training, batches, self._interceptor, workers, self._guard, diagnoser)

    def rank(self) -> tuple[int, int] | None:
        group = torch.distributed
        return (
            (group.get_rank(), group.get_world_size())
            if group.is_available() and group.is_initialized()
            else None
        )

    def settle(self) -> None:
        self._guard.settle()
        with self._steps.untraced():
            self._training.settle_outputs()

    def finish(self) -> None:
        self._diagnoser.finish()
        self._guard.finish()
        self._steps.finish(traced=not self._guard.on)

    def locate_failure(self, error: BaseException) -> tuple[Node | None, Sequence[Any]]:
        error = self._guard.reproduce(error)
        return self._failures.locate(error, self._interceptor.failed)

    def value(self, place: Place) -> Any:
        return self._steps.ops.weights.value(place)

    def forbid_training(self) -> None:
        def refuse(*_: object) -> None:
            raise KeyboardInterrupt

        self._refusal.enter_context(register_optimizer_step_pre_hook(refuse))

    def release(self) -> None:
        self._refusal.close()
        self.hooks.remove()

    @contextlib.contextmanager
    def untraced(self) -> Iterator[None]:
        with self._steps.untraced(raising=True):
            if not self._agent.is_paused:
                self._steps.ops.batcher.flush()
            yield

    @contextlib.contextmanager
    def evaluating(self) -> Iterator[None]:
        generators = Generators.now()
        try:
            with self.hooks.lifted():
                yield
        finally:
            generators.restore()

    def is_tensor(self, value: Any) -> bool:
        return is_a(value, torch.Tensor)

    def members_of(self, value: Any) -> dict[str, Any]:
        if self.is_tensor(value):
            return {"grad": value.grad} if value.is_leaf and value.grad is not None else {}
        found = attributes(value)
        if is_a(value, torch.nn.Module):
            found = {**value._parameters, **value._buffers, **found}
        return {name: each for name, each in found.items() if not name.startswith("_")}

    def maker_of(self, tensor: Any) -> int | None:
        weight, port = self._steps.ops.weights.node_of(tensor), self._steps.ops.producers.of(tensor)
        return weight.id if weight else port.node if port else None

    def overwrite(self, tensor: Any, value: Any) -> None:
        try:
            tensor.copy_(torch.as_tensor(value).detach())
        except (RuntimeError, TypeError, ValueError) as error:
            raise TensorstepError(f"That cannot take the result's place: {headline(error)}.") from None
