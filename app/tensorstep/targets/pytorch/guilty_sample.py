"""Follow a NaN or Inf to its row in the batch, and to that row's record in the data set."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.utils.weak import WeakIdKeyDictionary

from tensorstep.agent.target import AgentApi, Target
from tensorstep.graph.model import Node, Port
from tensorstep.targets.pytorch.fetches import Fetch, Fetches
from tensorstep.targets.pytorch.operators import Invocation
from tensorstep.targets.pytorch.tensors import shape_of
from tensorstep.watch.batch_axis import SLICES, Axis, carry
from tensorstep.watch.op_names import plain_name
from tensorstep.watch.taint import TaintSource
from tensorstep.wire.events import GuiltySample

_MOST_CALLS = 16


class _Batch(NamedTuple):
    """The rows that a tensor has."""

    axis: Axis
    picked: Sequence[int]
    """Each one's row in the loader's batch, or else in the tensor that the script cut its batch from."""
    fetch: Fetch | None = None
    fetched_rows: int = 0
    keys: frozenset[Any] = frozenset()


_MIXED = _Batch(Axis(None, 0, 0), ())
"""Once mixed, rows stay so."""


class GuiltySamples:
    """The data is followed as it is prepared. Inside the model the graph tells, which costs nothing until it is asked."""

    def __init__(self, target: Target, agent: AgentApi, fetches: Fetches) -> None:
        self._nodes, self._adapter, self._agent = target.program.nodes, target.adapter, agent
        self._fetches = fetches
        self.noted: set[int] = set()
        """The nodes that prepare data, or are the first to read it."""
        self._prepared = WeakIdKeyDictionary()
        self._read: dict[int, list[_Batch | None]] = {}
        self._first_shapes: dict[int, list[Any]] = {}
        self._models: list[int] = []
        """Those called since the last backward pass. The graph shows only the last call of each."""
        self._taken: set[int] = set()
        """The batches read since then."""

    def model_called(self, model: Any) -> None:
        self._models = [*self._models[-_MOST_CALLS:], id(model)]

    def differentiated(self) -> None:
        self._models, self._taken = [], set()

    def consider(self, node: Node, invocation: Invocation) -> bool:
        """For one that is new, or has other inputs. True if it is noted from now on."""
        if node.id in self.noted or invocation.thread.context.phase not in (None, "forward"):
            return False
        if node.phase == "data" or any(
            port and self._nodes[port.node].phase == "data" for port in node.inputs
        ):
            self.noted.add(node.id)
        return node.id in self.noted

    def note(self, node: Node, invocation: Invocation, tensors: list[Any], outputs: Sequence[Any]) -> None:
        given = [*map(self._batch_in, tensors)]
        if node.phase != "data":
            # Where time and rows share an axis, the graph's sizes would not tell how many rows there are.
            self._read[node.id] = [
                each if _is_simple(each, tensor) else None for each, tensor in zip(given, tensors)
            ]
            if node.id not in self._first_shapes:
                self._first_shapes[node.id] = [*map(shape_of, tensors)]
            if len(self._taken) < _MOST_CALLS:
                self._taken.update(id(each.fetch and each.fetch.parts) for each in given if each)
        elif all(type(each) is torch.Tensor and not each.is_nested for each in (*tensors, *outputs)):
            picks = _picks(invocation) if outputs else None
            if picks is not None and (given[0] is None or given[0].axis[:2] == (0, 1)):
                starts = accumulate(map(len, outputs), initial=0)
                found = [
                    _cut(given[0], picks[first : first + len(each)]) for first, each in zip(starts, outputs)
                ]
            else:
                shapes = [each.shape for each in tensors]
                found = [_carried(node, given, shapes, each.shape) for each in outputs if any(given)]
            self._prepared.update((tensor, batch) for tensor, batch in zip(outputs, found) if batch)

    def born_in(self, source: TaintSource) -> GuiltySample | None:
        """Of a value that the model or its gradient made."""
        node, ports = source.node, [Port(source.node.id, source.slot)]
        if node.forward is not None:
            forward, shape = self._nodes[node.forward], self._shape(ports[0])
            ports = [
                each for each in (Port(forward.id), *forward.inputs) if each and self._shape(each) == shape
            ]
        batch = next(filter(None, map(self._batch_at, ports)), None)
        in_latest_call = node.phase == "forward" and source.occurrence > 0
        if batch and len({*self._models}) < len(self._models) and not in_latest_call:
            is_whole = len(self._taken) == 1 and len(batch.picked) == batch.fetched_rows
            batch = batch._replace(keys=frozenset()) if is_whole else None
        return self._sample(batch, source.output) if batch and source.output is not None else None

    def carried_by(self, source: TaintSource) -> GuiltySample | None:
        """Of a value that came with the data."""
        for tensor in (*self._fetches.alive(), *reversed([*self._prepared.keys()])):
            if any(each.source is source for each in self._agent.taints.taints(tensor)):
                batch = self._batch_in(tensor)
                return batch and self._sample(batch, tensor)
        return None

    def _batch_in(self, tensor: Any) -> _Batch | None:
        if (fetch := self._fetches.of(tensor)) and fetch.parts[1] and tensor.dim() and not tensor.is_nested:
            rows = len(tensor)
            return _Batch(Axis(0, 1, rows), range(rows), fetch, rows, frozenset([fetch.key]))
        return self._prepared.get(tensor)

    def _sample(self, batch: _Batch, value: Any) -> GuiltySample | None:
        array, axis, count = self._adapter.array(value), batch.axis, len(batch.picked)
        if axis.dim is None or axis.dim >= array.ndim or not count or array.shape[axis.dim] % count:
            return None
        size, others = array.shape[axis.dim], tuple(each for each in range(array.ndim) if each != axis.dim)
        places = np.flatnonzero((~np.isfinite(array)).any(axis=others))
        # The sizes may have changed since the graph was made, but not whether the rows come first or last.
        rows = np.unique(places % count if axis.inner == 1 else places * count // size)
        return _described(batch, int(rows[0]), len(rows) - 1) if 0 < len(rows) <= max(count // 4, 1) else None

    def _batch_at(self, wanted: Port) -> _Batch | None:
        ancestors, pending = set[int](), [wanted.node]
        while pending:
            node = self._nodes[pending.pop()]
            if node.id not in ancestors and node.kind == "op" and node.phase == "forward":
                ancestors.add(node.id)
                pending += [port.node for port in node.inputs if port and port.node < node.id]
        batches: dict[Port | None, _Batch | None] = {}
        for node in (self._nodes[each] for each in sorted(ancestors)):
            shapes = self._first_shapes.get(node.id) or [*map(self._shape, node.inputs)]
            read = [*map(_as_in_graph, self._read.get(node.id, ()), shapes), *[None] * len(shapes)]
            given = [each or batches.get(port) for each, port in zip(read, node.inputs)]
            for port in (Port(node.id, slot) for slot in range(len(node.outputs)) if any(given)):
                batches[port] = _carried(node, given, shapes, self._shape(port))
        return batches.get(wanted)

    def _shape(self, port: Port | None) -> tuple[int, ...]:
        outputs = self._nodes[port.node].outputs[port.slot :] if port else ()
        shape = (outputs[0].shape if outputs else None) or ()
        return tuple(each if isinstance(each, int) else 0 for each in shape)


def _is_simple(batch: _Batch | None, tensor: Any) -> bool:
    if batch is None or batch.axis.dim is None:
        return batch is _MIXED
    return tensor.shape[batch.axis.dim] == batch.axis.rows * batch.axis.inner


def _as_in_graph(batch: _Batch | None, shape: tuple[int, ...]) -> _Batch | None:
    """The graph has the sizes of the first batch, and the last one of an epoch may be shorter."""
    if batch is None or batch.axis.dim is None or batch.axis.dim >= len(shape):
        return batch
    return batch._replace(axis=batch.axis._replace(rows=shape[batch.axis.dim] // batch.axis.inner))


def _carried(
    node: Node, given: Sequence[_Batch | None], shapes: Sequence[Sequence[int]], shape: Sequence[int]
) -> _Batch | None:
    if any(each is _MIXED for each in given):
        return _MIXED
    found = [
        batch._replace(axis=axis)
        for number, batch in enumerate(given)
        if batch
        if isinstance(
            axis := carry(plain_name(node.op), node.attributes, number, batch.axis, shapes[number], shape),
            Axis,
        )
    ]
    if len({(each.axis, tuple(each.picked), each.fetch and id(each.fetch.parts)) for each in found}) > 1:
        return _MIXED
    return found[0]._replace(keys=frozenset().union(*(each.keys for each in found))) if found else None


def _picks(invocation: Invocation) -> Sequence[int] | None:
    """The rows of its first input that an op's outputs have, one after the other, if it only picks rows."""
    name, args = invocation.operator.plain, invocation.args
    if (name == "index" and len(args[1]) == 1) or (name == "indexselect" and args[1] == 0):
        chosen = args[1][0] if name == "index" else args[2]
        if chosen.dim() != 1:
            return None
        return (chosen.nonzero().flatten() if chosen.dtype is torch.bool else chosen % len(args[0])).tolist()
    if name == "slice" and args[1:2] in ((), (0,)):
        return range(len(args[0]))[slice(*(*args[2:], None, None, None)[:3])]
    is_split = name in SLICES and "split" in name and args[2:3] in ((), (0,))
    return range(len(args[0])) if is_split else None


def _cut(whole: _Batch | None, picks: Sequence[int]) -> _Batch | None:
    axis = Axis(0, 1, len(picks))
    if whole is None or not picks:
        return _Batch(axis, picks) if picks else None
    return whole._replace(axis=axis, picked=[whole.picked[each % len(whole.picked)] for each in picks])


def _described(batch: _Batch, row: int, more: int) -> GuiltySample:
    others = f"; {more:,} more {'row is' if more == 1 else 'rows are'} bad too" * bool(more)
    if batch.fetch is None:
        picked = batch.picked[row]
        return GuiltySample(f"row {row} of the batch is row {picked:,} of the data{others}", picked, row)
    row, key = batch.picked[row], next(iter(batch.keys)) if len(batch.keys) == 1 else None
    dataset, index = batch.fetch.record(row, batch.fetched_rows)
    text = f"row {row}" + (f' of the field "{key}"' if isinstance(key, str) else "")
    text += " of the batch" if index is None else f" is record {index:,} of {type(dataset).__name__}"
    fields = batch.fetch.describe(row, batch.fetched_rows)
    return GuiltySample(text + f" ({fields})" * bool(fields) + others, index, row, key)
