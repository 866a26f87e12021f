"""Whether a model's functions call each other in a way that a run, and the runtime's inlining, can follow."""

from __future__ import annotations

from tensorstep.errors import TensorstepError
from tensorstep.graph.model import MAX_NODES
from tensorstep.targets.onnx.plan import Plan

MAX_CALL_DEPTH = 100


def call_problem(plans: list[Plan]) -> str:
    """A sentence, or "". The main graph's plan comes first."""
    measured: dict[Plan, tuple[int, int]] = {}

    def measure(plan: Plan, callers: tuple[Plan, ...]) -> tuple[int, int]:
        """Its ops with every call written out, and how deep those calls go."""
        if plan.function is not None and plan in callers:
            raise TensorstepError(
                f"The function {plan.function.name} calls itself, which ONNX does not allow."
            )
        if len(callers) + measured.get(plan, (0, 0))[1] > MAX_CALL_DEPTH:
            raise TensorstepError(f"Calls are nested more than {MAX_CALL_DEPTH} deep, which is the limit.")
        if plan not in measured:
            callees = (each for op in plan.instructions if op.callees for each in op.callees.values())
            inner = [measure(each, (*callers, plan)) for each in callees]
            measured[plan] = (
                len(plan.instructions) + sum(ops for ops, _ in inner),
                max((depth + 1 for _, depth in inner), default=0),
            )
        return measured[plan]

    try:
        if measure(plans[0], ())[0] > MAX_NODES:
            return (
                f"With its calls written out, the model has more than {MAX_NODES:,} ops, which is the limit."
            )
    except TensorstepError as error:
        return str(error)
    return ""
