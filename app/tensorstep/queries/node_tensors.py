"""A node's outputs and inputs as they were at one step."""

from __future__ import annotations

from typing import NamedTuple

from tensorstep.graph.model import Node, Port
from tensorstep.recording.recording import Reading, Recording
from tensorstep.watch.op_names import hands_on
from tensorstep.wire.events import INITIAL_STEP, FindingKind, Place

_MOST_PORTS = 256


class NodeTensor(NamedTuple):
    side: str
    """Such as `out 0` or `in 1`."""
    place: Place
    reading: Reading | None
    hit: bool


def node_tensors(
    recording: Recording, node: Node, step: int, occurrence: int | None = None
) -> list[NodeTensor]:
    """Outputs, then inputs. A node that did not run in this step is shown as it last ran."""
    own = recording.reading(Port(node.id), step, occurrence)
    failed = any(each.node == node.id for each in recording.findings(FindingKind.ERROR))
    if own is not None and not failed:
        step, occurrence = max(own.place.step, 0), own.place.occurrence
    tensors = [
        _at(recording, f"out {slot}", Port(node.id, slot), step, occurrence)
        for slot in range(len(node.outputs))[:_MOST_PORTS]
    ]
    for number, port in enumerate(node.inputs[:_MOST_PORTS]):
        if port is not None:
            port = _behind_plumbing(recording, port, step)
            # A step ends with its weights, so its ops read those of the step before.
            read_at = step - 1 if recording.program.nodes[port.node].trainable else step
            tensors.append(_at(recording, f"in {number}", port, read_at, occurrence))
    return tensors


def _behind_plumbing(recording: Recording, port: Port, step: int) -> Port:
    """A dump has no record of ops such as Load, which hand on their one input."""
    nodes, source = recording.program.nodes, port
    for _ in range(_MOST_PORTS):
        node = nodes[source.node]
        given = node.inputs[0] if node.inputs and len(node.outputs) == 1 else None
        if given is None or not hands_on(node.op) or recording.reading(source, step) is not None:
            break
        source = given
    return source


def _at(recording: Recording, side: str, port: Port, step: int, occurrence: int | None) -> NodeTensor:
    reading = recording.reading(port, step, occurrence)
    if reading is None:
        stored = recording.program.nodes[port.node].kind in ("weight", "constant")
        return NodeTensor(side, Place(INITIAL_STEP if stored else step, *port), None, False)
    hits = recording.hits(1, node=port.node, slot=port.slot, step=reading.place.step)
    return NodeTensor(side, reading.place, reading, bool(hits))


def recorded_place(recording: Recording, port: Port, step: int) -> Place:
    """Where a tensor's value for a step is found, if anywhere: a stored one may date from before."""
    node, reading = recording.program.nodes[port.node], recording.reading(port, step)
    stored = node.kind in ("weight", "constant") and not node.trainable
    if reading is not None and (stored or reading.place.step == step):
        return reading.place
    return Place(INITIAL_STEP if stored else step, *port)
