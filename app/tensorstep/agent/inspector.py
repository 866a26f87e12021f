"""Look at each tensor that a target reports: statistics, watchpoints, origin tracing and kept values."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

from tensorstep.agent.findings import Findings
from tensorstep.agent.links import Links, placed_tensors
from tensorstep.agent.outbox import Outbox
from tensorstep.agent.spikes import Spikes
from tensorstep.agent.target import Target
from tensorstep.agent.values import PreviousValues, RecentValues
from tensorstep.agent.why.account import Accounts
from tensorstep.agent.why.trail import PHASES
from tensorstep.graph.model import Node, Port
from tensorstep.watch.origin import Op, Tracer
from tensorstep.watch.rules import covers
from tensorstep.watch.stats import BORN_HERE, BY_DESIGN, Stats
from tensorstep.watch.tensor_adapter import faults_of
from tensorstep.watch.watchpoint import Watchpoint
from tensorstep.wire.events import INITIAL_STEP, Finding, Hit, Place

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
        self._budget = self._hit_budget = launch.budget
        self.recent = RecentValues(target.adapter, launch.budget)
        self.tracer = Tracer(target.adapter, self._source_of)
        self.watchpoints: list[Watchpoint] = []
        self._watching: dict[int, list[Watchpoint]] = {}
        self.spikes = Spikes()
        self._previous = PreviousValues(target.adapter, self.recent)
        self.has_hits = False
        """After step 0."""
        self.order = 0
        """How many tensors of this step have been reported."""
        self.latest: dict[int, tuple[int, int]] = {}
        """The step and occurrence of each node's last run."""
        self._links = Links(target, outbox, self.latest)
        self.accounts = Accounts(target, outbox, self.latest, self._links)
        self.trail = self.accounts.trail
        self.findings = Findings(outbox, self.tracer, self.accounts, self._links, self._keep)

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
        self.findings.forget_inputs()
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
                self.findings.remember_inputs(node, step, inputs, outputs)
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

    def add_origin(self, finding: Finding, evidence: Iterable[tuple[Node, Any]]) -> None:
        self.findings.add_unseen(finding, self._program.nodes[finding.node or 0])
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

    def report_inputs_at_pause(self, node: Node, inputs: Sequence[Any]) -> None:
        """A light run has said nothing of this op, whose inputs can now be looked at."""
        if inputs and node.id in self.latest and not (self._keeps_recent or self.needs_stats(node)):
            step, occurrence = self.latest[node.id]
            self._links.report(node, step, occurrence, self._links.places(node, step, inputs))

    def input_places(self, node: Node, step: int, inputs: Sequence[Any]) -> list[tuple[Place, Any]]:
        """The inputs under the places of the runs that made them."""
        return placed_tensors(self._links.places(node, step, inputs), inputs)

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


def _compares_steps(watchpoints: Sequence[Watchpoint]) -> bool:
    return bool(watchpoints) and any(each.condition.compares_steps for each in watchpoints)
