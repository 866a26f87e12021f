"""Hand ops to the agent: at once on the CPU, and in batches where reading a result would stall a device."""

from __future__ import annotations

import math
import os
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch

from tensorstep.agent.target import AgentApi, Target
from tensorstep.graph.model import Node
from tensorstep.targets.pytorch.producers import Recent, memory_of
from tensorstep.targets.pytorch.tensors import can_be_faulty, dtype_name, stored, total
from tensorstep.watch.stats import Stats

BATCH_ON_CPU = "TENSORSTEP_BATCH_ON_CPU"
"""Set, this treats the CPU as a device, so that batching can be tested anywhere."""
_OPS_PER_BATCH = 512


class _Waiting(NamedTuple):
    node: Node
    inputs: Sequence[Any]
    outputs: Sequence[Any]
    seconds: float
    view: bool
    summaries: list[Any]


class Batcher:
    """Reports ops to the agent. Those on a device wait, so that many results are read back at once."""

    def __init__(self, agent: AgentApi, target: Target) -> None:
        self._agent, self._launch, self._adapter = agent, target.launch, target.adapter
        self._batch_cpu = bool(os.environ.get(BATCH_ON_CPU))
        self._waiting: list[_Waiting] = []
        self._measured = Recent()
        self._bytes = 0
        self._values_wanted = False

    def op(
        self,
        node: Node,
        inputs: Sequence[Any],
        outputs: Sequence[Any],
        seconds: float = 0.0,
        view: bool = False,
        safe: bool = False,
    ) -> None:
        """A `safe` op cannot make NaN or Inf out of finite inputs."""
        agent, first = self._agent, outputs[0]
        on_device = self._batch_cpu or not (first is None or first.is_cpu or first.is_meta)
        if (on_device or self._waiting) and not agent.stepping:
            self._queue(node, inputs, outputs, seconds, view)
        else:
            self.flush()
            known: Any = None
            if self._launch.full_stats:
                known = [self._stats(each, view or node.kind == "output") for each in outputs]
            elif safe and not agent.taints.tainted:
                known = (0,) * len(outputs)
            agent.observe(node, inputs, outputs, seconds, known, view)
            agent.checkpoint(node, inputs, outputs)

    def blank(self, node: Node, outputs: Sequence[Any]) -> None:
        """An op whose results hold nothing yet."""
        for each in outputs:
            self._measured.put(memory_of(each), None)
        self.op(node, (), [None] * len(outputs))

    def _stats(self, value: Any, unchanged: bool) -> Stats | int:
        """A reshaped or transposed tensor has the statistics that its memory already had."""
        if value is None:
            return 0
        if stored(value) is not value:
            return self._adapter.stats(value)
        memory, size = memory_of(value), (value.dtype, value.numel())
        whole = (
            0 not in value.stride()
            and value.numel() * value.element_size() == value.untyped_storage().nbytes()
        )
        if unchanged and whole and (earlier := self._measured.get(memory)) and earlier[0] == size:
            return earlier[1]
        stats = self._adapter.stats(value)
        if not unchanged:
            self._measured.put(memory, (size, stats) if whole else None)
        return stats

    def before_write(self) -> None:
        """An op is about to overwrite a tensor. Flags outlive that, but values that are to be shown do not."""
        if self._values_wanted:
            self.flush()

    def flush(self) -> None:
        if not self._waiting:
            return
        waiting, self._waiting, self._bytes, self._values_wanted = self._waiting, [], 0, False
        numbers = _read_back([each for op in waiting for each in op.summaries if each is not None])
        for op in waiting:
            known = [
                0 if summary is None else self._known(value, numbers[id(summary)])
                for value, summary in zip(op.outputs, op.summaries)
            ]
            self._agent.observe(op.node, op.inputs, op.outputs, op.seconds, tuple(known), op.view)
            self._agent.checkpoint(op.node, op.inputs, op.outputs)

    def _queue(
        self, node: Node, inputs: Sequence[Any], outputs: Sequence[Any], seconds: float, view: bool
    ) -> None:
        summaries: list[Any] = []
        detailed = self._agent.needs_stats(node)
        for value in outputs:
            tensor = None if value is None else stored(value)
            if tensor is None or not tensor.numel():
                summaries.append(None)
                continue
            if detailed and tensor is value and not tensor.is_complex():
                summaries.append(_statistics(tensor))
            else:
                summaries.append(total(tensor) if can_be_faulty(tensor) and not view else None)
            self._bytes += 0 if view else tensor.numel() * tensor.element_size()
        self._waiting.append(_Waiting(node, inputs, outputs, seconds, view, summaries))
        self._values_wanted |= self._launch.keep_recent or self._agent.watches(node)
        # What waits here stays in the device's memory.
        if len(self._waiting) >= _OPS_PER_BATCH or self._bytes > self._agent.budget:
            self.flush()

    def _known(self, value: Any, numbers: Any) -> Stats | int:
        adapter = self._adapter
        if isinstance(numbers, float):
            return 0 if math.isfinite(numbers) else adapter.faults(value)
        low, high, mean, abs_mean, zeros, negatives = numbers
        if not all(map(math.isfinite, numbers)):
            return adapter.stats(value)
        return Stats(value.numel(), low, high, mean, abs_mean, int(zeros), int(negatives))


def _statistics(tensor: Any) -> Any:
    wide = torch.float32 if tensor.is_mps else torch.float64
    if dtype_name(tensor.dtype) not in ("float32", "float64"):
        tensor = tensor.to(torch.float32 if tensor.is_floating_point() else wide)
    parts = (*tensor.aminmax(), tensor.mean(), tensor.abs().mean(), (tensor == 0).sum(), (tensor < 0).sum())
    return torch.stack([part.to(wide) for part in parts])


def _read_back(summaries: list[Any]) -> dict[int, Any]:
    """With one transfer per device and kind."""
    alike: dict[Any, list[Any]] = {}
    for summary in summaries:
        alike.setdefault((summary.device, summary.dtype, summary.dim()), []).append(summary)
    return {
        id(each): numbers
        for group in alike.values()
        for each, numbers in zip(group, torch.stack(group).tolist())
    }
