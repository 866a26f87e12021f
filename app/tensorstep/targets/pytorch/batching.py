"""Hand ops to the agent: at once on the CPU, and in batches where reading a result would stall a device."""

from __future__ import annotations

import math
import os
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch

from tensorstep.agent.target import AgentApi, Target
from tensorstep.graph.model import Node
from tensorstep.targets.pytorch import device_stats
from tensorstep.targets.pytorch.finite import is_plainly_finite
from tensorstep.targets.pytorch.producers import memory_of
from tensorstep.targets.pytorch.storage import stored
from tensorstep.targets.pytorch.tensors import BATCH_ON_CPU, can_be_faulty, is_stand_in, stand_in, total
from tensorstep.targets.script.recent import Recent
from tensorstep.watch.stats import Stats

_OPS_PER_BATCH = 512


class _Waiting(NamedTuple):
    node: Node
    inputs: list[Any]
    outputs: list[Any]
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
        self._held: dict[int, list[tuple[list[Any], int]]] = {}
        """By memory, where the ops that wait refer to it."""
        self._streams: set[Any] = set()

    def op(
        self,
        node: Node,
        inputs: Sequence[Any],
        outputs: Sequence[Any],
        seconds: float = 0.0,
        view: bool = False,
        safe: bool = False,
        identities: Sequence[object] = (),
    ) -> None:
        """A `safe` op cannot make NaN or Inf out of finite inputs. `identities` are the outputs', if at hand."""
        agent, first = self._agent, outputs[0]
        on_device = self._batch_cpu or not (first is None or first.is_cpu or first.is_meta)
        if (on_device or self._waiting) and not agent.stepping:
            self._queue(node, inputs, outputs, seconds, view)
        else:
            if self._waiting:
                self.flush()
            known: Any = None
            if self._launch.full_stats:
                known = [self._stats(each, view or node.kind == "output") for each in outputs]
            elif safe and not agent.taints.tainted:
                known = (0,) * len(outputs)
            elif node.kind == "op" and not view and len(outputs) == 1 and is_plainly_finite(first):
                known = (0,)
            agent.observe(node, inputs, outputs, seconds, known, view, identities)
            agent.checkpoint(node, inputs, outputs)

    @property
    def is_waiting(self) -> bool:
        return bool(self._waiting)

    @property
    def defers(self) -> bool:
        return self._batch_cpu or bool(self._waiting)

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
        storage, count = value.untyped_storage(), value.numel()
        memory, size = storage._cdata, (value.dtype, count)
        whole = 0 not in value.stride() and count * value.element_size() == storage.nbytes()
        if unchanged and whole and (earlier := self._measured[memory]) and earlier[0] == size:
            return earlier[1]
        stats = self._adapter.stats(value)
        if not unchanged:
            self._measured.put(memory, (size, stats) if whole else None)
        return stats

    def before_write(self, written: Sequence[Any]) -> None:
        """Ops that wait must be judged by the values that they saw, so those are copied on the device."""
        if not self._waiting:
            return
        places = [place for tensor in written for place in self._held.pop(memory_of(tensor), ())]
        doomed = {id(values[index]): values[index] for values, index in places}
        self._bytes += sum(map(self._adapter.kept_bytes, doomed.values()))
        if self._bytes > self._agent.budget:
            self.flush()
            return
        copies = {key: stand_in(self._adapter, tensor) for key, tensor in doomed.items()}
        for values, index in places:
            values[index] = copies[id(values[index])]
        for tensor in doomed.values():
            self._note_stream(tensor)

    def await_copy(self, source: Any) -> None:
        """A `non_blocking` copy to the host returns before its values are there."""
        if not (source.is_cpu or source.is_meta):
            self._note_stream(source)
            self._await_streams()

    def flush(self) -> None:
        if not self._waiting:
            return
        waiting, self._waiting, self._held, self._bytes = self._waiting, [], {}, 0
        self._await_streams()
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
            if detailed and tensor is value:
                summaries.append(device_stats.summary(tensor))
            else:
                summaries.append(total(tensor) if can_be_faulty(tensor) and not view else None)
            self._note_stream(tensor)
            self._bytes += 0 if view else tensor.numel() * tensor.element_size()
        if torch.is_inference_mode_enabled():  # PyTorch 2.3 raises if a factory's own result is still held
            outputs = [each.detach() if type(each) is torch.Tensor else each for each in outputs]
        op = _Waiting(node, list(inputs), list(outputs), seconds, view, summaries)
        self._waiting.append(op)
        # The values of a view are looked at only to be shown.
        for values in (op.inputs, op.outputs) if detailed or self._launch.keep_recent or not view else ():
            for index, value in enumerate(values):
                if isinstance(value, torch.Tensor) and not is_stand_in(value):
                    self._held.setdefault(memory_of(value), []).append((values, index))
        # What waits here stays in the device's memory.
        if len(self._waiting) >= _OPS_PER_BATCH or self._bytes > self._agent.budget:
            self.flush()

    def _note_stream(self, tensor: Any) -> None:
        """Our sums run on the stream of their op, which need not be the one that reads them back."""
        backend = getattr(torch, tensor.device.type, None)
        if backend is not None and hasattr(backend, "current_stream"):
            self._streams.add(backend.current_stream(tensor.device))

    def _await_streams(self) -> None:
        while self._streams:
            if hasattr(stream := self._streams.pop(), "synchronize"):
                stream.synchronize()

    def _known(self, value: Any, numbers: Any) -> Stats | int:
        if isinstance(numbers, float):
            return 0 if math.isfinite(numbers) else self._adapter.faults(value)
        return device_stats.from_summary(value.numel(), numbers) or self._adapter.stats(value)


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
