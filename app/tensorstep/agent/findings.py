"""Turn what the tracer has seen into findings, and keep the tensors that show them."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Sequence
from typing import Any

from tensorstep.agent.links import Links, placed_tensors
from tensorstep.agent.outbox import Outbox
from tensorstep.agent.why.account import Accounts
from tensorstep.graph.model import Node
from tensorstep.watch.origin import Outcome, Tracer
from tensorstep.watch.taint import TaintSource
from tensorstep.wire.events import Finding, FindingKind, Place


class Findings:
    """Reports each cause of NaN or Inf once, with its evidence. It runs on the thread that reported the tensor."""

    def __init__(
        self,
        outbox: Outbox,
        tracer: Tracer,
        accounts: Accounts,
        links: Links,
        keep: Callable[[Place, Any], None],
    ) -> None:
        self._outbox, self._tracer, self._accounts = outbox, tracer, accounts
        self._links, self._keep = links, keep
        self.origins = 0
        self._senders: set[int] = set()
        self._causes: set[object] = set()
        self._read_by = weakref.WeakKeyDictionary[TaintSource, list[Place | None]]()

    def settle(self, excuse: str = "") -> Finding | None:
        """Report the harm done since the last call, or with an excuse, list it as absorbed."""
        tracer, first = self._tracer, None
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
                finding, spoken_of = self._accounts.told(_finding(FindingKind.ORIGIN, outcome), outcome)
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
                    self._accounts.told(_finding(FindingKind.SENT, outcome), outcome)[0]
                )
                if source.node.id not in self._senders:
                    self._senders.add(source.node.id)
                    self._keep_inputs_of(source)
        tracer.sent.clear()
        if excuse:
            tracer.forget(tracer.harms)
        tracer.harms, tracer.absorbed = [], []
        return first

    def add_unseen(self, finding: Finding, node: Node) -> None:
        """An origin that no op was seen to make."""
        self.origins += 1
        self._outbox.findings.append(self._accounts.told_unseen(finding, node))

    def keep_evidence(self, node: Node, step: int, occurrence: int, inputs: Sequence[Any]) -> None:
        """The inputs of an op that has failed."""
        self._keep_inputs(node, step, occurrence, self._links.places(node, step, inputs), inputs)

    def forget_inputs(self) -> None:
        self._read_by.clear()

    def remember_inputs(self, node: Node, step: int, inputs: Sequence[Any], outputs: Sequence[Any]) -> None:
        """Of an op that made NaN or Inf. By the time that this does harm, their producers may have run again."""
        for source in (taint.source for value in outputs for taint in self._tracer.taints(value)):
            if source.node is node and source not in self._read_by:
                self._read_by[source] = self._links.places(node, step, inputs)
                read = (taint.source for value in inputs for taint in self._tracer.taints(value))
                self._accounts.born(source, [each.node for each in read if each.intentional])

    def _keep_inputs_of(self, source: TaintSource) -> None:
        places = self._read_by.get(source, [])
        self._keep_inputs(source.node, source.step, source.occurrence, places, source.inputs)

    def _keep_inputs(
        self, node: Node, step: int, occurrence: int, places: Sequence[Place | None], inputs: Sequence[Any]
    ) -> None:
        self._links.report(node, step, occurrence, places)
        for place, value in placed_tensors(places, inputs):
            self._keep(place, value)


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
