"""Ops, tensors and elements in the user's own words."""

from __future__ import annotations

import ast
import math
from collections.abc import Sequence

from tensorstep.agent.target import Target
from tensorstep.agent.why.evidence import Operand
from tensorstep.graph.model import Frame, Node
from tensorstep.watch.op_names import plain_name

_LONGEST_NAME = 40
_OPERATORS = {
    ast.Add: "add",
    ast.Sub: "sub",
    ast.Mult: "mul",
    ast.Div: "div",
    ast.Pow: "pow",
    ast.Mod: "remainder",
}
_MODULES = ("torch", "F", "functional", "linalg", "special", "jnp", "lax", "numpy", "np", "nn", "ops", "mint")
_SPOKEN = {
    "div": "a division", "mul": "a multiplication", "add": "an addition", "sub": "a subtraction",
    "rsub": "a subtraction", "pow": "a power", "mm": "a matrix product", "bmm": "a matrix product",
    "addmm": "a matrix product", "matmul": "a matrix product",
    "liftfresh": "the data", "scalartensor": "a constant", "copy": "a copy",
    "reducesum": "sum", "nlllossforward": "nll_loss", "linalgvectornorm": "norm", "linalgslogdet": "slogdet",
}  # fmt: skip


def number(value: float) -> str:
    text = (
        "NaN"
        if math.isnan(value)
        else f"{value:.{5 if 1e4 <= abs(value) < 1e5 else 4}g}".replace("inf", "Inf")
    )
    return f"−{text[1:]}" if text[0] == "-" and value else text.removeprefix("-")


def position(index: Sequence[int] | None, shape: Sequence[int]) -> str:
    if not index or math.prod(shape) == 1:
        return ""
    return f" in row {index[0]}" if math.prod(shape[1:]) == 1 else f" at {list(index)}"


def op_name(target: Target, node: Node) -> str:
    """The function that was called, or the tensor's name."""
    nodes = target.program.nodes
    if node.kind == "weight":
        return f"the {'buffer' if node.role == 'buffer' else 'parameter'} {node.name}"
    if not target.info.runs_user_code:
        return f"{node.name} ({node.op})"
    if node.kind != "op":
        return "the data" if node.phase == "data" else node.name
    site = target.provenance.call_site(node)
    if site.written_gradient:
        return site.written_gradient
    if node.forward is not None:
        return f"the gradient of {op_name(target, nodes[node.forward]).removeprefix('the parameter ')}"
    name = plain_name(node.op)
    if site.function:
        return site.function
    if name == "cast":
        return f"a cast to {node.outputs[0].dtype}"
    return _SPOKEN.get(name) or (node.op.split(".")[1] if node.op.startswith("aten.") else node.op).strip("_")


def expression(operand: Operand) -> str:
    """What the source calls it, or nothing if that is not certain."""
    target, reader, maker = operand.reader.evidence.target, operand.reader.node, operand.maker
    if not (reader.stack and target.info.runs_user_code) or (tree := _parse(reader.stack[0])) is None:
        return ""
    site = target.provenance.call_site(reader)
    if site.library is not None:
        return ""
    if not site.function and (written := _operands(tree, operand)):
        return text if len(text := ast.unparse(written)) <= _LONGEST_NAME else ""
    if maker is None or maker.kind != "op" or not maker.stack or maker.stack[0] == reader.stack[0]:
        return ""
    # A variable that the maker's line assigns, and the reader's line reads.
    assignment = _parse(maker.stack[0])
    if isinstance(assignment, ast.Assign) and maker.stack[0].function == reader.stack[0].function:
        name = ast.unparse(assignment.targets[0])
        read = (
            each for each in ast.walk(tree) if isinstance(each, ast.Name) and isinstance(each.ctx, ast.Load)
        )
        return name if any(each.id == name for each in read) else ""
    return ""


def tensor_name(operand: Operand, otherwise: str = "") -> str:
    target, maker = operand.reader.evidence.target, operand.maker
    if text := expression(operand):
        return f"`{text}`"
    while maker and maker.plumbing and maker.inputs and maker.inputs[0] and maker.inputs[0].node < maker.id:
        maker = target.program.nodes[maker.inputs[0].node]
    if maker is not None and maker.kind == "weight":
        return op_name(target, maker)
    if not target.info.runs_user_code and (port := operand.reader.entry.ports[operand.number]):
        return f"`{target.program.tensor_name(port)}`"
    return otherwise or f"{'its' if len(operand.reader.operands) == 1 else 'an'} input"


def _parse(frame: Frame) -> ast.stmt | None:
    try:
        body = ast.parse(frame.code + " pass" * frame.code.endswith(":")).body
    except (SyntaxError, ValueError):  # a part of a longer statement
        return None
    return body[0] if len(body) == 1 else None


def _operands(tree: ast.AST, operand: Operand) -> ast.expr | None:
    """The operand in the one place where the line has this op."""
    run, found = operand.reader, list[list[ast.expr]]()
    if any(each.maker and plain_name(each.maker.op) == "reciprocal" for each in run.operands):
        return None  # a number divided by a tensor runs as a product
    for part in ast.walk(tree):
        if isinstance(part, ast.BinOp) and _OPERATORS.get(type(part.op)) == run.name:
            found.append([part.left, part.right])
        elif isinstance(part, ast.AugAssign) and _OPERATORS.get(type(part.op)) == run.name:
            found.append([part.target, part.value])
        elif isinstance(part, ast.Call) and plain_name(getattr(part.func, "attr", "")) == run.name:
            receiver = part.func.value  # type: ignore[attr-defined]
            found.append([receiver] * (ast.unparse(receiver).rpartition(".")[2] not in _MODULES) + part.args)
    if len(found) != 1:
        return None
    tensors = [each for each in found[0] if not _is_literal(each)]
    return tensors[operand.number] if len(tensors) == len(run.operands) else None


def _is_literal(part: ast.expr) -> bool:
    return not any(isinstance(each, ast.Name) for each in ast.walk(part))
