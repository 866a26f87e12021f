"""Follow a NaN or Inf to its row in the batch, and to that row's record in the data set."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from tensorstep.agent.target import AgentApi, Target
from tensorstep.graph.model import Node, Port
from tensorstep.targets.pytorch.fetches import Fetch, Fetches
from tensorstep.targets.pytorch.operators import Invocation
from tensorstep.watch.batch_axis import SLICES, Axis, carry
from tensorstep.watch.op_names import plain_name
from tensorstep.watch.taint import TaintSource
from tensorstep.wire.events import GuiltySample

_MOST_NODES = 200_000


class _Batch(NamedTuple):
    """The rows that a tensor has."""

    axis: Axis
    picked: tuple[int, ...]
    """Each one's row in the loader's batch, or else in the tensor that the script cut its batch from."""
    fetch: Fetch | None
    fetched_rows: int
    keys: frozenset[Any]


class _Read(NamedTuple):
    """What a node did the last time that it ran, which the graph does not tell."""

    fetches: list[tuple[Fetch, int] | None]
    """For each input that came from a loader, with its number of rows."""
    picks: list[Any] | None
    """For each output, the rows of the first input that it has."""
    outputs: list[weakref.ref[Any]]


class GuiltySamples:
    """The graph says where the batch's axis goes, so only the few ops that take or cut a batch cost anything."""

    def __init__(self, target: Target, agent: AgentApi, fetches: Fetches) -> None:
        self._nodes, self._adapter, self._agent = target.program.nodes, target.adapter, agent
        self._fetches = fetches
        self.noted: set[int] = set()
        self._reads: dict[int, _Read] = {}

    def consider(self, node: Node) -> bool:
        """For one that is new, or has other inputs. True if it is noted from now on."""
        is_cut = _cuts_rows(node) and node.phase == "data"
        takes = any(port and self._nodes[port.node].kind == "input" for port in node.inputs)
        if is_new := (is_cut or takes) and node.phase in ("data", "forward") and node.id not in self.noted:
            self.noted.add(node.id)
        return is_new

    def note(
        self,
        node: Node,
        invocation: Invocation,
        ports: Sequence[Any],
        tensors: list[Any],
        outputs: Sequence[Any],
    ) -> None:
        fetches = [
            (fetch, len(each)) if (fetch := self._fetches.of(each)) and each.dim() else None
            for each in tensors
        ]
        picks = None
        # `data = data[order]` reads its own result of the epoch before, whose order is no longer known.
        if outputs and _cuts_rows(node) and not (ports[0] and ports[0].node == node.id):
            picks = _picks(invocation, outputs)
        held = [weakref.ref(each) for each in outputs if picks and not each.requires_grad]
        self._reads[node.id] = _Read(fetches, picks, held)

    def born_in(self, source: TaintSource) -> GuiltySample | None:
        """Of a value that the model or its gradient made."""
        node, ports = source.node, [Port(source.node.id, source.slot)]
        if node.forward is not None:
            forward, shape = self._nodes[node.forward], self._shape(ports[0])
            ports = [
                each for each in (Port(forward.id), *forward.inputs) if each and self._shape(each) == shape
            ]
        batch = next(filter(None, map(self._batch_of, ports)), None)
        return self._sample(batch, source.output) if batch and source.output is not None else None

    def carried_by(self, source: TaintSource) -> GuiltySample | None:
        """Of a value that came with the data."""
        for tensor, batch in self._batches_at_hand():
            if any(each.source is source for each in self._agent.taints.taints(tensor)):
                found = batch()
                return found and self._sample(found, tensor)
        return None

    def _batches_at_hand(self) -> Iterator[tuple[Any, Callable[[], _Batch | None]]]:
        for tensor in self._fetches.alive():
            if tensor.dim() and (fetch := self._fetches.of(tensor)):
                yield tensor, partial(_fetched, fetch, len(tensor), len(tensor))
        for node, read in reversed(self._reads.items()):
            for slot, held in enumerate(read.outputs):
                if (tensor := held()) is not None:
                    yield tensor, partial(self._batch_of, Port(node, slot))

    def _sample(self, batch: _Batch, value: Any) -> GuiltySample | None:
        array, axis, count = self._adapter.array(value), batch.axis, len(batch.picked)
        if axis.dim is None or axis.dim >= array.ndim or not count or array.shape[axis.dim] % count:
            return None
        size, others = array.shape[axis.dim], tuple(each for each in range(array.ndim) if each != axis.dim)
        places = np.flatnonzero((~np.isfinite(array)).any(axis=others))
        # The sizes may have changed since the graph was made, but not whether the rows come first or last.
        rows = np.unique(places % count if axis.inner == 1 else places * count // size)
        if not 0 < len(rows) <= max(count // 4, 1):
            return None
        return _described(batch, int(rows[0]), len(rows) - 1)

    def _batch_of(self, wanted: Port) -> _Batch | None:
        ancestors, pending = {wanted.node}, [wanted.node]
        while pending and len(ancestors) < _MOST_NODES:
            node = self._nodes[pending.pop()]
            for port in node.inputs if node.kind == "op" else ():
                if port and port.node < node.id and port.node not in ancestors:
                    ancestors.add(port.node)
                    pending.append(port.node)
        batches: dict[Port, _Batch | None] = {}
        for node in (self._nodes[each] for each in sorted(ancestors)):
            if node.kind == "op" and node.phase in ("data", "forward"):
                self._follow(node, batches)
        return batches.get(wanted)

    def _follow(self, node: Node, batches: dict[Port, _Batch | None]) -> None:
        """None in `batches` marks a tensor whose rows were mixed, which stays so."""
        read, given = self._reads.get(node.id), dict[int, "_Batch | None"]()
        for number, port in enumerate(node.inputs):
            fetched = read.fetches[number] if read and number < len(read.fetches) else None
            if port and fetched and (shape := self._shape(port)):
                given[number] = _fetched(*fetched, shape[0])
            elif port in batches:
                given[number] = batches[port]
        for slot in range(len(node.outputs)):
            port, first = Port(node.id, slot), given.get(0)
            shape = self._shape(port)
            if read and shape and _cuts_rows(node) and (0 not in given or (first and first.axis.dim == 0)):
                if 0 in given or node.phase == "data":
                    batches[port] = _cut(first, read.picks[slot], shape[0]) if read.picks else None
                continue
            found = [self._carried(node, number, batch, shape) for number, batch in given.items() if batch]
            if None in given.values():
                batches[port] = None
            elif kept := [each for each in found if each]:
                batches[port] = _merged(kept)

    def _carried(self, node: Node, number: int, batch: _Batch, shape: tuple[int, ...]) -> _Batch | None:
        before = self._shape(node.inputs[number])
        axis = carry(plain_name(node.op), node.attributes, number, batch.axis, before, shape)
        return batch._replace(axis=axis) if isinstance(axis, Axis) else None

    def _shape(self, port: Port | None) -> tuple[int, ...]:
        outputs = self._nodes[port.node].outputs[port.slot :] if port else ()
        shape = (outputs[0].shape if outputs else None) or ()
        return tuple(each if isinstance(each, int) else 0 for each in shape)


def _cuts_rows(node: Node) -> bool:
    name = plain_name(node.op)
    return (name in SLICES and node.attributes.get("dim", "0") == "0") or (
        name == "index" and len(node.inputs) == 2
    )


def _picks(invocation: Invocation, outputs: Sequence[Any]) -> list[Any] | None:
    name, args = invocation.operator.plain, invocation.args
    if name in ("index", "indexselect"):
        chosen = args[1][0] if name == "index" else args[2]
        return (
            [chosen] if chosen is not None and chosen.dim() == 1 and not chosen.is_floating_point() else None
        )
    start = (args[2] or 0) if name in ("slice", "narrow") and len(args) > 2 else 0
    start += len(args[0]) if start < 0 else 0
    step = args[4] if name == "slice" and len(args) > 4 else 1
    starts = accumulate(map(len, outputs), initial=max(start, 0))
    return [range(first, first + len(each) * step, step) for first, each in zip(starts, outputs)]


def _fetched(fetch: Fetch, rows: int, rows_in_graph: int) -> _Batch:
    return _Batch(Axis(0, 1, rows_in_graph), tuple(range(rows)), fetch, rows, frozenset([fetch.key]))


def _cut(whole: _Batch | None, picks: Any, rows_in_graph: int) -> _Batch | None:
    if not isinstance(picks, range):
        chosen = picks.tolist()
        picks = (
            [row for row, each in enumerate(chosen) if each]
            if chosen[:1] and isinstance(chosen[0], bool)
            else chosen
        )
    axis = Axis(0, 1, rows_in_graph)
    if whole is None:
        return _Batch(axis, tuple(picks), None, 0, frozenset())
    if whole.axis.inner != 1 or any(not 0 <= each < len(whole.picked) for each in picks):
        return None
    return whole._replace(axis=axis, picked=tuple(whole.picked[each] for each in picks))


def _merged(batches: list[_Batch]) -> _Batch | None:
    if len({(each.axis, each.picked, each.fetch and id(each.fetch.parts)) for each in batches}) != 1:
        return None
    return batches[0]._replace(keys=frozenset().union(*(each.keys for each in batches)))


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
