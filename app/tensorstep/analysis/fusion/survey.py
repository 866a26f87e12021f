"""A model as the planner sees it: with the shapes of a real run, and what follows from weights alone as constants."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from tensorstep.analysis.fusion.op_kinds import CATEGORY_OF
from tensorstep.graph.model import Program, TensorSpec
from tensorstep.graph.subgraph import Dependencies, Subgraph


class Survey:
    def __init__(self, declared: Program, answer: dict[str, Any]) -> None:
        """`answer` is the target's job `survey`."""
        self.program = program = Program()
        program.graphs, program.nodes = declared.graphs, declared.nodes[:]
        for node, specs in answer["specs"]:
            real = tuple(
                TensorSpec(name, dtype, None if shape is None else tuple(shape))
                for name, dtype, shape in specs
            )
            program.nodes[node] = replace(program.nodes[node], outputs=real)
        for node in answer["folded"]:
            program.nodes[node] = replace(program.nodes[node], kind="constant", inputs=(), calls=())
        self.graph = Dependencies(program)
        self.shape_ops = {op for op in self.graph.ops if program.nodes[op].computes_shape}
        self._ran = {node for node, _ in answer["specs"]}
        self.rewritten = [self.graph.subgraph(ops).completed() for ops in answer["rewritten"]]
        """The sets of ops that the runtime turns into something else when it optimises the whole model."""
        self.rewritten_at = {op: each for each in self.rewritten for op in each.ops}
        self.machine: str = answer["machine"]
        """What timings depend on."""
        self.notes: list[str] = answer["notes"]

    def objection(self, op: int) -> str:
        """Why this op cannot be in a group, or ""."""
        node = self.program.nodes[op]
        if node.kind != "op" or node.graph:
            return f"{node.name} is not an op that the main graph runs on its inputs"
        if op in self.shape_ops:
            return f"{node.name} only computes a shape"
        if node.op not in CATEGORY_OF or node.calls:
            return f"the op type {node.op} is unknown to the planner"
        if op not in self._ran or any(spec.name and spec.shape is None for spec in node.outputs):
            return f"{node.name} gave no tensor in the run"
        return ""

    def wholly_rewritten(self, group: Subgraph) -> list[Subgraph]:
        return [each for each in self.touched(group) if all(op in group for op in each.ops)]

    def touched(self, group: Subgraph) -> list[Subgraph]:
        return list(dict.fromkeys(self.rewritten_at[op] for op in group.ops if op in self.rewritten_at))
