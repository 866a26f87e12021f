"""The graph of a plan. It is known without running anything."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

from tensorstep.graph.model import Node, Phase, Port, TensorSpec
from tensorstep.targets.jax.equations import PLUMBING, attributes_of, is_literal, op_of, position_of, scope_of
from tensorstep.targets.jax.plan import Flow, Plan, Site
from tensorstep.targets.script.call_sites import GRADIENTS
from tensorstep.targets.script.reporter import Path, Reporter
from tensorstep.targets.script.values import spec_of, value_of
from tensorstep.watch.op_names import ACTIVATIONS, plain_name

_KEY = re.compile(r"\['?\"?([^\]'\"]+)'?\"?\]")
_SILENT = ("_where", "where", "true_divide", "multiply", "add", "subtract", "power", "_power")


def dotted(path: str) -> str:
    """`state['dense'][0].bias` is `state.dense.0.bias`."""
    return _KEY.sub(r".\1", path).strip(".").removesuffix(".value")


def operands_of(site: Site, given: Sequence[Any]) -> list[Any]:
    """In the order that the explanations expect."""
    return (
        [given[0], given[2], given[1]]
        if op_of(site.equation) == "where" and site.primitive == "select_n"
        else list(given)
    )


class Nodes:
    def __init__(
        self,
        reporter: Reporter,
        plan: Plan,
        path: Path,
        arguments: Sequence[Any],
        names: Sequence[str],
        phase: Phase | None,
    ) -> None:
        """`path` led to the call. `phase` is that of all ops which the plan takes to be of the forward pass."""
        self._reporter, self._plan, self._path, self._phase = reporter, plan, path, phase
        self._arguments, self._names = arguments, names
        self._positions = {flow: at for at, flow in enumerate(plan.inputs)}
        self._inputs: dict[int, Node] = {}
        self._seen: Counter[Any] = Counter()
        self._forward: dict[Any, list[Node]] = {}
        for site in plan.sites:
            if not site.mark[0]:
                site.node = self._op(site)
            elif site.mark[0] == "loss":
                site.node = reporter.loss_node(
                    ("loss", site.mark[1]), spec_of(site.equation.invars[0].aval), self._path_of(site)
                )
            elif site.mark[0] == "gradient" and (weight := self.weight(site.mark[1])):
                site.node = reporter.gradient_node(weight)
            if site.mark[0] and site.node is not None and site.node.inputs == (None,):
                site.node.inputs = (self._port(site.inputs[0], ()),)
                reporter.agent.changed(site.node)
        for at in plan.weight_inputs:
            self.input(at, (), arguments[at])
        self._arguments = ()

    def weight(self, name: str) -> Node | None:
        return self._reporter.known(("weight", name))

    def input(self, at: int, scope: tuple[str, ...], argument: Any) -> Node:
        if at not in self._inputs:
            reporter = self._reporter
            if name := self._plan.weight_inputs.get(at):
                node = reporter.weight_node(
                    ("weight", name), name.partition(" ")[2], scope, value_of(argument)
                )
            else:
                label = dotted(self._names[at]) if self._names[at:] and self._names[at] else "tensor"
                label = "tensor" if label.startswith(("args", "dynamic_", "flat_")) else label
                node = reporter.input_node(
                    ("input", self._path, at, label),
                    label,
                    spec_of(self._plan.inputs[at].aval),
                    self._path,
                    scope,
                )
            self._inputs[at] = node
        return self._inputs[at]

    def known_input(self, at: int) -> Node | None:
        return self._inputs.get(at)

    def _path_of(self, site: Site) -> Path:
        own = tuple(position_of(*each) for each in site.frames)
        return own if own[-1:] == self._path[-1:] else (*own, *self._path)

    def _port(self, flow: Flow | None, scope: tuple[str, ...]) -> Port | None:
        while flow is not None and flow.site is None and flow.sources:
            flow = flow.sources[0]
        if flow is None:
            return None
        if flow.site is not None:
            return Port(flow.site.node.id, flow.slot) if flow.site.node else None
        at = self._positions.get(flow)
        # An eager op's inputs mostly come from the op before, which only running it shows.
        if at is None or (self._phase is not None and at not in self._plan.weight_inputs):
            return None
        is_data = not (at in self._plan.weight_inputs or scope[:1] == ("optimizer",))
        return Port(self.input(at, () if is_data else scope, self._arguments[at]).id)

    def _op(self, site: Site) -> Node:
        equation, path, op = site.equation, self._path_of(site), op_of(site.equation)
        phase = (self._phase or "forward") if site.phase == "forward" else site.phase
        self._seen[place := (path, op, phase, site.owner)] += 1
        if (
            node := self._reporter.known(
                key := (*place, self._seen[place], len(equation.invars), len(equation.outvars))
            )
        ) is None:
            node = self._new(site, key, path, op, phase)
        if phase == "forward" and not node.plumbing:
            self._forward.setdefault((site.frames, site.function), []).append(node)
        return node

    def _new(self, site: Site, key: Any, path: Path, op: str, phase: Phase) -> Node:
        equation, scope = site.equation, scope_of(site.name_stacks, site.frames)
        if phase == "optimizer":
            owner = self.weight(site.owner)
            scope = ("optimizer", *((*owner.scope, owner.label) if owner else ()))
        elif phase != "forward":
            scope = (GRADIENTS, *scope) if phase == "backward" else ("data",)
        flows, variables = operands_of(site, site.inputs), operands_of(site, equation.invars)
        while len(variables) > 1 and is_literal(variables[-1]) and not variables[-1].aval.shape:
            del variables[-1], flows[-1]
        ports = tuple(self._port(each, scope) for each in flows)
        forward = self._differentiated(site, ports) if phase == "backward" else None
        function = (
            ""
            if site.function in _SILENT or plain_name(site.function) == plain_name(op)
            else site.function.lstrip("_")
        )
        is_activation = plain_name(op) in ACTIVATIONS or (function == "relu" and op == "maximum")
        node = Node(
            "", op, scope=scope, label=op, inputs=ports, attributes=attributes_of(equation), phase=phase,
            outputs=tuple(spec_of(each.aval) if hasattr(each.aval, "dtype") else TensorSpec() for each in equation.outvars),
            role="activation" if phase == "forward" and is_activation else "",
            plumbing=site.primitive in PLUMBING, forward=forward.id if forward else None,
        )  # fmt: skip
        return self._reporter.add(key, node, path, function)

    def _differentiated(self, site: Site, ports: Sequence[Port | None]) -> Node | None:
        """A backward equation has the frames of its forward one, and mostly reads its input or its result."""
        alike = self._forward.get((site.frames, site.function), [])
        nodes, read = self._reporter.target.program.nodes, {port.node for port in ports if port}
        ids = {each.id for each in alike}
        found = [each for each in alike if each.id in read]
        found += [nodes[of] for each in read if (of := nodes[each].forward) in ids]
        return next(iter(found or alike[-1:]), None)
