"""Look at each tensor that a target reports: statistics, watchpoints, origin tracing and kept values."""

from __future__ import annotations

import weakref
from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

from tensorstep.agent.links import Links
from tensorstep.agent.outbox import Outbox
from tensorstep.agent.spikes import Spikes
from tensorstep.agent.target import Target
from tensorstep.agent.values import PreviousValues, RecentValues
from tensorstep.agent.why.account import Accounts
from tensorstep.agent.why.trail import PHASES
from tensorstep.graph.model import Node, Port
from tensorstep.watch.origin import Op, Outcome, Tracer
from tensorstep.watch.rules import covers
from tensorstep.watch.stats import BORN_HERE, BY_DESIGN, Stats
from tensorstep.watch.taint import TaintSource
from tensorstep.watch.tensor_adapter import faults_of
from tensorstep.watch.watchpoint import Watchpoint
from tensorstep.wire.events import INITIAL_STEP, Finding, FindingKind, Hit, Place

RECENT_PRIORITY, HIT_PRIORITY, ORIGIN_PRIORITY = 0, 1, 2
_COMPARED: tuple[str, ...] = ("weight", "gradient")
_NUMBER = ("float32", ())


class Inspector:
    """Looks at each tensor for the agent: takes its statistics, judges watchpoints, and feeds the tracer.

    It runs on the thread that reported the tensor.
    """

    def __init__(self, target: Target, outbox: Outbox) -> None:
        self._program, self._adapter, self._outbox = target.program, target.adapter, outbox
        self._target, launch = target, target.launch
        self.full = launch.full_stats
        self._keeps_recent = launch.keep_recent
        self._compared = _COMPARED if launch.ranks > 1 else ()
        """The roles whose statistics tell whether replicas agree."""
        self._senders: set[int] = set()
        self._causes: set[object] = set()
        self._budget = self._hit_budget = launch.budget
        self.recent = RecentValues(target.adapter, launch.budget)
        self.tracer = Tracer(target.adapter, self._source_of)
        self.watchpoints: list[Watchpoint] = []
        self._watching: dict[int, list[Watchpoint]] = {}
        self.spikes = Spikes()
        self._previous = PreviousValues(target.adapter, self.recent)
        self.origins = 0
        self.has_hits = False
        """After step 0."""
        self.order = 0
        """How many tensors of this step have been reported."""
        self.latest: dict[int, tuple[int, int]] = {}
        """The step and occurrence of each node's last run."""
        self._links = Links(target, outbox, self.latest)
        self.accounts = Accounts(target, outbox, self.latest, self._links)
        self.trail = self.accounts.trail
        self._read_by: weakref.WeakKeyDictionary[TaintSource, list[Place | None]] = (
            weakref.WeakKeyDictionary()
        )

    def fresh(self, target: Target) -> Inspector:
        """One with the same watchpoints, that knows nothing of the run so far."""
        other = Inspector(target, self._outbox)
        other.set_watchpoints(self.watchpoints)
        other.set_budget(self._budget)
        other.tracer.find_maker = self.tracer.find_maker
        return other

    @property
    def is_light(self) -> bool:
        """No op's statistics or values are wanted."""
        return not (self.full or self._keeps_recent or self.watchpoints)

    def compare_replicas(self) -> None:
        self._compared = _COMPARED

    def set_watchpoints(self, watchpoints: list[Watchpoint]) -> None:
        self.watchpoints = [each for each in watchpoints if each.enabled]
        self.spikes.are_watched = any(each.condition.finds_spikes for each in self.watchpoints)
        before, self._watching = self._watching, {}
        for node in (self._program.nodes[each] for each in before if _compares_steps(before[each])):
            if not (_compares_steps(self.watching(node)) or (node.trainable and self.needs_stats(node))):
                for slot in range(len(node.outputs)):
                    self._previous.drop(Port(node.id, slot))

    def begin_from(self, weight: Node, step: int, value: Any) -> None:
        """A weight's value as the step begins, or None if unknown, for a run that leaves steps out."""
        self._previous.begin_from(Port(weight.id), value)
        self.latest[weight.id] = (step - 1, 0)

    def forget_later_steps(self) -> None:
        """What is left of them counts as step 0's."""
        self.latest.update({node: (0, 0) for node, (step, _) in self.latest.items() if step > 0})
        self._links.forget()
        self.recent.drop(lambda place: place.step > 0)
        self._read_by.clear()
        self.trail.clear()
        for _, taints, _ in list(self.tracer.tainted.values()):
            for taint in taints:
                taint.source.step = min(taint.source.step, 0)

    def set_budget(self, budget: int) -> None:
        self._hit_budget += budget - self._budget
        self._budget = self.recent.budget = budget
        self.recent.trim()
        self.trail.set_budget(budget)

    def send_recent(self) -> None:
        left = self._budget  # a broadcast view is sent in full
        for place, (value, _) in reversed(self.recent.entries.items()):
            if (size := self._adapter.nbytes(value)) <= min(left, self._budget // 2):
                left -= size
                self._outbox.send_value(place, value, RECENT_PRIORITY)

    def watching(self, node: Node) -> Sequence[Watchpoint]:
        if not self.watchpoints:
            return ()
        if node.id not in self._watching:
            self._watching[node.id] = [
                each for each in self.watchpoints if covers(each.rules, node, self._program)
            ]
        return self._watching[node.id]

    def look(
        self,
        node: Node,
        step: int,
        inputs: Sequence[Any],
        outputs: Sequence[Any],
        seconds: float,
        known: Any = None,
        view: bool = False,
        occurrence: int | None = None,
        identities: Sequence[object] = (),
    ) -> bool:
        """True if a watchpoint was hit. `known` may hold each output's Stats or faults."""
        if occurrence is None:
            occurrence = self.next_occurrence(node, step)
        detailed = self.full or node.role in self._compared or bool(self.watchpoints and self.watching(node))
        if view and not detailed:
            known = (0,) * len(outputs)
        elif known is None and not detailed:
            known = []
            for value in outputs:
                known.append(0 if value is None else self._adapter.faults(value))
        # Nearly every op of a light run has none of these, and the rest would cost more than a small op.
        needed = detailed or self._keeps_recent or self.tracer.tainted or any(known)
        hit = bool(needed) and self._inspect(
            node, step, inputs, outputs, seconds, known, view, occurrence, detailed
        )
        if node.phase in PHASES and node.kind != "weight":
            read = self._links.earlier_passes(node, step, inputs)
            self.trail.add(node, step, occurrence, inputs, outputs, read, self.tracer)
        self.latest[node.id] = (step, occurrence)
        self._links.made(node, step, occurrence, outputs, identities)
        return hit

    def next_occurrence(self, node: Node, step: int) -> int:
        last = self.latest.get(node.id)
        return last[1] + 1 if last is not None and last[0] == step else 0

    def _inspect(
        self,
        node: Node,
        step: int,
        inputs: Sequence[Any],
        outputs: Sequence[Any],
        seconds: float,
        known: Any,
        view: bool,
        occurrence: int,
        detailed: bool,
    ) -> bool:
        watching, adapter = self.watching(node), self._adapter
        if known is None:
            known = [0 if value is None else adapter.stats(value) for value in outputs]
        faults = [each if type(each) is int else faults_of(each) for each in known]
        faulty = any(faults)
        born = False
        if (faulty or self.tracer.tainted) and not view:
            born = self.tracer.follow(Op(node, step, occurrence, inputs, outputs, faults))
            if faulty:
                self._remember_inputs(node, step, inputs, outputs)
        if (detailed or self._keeps_recent) and self._links.vary(node):
            read = self._links.places(node, step, outputs if node.kind == "output" else inputs)
            self._links.report(node, step, occurrence, read)
        if not detailed and not self._keeps_recent:
            return False
        hit = False
        for slot, value in enumerate(outputs):
            if value is None:
                continue
            place = Place(step, node.id, slot, occurrence)
            if self._keeps_recent:
                self.recent.keep(place, value)
            if detailed:
                stats = known[slot] if type(known[slot]) is not int else adapter.stats(value)
                if born and faults[slot]:
                    stats = stats._replace(born=BORN_HERE)
                needed = _compares_steps(watching)
                if needed or (node.role == "weight" and node.trainable):
                    stats = stats._replace(**self._previous.advance(place.port, value, needed)._asdict())
                if self._target.provenance.is_by_design(node, step, stats, inputs):
                    stats = stats._replace(born=stats.born | BY_DESIGN)
                self._add_row(place, value, stats, seconds)
                hit |= bool(watching) and self._judge(node, place, value, stats, inputs, watching)
        return hit

    def settle(self, excuse: str = "") -> Finding | None:
        """Report the harm done since the last call, or with an excuse, list it as absorbed."""
        tracer, first = self.tracer, None
        for outcome in tracer.harms:
            source = outcome.taint.source
            if excuse:
                tracer.absorb(outcome._replace(text=excuse))
            elif not source.reported:
                source.reported = True
                if source.lets_through is not None:
                    source.lets_through.reported = True
                causes = _causes(source)
                is_new = self._causes.isdisjoint(causes)
                self._causes.update(causes)
                if not is_new:
                    source.inputs, source.output = [], None
                    continue
                self.origins += 1
                finding, spoken_of = self.accounts.told(_finding(FindingKind.ORIGIN, outcome), outcome)
                self._outbox.findings.append(finding)
                for place, value in spoken_of:
                    if place not in self._read_by.get(source, ()):
                        self._keep(place, value)
                first = first or finding
                self._keep_inputs_of(source)
                if source.output is not None:
                    self._keep(
                        Place(source.step, source.node.id, source.slot, source.occurrence), source.output
                    )
                source.inputs, source.output = [], None
        self._outbox.findings += [
            _finding(FindingKind.ABSORBED, outcome)
            for outcome in tracer.absorbed
            if not outcome.taint.source.reported
        ]
        for outcome in () if excuse else tracer.sent.values():
            source = outcome.taint.source
            if not source.reported:
                self._outbox.findings.append(
                    self.accounts.told(_finding(FindingKind.SENT, outcome), outcome)[0]
                )
                if source.node.id not in self._senders:
                    self._senders.add(source.node.id)
                    self._keep_inputs_of(source)
        tracer.sent.clear()
        if excuse:
            tracer.forget(tracer.harms)
        tracer.harms, tracer.absorbed = [], []
        return first

    def add_origin(self, finding: Finding, evidence: Iterable[tuple[Node, Any]]) -> None:
        self.origins += 1
        self._outbox.findings.append(
            self.accounts.told_unseen(finding, self._program.nodes[finding.node or 0])
        )
        for node, value in evidence:
            place = Place(finding.step, node.id)
            if self.full:  # or `_keep` adds it
                self._add_row(place, value, self._adapter.stats(value), 0.0)
            self._keep(place, value)

    def add_sample(self, node: Node, step: int, stats: Stats) -> None:
        self.accounts.losses.add(node, step, stats.max)
        self.order += 1
        self._outbox.rows.append(
            (node.id, 0, step, 0, self._outbox.spec_id(_NUMBER), 0.0, self.order, *stats)
        )

    def replace_value(self, place: Place, value: Any) -> None:
        self.recent.drop(lambda kept: kept == place)
        self.recent.keep(place, value)
        self._add_row(place, value, self._adapter.stats(value), 0.0)
        if self._adapter.nbytes(value) <= self._budget:
            self._outbox.send_value(place, value, ORIGIN_PRIORITY, replaces=True)

    def needs_stats(self, node: Node) -> bool:
        return self.full or node.role in self._compared or bool(self.watching(node))

    def keep_evidence(self, node: Node, step: int, occurrence: int, inputs: Sequence[Any]) -> None:
        """The inputs of an op that has failed."""
        self._keep_inputs(node, step, occurrence, self._links.places(node, step, inputs), inputs)

    def report_inputs_at_pause(self, node: Node, inputs: Sequence[Any]) -> None:
        """A light run has said nothing of this op, whose inputs can now be looked at."""
        if inputs and node.id in self.latest and not (self._keeps_recent or self.needs_stats(node)):
            step, occurrence = self.latest[node.id]
            self._links.report(node, step, occurrence, self._links.places(node, step, inputs))

    def input_places(self, node: Node, step: int, inputs: Sequence[Any]) -> list[tuple[Place, Any]]:
        """The inputs under the places of the runs that made them."""
        return _tensors(self._links.places(node, step, inputs), inputs)

    def _remember_inputs(self, node: Node, step: int, inputs: Sequence[Any], outputs: Sequence[Any]) -> None:
        """Of an op that made NaN or Inf. By the time that this does harm, their producers may have run again."""
        for source in (taint.source for value in outputs for taint in self.tracer.taints(value)):
            if source.node is node and source not in self._read_by:
                self._read_by[source] = self._links.places(node, step, inputs)
                read = (taint.source for value in inputs for taint in self.tracer.taints(value))
                self.accounts.born(source, [each.node for each in read if each.intentional])

    def _keep_inputs_of(self, source: TaintSource) -> None:
        places = self._read_by.get(source, [])
        self._keep_inputs(source.node, source.step, source.occurrence, places, source.inputs)

    def _keep_inputs(
        self, node: Node, step: int, occurrence: int, places: Sequence[Place | None], inputs: Sequence[Any]
    ) -> None:
        self._links.report(node, step, occurrence, places)
        for place, value in _tensors(places, inputs):
            self._keep(place, value)

    def _keep(self, place: Place, value: Any) -> None:
        if not self.full:
            self._add_row(place, value, self._adapter.stats(value), 0.0)
        if self._adapter.nbytes(value) <= self._budget:
            self._outbox.send_value(place, value, ORIGIN_PRIORITY)

    def _add_row(self, place: Place, value: Any, stats: Stats, seconds: float) -> None:
        spec = self._outbox.spec_id(self._adapter.spec(value))
        self.order += 1
        self._outbox.rows.append(
            (place.node, place.slot, place.step, place.occurrence, spec, seconds, self.order, *stats)
        )

    def _judge(
        self,
        node: Node,
        place: Place,
        value: Any,
        stats: Stats,
        inputs: Sequence[Any],
        watching: Sequence[Watchpoint],
    ) -> bool:
        for each in () if self.spikes.fed_by_target or place.step == INITIAL_STEP else watching:
            if each.condition.finds_spikes and not (stats.nan or stats.inf):
                self.spikes.add(place, stats.mean, each)
        hits = [
            Hit(place, each.id, *verdict)
            for each in watching
            if each.condition.initial_only == (place.step == INITIAL_STEP)
            and (verdict := each.judge(stats, partial(self._adapter.count_in_range, value)))
        ]
        self._outbox.hits += hits
        self.has_hits |= bool(hits) and place.step > 0
        if hits and (size := self._adapter.nbytes(value)) <= self._hit_budget:
            self._hit_budget -= size
            self._outbox.send_value(place, value, HIT_PRIORITY)
        return bool(hits)

    def _source_of(self, node: Node, port: int) -> tuple[Node, int] | None:
        source = node.inputs[port] if port < len(node.inputs) else None
        return None if source is None else (self._program.nodes[source.node], source.slot)


def _causes(source: TaintSource) -> list[object]:
    """Sources that share one of these are one finding, as when an update or a checkpoint spoils every parameter."""
    node = source.node
    if node.kind == "weight":
        return [("weights", source.step)] if node.trainable or node.stack else []
    if not node.stack:
        return []
    if node.phase == "optimizer":
        return [(node.stack, source.step), (node.stack, node.op)]
    # The gradient of an op that has made NaN or Inf is no second fault.
    op = ("op", node.id if node.forward is None else node.forward, source.step)
    return [op, (node.stack, source.step, node.op)]


def _compares_steps(watchpoints: Sequence[Watchpoint]) -> bool:
    return bool(watchpoints) and any(each.condition.compares_steps for each in watchpoints)


def _tensors(places: Sequence[Place | None], inputs: Sequence[Any]) -> list[tuple[Place, Any]]:
    return [
        (place, value)
        for place, value in zip(places, inputs)
        if place is not None and value is not None and not isinstance(value, (int, float))
    ]


def _finding(kind: FindingKind, outcome: Outcome) -> Finding:
    source = outcome.taint.source
    path = list(dict.fromkeys(node.id for node in (*outcome.taint.nodes(), outcome.node)))
    return Finding(
        kind,
        source.step,
        source.explanation,
        source.node.id,
        source.slot,
        source.occurrence,
        outcome.text,
        path,
        [*source.index],
    )
