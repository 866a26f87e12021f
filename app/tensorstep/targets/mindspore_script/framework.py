"""MindSpore as a framework of the script target."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

import mindspore as ms

from tensorstep.agent.target import AgentApi
from tensorstep.errors import TensorstepError, headline
from tensorstep.graph.model import Node
from tensorstep.targets.mindspore_script.hooks import Hooks
from tensorstep.targets.mindspore_script.ops import Ops, is_mindspore
from tensorstep.targets.mindspore_script.tensors import Tensor
from tensorstep.targets.mindspore_script.training import Training
from tensorstep.targets.mindspore_script.weights import Weights
from tensorstep.targets.script.array_framework import ArrayFramework
from tensorstep.targets.script.reporter import Calls
from tensorstep.targets.script.target import ScriptTarget
from tensorstep.targets.script.values import Value
from tensorstep.targets.script.variables import public_attributes


class MindSpore(ArrayFramework):
    def __init__(self, target: ScriptTarget, agent: AgentApi) -> None:
        calls = Calls(is_mindspore, lambda advice: advice)
        super().__init__(target, agent, calls, f"MindSpore {ms.__version__}")
        self._weights = Weights(self.reporter)
        self._ops = Ops(self.reporter, self._weights)
        self._training = Training(self.reporter, self._ops, self._weights)
        calls.settings = self._training.settings
        self._hooks = Hooks(
            self.reporter, self._ops, self._training, self._weights, self.is_watched, self.take_over
        )
        if target.launch.guard or target.launch.from_step:
            agent.notice("MindSpore cannot be watched at full speed, so every step is traced.")

    def settle(self) -> None:
        with self._training.own_work():
            self.reporter.agent.taints.confirm_suspects()
            self.reporter.agent.checkpoint()

    def finish(self) -> None:
        with self._training.own_work():
            self._training.finish()
        self._hooks.remove()

    def locate_failure(self, error: BaseException) -> tuple[Node | None, Sequence[Any]]:
        self._hooks.remove()
        return self.reporter.failed_call(error), ()

    def forbid_training(self) -> None:
        self._hooks.forbids_training = True

    def release(self) -> None:
        super().release()
        self._hooks.remove()

    @contextlib.contextmanager
    def untraced(self) -> Iterator[None]:
        muted, self._ops.is_muted = self._ops.is_muted, True
        try:
            yield
        finally:
            self._ops.is_muted = muted

    @contextlib.contextmanager
    def evaluating(self) -> Iterator[None]:
        state = ms.get_rng_state()
        try:
            with ms._no_grad():  # its recording is not per thread
                yield
        finally:
            ms.set_rng_state(state)

    def is_tensor(self, value: Any) -> bool:
        return isinstance(value, Value) or (
            isinstance(value, Tensor) and not getattr(value, "has_init", False)
        )

    def members_of(self, value: Any) -> dict[str, Any]:
        if isinstance(value, ms.nn.Cell):
            return {**value._params, **value._cells}
        return {} if isinstance(value, Tensor) else public_attributes(value)

    def maker_of(self, tensor: Any) -> int | None:
        value = tensor if isinstance(tensor, Value) else self._ops.known.get(tensor)
        port = None if value is None else value.port
        return None if port is None else port.node

    def overwrite(self, tensor: Any, value: Any) -> None:
        if ms.get_context("device_target") != "CPU":
            raise TensorstepError("An op's result can be replaced only on a CPU.")
        try:
            tensor[...] = self.reporter.target.adapter.array(value)
        except (TypeError, ValueError) as error:
            raise TensorstepError(f"That cannot take the result's place: {headline(error)}.") from None
