"""One step of two runs: its tensors in the order in which they were made, and what each was made from."""

from __future__ import annotations

import math
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from tensorstep.analysis.compare.runs.op_traits import is_blank, read_ports
from tensorstep.analysis.compare.runs.row_matching import Matcher, pick
from tensorstep.graph.model import Node, Port, shape_text
from tensorstep.queries.stats_difference import FAULTS, MAGNITUDES, STATISTICS, difference_text
from tensorstep.recording.recording import Recording
from tensorstep.watch.mismatch import Mismatch, Precision, Tolerance, mismatch, unlike
from tensorstep.watch.tensor_adapter import Spec
from tensorstep.wire.events import INITIAL_STEP, Place


class Sources(NamedTuple):
    """What lies behind a tensor, up to the nearest tensors that both runs have."""

    paired: list[int]
    lone: list[int]
    """Those on the way, which only this run has."""
    absent: list[Port]
    """Those that this step did not record."""


class StepTensors:
    """One run's side of the step. Tensors go by their positions in it."""

    def __init__(self, recording: Recording, step: int, is_full: bool) -> None:
        self.recording, self.program, self._is_full = recording, recording.program, is_full
        self.rows = _in_order(recording, step)
        self.places = [Place(*each) for each in self.rows[list(Place._fields)].tolist()]
        self.nodes = [self.program.nodes[place.node] for place in self.places]
        self.twins: dict[int, int] = {}
        """Positions on the other side."""
        self._made: dict[Port, list[int]] = defaultdict(list)
        for at, place in enumerate(self.places):
            self._made[place.port].append(at)

    @cached_property
    def summaries(self) -> list[str]:
        """Equal for tensors that statistics cannot tell apart. As text, so that NaN equals NaN."""
        return [*map(repr, self.rows[["size", *FAULTS, *MAGNITUDES]].tolist())]

    @cached_property
    def readers(self) -> dict[int, list[Node]]:
        found = defaultdict(list)
        for node in self.program.nodes:
            for port in filter(None, node.inputs):
                found[port.node].append(node)
        return found

    @cached_property
    def _writers(self) -> dict[str, int]:
        return {summary: at for at, summary in enumerate(self.summaries) if self.nodes[at].kind == "op"}

    def spec(self, at: int) -> Spec:
        return self.recording.spec(int(self.rows["spec"][at]))

    def latest(self, port: Port, before: int) -> int | None:
        made = self._made.get(port, ())
        count = bisect_left(made, before)
        return made[count - 1] if count else None

    def reads(self, at: int) -> list[Port]:
        node, place = self.nodes[at], self.places[at]
        if node.kind != "weight" or place.step == INITIAL_STEP:
            return read_ports(node)
        # No edge leads into a weight. Its op is the one whose result it equals, or else one that had it in hand.
        if (writer := self._writers.get(self.summaries[at], at)) < at:
            return [place.port, self.places[writer].port]
        return [place.port, *(Port(reader.id) for reader in self.readers[node.id])]

    def sources(self, at: int, ports: Iterable[Port] | None = None) -> Sources:
        found, seen = Sources([], [], []), set[int | Port]()
        waiting = [(port, at) for port in (self.reads(at) if ports is None else ports)]
        for port, before in waiting:
            source, node = self.latest(port, before), self.program.nodes[port.node]
            if (key := port if source is None else source) in seen:
                continue
            seen.add(key)
            if source is None:
                found.absent.append(port)
                # The edges are those of the run's last step, and this one may have taken another branch.
                if self._is_full and node.kind == "op" and not is_blank(node):
                    waiting += [(each, before) for each in read_ports(node)]
            elif source in self.twins:
                found.paired.append(source)
            else:
                found.lone.append(source)
                waiting += [(each, source) for each in read_ports(node)]
        return found


class Step:
    """Step 0 includes the initial weights. Tensors go by their positions in B."""

    def __init__(self, matcher: Matcher, number: int, are_full: bool) -> None:
        self._matcher, self.number = matcher, number
        self.a, self.b = StepTensors(matcher.a, number, are_full), StepTensors(matcher.b, number, are_full)
        left, right = matcher.match(self.a.rows, self.b.rows)
        self.a.twins, self.b.twins = (
            dict(zip(one.tolist(), other.tolist())) for one, other in ((left, right), (right, left))
        )
        ours, theirs = pick(self.a.rows, left), pick(self.b.rows, right)
        row_errors, (kept, differ) = matcher.row_errors(ours, theirs), matcher.kept_for(theirs)
        self.by_values: set[int] = set(right[kept].tolist())
        self._beyond = set(right[row_errors.beyond].tolist())
        self._measured: dict[int, Mismatch] = {}
        inexact = row_errors.inexact & (differ | ~kept | np.isinf(row_errors.relative))
        self.errors: dict[int, tuple[float, float]] = {
            at: (absolute, relative)
            for at, absolute, relative in zip(*(each[inexact].tolist() for each in (right, *row_errors[2:])))
            # NaN and zero each have more than one pattern of bits.
            if relative or at not in self.by_values or self.measure(at).max_abs
        }
        """Absolute and relative, by statistics, of each tensor that differs at all."""

    def measure(self, at: int) -> Mismatch:
        if at not in self._measured:
            self._measured[at] = self._measure(at)
        return self._measured[at]

    def total(self, at: int) -> Mismatch:
        if at in self.errors:
            return self.measure(at)
        return (
            Mismatch()
            if at in self.by_values
            else Mismatch(cosine=math.nan, text="its statistics are the same")
        )

    def is_beyond(self, at: int) -> bool:
        return at in self.errors and (self.measure(at).beyond if at in self.by_values else at in self._beyond)

    def twin_node(self, at: int) -> Node:
        return self.a.nodes[self.b.twins[at]]

    def tolerance(self, at: int) -> Tolerance:
        dtypes = (self.a.spec(self.b.twins[at])[0], self.b.spec(at)[0])
        return self._matcher.tolerance(max(map(Precision.of, dtypes)))

    def _measure(self, at: int) -> Mismatch:
        matcher, twin = self._matcher, self.b.twins[at]
        ours, theirs = self.a.rows[twin : twin + 1], self.b.rows[at : at + 1]
        (dtype, shape), (other_dtype, other_shape) = self.a.spec(twin), self.b.spec(at)
        if shape != other_shape:
            return unlike(f"its shape is [{shape_text(other_shape)}] in B and [{shape_text(shape)}] in A")
        tolerance = self.tolerance(at)
        if at in self.by_values:
            expected, actual = matcher.a.value(self.a.places[twin]), matcher.b.value(self.b.places[at])
            assert expected is not None and actual is not None
            found = mismatch(actual, expected, tolerance)
        else:
            row_errors, (absolute, relative) = (
                matcher.apart(ours, theirs, tolerance.precision)[:, 0],
                self.errors[at],
            )
            differing = [name for name in STATISTICS if abs(ours[name][0] - theirs[name][0]) > 0]
            names = [name for name, is_apart in zip(STATISTICS, row_errors) if is_apart] or differing
            text = (
                difference_text(names[0], theirs[0], "in B", ours[0], "in A")
                if names
                else "its statistics are the same"
            )
            found = Mismatch(absolute, math.nan, relative, relative, at in self._beyond, text)
        if dtype != other_dtype and matcher.by_default:
            return found._replace(beyond=True, text=f"its dtype is {other_dtype} in B and {dtype} in A")
        return found


def _in_order(recording: Recording, step: int) -> np.ndarray:
    rows, nodes = _sorted(recording, step), recording.program.nodes
    if step:
        return rows
    # Weights are there once the script has made them, which may be after it has made its data.
    start = next(
        (at for at, node in enumerate(rows["node"].tolist()) if nodes[node].phase != "data"), len(rows)
    )
    return np.concatenate([rows[:start], _sorted(recording, INITIAL_STEP), rows[start:]])


def _sorted(recording: Recording, step: int) -> np.ndarray:
    rows = recording.rows_at(step)
    # A light recording may note one tensor twice: as watched, and as evidence.
    rows = pick(rows, np.unique(rows[["node", "slot", "occurrence"]], return_index=True)[1])
    return pick(rows, np.argsort(rows["order"], kind="stable"))
