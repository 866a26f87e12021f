"""What each op reads, and an order in which the ops can run."""

from __future__ import annotations

import heapq
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from tensorstep.errors import TensorstepError
from tensorstep.targets.onnx.protos import AttributeProto, GraphProto, NodeProto

_BODIES = (AttributeProto.GRAPH, AttributeProto.GRAPHS)


class Entry(NamedTuple):
    """An op of the file. Reading a proto's fields is slow, so they are read once."""

    proto: NodeProto
    name: str
    reads: list[str]
    """Its inputs, with "" for an omitted one, then the outer values that its bodies use."""
    writes: list[str]
    has_bodies: bool


def entries_of(nodes: Iterable[NodeProto]) -> list[Entry]:
    entries = []
    for index, proto in enumerate(nodes):
        reads, inner = proto.input[:], bodies(proto)
        if inner:
            reads += dict.fromkeys(
                name for body in inner.values() for name in captured(body) if name not in reads
            )
        name = proto.name or f"{proto.op_type}_{index}"
        entries.append(Entry(proto, name, reads, proto.output[:], bool(inner)))
    return entries


def bodies(proto: NodeProto) -> dict[str, GraphProto]:
    """By attribute. One that a function's caller passes in is not known here."""
    found: dict[str, GraphProto] = {}
    for attribute in proto.attribute[:]:
        if attribute.type in _BODIES and not attribute.ref_attr_name:
            listed = {f"{attribute.name} {index}": each for index, each in enumerate(attribute.graphs)}
            found |= listed or {attribute.name: attribute.g}
    return found


def captured(body: GraphProto) -> list[str]:
    entries = entries_of(body.node)
    own = {"", *(name for entry in entries for name in entry.writes)}
    own.update(each.name for each in body.input)
    own.update(each.name for each in body.initializer)
    own.update(each.values.name for each in body.sparse_initializer)
    used = [name for entry in entries for name in entry.reads] + [each.name for each in body.output]
    return [name for name in dict.fromkeys(used) if name not in own]


def running_order(entries: Sequence[Entry], given: Iterable[str]) -> Sequence[Entry]:
    """The file's order, with ops put off only until what they read exists."""
    known = {""}
    for name in given:
        if name in known:
            raise TensorstepError(f"The model is invalid: the tensor '{name}' is defined twice.")
        known.add(name)
    maker: dict[str, int] = {}
    in_order = True
    for index, entry in enumerate(entries):
        in_order = in_order and known.issuperset(entry.reads)
        for name in filter(None, entry.writes):
            if name in known:
                raise TensorstepError(
                    f"The model is invalid: the tensor '{name}' is defined twice, "
                    f"the second time by {entry.name}."
                )
            known.add(name)
            maker[name] = index
    if in_order:
        return entries
    for entry in entries:
        for name in entry.reads:
            if name not in known:
                raise TensorstepError(
                    f"The model is invalid: {entry.name} reads '{name}', which nothing defines."
                )
    return _sorted(entries, maker)


def _sorted(entries: Sequence[Entry], maker: dict[str, int]) -> list[Entry]:
    waits = [{maker[name] for name in entry.reads if name in maker} for entry in entries]
    readers = defaultdict(list)
    for index, sources in enumerate(waits):
        for source in sources:
            readers[source].append(index)
    ready = [index for index, sources in enumerate(waits) if not sources]
    order = []
    while ready:
        index = heapq.heappop(ready)
        order.append(entries[index])
        for reader in readers[index]:
            waits[reader].remove(index)
            if not waits[reader]:
                heapq.heappush(ready, reader)
    if len(order) == len(entries):
        return order
    # An op that still waits may only lie behind the cycle; walking back from it ends on the cycle itself.
    index, seen = next(index for index, sources in enumerate(waits) if sources), set()
    while index not in seen:
        seen.add(index)
        index = min(waits[index])
    raise TensorstepError(f"The model is invalid: its graph has a cycle through {entries[index].name}.")
