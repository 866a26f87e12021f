"""Put together what an origin's finding says: its headline, its chain of reasons and its advice."""

from __future__ import annotations

import traceback
import weakref
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from tensorstep.agent.links import Links
from tensorstep.agent.outbox import Outbox
from tensorstep.agent.provenance import Guilty
from tensorstep.agent.target import Target
from tensorstep.agent.why.birth import Birth, Cause
from tensorstep.agent.why.evidence import Evidence, Operand, Run
from tensorstep.agent.why.growth import Growth, Losses
from tensorstep.agent.why.mechanisms import cause_of, unused_branch
from tensorstep.agent.why.trail import Entry, Trail
from tensorstep.agent.why.walk import follow, frame_of
from tensorstep.agent.why.wording import expression, number, op_name
from tensorstep.errors import TensorstepError, own_error_text
from tensorstep.graph.model import Node
from tensorstep.watch.taint import Outcome, TaintSource
from tensorstep.wire.events import INITIAL_STEP, Finding, FindingKind, GuiltySample, Place, Reason

_MOST_LINKS = 5
_BIRTHS_EXPLAINED_AT_ONCE = 3
"""Of each node. One that makes a harmless NaN in every step must not cost a search each time."""


class Account(NamedTuple):
    cause: Cause
    """Without its lead, which would keep the trail alive."""
    links: list[tuple[Reason, Any]]
    """Each with the value that it speaks of, or None."""
    dtype: str
    element: tuple[int, ...]
    sample: GuiltySample | None
    named: dict[str, Any]


class Accounts:
    """Explains a NaN or Inf when it is born, while the values before it are still there, and tells it if it does harm."""

    def __init__(
        self, target: Target, outbox: Outbox, latest: dict[int, tuple[int, int]], links: Links
    ) -> None:
        self._target, self._adapter, self._outbox, self._latest = target, target.adapter, outbox, latest
        self._links = links
        self.trail = Trail(target.adapter, target.launch.budget)
        self.losses = Losses(target.adapter)
        self._accounts: weakref.WeakKeyDictionary[TaintSource, Account] = weakref.WeakKeyDictionary()
        self._masks: weakref.WeakKeyDictionary[TaintSource, Node] = weakref.WeakKeyDictionary()
        self._births: Counter[int] = Counter()
        self.guilty: Guilty | None = None
        """Of the first origin since the run last went on."""

    def born(self, source: TaintSource, masks: Sequence[Node]) -> None:
        """`masks` made the deliberate Inf among the op's inputs."""
        if masks:
            self._masks[source] = masks[0]
        if not source.intentional and source.node.kind == "op":
            self._births[source.node.id] += 1
            if self._births[source.node.id] <= _BIRTHS_EXPLAINED_AT_ONCE:
                self._accounts[source] = self._account(
                    source, (), entries := self.trail.entries(), len(entries)
                )

    def told(self, finding: Finding, outcome: Outcome) -> tuple[Finding, list[tuple[Place, Any]]]:
        """The finding with its account, and the values that its links speak of."""
        source, path = outcome.taint.source, outcome.taint.nodes()
        entries = self.trail.entries()
        account = self._accounts.pop(source, None)
        if (
            account is None or account.element != source.index
        ):  # it may have turned out that another element did the harm
            position = _position(entries, source)
            account = self._account(source, path, entries if position else [], position)
        cause, links = account.cause, account.links
        if (
            finding.kind is FindingKind.ORIGIN
            and self.guilty is None
            and self._target.launch.breakpoints is not None
        ):
            self.guilty = Guilty(source.node, source.inputs, source.output, account.named)
        if (branch := self._unused_branch(source, path, entries)) is not None:
            cause = cause._replace(advice=branch.advice)
            links = [*links[: _MOST_LINKS - 1], (branch.reasons[0], None)]
        kind, node = source.explanation.partition(" ")[0], source.node
        when = f"step {max(source.step, 0)}" + f", pass {source.occurrence}" * bool(source.occurrence)
        subject = cause.subject or op_name(self._target, node)
        if account.dtype == "float16" and account.dtype not in subject:
            subject = f"{subject[:-1]}, float16)" if subject.endswith(")") else f"{subject} (float16)"
        headline = f"{kind} {'first seen ' * source.unsure}in {subject}, {when}"
        kept = [(reason.place, value) for reason, value in links if reason.place and value is not None]
        # A NaN in the data may be born long before its batch is made.
        sample = self._target.provenance.sample(source) if node.phase == "data" else account.sample
        why = [each for each, _ in links]
        finding = replace(
            finding,
            headline=headline,
            why=why,
            advice=self._target.provenance.in_own_words(cause.advice),
            sample=sample,
        )
        return self._with_stack(finding, node), kept

    def told_unseen(self, finding: Finding, node: Node) -> Finding:
        """For an origin that no op was seen to make. Only an optimizer's settings can be looked into."""
        if node.phase == "optimizer":
            source = TaintSource(node, 0, finding.step, 0, 0, 0)
            cause, links, *_ = self._account(source, (), [], 0)
            if cause.text:
                subject = node.op + " (float16)" * any("float16" in each.text for each, _ in links)
                headline = f"{finding.explanation.partition(' ')[0]} in {subject}, step {finding.step}"
                finding = replace(
                    finding, headline=headline, why=[each for each, _ in links], advice=cause.advice
                )
        return self._with_stack(finding, node)

    def _unused_branch(self, source: TaintSource, path: Sequence[Node], entries: list[Entry]) -> Cause | None:
        backward = next((node for node in path if node.phase == "backward"), None)
        if backward is None or backward.forward is None or not (source.dropped or source.node is backward):
            return None
        run = self._evidence(entries).latest(backward.forward)
        return unused_branch(run) if run and run.entry.faulty else None

    def _with_stack(self, finding: Finding, node: Node) -> Finding:
        site = self._target.provenance.call_site(node)
        return replace(finding, full_stack=[*site.stack], library_frame=site.library)

    def _account(
        self, source: TaintSource, path: Sequence[Node], entries: list[Entry], position: int
    ) -> Account:
        node, evidence = source.node, self._evidence(entries)
        place = Place(source.step, node.id, source.slot, source.occurrence)
        declared = node.outputs[source.slot].dtype if source.slot < len(node.outputs) else None
        dtype = (declared or "") if source.output is None else self._adapter.spec(source.output)[0]
        numbers = source.inputs[len(node.inputs) :]
        is_kept = position < len(entries)
        read = (
            entries[position].read
            if is_kept
            else self._links.earlier_passes(node, source.step, source.inputs)
        )
        entry = Entry(node, node.inputs, source.step, source.occurrence, [None], numbers, True, read)
        run = Run(evidence, position, entry, source.inputs)
        cause, further, sample = None, list[tuple[Reason, Any]](), None
        operands = [*run.operands]
        try:
            output = evidence.array(source.output)
            birth = Birth(
                run,
                source.index,
                output,
                dtype,
                self._masks.get(source),
                path,
                lambda: self._growth(source.step),
            )
            with np.errstate(all="ignore"):
                cause = cause_of(birth)
                if cause and cause.lead:
                    further, advice = follow(cause.lead, operands)
                    cause = cause._replace(advice=advice or cause.advice)
            # In a blow-up, the bad row is only the first that the weights overwhelm.
            if node.phase != "data" and not self.losses.growth(source.step):
                sample = self._target.provenance.sample(source)
        except Exception as error:  # the origin itself is still right, and must be reported
            text = f"The reason for a NaN or Inf could not be worked out: {own_error_text(error)}."
            details = "".join(traceback.format_exception(error))
            self._outbox.findings.append(Finding(FindingKind.NOTICE, source.step, text, details=details))
        cause = cause or Cause(source.reason)
        head = Reason(cause.text, frame_of(node), place, [*source.index])
        if cause.lead and cause.lead.operand.place and not cause.reasons:
            head = replace(head, place=cause.lead.operand.place, index=[*(cause.lead.at or ())])
        value = cause.lead.operand.value if cause.lead and node.forward is not None else None
        links = [(head, value), *((each, None) for each in cause.reasons), *further]
        links = links if len(links) <= _MOST_LINKS else [*links[:3], *links[3 - _MOST_LINKS :]]
        copies = [(reason, None if each is None else self._adapter.snapshot(each)) for reason, each in links]
        return Account(cause._replace(lead=None), copies, dtype, source.index, sample, self._named(operands))

    def _named(self, operands: list[Operand]) -> dict[str, Any]:
        wanted = self._target.launch.breakpoints is not None  # only then is there a console
        known = {
            expression(each): each.value for each in reversed(operands) if wanted and each.value is not None
        }
        return {name: self._adapter.snapshot(value) for name, value in known.items() if name.isidentifier()}

    def _evidence(self, entries: list[Entry]) -> Evidence:
        return Evidence(self._target, entries, self.trail.changed, self._stored)

    def _stored(self, node: Node) -> tuple[Place, Any]:
        place = Place(self._latest.get(node.id, (INITIAL_STEP, 0))[0], node.id)
        try:
            return place, self._target.value(place)
        except TensorstepError:  # a dump need not hold its weights
            return place, None

    def _growth(self, step: int) -> Growth | None:
        if not (text := self.losses.growth(step)):
            return None
        sizes = [
            (max(stats.max, -stats.min), node.id)
            for node in self._target.program.nodes
            if node.trainable and (value := self._stored(node)[1]) is not None
            if (stats := self._adapter.stats(value)).max == stats.max
        ]
        if not sizes:
            return Growth(text)
        size, node = max(sizes)[0], self._target.program.nodes[max(sizes)[1]]
        return Growth(text, node, f"the weights are largest in {node.name}, at {number(size)}")


def _position(entries: list[Entry], source: TaintSource) -> int:
    """Of the birth in the trail. Nothing comes before it if its step is over."""
    key = (source.node.id, source.step, source.occurrence)
    for position, entry in enumerate(entries):
        if (entry.node.id, entry.step, entry.occurrence) == key:
            return position
    return (
        len(entries) if entries and entries[-1].step == source.step and source.node.phase == "backward" else 0
    )
