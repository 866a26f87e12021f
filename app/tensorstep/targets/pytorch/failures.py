"""Which op an exception of the script came out of."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import torch

from tensorstep.agent.target import AgentApi, Target
from tensorstep.graph.model import Node
from tensorstep.targets.pytorch.steps import Steps
from tensorstep.targets.script.exits import raising_call


class FailedOp(NamedTuple):
    message: str
    node: Node
    inputs: Sequence[Any]


class Failures:
    def __init__(self, target: Target, agent: AgentApi, steps: Steps) -> None:
        self._target, self._agent, self._steps, self._ops = target, agent, steps, steps.ops

    def locate(self, error: BaseException, failed: FailedOp | None) -> tuple[Node | None, Sequence[Any]]:
        """The op that an exception came out of, or else a node for the call that raised it."""
        found: tuple[Node | None, Sequence[Any]] = (None, ())
        with self._steps.untraced():
            with _unless_the_device_repeats(error):
                self._ops.batcher.flush()
            if failed is not None and failed.message[:100] in str(error):
                found = failed.node, failed.inputs
            elif not isinstance(error, SystemExit):
                found = self._raising_call(error)
            with _unless_the_device_repeats(error):
                self._blame(*found)
        self._steps.active = False
        return found

    def _blame(self, node: Node | None, inputs: Sequence[Any]) -> None:
        """A NaN or Inf may be the cause."""
        if node is not None:
            self._steps.begin()
            for tensor in inputs:
                self._agent.reach(node, tensor, f"{node.name}, which failed", spare_intentional=True)
            self._agent.taints.blame_latest(node, self._agent.step, "the script failed")

    def _raising_call(self, error: BaseException) -> tuple[Node, Sequence[Any]]:
        op, given, stack = raising_call(error)
        inputs = [each for each in given if isinstance(each, torch.Tensor)]
        ports = tuple(self._ops.producers.of(each) for each in inputs)
        phase = self._agent.current.phase if self._agent.current else "forward"
        return self._target.program.add(
            Node("", op, label=op, inputs=ports, phase=phase, stack=stack)
        ), inputs


@contextmanager
def _unless_the_device_repeats(error: BaseException) -> Iterator[None]:
    """After a device-side assert every call to the device fails, with the script's own error."""
    try:
        yield
    except RuntimeError as reading:
        if str(reading).partition("\n")[0] not in str(error):
            raise
