"""Find where two runs part. Rows are filtered in bulk, and only steps with news are looked at closely."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from tensorstep.analysis.compare.runs.op_traits import blank_nodes, is_altered, is_result, setup_nodes
from tensorstep.analysis.compare.runs.paired_step import Sources, Step
from tensorstep.analysis.compare.runs.row_matching import Matcher, pick
from tensorstep.analysis.jobs import Progress
from tensorstep.graph.model import Port
from tensorstep.watch.mismatch import Precision
from tensorstep.wire.events import INITIAL_STEP

_JUMP = 50
"""An op makes an error of its own if that is this many times the errors it was given."""
_FAINTEST = np.finfo(float).tiny


@dataclass
class Judged:
    """A step, with what the search has concluded about its tensors."""

    step: Step
    own: set[int] = field(default_factory=set)
    """The tensors that differ though their ops' inputs agree."""
    doubts: dict[int, Doubt] = field(default_factory=dict)


class Spot(NamedTuple):
    """One tensor of run B: a step, and the tensor's position in it."""

    judged: Judged
    at: int


class Doubt(NamedTuple):
    """A difference that may mean nothing, and counts only if it goes on to matter."""

    root: Spot
    is_blank: bool
    """Memory that may be uninitialised. Otherwise a value that may be overwritten before it is used."""


class Divergence(NamedTuple):
    """The tensor at which the two runs begin to differ."""

    spot: Spot
    grown: Spot | None = None
    """Where a difference that began within tolerance has outgrown it."""


class Search:
    """Goes through the steps of two runs in order, looking for their `Divergence`."""

    def __init__(self, matcher: Matcher, are_full: bool, rank: int) -> None:
        self._matcher, self._are_full = matcher, are_full
        program = matcher.b.program
        self._blank, self._setup = blank_nodes(program), setup_nodes(program)
        self._is_replica = rank > 0
        slots = [max(len(node.outputs), 1) for node in program.nodes]
        self._first_slot = np.cumsum([0, *slots])
        self._is_result = np.repeat([is_result(node) for node in program.nodes], slots).astype(bool)
        self._levels = np.zeros((2, sum(slots)))
        """Each tensor's largest absolute and relative error in the steps so far."""
        self._is_doubted = np.zeros(sum(slots), bool)
        self._doubts: dict[Port, Doubt] = {}
        self.onset: Spot | None = None
        """The first difference, however small."""
        self.divergence: Divergence | None = None
        self.first = self.last = self._judge(0)

    def run(self, progress: Progress) -> None:
        last = 0
        for ours, theirs in () if self.divergence else self._matcher.stretches():
            last = int(theirs["step"].max())
            self._sift(ours, theirs)
            if self.divergence:
                return
            progress(last / self._matcher.end, f"Comparing step {last:,}")
        if not self.divergence and self.last.step.number != last:
            self.last = self._judge(last)
        if not self.divergence and self.onset and not self._is_result.any():
            self.divergence = self._lasting_drift(self.onset)

    def _sift(self, ours: np.ndarray, theirs: np.ndarray) -> None:
        matcher = self._matcher
        which = np.flatnonzero(matcher.may_differ(ours, theirs))
        if not len(which):
            return
        which = which[np.argsort(theirs["step"][which], kind="stable")]
        ours, theirs = pick(ours, which), pick(theirs, which)
        row_errors = matcher.row_errors(ours, theirs)
        tensors = self._first_slot[theirs["node"]] + theirs["slot"]
        steps, tensors, beyond = (
            each[row_errors.inexact] for each in (theirs["step"], tensors, row_errors.beyond)
        )
        errors = np.maximum(
            [row_errors.absolute[row_errors.inexact], row_errors.relative[row_errors.inexact]], _FAINTEST
        )
        start = 0
        while start < len(steps) and not self.divergence:
            levels, is_result = self._levels[1, tensors[start:]], self._is_result[tensors[start:]]
            is_news = (errors[1, start:] / _JUMP > levels) | (not matcher.by_default)
            is_news = (levels == 0) | (beyond[start:] & is_news & ~self._is_doubted[tensors[start:]])
            is_news = (is_news | (beyond[start:] & is_result)) & (steps[start:] > self.last.step.number)
            step = int(steps[start + is_news.argmax()]) if is_news.any() else matcher.end
            stop = int(np.searchsorted(steps, step))
            for level, error in zip(self._levels, errors):
                np.maximum.at(level, tensors[start:stop], error[start:stop])
            if is_news.any():
                self.last = self._judge(step)
            start = stop

    def _judge(self, number: int) -> Judged:
        judged = Judged(step := Step(self._matcher, number, self._are_full))
        for at in step.errors:
            node, port = step.b.nodes[at], step.b.places[at].port
            if node.kind == "constant":  # the op that reads it answers for it
                continue
            spot, sources = Spot(judged, at), step.b.sources(at)
            doubt = self._doubt(spot, sources)
            self._is_doubted[self._number(port)] = doubt is not None
            self._doubts.pop(port, None)
            if doubt is None:
                if self._is_own(spot, sources):
                    judged.own.add(at)
                self.onset = self.onset or spot
                self.divergence = self.divergence or self._divergence_at(spot, self.onset)
                continue
            reader = node.kind == "output" if doubt.is_blank else node.kind == "input" or node.phase != "data"
            matters = reader and doubt.root != spot
            if matters and step.is_beyond(at):
                self.divergence = self.divergence or Divergence(doubt.root)
            elif matters and not doubt.is_blank:
                self.onset = self.onset or doubt.root
                continue
            judged.doubts[at] = self._doubts[port] = doubt
        for at, errors in step.errors.items():
            tensor = self._number(step.b.places[at].port)
            self._levels[:, tensor] = np.maximum(self._levels[:, tensor], np.maximum(errors, _FAINTEST))
        return judged

    def _doubt(self, spot: Spot, sources: Sources) -> Doubt | None:
        (judged, at), step = spot, spot.judged.step
        node, place = step.b.nodes[at], step.b.places[at]
        differing = [each for each in sources.paired if each in step.errors]
        handed = [judged.doubts[each] for each in differing if each in judged.doubts]
        is_explained = len(handed) < len(differing) or is_altered(step.twin_node(at), node)
        handed += [self._doubts[port] for port in sources.absent if port in self._doubts]
        if node.id in self._blank and (node.kind == "op" or place.step == INITIAL_STEP):
            return Doubt(spot, True)
        if handed and (node.id in self._setup or not is_explained):
            doubt = min(handed, key=lambda each: each.is_blank)
            # A view reads nothing, so the op after it is the first that can be blamed.
            is_view = doubt.is_blank and doubt.root.judged.step.b.nodes[doubt.root.at].plumbing
            return Doubt(spot, True) if is_view else doubt
        read = [port.node for port in sources.absent] + [step.b.nodes[each].id for each in sources.paired]
        # Kernels hand scratch memory on to the backward pass, beside their result.
        is_spare = place.slot > 0 and step.b.latest(Port(node.id), at) not in step.errors
        if not is_explained and (is_spare or any(each in self._blank for each in read)):
            return Doubt(spot, True)
        # A replica's own first weights may be seen before another rank's are broadcast to it.
        if node.id in self._setup or (self._is_replica and place.step == INITIAL_STEP):
            return Doubt(spot, node.id not in self._setup)
        return None

    def _is_own(self, spot: Spot, sources: Sources) -> bool:
        step = spot.judged.step
        node, place = step.b.nodes[spot.at], step.b.places[spot.at]
        earlier = [place.port, *sources.absent]
        if node.phase == "optimizer":  # state that is updated in place has no edge from the step before
            earlier += [Port(reader.id) for reader in step.b.readers[node.id]]
        differing = [
            each for each in sources.paired if each in step.errors and step.b.nodes[each].kind != "constant"
        ]
        if any(map(step.is_beyond, differing)):
            return False
        given = [step.errors[each] for each in differing]
        given += [
            tuple(self._levels[:, tensor])
            for tensor in map(self._number, earlier)
            if self._levels[1, tensor] and not self._is_doubted[tensor]
        ]
        if not given:
            return True
        # The least error can change an index or a comparison.
        is_smooth = Precision.of(step.b.spec(spot.at)[0]) > Precision.EXACT
        return is_smooth and bool((np.divide(step.errors[spot.at], _JUMP) > np.max(given, axis=0)).all())

    def _divergence_at(self, spot: Spot, onset: Spot) -> Divergence | None:
        (judged, at), step = spot, spot.judged.step
        if not self._matcher.by_default:
            return Divergence(spot) if step.is_beyond(at) else None
        # The default tolerances are there to forgive rounding, which another setting is not.
        if at in judged.own and (step.is_beyond(at) or _is_reset(spot, onset)):
            return Divergence(spot)
        if is_result(step.b.nodes[at]) and step.is_beyond(at):
            return Divergence(onset, spot)
        return None

    def _lasting_drift(self, onset: Spot) -> Divergence | None:
        """Without a loss or an output to judge by, any tensor of the last step will do."""
        judged = self.last
        for at in judged.step.errors:
            if at not in judged.doubts and judged.step.is_beyond(at):
                return Divergence(onset, Spot(judged, at))
        return None

    def _number(self, port: Port) -> int:
        return min(self._first_slot[port.node] + port.slot, len(self._is_doubted) - 1)


def _is_reset(spot: Spot, onset: Spot) -> bool:
    """Whether an op was given other numbers to work with, such as a learning rate."""
    step = spot.judged.step
    ours, theirs = step.twin_node(spot.at), step.b.nodes[spot.at]
    if ours.op == theirs.op and is_altered(ours, theirs):
        return True
    if spot != onset or theirs.phase != "optimizer":
        return False
    # A schedule is not among the attributes, and an update may be wrong by half yet tiny beside its weight.
    for at in step.errors:
        before, after = (
            float(rows["update_ratio"]) for rows in (step.a.rows[step.b.twins[at]], step.b.rows[at])
        )
        rtol = step.tolerance(at).relative
        if abs(after - before) > 10 * rtol * before + rtol / 200:
            return True
    return False
