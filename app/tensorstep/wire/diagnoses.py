"""The kinds of silent fault. Their names are public: `--ignore` and the JSON use them."""

from __future__ import annotations

from collections.abc import Iterable

from tensorstep.errors import TensorstepError

REPLICA_DRIFT, DUPLICATED_DATA = "replica-drift", "duplicated-data"
KINDS = (
    "stale-gradients", "discarded-gradients", "untrained-parameters", "graph-cut", "misplaced-clipping",
    "zero-learning-rate", "update-rounded-away", "loss-broadcast", "double-activation", "samples-mixed", "future-leak",
    "dead-branch", "wrong-mode", "repeated-randomness", "checkpoint-not-loaded", "dataset-mutated", "kept-graph",
    DUPLICATED_DATA, REPLICA_DRIFT,
)  # fmt: skip


def checked_kinds(names: Iterable[str]) -> list[str]:
    """`all` stands for every kind."""
    names = [each.strip().lower().replace("_", "-") for each in names]
    for name in names:
        if name not in (*KINDS, "all"):
            raise TensorstepError(f"There is no diagnosis '{name}'. The kinds are: all, {', '.join(KINDS)}.")
    return list(KINDS) if "all" in names else names
