"""JAX as a framework of the script target."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Sequence
from typing import Any

import jax

from tensorstep.agent.target import AgentApi
from tensorstep.errors import TensorstepError
from tensorstep.graph.model import Node
from tensorstep.targets.jax.equations import is_jax
from tensorstep.targets.jax.hooks import Hooks
from tensorstep.targets.jax.replay import readable
from tensorstep.targets.jax.watcher import Watcher
from tensorstep.targets.script.array_framework import ArrayFramework
from tensorstep.targets.script.reporter import Calls
from tensorstep.targets.script.target import ScriptTarget
from tensorstep.targets.script.values import Value
from tensorstep.targets.script.variables import public_attributes


class Jax(ArrayFramework):
    """Asking JAX for its devices would start its backend, which is the script's to do."""

    def __init__(self, target: ScriptTarget, agent: AgentApi) -> None:
        super().__init__(target, agent, Calls(is_jax, _in_own_words), f"JAX {jax.__version__}")
        self._watcher = Watcher(self.reporter)
        self._hooks = Hooks(self.reporter, self._watcher, self.is_watched, self.take_over)

    def activate(self) -> None:
        super().activate()
        self._hooks.forget_shortcuts()

    def settle(self) -> None:
        with self.untraced(), self.reporter.never_raising():
            self._watcher.confirm_suspect()
            self._agent.checkpoint()

    def finish(self) -> None:
        with self.untraced(), self.reporter.never_raising():
            self._watcher.finish()
        self._hooks.remove()

    def locate_failure(self, error: BaseException) -> tuple[Node | None, Sequence[Any]]:
        with self.untraced(), self.reporter.never_raising():
            self._watcher.before_failure()
        self._hooks.remove()
        return self.reporter.failed_call(error), ()

    def forbid_training(self) -> None:
        self._hooks.forbids_training = True

    def release(self) -> None:
        super().release()
        self._hooks.remove()

    def untraced(self) -> contextlib.AbstractContextManager[None]:
        return self._hooks.unheard()

    def evaluating(self) -> contextlib.AbstractContextManager[None]:
        return contextlib.nullcontext()  # its random numbers have no state

    def is_tensor(self, value: Any) -> bool:
        if isinstance(value, jax.core.Tracer):
            return False
        return isinstance(value, Value) or (
            isinstance(value, jax.Array) and not value.is_deleted() and isinstance(readable(value), Value)
        )

    def members_of(self, value: Any) -> dict[str, Any]:
        return public_attributes(value)

    def maker_of(self, tensor: Any) -> int | None:
        port = tensor.port if isinstance(tensor, Value) else self._watcher.notes.of(tensor).port
        return None if port is None else port.node

    def overwrite(self, tensor: Any, value: Any) -> None:
        raise TensorstepError(
            "The call has run already, and this is its replay: change a variable before the call."
        )


def _in_own_words(advice: str) -> str:
    return (
        re.sub(r"^(\(.*\))\.sqrt\(\)$", r"jnp.sqrt\1", advice)
        .replace(".clamp(", ".clip(")
        .replace("where or masked_fill", "where")
    )
