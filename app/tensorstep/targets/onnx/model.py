"""A model file, opened: its graphs, their plans and their stored tensors."""

from __future__ import annotations

from pathlib import Path
from typing import Any, cast

from tensorstep.graph.model import Program
from tensorstep.targets.onnx.calls import call_problem
from tensorstep.targets.onnx.describe import unwrapped
from tensorstep.targets.onnx.plan import Plan, plan_model
from tensorstep.targets.onnx.protos import ModelProto
from tensorstep.targets.onnx.reader import expecting_text, read_model
from tensorstep.targets.onnx.scopes import place_unscoped_ops
from tensorstep.targets.onnx.stored import Storage


class Model:
    def __init__(self, path: Path, program: Program) -> None:
        """Fills `program`, which must be empty."""
        self.path, self.program = path, program
        self.storage = Storage(path)
        proto = read_model(path)
        with expecting_text(proto, path):
            self.plans = plan_model(proto, program)
            _join_names(self.plans, program)
        place_unscoped_ops(program)
        # Not the whole file, whose weights would then stay in memory twice.
        self.header = ModelProto(ir_version=proto.ir_version, metadata_props=proto.metadata_props)
        for name in ("producer_name", "producer_version", "doc_string"):
            if isinstance(text := getattr(proto, name), str):
                setattr(self.header, name, text)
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


def _join_names(plans: list[Plan], program: Program) -> None:
    """Raises TypeError if one is bytes. This is many times quicker than a walk through the file."""
    specs = [spec for node in program.nodes for spec in node.outputs]
    specs += [unwrapped(each)[1] for each in plans[0].input_types]
    "".join([spec.name for spec in specs])
    "".join([cast(str, size) for spec in specs for size in spec.shape or () if isinstance(size, bytes)])
    "".join([text for node in program.nodes for pair in node.attributes.items() for text in pair])
    "".join([node.name + node.op for node in program.nodes])
    "".join([graph.name + graph.declared for graph in program.graphs])
