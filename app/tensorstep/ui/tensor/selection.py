"""What the viewer shows: a tensor at one time, and what it is compared with."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from tensorstep.errors import TensorstepError
from tensorstep.graph.model import Port
from tensorstep.queries.text import untraced_text, with_pass
from tensorstep.recording.recording import Reading
from tensorstep.session.session import Session
from tensorstep.session.state import Command
from tensorstep.ui.tensor.source import Source
from tensorstep.watch.stats import Stats
from tensorstep.watch.views import Answer
from tensorstep.wire.events import INITIAL_STEP, Place


class Position(NamedTuple):
    port: Port
    step: int
    occurrence: int | None


class ComparisonRequest(NamedTuple):
    """A comparison to make. A step of None is the previous one; the tolerance is from 0 to 1."""

    step: int | None
    tolerance: float


@dataclass(frozen=True)
class Comparison:
    place: Place
    stats: Stats
    difference: Stats
    bound: float
    """Differences up to this size count as 0."""


@dataclass(frozen=True)
class ShownTensor:
    """What is known of the tensor in the viewer. The pages fetch its values piece by piece, with `ask`."""

    place: Place
    name: str
    dtype: str = ""
    shape: tuple[int, ...] | None = None
    stats: Stats | None = None
    kind: str = ""
    """NumPy's letter for the values as they arrive."""
    missing: str = ""
    """Why there are no values, and what to do about it."""
    comparison: Comparison | None = None
    not_compared: str = ""

    @property
    def numeric(self) -> bool:
        """Whether `ask` has numbers to work on."""
        return self.kind not in "SU" or self.comparison is not None

    def ask(self, source: Source, view: str, **request: Any) -> Answer:
        """About the values, or in a comparison, about their differences."""
        if self.comparison is not None:
            request.update(other=self.comparison.place, bound=self.comparison.bound)
        return source.view(self.place, view=view, **request)


def when_text(place: Place) -> str:
    when = "initial value" if place.step == INITIAL_STEP else f"step {place.step}"
    return with_pass(when, place.occurrence)


def tensor_name(session: Session, port: Port) -> str:
    node = session.program.nodes[port.node]
    return node.name if len(node.outputs) == 1 else f"{node.name}:{port.slot}"


def load(session: Session, wanted: Place | Position, against: ComparisonRequest | None = None) -> ShownTensor:
    """This may wait for the target."""
    tensor = _first_with_values(
        session, [wanted] if isinstance(wanted, Place) else places_at(session, wanted)
    )
    if against is None or tensor.missing:
        return tensor
    try:
        return replace(tensor, comparison=_compare(session, tensor.place, against))
    except TensorstepError as error:
        return replace(tensor, not_compared=str(error))


def places_at(session: Session, position: Position) -> list[Place]:
    """Where the tensor under the cursor may be, the likeliest first."""
    if not session.info.is_traced(position.step):
        return [Place(position.step, *position.port)]
    reading = session.recording.reading(*position)
    if reading is not None and (reading.place.step == position.step or session.launch.full_stats):
        return [reading.place]
    # Without full statistics, values can be at hand that have no reading.
    here, initial = (
        Place(position.step, *position.port, position.occurrence or 0),
        Place(INITIAL_STEP, *position.port),
    )
    if session.program.nodes[position.port.node].kind not in ("weight", "constant"):
        return [here]
    return [here, here._replace(step=position.step - 1), initial] if session.status.begun else [initial]


def _first_with_values(session: Session, places: list[Place]) -> ShownTensor:
    name, reason = tensor_name(session, places[0].port), ""
    for place in places:
        try:
            about, _ = session.view(place, view="about")
            reading, dtype = session.recording.reading_at(place), np.dtype(about["dtype"])
            stats = reading.stats if reading else measure(session, place)
        except TensorstepError as error:
            reason = reason or str(error)
            continue
        declared = session.program.nodes[place.node].outputs[place.slot].dtype
        real = reading.dtype if reading else declared or ("string" if dtype.kind in "SU" else dtype.name)
        return ShownTensor(place, name, real, tuple(about["shape"]), stats, dtype.kind)
    reading = session.recording.reading_at(places[0])
    missing = f"{reason}\n{_advice(session, places[0], reading)}".rstrip()
    if reading is None:
        return ShownTensor(places[0], name, missing=missing)
    return ShownTensor(places[0], name, reading.dtype, reading.shape, reading.stats, missing=missing)


def _advice(session: Session, place: Place, reading: Reading | None) -> str:
    if session.info.cannot_run or (session.info.stored_steps and session.can(Command.ASK)):
        return ""
    if not session.info.is_traced(place.step):
        return f"{untraced_text(place.step)} The timeline shows which steps were."
    if reading is None and place.step >= session.status.completed:
        return "Its node has not run in this step. Step, or run to the node."
    return (
        "Choose a later step, or restart and pause in this one. Values that hit a watchpoint are kept first."
    )


def measure(source: Source, place: Place, **request: Any) -> Stats:
    return Stats(*source.view(place, view="stats", **request)[0]["stats"])


def _compare(session: Session, place: Place, against: ComparisonRequest) -> Comparison:
    step = place.step - 1 if against.step is None else against.step
    reading = session.recording.reading(place.port, step, place.occurrence)
    as_last_seen = session.launch.full_stats and session.info.is_traced(step)
    other = reading.place if reading and as_last_seen else place._replace(step=step)
    stored = session.program.nodes[place.node].kind in ("weight", "constant")
    if step < (INITIAL_STEP if stored else 0):
        raise TensorstepError("Not compared: this tensor has no value before this one.")
    if step > session.status.step or other == place:
        raise TensorstepError(f"Not compared: this tensor has no other value at {when_text(Place(step, 0))}.")
    try:
        difference = measure(session, place, other=other)
        largest = 0.0 if math.isnan(difference.max) else max(difference.max, -difference.min)
        if bound := against.tolerance * largest:
            difference = measure(session, place, other=other, bound=bound)
        stats = reading.stats if reading and reading.place == other else measure(session, other)
    except TensorstepError as error:
        raise TensorstepError(f"Not compared with {when_text(other)}. {error} Choose another step.") from None
    return Comparison(other, stats, difference, bound)
