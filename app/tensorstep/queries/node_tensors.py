"""A node's outputs and inputs as they were at one step."""

from __future__ import annotations

from typing import NamedTuple

from tensorstep.graph.model import Node, Port
from tensorstep.queries.curves import is_training_curve
from tensorstep.recording.recording import Reading, Recording
from tensorstep.watch.op_names import hands_on
from tensorstep.watch.tensor_adapter import Spec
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
    run = _run_shown(recording, node, step, occurrence)
    if run is not None:
        step, occurrence = run.step, run.occurrence
    tensors = [
        _at(recording, f"out {slot}", Port(node.id, slot), step, occurrence)
        for slot in range(len(node.outputs))[:_MOST_PORTS]
    ]
    if (read := recording.inputs_of(Place(step, node.id, 0, occurrence or 0))) is not None:
        return tensors + [
            _tensor(recording, f"in {number}", place, recording.reading_at(place))
            for number, place in enumerate(read[:_MOST_PORTS])
            if place is not None
        ]
    for number, port in enumerate(node.inputs[:_MOST_PORTS]):
        if port is not None:
            port = _behind_plumbing(recording, port, step)
            # A step ends with its weights, so its ops read those of the step before.
            read_at = step - 1 if recording.program.nodes[port.node].trainable else step
            tensors.append(_at(recording, f"in {number}", port, read_at, occurrence))
    return tensors


def untraced_tensors(recording: Recording, node: Node, step: int) -> list[NodeTensor]:
    """For a step at full speed, which has only what a watchpoint asked for. A curve is shown as last sampled."""
    if is_training_curve(node):
        return [_at(recording, "out 0", Port(node.id), step, None)]
    places = [Place(step, node.id, slot) for slot in range(len(node.outputs))[:_MOST_PORTS]]
    return [_tensor(recording, f"out {each.slot}", each, recording.reading_at(each)) for each in places]


class Run(NamedTuple):
    """One run of a node."""

    place: Place
    inputs: list[Place | None]
    readers: dict[int, list[Place]]
    """By slot."""
    specs: dict[Place, Spec]


def run_of(recording: Recording, node: Node, step: int, occurrence: int | None) -> Run | None:
    """The one that `node_tensors` shows. None where the graph's edges are all that is known."""
    place = _run_shown(recording, node, step, occurrence) or Place(step, node.id, 0, occurrence or 0)
    if (inputs := recording.inputs_of(place)) is None:
        return None
    outputs = [place._replace(slot=slot) for slot in range(len(node.outputs))[:_MOST_PORTS]]
    readings = (recording.reading_at(each) for each in (*inputs[:_MOST_PORTS], *outputs) if each is not None)
    return Run(
        place,
        inputs,
        {each.slot: recording.readers_of(each, place.step) for each in outputs},
        {each.place: (each.dtype, each.shape) for each in readings if each is not None},
    )


def _run_shown(recording: Recording, node: Node, step: int, occurrence: int | None) -> Place | None:
    own = recording.reading(Port(node.id), step, occurrence)
    if own is None or any(each.node == node.id for each in recording.findings(FindingKind.ERROR)):
        return None
    return own.place._replace(step=max(own.place.step, 0))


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
        own = (occurrence or 0) if side.startswith("out") else 0
        return NodeTensor(
            side, Place(INITIAL_STEP, *port) if stored else Place(step, *port, own), None, False
        )
    return _tensor(recording, side, reading.place, reading)


def _tensor(recording: Recording, side: str, place: Place, reading: Reading | None) -> NodeTensor:
    return NodeTensor(side, place, reading, bool(recording.hits(1, **place._asdict())))


def recorded_place(recording: Recording, port: Port, step: int) -> Place:
    """Where a tensor's value for a step is found, if anywhere: a stored one may date from before."""
    node, reading = recording.program.nodes[port.node], recording.reading(port, step)
    stored = node.kind in ("weight", "constant") and not node.trainable
    if reading is not None and (stored or reading.place.step == step):
        return reading.place
    return Place(INITIAL_STEP if stored else step, *port)
