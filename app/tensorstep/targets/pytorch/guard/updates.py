"""An update that spoils a weight cannot be replayed, since the old weight is gone. It is explained from what is left."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from tensorstep.agent.target import AgentApi, Target
from tensorstep.graph.model import Node, TensorSpec
from tensorstep.targets.pytorch.operators import tensors_in
from tensorstep.targets.pytorch.tensors import dtype_name, shape_of
from tensorstep.targets.pytorch.weights import Weight
from tensorstep.targets.script.frames import Position, user_stack
from tensorstep.watch.explain import describe_faults
from tensorstep.watch.tensor_adapter import NAN


def report_bad_update(
    target: Target,
    agent: AgentApi,
    step: int,
    optimizer: Any,
    groups: Sequence[dict[str, Any]],
    path: tuple[Position, ...],
    weights: Sequence[tuple[Weight, Any]],
) -> bool:
    """False if every weight is finite after all, and only their sum was not."""
    adapter = target.adapter
    if not (bad := [each for each in weights if adapter.faults(each[1])]):
        return False
    weight, tensor = bad[0]
    settings = [each for group in groups for each in group.values() if isinstance(each, float)]
    if not np.isfinite(settings).all() and (
        found := agent.taints.find_maker(np.array(settings), "optimizer")
    ):
        maker, reason = found
        kind = "NaN" if np.isnan(settings).any() else "Inf"
        text = f"{kind} born in {maker.name} ({maker.op}), step {step}: {reason}"
        agent.report_origin(
            maker, step, text, f"it reached the parameter {weight.node.name}", [(maker, tensor)]
        )
        return True
    op = "update" if optimizer is None else f"{type(optimizer).__name__}.step"
    spec = TensorSpec("", dtype_name(tensor.dtype), shape_of(tensor))
    scope = ("optimizer", *weight.node.scope, weight.node.label)
    node = target.program.add(
        Node("", op, scope=scope, label="step", outputs=(spec,), phase="optimizer", stack=user_stack(path))
    )
    kind = "NaN" if adapter.faults(tensor) & NAN else "Inf"
    verb = "first seen after" if optimizer is None else "born in"
    explanation = (
        f"{kind} {verb} the update of {weight.node.name} ({op}), step {step}: "
        f"{describe_faults(adapter.stats(tensor))}, {_reason(target, optimizer, groups, tensor, step)}"
    )
    agent.report_origin(
        node, step, explanation, f"it reached the parameter {weight.node.name}", [(node, tensor)]
    )
    return True


def _reason(target: Target, optimizer: Any, groups: Sequence[dict[str, Any]], tensor: Any, step: int) -> str:
    trace = f"--from-step {step} traces that update"
    if not isinstance(optimizer, torch.optim.Optimizer):
        return f"and the guard cannot see into the code that changed them; {trace}"
    group = next(each for each in groups if any(tensor is one for one in each["params"]))
    for name, value in group.items():
        if isinstance(value, float) and not math.isfinite(value):
            return f"because the optimizer's {name} is {value}"
    epsilon, dtype = group.get("eps"), dtype_name(tensor.dtype)
    if isinstance(epsilon, float) and not torch.tensor(epsilon, dtype=tensor.dtype).item():
        return f"though its gradient was finite; the optimizer's eps, {epsilon:g}, is 0 in {dtype}"
    for name, value in optimizer.state.get(tensor, {}).items():
        if any(map(target.adapter.faults, tensors_in(value))):
            return f"though its gradient was finite; the optimizer's {name} for it is not finite either"
    return f"though its gradient was finite; {trace}"
