"""Tell the agent what an executor does."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NoReturn

import numpy as np

from tensorstep.agent.target import AgentApi
from tensorstep.graph.model import Node
from tensorstep.targets.onnx.executor import Frame, Observer
from tensorstep.targets.onnx.plan import Instruction
from tensorstep.targets.onnx.values import shown

RUNS_ON = "runs on"


class Reporter(Observer):
    """The observer of a debugged run. It hands each op to the agent, which may pause the run inside that call."""

    def __init__(self, agent: AgentApi, weights: Sequence[tuple[Node, Any]]) -> None:
        self._agent, self._weights = agent, weights
        self._tainted = agent.taints.tainted
        self._frame: Frame | None = None
        self._only_tensors = True
        self._refused_types: set[str] = set()
        self.events = 0
        """How many passes have begun and ops have run in this step."""
        self.last_top_op = -1

    def begin(self, frame: Frame) -> None:
        self._enter(frame)
        plan = frame.site.plan
        self.events = self.events + 1 if frame.site.depth else 1
        for node in plan.inputs:
            self._only_tensors &= type(frame.alive[node.name]) is np.ndarray
            self._agent.tensor(node, shown(frame.alive[node.name]))
        if not frame.site.depth:
            self.last_top_op = -1
            for node, value in self._weights:
                if self._agent.watches(node):
                    self._agent.tensor(node, value)
        self._deliver(frame, plan.given_outputs)
        self._agent.checkpoint()

    def op(
        self,
        frame: Frame,
        instruction: Instruction,
        inputs: Sequence[Any],
        outputs: Sequence[Any],
        seconds: float,
        traced: bool = False,
    ) -> None:
        agent, node = self._agent, instruction.node
        if frame is not self._frame:
            self._enter(frame)
        self.events += 1
        if not agent.depth:
            self.last_top_op = node.id
        for value in outputs:
            if type(value) is not np.ndarray and value is not None:
                self._only_tensors = False
        if not self._only_tensors:
            inputs, outputs = [*map(shown, inputs)], [*map(shown, outputs)]
        agent.observe(node, inputs, outputs, seconds, None if self._tainted else instruction.sound, traced)
        # Before the pause, so that stepping onto the last op shows the outputs and the harm done there.
        if instruction.completes:
            self._deliver(frame, instruction.completes)
        agent.checkpoint(node, inputs, outputs)
        while agent.edited_outputs:
            slot, value = agent.edited_outputs.popitem()
            frame.alive[instruction.entry.writes[slot]] = value

    def call(
        self,
        frame: Frame,
        instruction: Instruction,
        inputs: Sequence[Any],
        outputs: Sequence[Any],
        seconds: float,
    ) -> None:
        # The ops inside have passed on, or absorbed, whatever came in.
        self.op(frame, instruction, inputs[: len(instruction.node.inputs)], outputs, seconds, traced=True)

    def carry(self, sources: Sequence[Any], made: np.ndarray) -> None:
        self._agent.taints.carry(sources, made)

    def fell_back(self, node: Node, reason: str) -> None:
        node.attributes = {RUNS_ON: "onnx.reference", **node.attributes}
        self._agent.changed(node)
        if node.op not in self._refused_types:
            self._refused_types.add(node.op)
            self._agent.notice(
                f"{node.name} ({node.op}) runs on onnx.reference, because ONNX Runtime refused it: "
                f"{reason.rstrip('. ')}."
            )

    def fail(self, frame: Frame, node: Node, message: str, inputs: Sequence[Any]) -> NoReturn:
        self._enter(frame)
        self._agent.fail(node, message, [*map(shown, inputs[: len(node.inputs)])])

    def _enter(self, frame: Frame) -> None:
        self._frame, self._agent.depth, self._agent.occurrence = frame, frame.site.depth, frame.occurrence

    def _deliver(self, frame: Frame, outputs: Sequence[Node]) -> None:
        for node in outputs:
            value = shown(frame.alive[node.name])
            if value is not None:
                self._agent.tensor(node, value)
                if not frame.site.depth:
                    self._agent.reach(node, value, f"the model output {node.name}")
