"""Judge the whole recorded history again with today's watchpoints, without running anything."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from tensorstep.errors import TensorstepError
from tensorstep.graph.model import Port
from tensorstep.queries.text import count_text
from tensorstep.watch.conditions import RANGE_END, RANGE_START
from tensorstep.watch.rules import covers
from tensorstep.watch.spikes import RecentLosses
from tensorstep.watch.stats import BY_DESIGN, PREVIOUS_NOT_FINITE, Stats, count_in_range
from tensorstep.watch.watchpoint import Watchpoint, error_bits
from tensorstep.wire.events import INITIAL_STEP, ROW, Hit, Place

if TYPE_CHECKING:
    from tensorstep.session.session import Session

_PLACE = list(Place._fields)
_HIT = np.dtype(
    [(name, ROW[name]) for name in (*_PLACE, "order")]
    + [("watchpoint", "<u4"), ("actual", "<f8"), ("error", "<u1")]
)
_HITS_AT_ONCE = 1 << 14
_MEAN_SLACK = 1.001
"""Means of large tensors are summed in float32."""


class Rechecked(NamedTuple):
    hits: int
    not_checkable: int = 0
    """Checks that need values which were not kept."""
    unrecorded: int = 0
    """Watched nodes of which a run with light statistics recorded nothing."""

    @property
    def text(self) -> str:
        parts = [f"Rechecked: {count_text(self.hits, 'hit')}."]
        if self.not_checkable:
            parts.append(f"{count_text(self.not_checkable, 'check')} needed values that were not kept.")
        if self.unrecorded:
            parts.append(
                f"Light statistics recorded nothing of {count_text(self.unrecorded, 'watched node')}."
            )
        return " ".join(parts)


def recheck(session: Session) -> Rechecked:
    """Replace the session's hits. This blocks, and may ask the target for values."""
    status, listed = session.status, list(session.watchpoints)
    if status.busy:
        raise TensorstepError("Pause the run before rechecking it.")
    judges = [_Judge(session, each) for each in listed if each.enabled and not each.condition.finds_spikes]
    found = [judge.hits(rows) for rows in (_blocks(session) if judges else ()) for judge in judges]
    unrecorded = {node for judge in judges for node in np.flatnonzero(judge.watched & ~judge.seen)}
    for watchpoint in (each for each in listed if each.enabled and each.condition.finds_spikes):
        for node in (
            each for each in session.program.nodes if covers(watchpoint.rules, each, session.program)
        ):
            histories = [session.recording.history(Port(node.id, slot)) for slot in range(len(node.outputs))]
            found += [_spikes(rows, watchpoint) for rows in histories]
            if not any(map(len, histories)):
                unrecorded.add(np.intp(node.id))
    hits = np.concatenate([np.empty(0, _HIT), *found])
    hits = hits[np.lexsort((hits["watchpoint"], hits["order"], hits["step"]))]
    if session.status.busy or (session.status.begun, session.status.current) != (
        status.begun,
        status.current,
    ):
        raise TensorstepError("The run went on during the recheck, so the hits were left as they were.")
    session.replace_hits(_as_hits(hits), listed)
    return Rechecked(
        len(hits),
        sum(judge.not_checkable for judge in judges),
        0 if session.launch.full_stats else len(unrecorded),
    )


def _blocks(session: Session) -> Iterator[np.ndarray]:
    nodes, fixed = session.program.nodes, session.info.single_shot
    weights = np.array([node.id for node in nodes if fixed and node.kind == "weight"], int)
    weight_rows = [np.empty(0, ROW)]
    for rows in session.recording.row_blocks():
        if not session.launch.full_stats:
            # A light run writes a tensor's row again when it keeps it as evidence.
            rows = rows[np.unique(rows[_PLACE], return_index=True)[1]]
        weight_rows.append(rows[np.isin(rows["node"], weights)])
        yield rows
    if len(weights):
        yield from _unwatched_weights(np.concatenate(weight_rows), session.status.begun)


def _unwatched_weights(rows: np.ndarray, steps: int) -> Iterator[np.ndarray]:
    """Inference reports a weight only while it is watched. In the other steps it was as at the start."""
    initial = rows[rows["step"] == INITIAL_STEP]
    initial["order"] = initial["update_ratio"] = initial["rtol_needed"] = 0
    initial["previous"] = PREVIOUS_NOT_FINITE * (initial["nan"] + _columns(initial).inf > 0)
    for step in range(steps):
        missing = initial[~np.isin(initial["node"], rows["node"][rows["step"] == step])]
        missing["step"] = step
        yield missing


def _spikes(rows: np.ndarray, watchpoint: Watchpoint) -> np.ndarray:
    """Among all rows of one tensor."""
    # A replay, or a light run's evidence, writes a row again. The last one counts.
    rows = rows[np.argsort(rows["order"], kind="stable")[::-1]]
    rows = rows[np.unique(rows[["step", "occurrence"]], return_index=True)[1]]
    rows = rows[(rows["step"] != INITIAL_STEP) & (rows["nan"] + _columns(rows).inf == 0)]
    # One row of a guarded run may stand for many values.
    losses = np.where(rows["size"] == 1, rows["max"], rows["mean"]).tolist()
    rises = map(RecentLosses(watchpoint.threshold or 0.0).add, losses)
    hits = [
        (*row[[*_PLACE, "order"]].item(), watchpoint.id, rise.ratio, 0)
        for row, rise in zip(rows, rises)
        if rise
    ]
    return np.array(hits, _HIT)


def _as_hits(hits: np.ndarray) -> Iterator[Hit]:
    for start in range(0, len(hits), _HITS_AT_ONCE):
        for *place, _, watchpoint, actual, error in hits[start : start + _HITS_AT_ONCE].tolist():
            yield Hit(Place(*place), watchpoint, None if math.isnan(actual) else actual, error)


def _columns(rows: np.ndarray) -> Stats:
    return Stats._make(rows[name] for name in Stats._fields)


class _Judge:
    """`Watchpoint.judge` for many rows at once."""

    def __init__(self, session: Session, watchpoint: Watchpoint) -> None:
        self._session, self._watchpoint = session, watchpoint
        program = session.program
        self.watched = np.array([covers(watchpoint.rules, node, program) for node in program.nodes], bool)
        self.seen = np.zeros_like(self.watched)
        self.not_checkable = 0
        self._measured: dict[Place, float | None] | None = None

    def hits(self, rows: np.ndarray) -> np.ndarray:
        watchpoint = self._watchpoint
        due = (rows["step"] == INITIAL_STEP) == watchpoint.condition.initial_only
        rows = rows[due & self.watched[rows["node"]]]
        self.seen[rows["node"]] = True
        rows = rows[rows["born"] & BY_DESIGN == 0] if watchpoint.lenient else rows
        with np.errstate(all="ignore"):
            hit, actual, error = self._verdicts(rows)
        hits = np.empty(np.count_nonzero(hit), _HIT)
        for name in (*_PLACE, "order"):
            hits[name] = rows[name][hit]
        hits["watchpoint"], hits["actual"], hits["error"] = watchpoint.id, actual[hit], error[hit]
        return hits

    def _verdicts(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        condition, parameter, stats = self._watchpoint.condition, self._watchpoint.parameter, _columns(rows)
        actual = np.full(len(rows), np.nan)
        if parameter is None:
            assert condition.flag is not None
            return condition.flag(stats), actual, np.zeros(len(rows), int)
        error = error_bits(condition, stats)
        sound = (error == 0) & ~np.isnan(rows["min"])
        actual[sound] = (
            parameter.measure(stats)[sound] if parameter.measure else self._percentages(rows[sound])
        )
        return (error > 0) | parameter.met(actual, self._watchpoint.parameters[parameter.name]), actual, error

    def _percentages(self, rows: np.ndarray) -> np.ndarray:
        """The share of each tensor in the range. NaN where that cannot be a hit, or cannot be known."""
        parameter, given = self._watchpoint.parameter, self._watchpoint.parameters
        assert parameter is not None
        least, most = (
            100 * count / rows["size"] for count in _counts(rows, given[RANGE_START], given[RANGE_END])
        )
        percentages = np.where(least == most, least, np.nan)
        may_hit = parameter.met(least, given[parameter.name]) | parameter.met(most, given[parameter.name])
        for index in np.flatnonzero(may_hit & (least != most)):
            percentages[index] = self._percentage(Place(*rows[index][_PLACE].item()))
        return percentages

    def _percentage(self, place: Place) -> float:
        watchpoint = self._watchpoint
        if self._measured is None:
            earlier = self._session.recording.hits(watchpoint=watchpoint.id)
            self._measured = {
                hit.place: hit.actual for hit in earlier if hit.limit_text == watchpoint.limit_text
            }
        if (measured := self._measured.get(place)) is not None:
            return measured
        try:
            values = self._session.value(place)
        except TensorstepError:
            self.not_checkable += 1
            return math.nan
        given = watchpoint.parameters
        return 100 * count_in_range(values, given[RANGE_START], given[RANGE_END]) / values.size


def _counts(rows: np.ndarray, start: float, end: float) -> tuple[np.ndarray, np.ndarray]:
    """How many values lie in the range at least and at most, going by the statistics alone."""
    low, high, size, tiny = rows["min"], rows["max"], rows["size"], math.ulp(0)
    by_sign = (
        (rows["negatives"], low, np.minimum(high, -tiny)),
        (rows["zeros"], 0.0, 0.0),
        (size - rows["negatives"] - rows["zeros"], np.maximum(low, tiny), high),
    )
    least = sum(count * ((start <= first) & (last <= end)) for count, first, last in by_sign)
    most = sum(count * ((start <= last) & (first <= end)) for count, first, last in by_sign)
    # Markov's inequality: only so many values can be far from zero, given their mean magnitude.
    reach = np.minimum(np.where(low < start, -start, np.inf), np.where(high > end, end, np.inf))
    far = np.where(reach > 0, np.ceil(size * (_MEAN_SLACK * rows["abs_mean"] / reach)), size)
    return np.maximum(least, size - far), np.asarray(most)
