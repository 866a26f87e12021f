"""Walk through the recorded ops in the order in which they ran."""

from __future__ import annotations

import numpy as np

from tensorstep.recording.recording import Recording
from tensorstep.wire.events import Place

_MOST_EMPTY_STEPS = 100


def ops_at(recording: Recording, step: int) -> list[Place]:
    return [place for place in _runs_at(recording, step) if _is_op(recording, place)]


def walk_ops(
    recording: Recording, step: int, node: int | None, occurrence: int | None, distance: int, last_step: int
) -> Place | None:
    """The op that many after this one, or before it, stopping at the record's ends. None if there is none.

    From a node that did not run in the step, the walk enters the step at its near end.
    """
    direction = 1 if distance > 0 else -1
    runs = _runs_at(recording, step)
    own = [index for index, each in enumerate(runs) if each.node == node]
    own = [index for index in own if runs[index].occurrence == occurrence] or own
    if own:
        runs = runs[own[-1] + 1 :] if distance > 0 else runs[: own[-1]]
    ahead = [each for each in runs if _is_op(recording, each)][::direction]
    empty = 0
    while len(ahead) < abs(distance) and 0 <= step + direction <= last_step and empty < _MOST_EMPTY_STEPS:
        step += direction
        ops = ops_at(recording, step)
        ahead += ops[::direction]
        empty += not ops
    return ahead[: abs(distance)][-1] if ahead else None


def _runs_at(recording: Recording, step: int) -> list[Place]:
    rows = recording.rows_at(step)
    rows = rows[np.argsort(rows["order"], kind="stable")]
    runs = dict.fromkeys(zip(rows["node"].tolist(), rows["occurrence"].tolist()))
    return [Place(step, node, 0, occurrence) for node, occurrence in runs]


def _is_op(recording: Recording, place: Place) -> bool:
    return recording.program.nodes[place.node].kind == "op"
