"""A generator is seeded again inside the loop, so training meets the same random numbers again."""

from __future__ import annotations

import random
import weakref
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from tensorstep.graph.model import Frame
from tensorstep.targets.pytorch.diagnoses.facts import (
    Facts,
    Kind,
    users_line,
)
from tensorstep.targets.pytorch.diagnoses.record import (
    Loss,
    Op,
)
from tensorstep.targets.pytorch.generators import device_states
from tensorstep.targets.pytorch.operators import Call

_ADVICE = "Seed once, before the loop. For fixed validation noise, use a torch.Generator of its own."
_MOST_SEEDINGS = 64
_STATES: dict[str, Callable[[], Any]] = {
    "PyTorch": lambda: [
        each.tolist() for each in (torch.default_generator.get_state(), *device_states().values())
    ],
    "NumPy": lambda: [np.asarray(each).tolist() for each in np.random.get_state()],
    "Python": random.getstate,
}


def _state(library: str) -> int:
    return hash(repr(_STATES[library]()))


@dataclass
class _Seeding:
    library: str
    line: Frame | None
    state: int
    """The generator's, when training could next have drawn from it."""


class RepeatedRandomness(Kind):
    name = "repeated-randomness"
    always = True

    def __init__(self, facts: Facts) -> None:
        super().__init__(facts)
        self._seedings: dict[str, _Seeding] = {}
        self._trained_from: dict[tuple[Any, ...], int] = {}
        self._drawn: dict[Any, tuple[int, Any]] = {}
        self._own_generator: weakref.WeakSet[Op] = weakref.WeakSet()

    def look_closely(self) -> None:
        """A new optimizer begins a new training, which may well begin with the same seed."""
        self._trained_from.clear()
        self._drawn.clear()

    def patches(self) -> Sequence[tuple[Any, str, Any]]:
        return [
            (torch, "manual_seed", self._torch),
            (np.random, "seed", self._numpy),
            (random, "seed", self._python),
        ]

    def _torch(self, *_: Any, **__: Any) -> None:
        self._seeded("PyTorch")

    def _numpy(self, *_: Any, **__: Any) -> None:
        self._seeded("NumPy")

    def _python(self, *_: Any, **__: Any) -> None:
        self._seeded("Python")

    def _seeded(self, library: str) -> None:
        if self.facts.optimizers and len(self._trained_from) < _MOST_SEEDINGS:
            self._seedings[library] = _Seeding(library, users_line(), _state(library))

    def model_called(self, model: Any, inputs: Any) -> None:
        if self._seedings and not torch.is_grad_enabled():  # what was drawn so far was for this pass
            for each in self._seedings.values():
                each.state = _state(each.library)

    def before_backward(self, losses: list[Any]) -> None:
        seedings, self._seedings = self._seedings, {}
        for each in seedings.values():
            if (state := _state(each.library)) != each.state:
                step = self._trained_from.setdefault((each.library, each.line, state), self.facts.agent.step)
                if step != self.facts.agent.step:
                    self.report(
                        f"Training repeats its random numbers: {each.library}'s generator is seeded again here, and "
                        f"step {self.facts.agent.step} draws the same as step {step}",
                        _ADVICE, each.line,
                    )  # fmt: skip

    def op_recorded(self, op: Op, call: Call, outputs: list[Any]) -> None:
        if op.is_random and "generator" in op.settings:
            self._own_generator.add(op)

    def loss_recorded(self, loss: Loss) -> None:
        """A generator of the script's own cannot be heard, so what it gives is compared."""
        for op in (each for each in loss.ops if each in self._own_generator):
            data, now = op.outputs[0].data, self.facts.agent.step
            if data is not None and data.numel() >= 16 and len(data.unique()) > 1:
                step, first = self._drawn.setdefault(op.path, (now, (op.serial, data)))
                if (
                    step != now
                    and first[0] != op.serial
                    and first[1].shape == data.shape
                    and torch.equal(first[1], data)
                ):
                    self.report(
                        f"Training repeats its random numbers: the {data.numel():,} that are drawn here in step {now} "
                        f"are those of step {step}",
                        "Make and seed the generator once, before the loop.", op.frame, op,
                    )  # fmt: skip
