"""Derive the backward ops from a forward graph, op by op."""

from __future__ import annotations

from typing import Any, NamedTuple

from tensorstep.graph.model import Node, Port
from tensorstep.targets.mock.plan import Plan


class Rule(NamedTuple):
    """The op that gives the gradient of one input of a forward op. It inherits that op's attributes."""

    op: str
    reads: str
    """Of: `dy`, the gradient of the output; `y`, the output; `x` and `w`, the first and second input."""
    label: str = ""
    attributes: dict[str, Any] | None = None


_UNCHANGED = Rule("", "dy")

RULES: dict[str, tuple[Rule, ...]] = {
    "BiasAdd": (_UNCHANGED, Rule("BiasAddGrad", "dy")),
    "Conv2D": (Rule("Conv2DBackpropInput", "dy w"), Rule("Conv2DBackpropFilter", "dy x")),
    "Flatten": (Rule("FlattenGrad", "dy x"),),
    "LeakyRelu": (Rule("LeakyReluGrad", "dy x"),),
    "LogSoftmax": (Rule("LogSoftmaxGrad", "dy y"),),
    "MatMul": (
        Rule("MatMul", "dy w", "MatMulGradInput", {"transpose_b": True}),
        Rule("MatMul", "x dy", "MatMulGradWeight", {"transpose_a": True}),
    ),
    "MaxPool": (Rule("MaxPoolGrad", "dy x y"),),
    "NLLLoss": (Rule("NLLLossGrad", "x w"),),
    "Relu": (Rule("ReluGrad", "dy y"),),
    "Tanh": (Rule("TanhGrad", "dy x"),),
}


def add_gradients(plan: Plan, loss: Port) -> dict[Port, Port]:
    """Add the backward ops, and give the port of each trainable weight's gradient."""
    forward = [node for node in plan.nodes if node.id <= loss.node]
    needed = _downstream_of_weights(forward)
    gradients: dict[Port, Port] = {}
    for node in reversed(forward):
        output = Port(node.id)
        if node.kind != "op" or (output != loss and output not in gradients):
            continue
        inputs = [port for port in node.inputs if port is not None]
        known = {"y": output, **dict(zip("xw", inputs))}
        if output != loss:
            known["dy"] = gradients[output]
        for port, rule in zip(inputs, RULES[node.op]):
            if port in needed:
                assert port not in gradients, "the network is a chain, so gradients are never summed"
                gradients[port] = _apply(plan, node, rule, [known[name] for name in rule.reads.split()])
    return {Port(node.id): gradients[Port(node.id)] for node in forward if node.trainable}


def _downstream_of_weights(nodes: list[Node]) -> set[Port]:
    found: set[Port] = set()
    for node in nodes:
        if node.trainable or found.intersection(node.inputs):
            found.add(Port(node.id))
    return found


def _apply(plan: Plan, node: Node, rule: Rule, inputs: list[Port]) -> Port:
    if rule is _UNCHANGED:
        return inputs[0]
    scope = "/".join(("Gradients", *node.scope))
    about = {"role": "gradient", "forward": node.id}
    attributes = plan.attributes[node.id] | (rule.attributes or {})
    return plan.op(scope, rule.op, *inputs, label=rule.label, about=about, **attributes)
