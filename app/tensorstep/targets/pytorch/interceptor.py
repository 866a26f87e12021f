"""Every op of the script passes through here, on its way to its kernel."""

from __future__ import annotations

import time
from types import FrameType
from typing import Any

import torch

from tensorstep.agent.target import AgentApi, Target
from tensorstep.targets.pytorch.failures import FailedOp
from tensorstep.targets.pytorch.loader_workers import LoaderWorkers
from tensorstep.targets.pytorch.operators import Call, Invocation, Operator
from tensorstep.targets.pytorch.steps import Steps
from tensorstep.targets.script.frames import positions


class Interceptor:
    """Runs each op that the dispatch mode is given, and has it reported. Any thread that runs ops calls it."""

    def __init__(self, target: Target, agent: AgentApi, steps: Steps, workers: LoaderWorkers) -> None:
        self._target, self._agent, self._steps, self._ops = target, agent, steps, steps.ops
        self._workers = workers
        self._operators: dict[Any, Operator] = {}
        self.failed: FailedOp | None = None
        """The latest op, if it raised."""

    def dispatch(
        self, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any], frame: FrameType | None
    ) -> Any:
        operator = self._operators.get(function) or self._operators.setdefault(function, Operator(function))
        if operator.ignored or operator.plain == "detach" or not (self._steps.active or self._workers.inside):
            return function(*args, **kwargs)
        if self._workers.inside:
            return self._workers.dispatch(function, Invocation(operator, args, kwargs, frame))
        invocation, calls, ops = (
            Invocation(operator, args, kwargs, frame),
            operator.calls(args, kwargs),
            self._ops,
        )
        if operator.mutates:
            with self._steps.untraced():
                ops.batcher.before_write()
                if not operator.collective:
                    ops.check_collective_results(each for call in calls for each in call.inputs)
                if operator.needs_overwritten_input:
                    ops.copy_overwritten_inputs(calls)
        self.failed, began = None, time.perf_counter()
        try:
            result = function(*args, **kwargs)
        except Exception as error:
            with self._steps.untraced():
                call = calls[0] if len(calls) == 1 else Call([], [], [])
                node = ops.node(invocation, positions(frame, ops.boundary), call, ())
                self.failed = FailedOp(str(error), node, call.tensors)
            raise
        # The same as `untraced`, which is too slow to enter for every op.
        try:
            with ops.lock, torch._C.DisableTorchFunction():
                if operator.plain == "localscalardense":
                    self._number_read(args[0], result)
                else:
                    self._steps.begin()
                    ops.ran(invocation, calls, result, began)
        except Exception as error:
            self._steps.report_internal_error(error)
        return result

    def _number_read(self, tensor: Any, number: Any) -> None:
        if isinstance(number, float) and number - number != 0 and (port := self._ops.producers.of(tensor)):
            self._ops.check_collective_results((tensor,))
            node = self._target.program.nodes[port.node]
            if node.phase == "forward" and node.kind == "op" and not self._ops.context.in_module:
                self._steps.reach(node, tensor, "a number that the script reads", spare_intentional=True)
