"""Find the first parameter or gradient that is not the same on every rank, from their statistics."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from tensorstep.graph.model import Port
from tensorstep.queries.stats_difference import STATISTICS, apart, difference_text
from tensorstep.session.session import Session
from tensorstep.wire.diagnoses import REPLICA_DRIFT
from tensorstep.wire.events import INITIAL_STEP, Finding, FindingKind


class Divergence(NamedTuple):
    session: Session
    """The rank that differs from `other_rank`."""
    finding: Finding
    other_rank: int
    order: int


def first_divergence(sessions: Sequence[Session]) -> Divergence | None:
    """Gradients may differ by design, as when each rank updates a share, so they count only if parameters do."""
    sessions = [each for each in sessions if not each.launch.independent]
    if len(sessions) < 2 or sessions[0].info.sharded or REPLICA_DRIFT in sessions[0].launch.ignore:
        return None
    parameters = list(_differences(sessions, "weight"))
    if not parameters:
        return None
    first = min([*parameters, *_differences(sessions, "gradient")], key=_time)
    # The odd one out is the first rank itself if two others agree with each other.
    if len(sessions) > 2 and first.session is sessions[1] and not _differ(sessions[1:3], first):
        role = first.session.program.nodes[first.finding.node or 0].role
        return min(_differences([sessions[1], sessions[0]], role), key=_time)
    return first


def _time(divergence: Divergence) -> tuple[int, int]:
    return divergence.finding.step, divergence.order


def _differ(pair: Sequence[Session], at: Divergence) -> bool:
    role = at.session.program.nodes[at.finding.node or 0].role
    return any(each.finding.step <= at.finding.step for each in _differences(pair, role))


def _differences(sessions: Sequence[Session], role: str) -> Iterator[Divergence]:
    """For each tensor and rank, the first step at which it is not as on the first rank."""
    base, *others = sessions
    nodes = [
        {node.name: node.id for node in reversed(each.program.nodes) if node.role == role}
        for each in sessions
    ]
    for name, node in nodes[0].items():
        ours = _final_rows(base, node)
        for session, named in zip(others, nodes[1:]):
            if name not in named:
                continue
            theirs = _final_rows(session, named[name])
            _, left, right = np.intersect1d(ours["step"], theirs["step"], return_indices=True)
            if not len(left) or _is_shard(base, ours[0]) or ours["size"][0] != theirs["size"][0]:
                continue
            expected, actual = ours[left], theirs[right]
            gaps = apart(expected, actual)
            differs = np.count_nonzero(gaps, axis=0) > 0
            # First values may be seen before one rank's are broadcast to all.
            differs[0] &= actual["step"][0] != INITIAL_STEP or differs[1:2].any()
            if differs.any():
                at = int(differs.argmax())
                statistic = STATISTICS[int(gaps[:, at].argmax())]
                row, step = actual[at], int(actual["step"][at])
                when = "before the first step" if step == INITIAL_STEP else f"step {step}"
                text = (
                    f"Replicas first differ in the {'parameter' if role == 'weight' else role} {name}, {when}: "
                    f"{difference_text(statistic, row, f'on rank {session.rank}', expected[at], f'on rank {base.rank}')}."
                )
                finding = Finding(FindingKind.DIVERGENCE, step, text, named[name], 0, int(row["occurrence"]))
                yield Divergence(session, finding, base.rank, int(row["order"]))


def _final_rows(session: Session, node: int) -> np.ndarray:
    """The last of each whole step, since gradients are summed locally before the ranks share them."""
    status = session.status
    completed = (
        status.step + (status.begun == status.completed) if session.info.stored_steps else status.completed
    )
    rows = session.recording.history(Port(node))[::-1]
    rows = rows[rows["step"] < completed]
    return rows[np.unique(rows["step"], return_index=True)[1]]


def _is_shard(session: Session, row: np.void) -> bool:
    return bool(row["size"] != np.prod(session.recording.spec(int(row["spec"]))[1]))
