"""A model file, opened: its graphs, their plans and their stored tensors."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from tensorstep.graph.model import Program
from tensorstep.targets.onnx.calls import call_problem
from tensorstep.targets.onnx.plan import Plan, plan_model
from tensorstep.targets.onnx.reader import read_model
from tensorstep.targets.onnx.scopes import adopt_strays
from tensorstep.targets.onnx.stored import Storage


class Model:
    def __init__(self, path: Path, program: Program) -> None:
        """Fills `program`, which must be empty."""
        self.path, self.program = path, program
        self.storage = Storage(path)
        self.plans = plan_model(read_model(path), program)
        adopt_strays(program)
        self.main = self.plans[0]
        self.functions = [plan.function for plan in self.plans if plan.function is not None]

    def stored(self, plan: Plan, name: str) -> Any:
        """A weight or a constant, which is read when it is first asked for."""
        if name not in plan.fixed:
            plan.fixed[name] = self.storage.array(plan.stored[name], name)
            del plan.stored[name]
        return plan.fixed[name]

    def all_stored(self, plan: Plan) -> dict[str, Any]:
        for name in list(plan.stored):
            self.stored(plan, name)
        return plan.fixed

    def obstacle(self) -> str:
        """Why it can only be looked at, or ""."""
        return call_problem(self.plans) or self.storage.problem(
            tensor for plan in self.plans for tensor in plan.stored.values()
        )
