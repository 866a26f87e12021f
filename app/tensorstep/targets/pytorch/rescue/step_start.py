"""What a step began with: its batch, the models' inputs, their buffers and the random generators."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch

from tensorstep.targets.pytorch.generators import Generators
from tensorstep.targets.pytorch.guard.surroundings import Buffers, buffer_slots
from tensorstep.targets.pytorch.operators import tensors_in
from tensorstep.targets.pytorch.rescue.plain import plain
from tensorstep.targets.pytorch.steps import StepListener
from tensorstep.targets.pytorch.storage import stored
from tensorstep.targets.pytorch.weights import without_wrappers

MOST_CALLS = 64
_LARGEST_COPY = 1 << 18


class ModelCall(NamedTuple):
    model: int | None
    """From `model_id`, since a model that the script drops must be freed."""
    arguments: Any
    """The positional and the named ones."""
    generators: Generators | None


@dataclass
class StepStart(StepListener):
    """The guard has all this on its tape. The tracer notes it here as the step goes."""

    generators: Generators | None = None
    batch: list[Any] = field(default_factory=list)
    calls: list[ModelCall] = field(default_factory=list)
    targets: list[Any] = field(default_factory=list)
    buffers: list[Buffers] = field(default_factory=list)
    _evaluating: bool = False

    def note_end(self, traced: bool) -> None:
        if traced or self.generators is not None:
            vars(self).update(vars(StepStart(Generators.now() if traced else None)))

    def note_batch(self, batch: Any) -> None:
        self._forget_evaluation()
        if not self.calls:
            self.generators, self.batch = Generators.now(), []
        if len(self.calls) < MOST_CALLS:
            self.batch += map(kept, tensors_in(batch))

    def note_call(self, module: Any, args: Any, kwargs: Any) -> None:
        if torch._C._are_functorch_transforms_active():
            return
        self._forget_evaluation()
        if len(self.calls) < MOST_CALLS:
            generators = Generators.now()
            self.generators = self.generators or generators
            self._evaluating = not (self.calls or module.training or torch.is_grad_enabled())
            if module.training and all(each.model != model_id(module) for each in self.calls):
                self.buffers.append(Buffers(buffer_slots(module)))
            self.calls.append(ModelCall(model_id(module), plain((args, kwargs), kept), generators))

    def _forget_evaluation(self) -> None:
        if self._evaluating:
            self.generators, self.batch, self.calls, self._evaluating = None, [], [], False


def model_id(module: Any) -> int | None:
    """None for a compiled function."""
    return None if module is None else id(without_wrappers(module))


def kept(tensor: Any) -> Any:
    """As it is now, if it is small, since the script may overwrite it."""
    if stored(tensor) is not tensor:
        return None
    return tensor.detach().clone() if tensor.numel() <= _LARGEST_COPY else tensor.detach()
