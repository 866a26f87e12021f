"""A call's equations with all that they nest, and what each is to training: its phase, and whose update it is."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from tensorstep.graph.model import Node, Phase
from tensorstep.targets.jax.equations import (
    CALLS,
    HANDS_ON,
    MARK,
    NESTING,
    frames_of,
    is_float,
    is_literal,
    transform_of,
)

_KEEP_VALUE = ("convert_element_type", "reshape", "squeeze", "broadcast_in_dim", "copy", "stop_gradient")


class Role(NamedTuple):
    """What an array is to training, as far as the calls before have shown."""

    weight: str = ""
    """The weight that it is, or that it holds the gradient or the update of."""
    is_weight: bool = False
    from_gradient: bool = False


NO_ROLE = Role()


@dataclass(eq=False)
class Flow:
    """A variable, at one place of the nesting. Without a `site`, it only hands on its sources."""

    aval: Any
    sources: list[Flow] = field(default_factory=list)
    site: Site | None = None
    slot: int = 0
    readers: list[Flow] = field(default_factory=list)

    @property
    def size(self) -> int:
        return math.prod(getattr(self.aval, "shape", ()))

    @property
    def is_differentiated(self) -> bool:
        return self.site is not None and bool(self.site.transform)


@dataclass(eq=False)
class Site:
    equation: Any
    frames: tuple[Any, ...]
    name_stacks: tuple[Any, ...]
    transform: str
    function: str
    """The outermost function of JAX's own that it is a part of."""
    inputs: list[Flow | None]
    outputs: list[Flow] = field(default_factory=list)
    bodies: list[Body] = field(default_factory=list)
    frees: list[Any] = field(default_factory=list)
    mark: tuple[str, str] = ("", "")
    phase: Phase = "forward"
    owner: str = ""
    node: Node | None = None
    steps: int = 0
    """For a loop that trains, how many steps one pass of it takes."""
    carried: dict[int, str] = field(default_factory=dict)
    """For the innermost such loop, the weight at each position of its carry."""

    @property
    def primitive(self) -> str:
        return str(self.equation.primitive.name)


@dataclass(eq=False)
class Body:
    jaxpr: Any
    consts: Sequence[Any]
    inputs: list[Flow]
    sites: list[Site] = field(default_factory=list)
    outputs: list[Flow] = field(default_factory=list)

    @property
    def steps(self) -> int:
        return sum(
            each.steps * each.equation.params["length"]
            if each.steps
            else max((body.steps for body in each.bodies), default=0)
            for each in self.sites
        )


class Plan:
    """Made once for each jaxpr and the roles of its arguments."""

    def __init__(self, jaxpr: Any, roles: Sequence[Role]) -> None:
        self.sites: list[Site] = []
        """Those that are ops or marks, in order."""
        self._loops: list[Site] = []
        self.inputs = [Flow(each.aval) for each in getattr(jaxpr, "jaxpr", jaxpr).invars]
        self.body = self._body(jaxpr, self.inputs, None)
        self.marks = {
            kind: [each for each in self.sites if each.mark[0] == kind]
            for kind in ("weight", "loss", "gradient")
        }
        self.learns = bool(self.marks["loss"]) or any(each.transform == "transpose" for each in self.sites)
        self.weight_inputs = {at: role.weight for at, role in enumerate(roles) if role.is_weight}
        self._origins: dict[str, list[Flow]] = {
            name: [self.inputs[at]] for at, name in self.weight_inputs.items()
        }
        self._find_weights()
        gradients = [flow for site in self.marks["gradient"] for flow in site.inputs if flow]
        gradients = gradients or [
            flow for site in self.sites if site.transform == "transpose" for flow in site.outputs
        ]
        gradients += [flow for flow, role in zip(self.inputs, roles) if role.from_gradient]
        self._from_gradient = _reached(gradients, _onward)
        losses = [flow for site in self.marks["loss"] for flow in site.inputs if flow]
        self._from_loss = _reached(losses, _onward) - self._from_gradient
        self._assign_phases(losses)
        self.roles = [Role("", False, flow in self._from_gradient) for flow in self.body.outputs]
        """Of the outputs."""
        self._follow_weights(roles)
        self.updates = {at: role.weight for at, role in enumerate(self.roles) if role.is_weight}
        self.matters = {
            at
            for at, flow in enumerate(self.body.outputs)
            if is_float(flow.aval)
            and (flow in self._from_loss or (self.updates and flow in self._from_gradient))
        }
        """The outputs whose NaN or Inf calls for a replay."""
        copies = _distances(losses[:1], _keeps_value)
        shown = [(copies[flow], at) for at, flow in enumerate(self.body.outputs) if flow in copies]
        self.loss_output = min(shown)[1] if shown else None
        """The one that is the loss itself, or its mean over devices. A running total or a log is not."""
        self.tests_finiteness = any(
            _tests_finiteness(site)
            and any(flow in self._from_gradient or flow in self._from_loss for flow in site.inputs)
            for site in self.sites
        )
        """The script looks for NaN itself, so that it can skip a step."""

    def _body(self, closed: Any, inputs: Sequence[Flow | None], outer: Site | None) -> Body:
        jaxpr = getattr(closed, "jaxpr", closed)
        own = (
            list(inputs)
            if outer is None
            else [_linked(Flow(each.aval), [flow]) for each, flow in zip(jaxpr.invars, inputs)]
        )
        body = Body(jaxpr, getattr(closed, "consts", ()), [*filter(None, own)])
        flows: dict[Any, Flow | None] = dict(zip(jaxpr.invars, own))
        last_use = {}
        for equation in jaxpr.eqns:
            site = self._site(
                equation, [None if is_literal(each) else flows.get(each) for each in equation.invars], outer
            )
            flows.update(zip(equation.outvars, site.outputs))
            last_use.update(
                {each: site for each in (*equation.invars, *equation.outvars) if not is_literal(each)}
            )
            body.sites.append(site)
        results = [None if is_literal(each) else each for each in jaxpr.outvars]
        body.outputs = [
            _linked(Flow(each.aval), [flows.get(key)]) for each, key in zip(jaxpr.outvars, results)
        ]
        for variable in last_use.keys() - set(results):
            last_use[variable].frees.append(variable)
        return body

    def _site(self, equation: Any, inputs: list[Flow | None], outer: Site | None) -> Site:
        is_eager, params = hasattr(equation, "results"), equation.params
        stack = equation.name_stack if is_eager else equation.source_info.name_stack
        own = equation.frames if is_eager else frames_of(equation.source_info.traceback)
        around = outer.frames if outer else ()
        # A traceback ends at the nearest jit, but runs on through a loop's body to the loop's callers.
        if not own or own[-1] not in around:
            frames = (*own, *around)
        else:
            frames = (*own, *around[len(around) - around[::-1].index(own[-1]) :])
        site = Site(
            equation, frames, (*(outer.name_stacks if outer else ()), stack),
            (outer.transform if outer else "") or transform_of(stack), outer.function if outer and not own else "", inputs,
        )  # fmt: skip
        name = site.primitive
        if name == "jit":
            site.function = site.function or params["name"]
        if name == "name" and str(params["name"]).startswith(MARK) and not site.transform:
            site.mark = params["name"].removeprefix(MARK).partition(" ")[::2]
            self.sites.append(site)
        if name in HANDS_ON:
            site.outputs = [_linked(Flow(each.aval), [flow]) for each, flow in zip(equation.outvars, inputs)]
        elif name not in NESTING or (is_eager and equation.results is not None):
            site.outputs = [
                _linked(Flow(each.aval, site=site, slot=slot), inputs)
                for slot, each in enumerate(equation.outvars)
            ]
            self.sites.append(site)
        else:
            self._nest(site)
        return site

    def _nest(self, site: Site) -> None:
        params, inputs, name = site.equation.params, site.inputs, site.primitive
        first_carry, carries = 0, 0
        if name == "cond":
            site.bodies = [self._body(each, inputs[1:], site) for each in params["branches"]]
        elif name == "while":
            tests, first_carry = params["cond_nconsts"], params["body_nconsts"]
            carries = len(inputs) - tests - first_carry
            test = self._body(params["cond_jaxpr"], inputs[:tests] + inputs[tests + first_carry :], site)
            site.bodies = [self._body(params["body_jaxpr"], inputs[tests:], site), test]
        else:
            site.bodies = [self._body(params[CALLS[name]], inputs, site)]
            if name == "scan":
                first_carry, carries = params["num_consts"], params["num_carry"]
                self._loops.append(site)
        for at in range(carries):
            _linked(site.bodies[0].inputs[first_carry + at], [site.bodies[0].outputs[at]])
        makers = site.bodies if name == "cond" else site.bodies[:1]
        site.outputs = [
            _linked(Flow(each.aval), [body.outputs[slot] for body in makers])
            for slot, each in enumerate(site.equation.outvars)
        ]

    def _find_weights(self) -> None:
        """What is differentiated may be a cast or a reshape of an argument."""
        positions = {flow: at for at, flow in enumerate(self.inputs)}
        for site in self.marks["weight"]:
            chain = [*filter(None, site.inputs)]
            for flow in chain:
                if flow.site is None or (len(flow.sources) == 1 and flow.sources[0].size == flow.size):
                    chain += flow.sources[:1]
            if chain and chain[-1] in positions:
                self._origins.pop(self.weight_inputs.get(positions[chain[-1]], ""), None)
                self.weight_inputs[positions[chain[-1]]] = site.mark[1]
            self._origins[site.mark[1]] = chain
        # `jax.vjp` leaves no marks. Of what it reads, the weights are those that turn out to be updated.
        for at, flow in enumerate(self.inputs) if self.learns and not self._origins else ():
            handed_on = _reached([flow], lambda each: (it for it in each.readers if it.site is None))
            if is_float(flow.aval) and any(it.is_differentiated for each in handed_on for it in each.readers):
                self._origins[f"vjp argument{at}"] = [flow]

    def _assign_phases(self, losses: list[Flow]) -> None:
        """The factors of a derivative, such as 0.5 / sqrt(x), are computed under jvp, beside the forward pass."""

        def within_jvp(flow: Flow) -> Iterable[Flow]:
            return (each for each in flow.sources if each.site is None or each.site.transform == "jvp")

        forward = _reached(losses, within_jvp)
        transposed = [flow for site in self.sites if site.transform == "transpose" for flow in site.outputs]
        factors = _reached(transposed, within_jvp) - forward if losses else set()
        differentiated = [flow for site in self.sites if site.transform for flow in site.outputs]
        for_the_model = _reached(differentiated, _back)
        updating = [flow for flow in self._from_gradient if flow.site is not None and not flow.site.transform]
        for_the_update = _reached(updating, _back) - for_the_model - self._from_loss
        for site in self.sites:
            if site.transform == "transpose" or (
                site.transform
                and not forward.intersection(site.outputs)
                and factors.intersection(site.outputs)
            ):
                site.phase = "backward"
            elif not site.transform and any(
                each in self._from_gradient or each in for_the_update for each in site.outputs
            ):
                site.phase = "optimizer"

    def _follow_weights(self, roles: Sequence[Role]) -> None:
        """A weight's new value is the nearest output that has its size, and comes from it and from a gradient."""

        def keeps_size(flow: Flow, source: Flow) -> bool:
            return flow.site is None or (not flow.site.transform and flow.size == source.size)

        gradients = [(site.mark[1], [*filter(None, site.inputs)]) for site in self.marks["gradient"]]
        gradients += [
            (role.weight, [flow])
            for flow, role in zip(self.inputs, roles)
            if role.weight and not role.is_weight
        ]
        positions = {flow: at for at, flow in enumerate(self.body.outputs)}
        for name, starts in gradients:
            for flow in _distances(starts, keeps_size) if starts and starts[0].size > 1 else ():
                if flow.site is not None and not flow.site.transform:
                    flow.site.owner = flow.site.owner or name
                if flow in positions and not self.roles[positions[flow]].weight:
                    self.roles[positions[flow]] = Role(name, False, True)
        for name, chain in self._origins.items():
            near = _distances(chain, keeps_size)
            made = [
                (far, positions[flow])
                for flow, far in near.items()
                if flow in positions and flow in self._from_gradient
            ]
            made = [each for each in made if each[0] or self._loops]
            if made:
                self.roles[min(made)[1]] = Role(name, True, False)
                if chain[0] in self.inputs:
                    self.weight_inputs.setdefault(self.inputs.index(chain[0]), name)
            for loop in self._loops:
                first, body = loop.equation.params["num_consts"], loop.bodies[0]
                for at in range(loop.equation.params["num_carry"]):
                    if body.inputs[first + at] in chain and body.outputs[at] in self._from_gradient:
                        loop.carried[at] = name
        for loop in self._loops:  # inner ones come first
            inner = loop.bodies[0].steps
            loop.steps = inner or int(bool(loop.carried))
            loop.carried = {} if inner else loop.carried


def _linked(flow: Flow, sources: Iterable[Flow | None]) -> Flow:
    for source in filter(None, sources):
        flow.sources.append(source)
        source.readers.append(flow)
    return flow


def _onward(flow: Flow) -> Iterator[Flow]:
    """Not into the next step, as a training loop's carry would lead."""
    return (each for each in flow.readers if not each.is_differentiated)


def _back(flow: Flow) -> Iterator[Flow]:
    return (each for each in flow.sources[: 1 if flow.site is None else None] if not each.is_differentiated)


def _reached(starts: Iterable[Flow], following: Callable[[Flow], Iterable[Flow]]) -> set[Flow]:
    found = set(starts)
    waiting = list(found)
    while waiting:
        for each in following(waiting.pop()):
            if each not in found:
                found.add(each)
                waiting.append(each)
    return found


def _distances(starts: Iterable[Flow], passes: Callable[[Flow, Flow], bool]) -> dict[Flow, int]:
    """In ops."""
    found = dict.fromkeys(starts, 0)
    waiting = deque(found)
    while waiting:
        source = waiting.popleft()
        for flow in source.readers:
            far = found[source] + (flow.site is not None)
            if far < found.get(flow, math.inf) and passes(flow, source):
                found[flow] = far
                waiting.append(flow)
    return found


def _keeps_value(flow: Flow, source: Flow) -> bool:
    if flow.site is None or flow.site.primitive in _KEEP_VALUE:
        return True
    sums_devices = source.site is not None and source.site.primitive.startswith("psum")
    return flow.site.primitive.startswith("psum") or (sums_devices and flow.site.primitive == "div")


def _tests_finiteness(site: Site) -> bool:
    is_isnan = site.primitive == "ne" and site.inputs[0] is site.inputs[1]
    return site.primitive == "is_finite" or is_isnan
