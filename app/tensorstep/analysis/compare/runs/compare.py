"""Compare two runs, step by step: recordings, or any targets that have been run."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import get_args

import numpy as np

from tensorstep.analysis.compare.result import Compared, phase_of
from tensorstep.analysis.compare.runs.blame import assign_blame, cause_sentences, onset_text
from tensorstep.analysis.compare.runs.node_pairing import title
from tensorstep.analysis.compare.runs.notes import (
    basis_note,
    doubt_note,
    extent_notes,
    name_of,
    too_few_pairs,
    undumped_input,
)
from tensorstep.analysis.compare.runs.op_traits import is_result
from tensorstep.analysis.compare.runs.paired_step import Step, StepTensors
from tensorstep.analysis.compare.runs.row_matching import Matcher, pick
from tensorstep.analysis.compare.runs.search import Judged, Search
from tensorstep.analysis.jobs import Progress, quiet
from tensorstep.errors import TargetFailed, TensorstepError
from tensorstep.graph.model import Phase, Port
from tensorstep.queries.text import count_text
from tensorstep.session import report
from tensorstep.session.session import Session
from tensorstep.session.state import Command
from tensorstep.watch.mismatch import Mismatch, unlike
from tensorstep.wire.comparison import Comparison, Difference, Pair
from tensorstep.wire.events import INITIAL_STEP, Finding, FindingKind
from tensorstep.wire.launch import MAX_STEPS

_MOST_SUSPECTS = 20
_RESULTS_FOLLOWED = 4
_SECONDS_PER_REPORT = 0.2


def run_to_end(session: Session, steps: int | None = None, progress: Progress = quiet) -> None:
    """Or up to `steps`. A recording is left as it is."""
    session.wait()
    if session.info.cannot_run:
        raise TensorstepError(session.info.cannot_run)
    if not session.can(Command.RUN):
        return
    wanted = steps or session.info.steps or session.info.default_steps
    if wanted is None or wanted > session.status.completed:
        session.run(wanted and wanted - session.status.completed, keep_going=True)
    while (status := session.wait(_SECONDS_PER_REPORT)).busy:
        progress(status.completed / (wanted or math.inf), f"Running {name_of(session)}, step {status.step:,}")
    session.keep_recent_values()


def compare_runs(
    ranks: Sequence[tuple[Session, Session]],
    rtol: float | None = None,
    atol: float | None = None,
    steps: int | None = None,
    progress: Progress = quiet,
) -> Compared:
    """A and B for each rank. The answer is about the rank that parts first, and reads from its sessions."""
    first: _Runs | None = None
    for a, b in ranks:
        runs = _Runs(a, b, rtol, atol, steps or MAX_STEPS, len(ranks) > 1)
        runs.search.run(progress)
        if first is None or runs.time() < first.time():
            first = runs
    assert first is not None
    return first.compared()


class _Runs:
    def __init__(
        self, a: Session, b: Session, rtol: float | None, atol: float | None, steps: int, has_ranks: bool
    ) -> None:
        self._a, self._b, self._steps = a, b, steps
        self._rank = f" on rank {b.rank}" if has_ranks else ""
        self._are_full = a.launch.full_stats and b.launch.full_stats
        # What a script does after its last step belongs to the next.
        end = min(a.status.step + 1, b.status.step + 1, steps)
        self._matcher = Matcher(a.recording, b.recording, rtol, atol, end)
        self.search = Search(self._matcher, self._are_full, b.rank)

    def time(self) -> tuple[float, ...]:
        """What a rank receives from the others comes after what any of them makes."""
        if (origin := self._unseen_origin()) is not None:
            return (origin[0].b.step, self._b.program.nodes[origin[0].b.node].collective)
        if (divergence := self.search.divergence) is None:
            return (math.inf, not report.errors(self._b), self.search.onset is None)
        run, at = divergence.spot.judged.step.b, divergence.spot.at
        received = any(self._b.program.nodes[port.node].collective for port in run.sources(at).absent)
        step = run.places[at].step
        return (step, received, get_args(Phase).index(phase_of(run.nodes[at], step)))

    def compared(self) -> Compared:
        a, b, divergence, origin = self._a, self._b, self.search.divergence, self._unseen_origin()
        judged = divergence.spot.judged if divergence else self.search.last
        step, pairing = judged.step, self._matcher.pairing
        found = Comparison(
            unpaired_a=_unpaired(step.a, pairing.in_b),
            unpaired_b=_unpaired(step.b, pairing.in_a),
            differences=[*pairing.differences(), *self._weights()],
            twins=sorted(pairing.in_b.items()),
        )
        # Unless one of them is the cause, figures about uninitialised memory would only mislead.
        is_blank = divergence is not None and divergence.spot.at in judged.doubts
        hidden = {at for at, doubt in judged.doubts.items() if doubt.is_blank and not is_blank}
        pairs = self._pairs(judged, hidden)
        positions = {at: index for index, at in enumerate(pairs)}
        found.pairs = list(pairs.values())
        suspects = [at for at in pairs if at in judged.own and pairs[at].total.beyond]
        sentences, doubt = [], too_few_pairs(a, b, pairing.in_a) if pairs and not origin else ""
        if doubt:
            sentences, suspects = [doubt], []
        elif origin is not None:
            found.cause, found.pairs, sentences = len(pairs), [*found.pairs, origin[0]], [origin[1]]
        elif divergence is not None:
            blamed, found.cause = (
                assign_blame(step, divergence.spot.at, self._are_full),
                positions[divergence.spot.at],
            )
            found.pairs[found.cause] = found.pairs[found.cause]._replace(blamed=blamed.node.id)
            sentences = cause_sentences(
                divergence,
                self.search.onset,
                blamed,
                found.differences,
                self._rank,
                self._are_full,
                undumped_input(a, b, divergence),
            )
            sentences += [] if divergence.grown else self._outcome(step, divergence.spot.at)
        elif not pairs:
            raise self._nothing_in_common()
        first = [] if found.cause is None else [found.cause]
        # By name, since a weight that two graphs share is a node of each.
        by_op = {
            b.program.nodes[found.pairs[each].b.node].name: each
            for each in reversed([*first, *map(positions.__getitem__, suspects)])
        }
        found.ranking = sorted(by_op.values(), key=lambda each: (each != found.cause, each))[:_MOST_SUSPECTS]
        error = self._failure(found)
        found.verdict = " ".join(sentences or self._agreement(step))
        found.verdict += f" In B, {found.failure[1]}" if found.failure else ""
        by_statistics = {pair.b for pair in found.pairs} - {step.b.places[at] for at in step.by_values}
        notes = [
            basis_note(found.pairs, by_statistics),
            doubt_note(judged, divergence),
            *extent_notes(a, b, self._steps),
        ]
        found.notes = [
            note for note in notes if note and not (found.failure and note.endswith(found.failure[1]))
        ]
        return Compared(
            a.program,
            b.program,
            found,
            self._values,
            b.rank,
            by_statistics,
            error,
            step.number,
            complete=not doubt,
        )

    def _pairs(self, judged: Judged, hidden: set[int]) -> dict[int, Pair]:
        step, pairs = judged.step, {}
        onward = dict.fromkeys(range(len(step.b.nodes)), 0.0)
        for at, twin in sorted(step.b.twins.items(), reverse=True):
            if at in hidden:
                continue
            node, place, total = step.b.nodes[at], step.b.places[at], step.total(at)
            is_end = node.kind == "output" or (node.kind == "weight" and place.step != INITIAL_STEP)
            reach = total.size if is_end else min(total.size, onward[at])
            for source in step.b.sources(at).paired if reach else ():
                onward[source] = max(onward[source], reach)
            own: Mismatch | None = total if at in judged.own or at not in step.errors else None
            name, how = step.b.program.tensor_name(place.port), self._matcher.pairing.how[node.id]
            pairs[at] = Pair(
                step.a.places[twin], place, name, how, total, own if self._are_full else None, node.id,
                is_result(node), reach,
            )  # fmt: skip
        return dict(reversed(pairs.items()))

    def _weights(self) -> list[Difference]:
        step, doubts = self.search.first.step, self.search.first.doubts
        found = [
            Difference(
                "weight",
                step.twin_node(at).id,
                step.b.nodes[at].id,
                f"the {'constant' if step.b.nodes[at].kind == 'constant' else 'initial value of'} "
                f"{step.b.nodes[at].name} differs: {step.measure(at).text}",
            )
            for at in step.errors
            if step.b.places[at].step == INITIAL_STEP and at not in doubts
        ]
        return [*{each.text: each for each in reversed(found)}.values()][::-1]

    def _outcome(self, step: Step, at: int) -> list[str]:
        """When the loss, or else a model's output, is first out of tolerance."""
        matcher, nodes = self._matcher, self._b.program.nodes
        results = [node for node in nodes if is_result(node) and node.id in matcher.pairing.in_a]
        results.sort(key=lambda node: "loss" not in node.label)
        for node in results[:_RESULTS_FOLLOWED] if step.b.nodes[at] not in results else ():
            ours, theirs = (
                matcher.a.history(Port(matcher.pairing.in_a[node.id])),
                matcher.b.history(Port(node.id)),
            )
            left, right = matcher.match(ours, theirs)
            steps = theirs["step"][right][matcher.row_errors(pick(ours, left), pick(theirs, right)).beyond]
            if len(steps := steps[steps < matcher.end]):
                return [f"The difference reaches {node.name} in step {int(steps.min()):,}."]
        return []

    def _agreement(self, step: Step) -> list[str]:
        what = "The runs" if self._are_full else "The tensors that both runs recorded"
        extent = f"up to step {step.number:,}" if step.number else "in step 0"
        extent += " on every rank" if self._rank else ""
        if self.search.onset is None:
            return [f"{what} are the same {extent}."]
        if any(step.is_beyond(at) and at not in self.search.last.doubts for at in step.errors):
            what = "The runs' outputs"
        return [f"{what} agree within tolerance {extent}.", onset_text(self.search.onset)]

    def _unseen_origin(self) -> tuple[Pair, str] | None:
        """Even a light recording tells where a NaN was born, and that the other run had none there."""
        divergence, pairing = self.search.divergence, self._matcher.pairing
        ours, theirs = (each.recording.findings(FindingKind.ORIGIN)[:1] for each in (self._a, self._b))
        for side, origins, others, twins in (
            ("B", theirs, ours, pairing.in_a),
            ("A", ours, theirs, pairing.in_b),
        ):
            if (
                self._are_full
                or not origins
                or (place := origins[0].place) is None
                or place.node not in twins
            ):
                continue
            is_known = divergence is not None and divergence.spot.judged.step.number < place.step
            if is_known or place.step >= self._matcher.end or (others and others[0].step <= place.step):
                continue
            twin = place._replace(node=twins[place.node])
            a, b = (twin, place) if side == "B" else (place, twin)
            node, text = self._b.program.nodes[b.node], f"it makes NaN or Inf only in {side}"
            pair = Pair(
                a, b, self._b.program.tensor_name(b.port), pairing.how[b.node], unlike(text), reach=math.inf
            )
            return pair, (
                f"The runs have parted{self._rank} by step {b.step:,}, where {title(node)} makes NaN or Inf "
                f"only in {side}. {origins[0].explanation}"
            )
        return None

    def _failure(self, found: Comparison) -> report.Json | None:
        """A recording that ends in a failure is sound input, so that counts only if B failed and A did not."""
        ours, theirs = (
            [each for each in report.errors(side) if each.step < self._steps] for side in (self._a, self._b)
        )
        if theirs and not (ours and ours[0].step <= theirs[0].step):
            if theirs[0].node is not None:
                found.failure = theirs[0].node, theirs[0].explanation
            return report.error_json(self._b, theirs[0])
        failed: list[tuple[Session, Finding]] = [(self._b, each) for each in theirs] + [
            (self._a, each) for each in ours
        ]
        return next((report.error_json(*each) for each in failed if each[0].process is not None), None)

    def _nothing_in_common(self) -> TensorstepError:
        for session in (self._a, self._b):
            if session.process is not None and (errors := report.errors(session)):
                return TargetFailed(f"{name_of(session)} failed: {errors[0].explanation}")
            if not session.status.begun:
                return TensorstepError(f"{name_of(session)} has no step, so there is nothing to compare.")
        a, b = name_of(self._a), name_of(self._b)
        if not self._are_full:
            light = b if self._a.launch.full_stats else a
            return TensorstepError(
                f"{light} is a light recording, which has statistics of no tensor that the other has: "
                "record it with --stats full."
            )
        if not self._matcher.pairing.in_a:
            return TensorstepError(f"{a} and {b} have no op in common, so there is nothing to compare.")
        lengths = " and ".join(count_text(each.status.begun, "step") for each in (self._a, self._b))
        return TensorstepError(f"{a} and {b} have {lengths}, but no step with a tensor in common.")

    def _values(self, pair: Pair) -> tuple[np.ndarray, np.ndarray]:
        ours, theirs = self._a.recording.value(pair.a), self._b.recording.value(pair.b)
        if ours is None or theirs is None:
            who = "Neither run kept" if ours is theirs else f"Only {'A' if theirs is None else 'B'} kept"
            raise TensorstepError(f"{who} these values: record fewer steps, or with a larger value budget.")
        return ours, theirs


def _unpaired(run: StepTensors, paired: dict[int, int]) -> list[str]:
    """In this step, and of the nodes that the other run never has."""
    ports = [place.port for at, place in enumerate(run.places) if at not in run.twins]
    ports += [
        Port(node.id, slot)
        for node in run.program.nodes
        if node.id not in paired
        for slot in range(len(node.outputs))
    ]
    return [*map(run.program.tensor_name, dict.fromkeys(ports))]
