"""Find the first parameter or gradient that is not the same on every rank, from their statistics."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from tensorstep.graph.model import Port
from tensorstep.session.describe import number_text
from tensorstep.session.session import Session
from tensorstep.wire.events import INITIAL_STEP, Finding

_EXACT = ("nan", "posinf", "neginf", "max", "min", "zeros", "negatives")
_SUMMED = ("mean", "abs_mean")
_SUM_TOLERANCE = 1e-6
"""Two machines may add the same numbers up in different orders."""
_WORDS = {
    "nan": "count of NaN",
    "posinf": "count of Inf",
    "neginf": "count of −Inf",
    "zeros": "count of zeros",
    "negatives": "count of negatives",
    "abs_mean": "mean magnitude",
}


class Divergence(NamedTuple):
    session: Session
    """The rank that differs from `other_rank`."""
    finding: Finding
    other_rank: int
    order: int


def first_divergence(sessions: Sequence[Session]) -> Divergence | None:
    """Gradients may differ by design, as when each rank updates a share, so they count only if parameters do."""
    if len(sessions) < 2:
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
            apart = _apart(expected, actual)
            differs = np.count_nonzero(apart, axis=0) > 0
            # First values may be seen before one rank's are broadcast to all.
            differs[0] &= actual["step"][0] != INITIAL_STEP or differs[1:2].any()
            if differs.any():
                at = int(differs.argmax())
                statistic = (*_EXACT, *_SUMMED)[int(apart[:, at].argmax())]
                row, step = actual[at], int(actual["step"][at])
                when = "before the first step" if step == INITIAL_STEP else f"step {step}"
                text = (
                    f"Replicas first differ in the {'parameter' if role == 'weight' else role} {name}, {when}: "
                    f"its {_WORDS.get(statistic, statistic)} is {number_text(float(row[statistic]), 9)} on rank "
                    f"{session.rank} and {number_text(float(expected[at][statistic]), 9)} on rank {base.rank}."
                )
                finding = Finding("divergence", step, text, named[name], 0, int(row["occurrence"]))
                yield Divergence(session, finding, base.rank, int(row["order"]))


def _final_rows(session: Session, node: int) -> np.ndarray:
    """The last of each whole step, since gradients are summed locally before the ranks share them."""
    completed = session.status.completed
    rows = session.recording.history(Port(node))[::-1]
    rows = rows[rows["step"] < completed]
    return rows[np.unique(rows["step"], return_index=True)[1]]


def _is_shard(session: Session, row: np.void) -> bool:
    return bool(row["size"] != np.prod(session.recording.spec(int(row["spec"]))[1]))


def _apart(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """By statistic and step. NaN, which stands for no finite value, equals NaN."""
    with np.errstate(all="ignore"):
        exact = [np.abs(left[name] - right[name]) > 0 for name in _EXACT]
        summed = [np.abs(left[name] - right[name]) > _SUM_TOLERANCE * left["abs_mean"] for name in _SUMMED]
    return np.array([*exact, *summed])
