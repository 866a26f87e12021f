"""A layer runs, and its result is dropped."""

from __future__ import annotations

import os
from typing import Any

from tensorstep.targets.pytorch.diagnoses.facts import (
    Facts,
    Kind,
    and_more,
)
from tensorstep.targets.pytorch.diagnoses.record import (
    Loss,
    Op,
    ancestors,
)
from tensorstep.targets.pytorch.optimizers import parameters_of
from tensorstep.targets.script.frames import is_users

_REPEATS = 3


class DeadBranch(Kind):
    name = "dead-branch"

    def __init__(self, facts: Facts) -> None:
        super().__init__(facts)
        self._dropped: dict[int, Op] | None = None
        """By parameter, the last op of its branch, if that was dropped in every pass so far."""
        self._updates = 0

    def look_closely(self) -> None:
        self._dropped, self._updates = None, 0

    def loss_recorded(self, loss: Loss) -> None:
        is_used = ancestors(
            each
            for op in loss.record.ops
            for each in (op.outputs if op.outputs else op.inputs)
            if not op.outputs or each.is_handed_out or each.tensor() is not None or each in loss.reached_by
        )
        used = {each.parameter for each in is_used}
        dropped = {
            each.parameter: op
            for op in loss.record.ops
            if op.outputs
            and op.outputs[0].learns
            and op.outputs[0] not in is_used
            and all(each.name == "detach" for each in op.outputs[0].readers)  # as when autograd saves it
            and _is_users(op)
            for each in ancestors(op.outputs, lambda value: value.learns and value not in is_used)
            if each.parameter and each.parameter not in used
        }
        self._dropped = {
            key: op for key, op in dropped.items() if self._dropped is None or key in self._dropped
        }

    def before_update(self, optimizer: Any) -> None:
        dropped, norms = self._dropped or {}, self.facts.gradient_norms()
        idle = [each for each in parameters_of(optimizer) if id(each) in dropped and id(each) not in norms]
        self._updates += bool(idle)
        if self._updates >= _REPEATS:
            op = dropped[id(idle[0])]
            self.report(
                f"A result is computed and then dropped: {and_more(self.facts.name_of(idle[0]), len(idle))} "
                f"ran in {_REPEATS} steps, and got no gradient",
                "Use this result. Look for a wrong variable name in the lines after it.",
                op.frame, op,
            )  # fmt: skip


def _is_users(op: Op) -> bool:
    """What a library drops inside its own code is not the user's slip."""
    callers = (file for file, _, _ in op.path if f"{os.sep}torch{os.sep}" not in file)
    return is_users(next(callers, "<unknown>"))
