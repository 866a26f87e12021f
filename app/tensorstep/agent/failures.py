"""Word the failure of an op."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tensorstep.graph.model import Node, shape_text
from tensorstep.watch.tensor_adapter import TensorAdapter


def failure_text(
    adapter: TensorAdapter, node: Node, step: int, occurrence: int, cause: str, inputs: Sequence[Any]
) -> str:
    specs = [adapter.spec(each) for each in inputs if each is not None and not isinstance(each, (int, float))]
    shapes = ", ".join(f"{dtype} [{shape_text(shape)}]" for dtype, shape in specs)
    who = "The script" if node.op == "raise" else f"{node.name} ({node.op})"
    when = f"step {step}" + (f", pass {occurrence}" if occurrence else "")
    text = f"{who} failed in {when}: {cause.rstrip('. ')}."
    return f"{text} Its inputs are {shapes}." if specs else text
