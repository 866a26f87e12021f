"""Put off reporting the small ops of a backward pass or an update, which a light run needs only if one goes wrong."""

from __future__ import annotations

import time
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any

import torch

from tensorstep.agent.target import AgentApi, Target
from tensorstep.targets.pytorch.dispatch import Ops
from tensorstep.targets.pytorch.finite import is_plainly_finite
from tensorstep.targets.pytorch.operators import Call, Invocation, Operator
from tensorstep.targets.pytorch.threads import ThreadState
from tensorstep.targets.script.call_sites import Context
from tensorstep.targets.script.frames import Position, positions

_MOST_BYTES, _BYTES_PER_OP = 32 << 20, 1024
_REPORTED_EVERY = 16
"""One step in so many is reported whole, which keeps the graph and the producers of the optimizer's state known."""
_autograd_node = torch._C._current_autograd_node


class Backlog:
    """Every result is checked at once, but finding an op's node and edges costs several times as much as that.

    So the ops wait here with their tensors. They are reported in order as soon as one is not finite or cannot wait,
    and are dropped if the pass ends without that. It is used on the thread that makes the pass, on a CPU only.
    """

    def __init__(self, target: Target, agent: AgentApi, ops: Ops) -> None:
        self._target, self._agent, self._ops = target, agent, ops
        self.thread: ThreadState | None = None
        """The one whose ops may wait now."""
        self.context = Context()
        self._waiting: list[tuple[Any, ...]] = []
        self._room = 0
        self._caller: tuple[FrameType | None, int, tuple[Position, ...]] = None, 0, ()
        self._nodes = self._grew_in = 0
        self._too_large: set[Context] = set()

    @contextmanager
    def during(self, thread: ThreadState, context: Context) -> Iterator[list[Any]]:
        """Afterwards, the list holds the ops that were never reported."""
        self.thread, self.context, self._room = thread, context, min(_MOST_BYTES, self._agent.budget)
        self._waiting = waiting = list[tuple[Any, ...]]()
        try:
            yield waiting
        finally:
            self.thread, self._waiting, self._caller = None, [], (None, 0, ())

    def suits(self, context: Context) -> bool:
        """Whether the run is steady, and nothing but a new NaN or Inf would be of interest."""
        step, ops = self._agent.step, self._ops
        if (count := len(self._target.program.nodes)) != self._nodes:
            self._nodes, self._grew_in = count, step
        return (
            step > self._grew_in + 1
            and bool(step % _REPORTED_EVERY)
            and self.thread is None
            and context not in self._too_large
            and self._agent.wants_only_faults
            and not (ops.batcher.defers or ops.producers.filled or torch._C._len_torch_function_stack())
        )

    def add(
        self,
        operator: Operator,
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        calls: list[Call] | None,
        result: Any,
        frame: FrameType | None,
    ) -> bool:
        """An op that `can_wait` has run. False if it must be reported now."""
        if not (operator.view or self._is_sound(operator, args[0] if result is None else result)):
            return False
        latest, offset, path = self._caller
        if frame is None or frame is not latest or frame.f_lasti != offset:
            path = positions(frame, self.thread.boundary if self.thread else None)
            self._caller = frame, frame.f_lasti if frame else 0, path
        self._waiting.append((operator, args, kwargs, calls, result, path, _autograd_node()))
        self._room -= _BYTES_PER_OP
        return True

    def catch_up(self) -> None:
        """Report what waits. The rest of the pass is then reported op by op."""
        thread, self.thread, waiting = self.thread, None, self._waiting[:]
        if thread is None:
            return
        self._waiting.clear()
        inner, thread.context = thread.context, self.context
        try:
            for operator, args, kwargs, calls, result, path, function in waiting:
                invocation = Invocation(operator, args, kwargs, None, thread, path, function)
                self._ops.ran(invocation, calls or operator.calls(args, kwargs), result, time.perf_counter())
        finally:
            thread.context = inner

    def _is_sound(self, operator: Operator, results: Any) -> bool:
        is_checked = not (operator.blank or operator.stays_finite)
        for each in (results,) if isinstance(results, torch.Tensor) else results:
            if each is None:
                continue
            if not (is_checked and is_plainly_finite(each)):
                with torch._C.DisableTorchFunction():
                    is_plain = each.is_cpu and each.layout is torch.strided and not each.is_nested
                    if not is_plain or (is_checked and self._target.adapter.faults(each)):
                        return False
            self._room -= each.nbytes
        if self._room < 0:
            self._too_large.add(self.context)
        return self._room >= 0
