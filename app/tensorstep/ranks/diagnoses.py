"""The silent faults of a job: those that its ranks report, and those that show only between ranks."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from tensorstep.graph.model import Frame
from tensorstep.ranks.divergence import first_divergence
from tensorstep.session import report
from tensorstep.session.session import Session
from tensorstep.wire.diagnoses import DUPLICATED_DATA, REPLICA_DRIFT
from tensorstep.wire.events import Finding, FindingKind


def diagnoses(sessions: Sequence[Session]) -> list[tuple[Session, Finding]]:
    """One of each kind, though every rank may report it."""
    found = [
        (session, each) for session in sessions for each in session.recording.findings(FindingKind.DIAGNOSIS)
    ]
    kinds: dict[str, tuple[Session, Finding]] = {}
    for session, finding in (*found, *_between_ranks(sessions)):
        if finding.diagnosis not in session.launch.ignore:
            kinds.setdefault(finding.diagnosis, (session, finding))
    return list(kinds.values())


def own_diagnoses(session: Session, ranks: Iterable[Session]) -> list[Finding]:
    """As one rank's window shows them. The ranks are compared only once all of them stand still."""
    ranks = [each for each in ranks if each.status.begun]
    is_settled = session in ranks and not any(each.status.busy for each in ranks)
    found = diagnoses([session, *(each for each in ranks if is_settled and each is not session)])
    return [each if owner is session else replace(each, node=None) for owner, each in found]


def diagnosis_json(session: Session, finding: Finding) -> report.Json:
    return {
        **report.located_json(session, finding),
        "kind": finding.diagnosis,
        "explanation": finding.explanation,
        "advice": finding.advice,
        "related": report.reasons_json(finding),
    }


def _between_ranks(sessions: Sequence[Session]) -> Iterator[tuple[Session, Finding]]:
    if divergence := first_divergence(sessions):
        advice = "Call the model through its DistributedDataParallel wrapper, and change weights on all ranks alike."
        text = divergence.finding.explanation.rstrip(".")
        yield (
            divergence.session,
            replace(
                divergence.finding,
                kind=FindingKind.DIAGNOSIS,
                explanation=text,
                advice=advice,
                diagnosis=REPLICA_DRIFT,
            ),
        )
    batches = [each.info.first_batches for each in sessions]
    if batches[1:] and batches[0][1:] and all(batches[0]) and all(each == batches[0] for each in batches):
        text = f"All {len(sessions)} ranks train on the same data: their first {len(batches[0])} batches are equal"
        advice = "Give the DataLoader a DistributedSampler, or seed each rank's data differently."
        stack = [Frame(*line)] if (line := sessions[0].info.first_batch_line) else []
        yield (
            sessions[0],
            Finding(FindingKind.DIAGNOSIS, 0, text, stack=stack, advice=advice, diagnosis=DUPLICATED_DATA),
        )
