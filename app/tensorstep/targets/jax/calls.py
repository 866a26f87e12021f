"""A call that JAX has run, and what is remembered about the arrays that it gave."""

from __future__ import annotations

import math
import weakref
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import jax
import numpy as np

from tensorstep.graph.model import Phase, Port
from tensorstep.targets.jax.equations import is_float
from tensorstep.targets.jax.nodes import Nodes
from tensorstep.targets.jax.plan import NO_ROLE, Plan, Role
from tensorstep.targets.script.reporter import Path

_LONGEST_CHAIN = 256


@dataclass(eq=False)
class Prepared:
    """What is the same for every call of one jaxpr from one line."""

    plan: Plan
    nodes: Nodes | None = None
    harmless: set[Any] = field(default_factory=set)
    """The patterns of NaN and Inf among the outputs that a replay has cleared."""


@dataclass(eq=False)
class Call:
    prepared: Prepared
    arguments: Sequence[Any]
    names: Sequence[str]
    path: Path
    step: int
    name: str
    phase: Phase | None = None
    """Of an op that ran by itself."""
    makers: dict[int, tuple[Call, int]] = field(default_factory=dict)
    """For each argument with NaN or Inf, the call and the output that it came from."""
    results: list[Any] | None = None
    """Once it has been replayed, its outputs with NaN or Inf."""
    depth: int = 0
    held: int = 0
    """The bytes that it and its makers keep alive."""

    def link(self, makers: dict[int, tuple[Call, int]], budget: int) -> None:
        """A NaN that is carried from call to call, as in a log, must not keep every call's arguments."""
        self.held = sum(getattr(each, "nbytes", 0) for each in self.arguments if is_float(each))
        earlier = {call for call, _ in makers.values() if call.results is None}
        depth, held = (
            max((each.depth for each in earlier), default=-1) + 1,
            max((each.held for each in earlier), default=0),
        )
        if depth < _LONGEST_CHAIN and (depth <= 1 or held <= budget):
            self.makers, self.depth, self.held = makers, depth, self.held + held


@dataclass
class Note:
    array: weakref.ref[Any]
    role: Role = NO_ROLE
    maker: tuple[Call, int] | None = None
    """If it holds NaN or Inf."""
    port: Port | None = None


class Notes:
    """By array, for as long as the script has it."""

    def __init__(self) -> None:
        self._notes: dict[int, Note] = {}
        self._none = Note(weakref.ref(self))

    def of(self, array: Any) -> Note:
        return self._notes.get(id(array), self._none)

    def on(self, array: Any) -> Note:
        """To be written to."""
        notes, key = self._notes, id(array)
        if key not in notes:
            try:
                notes[key] = Note(weakref.ref(array, lambda _: notes.pop(key, None)))
            except TypeError:  # a Python number
                return Note(weakref.ref(self))
        return notes[key]

    def roles(self, arrays: Sequence[Any]) -> tuple[Role, ...]:
        return tuple([self.of(each).role for each in arrays])

    def makers(self, arrays: Sequence[Any]) -> dict[int, tuple[Call, int]]:
        return {at: maker for at, each in enumerate(arrays) if (maker := self.of(each).maker)}


def faults_among(arrays: Sequence[Any]) -> dict[int, bool]:
    """By position, those with NaN or Inf, and whether they have NaN. Devices are waited for once."""
    floats = {at: each for at, each in enumerate(arrays) if is_float(each) and each.size}
    first = next(iter(floats.values()), None)
    if isinstance(first, jax.Array) and not _is_on_one_cpu(first.sharding):
        flags = zip(floats, np.asarray(_on_device()(list(floats.values()))).tolist())
        return {at: has_nan for at, (is_finite, has_nan) in flags if not is_finite}
    found = {}
    for at, each in floats.items():
        flat = np.asarray(each).ravel()
        if (
            not (flat.dtype == np.float32 and math.isfinite(np.vdot(flat, flat)))
            and not np.isfinite(flat).all()
        ):
            found[at] = bool(np.isnan(flat).any())
    return found


def _is_on_one_cpu(sharding: Any) -> bool:
    return bool(sharding.num_devices == 1 and next(iter(sharding.device_set)).platform == "cpu")


@cache
def _on_device() -> Any:
    jnp = jax.numpy
    return jax.jit(
        lambda arrays: jnp.array([[jnp.isfinite(each).all(), jnp.isnan(each).any()] for each in arrays])
    )
