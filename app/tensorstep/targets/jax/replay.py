"""Run a call again, equation by equation and into all that it nests, and report each to the agent."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jax.extend.core import jaxpr_as_fun

from tensorstep.errors import TensorstepError
from tensorstep.targets.jax import kernels
from tensorstep.targets.jax.equations import HANDS_ON, is_float, is_literal
from tensorstep.targets.jax.nodes import Nodes, operands_of
from tensorstep.targets.jax.plan import Body, Plan, Site
from tensorstep.targets.jax.shards import Shards
from tensorstep.targets.script.reporter import Reporter
from tensorstep.targets.script.values import Value, value_of

_SECONDS_PER_REPORT = 0.5


def readable(result: Any) -> Any:
    """Random keys, tokens and references stay as JAX has them."""
    dtype = getattr(result, "dtype", None)
    is_plain = isinstance(result, (np.ndarray, np.generic, jax.Array)) and isinstance(dtype, np.dtype)
    return value_of(result) if is_plain and dtype != jax.dtypes.float0 else result


def is_finite(array: Any) -> bool:
    return not is_float(array) or bool(np.isfinite(np.asarray(array)).all())


class Replay:
    def __init__(
        self,
        reporter: Reporter,
        plan: Plan,
        nodes: Nodes,
        next_step: Callable[[int, bool], None],
        traces_all: bool,
        exactly: bool = False,
    ) -> None:
        """`next_step` ends so many steps of a training loop, and is told whether they were traced."""
        self._reporter, self._agent, self._plan, self._nodes = reporter, reporter.agent, plan, nodes
        self._next_step, self._traces_all, self._exactly = next_step, traces_all, exactly
        self._shards: Shards | None = None
        self._due = time.monotonic() + _SECONDS_PER_REPORT
        self._order = {site: number for number, site in enumerate(plan.sites)}
        self._furthest = 0
        self.judge: Callable[[list[Any]], bool] = lambda weights: False
        """Settles the harm of a step with these new weights. True if there was any."""
        self._has_found = False

    def run(self, arguments: Sequence[Any]) -> list[Any]:
        try:
            return self._body(self._plan.body, arguments)
        finally:
            self._reporter.target.update_info(doing="")

    def _body(self, body: Body, arguments: Sequence[Any]) -> list[Any]:
        values = dict(zip(body.jaxpr.constvars, map(readable, body.consts)))
        values.update(zip(body.jaxpr.invars, arguments))

        def read(variable: Any) -> Any:
            if not is_literal(variable):
                return values[variable]
            literal = value_of(np.asarray(variable.val, variable.aval.dtype))
            literal.is_literal = True
            return literal

        for site in body.sites:
            values.update(zip(site.equation.outvars, self._site(site, [*map(read, site.equation.invars)])))
            for each in site.frees:
                del values[each]
        return [*map(read, body.jaxpr.outvars)]

    def _site(self, site: Site, inputs: list[Any]) -> Sequence[Any]:
        name, params = site.primitive, site.equation.params
        if site.mark[0] == "loss" and site.node is not None:
            self._reporter.show_loss(site.node, inputs[0])
        elif site.mark[0] == "gradient" and site.node is not None and isinstance(inputs[0], Value):
            self._reporter.show(site.node, inputs[0])
        if name in HANDS_ON:
            return inputs
        if not site.bodies:
            return self._op(site, inputs)
        if name == "cond":
            return self._body(
                site.bodies[min(max(int(self._shared(inputs[0])), 0), len(site.bodies) - 1)], inputs[1:]
            )
        if name == "while":
            tests, fixed = params["cond_nconsts"], params["cond_nconsts"] + params["body_nconsts"]
            carry = inputs[fixed:]
            while self._shared(self._body(site.bodies[1], inputs[:tests] + carry)[0], any_counts=True):
                carry = self._body(site.bodies[0], inputs[tests:fixed] + carry)
            return carry
        if name == "scan":
            return self._scan(site, inputs)
        return self._sharded(site, inputs) if name == "shard_map" else self._body(site.bodies[0], inputs)

    def _shared(self, choice: Any, any_counts: bool = False) -> Any:
        array = np.asarray(choice)
        if (array != array.flat[0]).any() and (self._shards or any_counts):
            raise TensorstepError("its devices or rows take different branches")
        return array.flat[0]

    def _op(self, site: Site, inputs: list[Any]) -> list[Any]:
        equation, node, began = site.equation, site.node, time.perf_counter()
        assert node is not None
        if not equation.outvars:  # such as `jax.debug.print`, which must not print twice
            return []
        if "callback" in site.primitive and equation.effects:
            raise TensorstepError("it would make its callbacks a second time")
        raw = [each.view(np.ndarray) if isinstance(each, Value) else each for each in inputs]
        if (made := getattr(equation, "results", None)) is None and self._shards is not None:
            raw = [
                self._shards.spread(each, len(variable.aval.shape))
                for each, variable in zip(raw, equation.invars)
            ]
            made = self._shards.apply(lambda *given: kernels.bind(equation, given), raw)
        elif made is None:
            made = kernels.compute(equation, raw, self._exactly)
        outputs = [*map(readable, made)]
        operands = [each if isinstance(each, Value) else None for each in operands_of(site, inputs)]
        for at, each in enumerate(operands):
            # A number that was written down is no tensor, and an infinite one is meant.
            if (
                each is not None
                and each.is_literal
                and (at >= len(node.inputs) or not is_finite(each))
                and not each.ndim
            ):
                operands[at] = each.item()
        if site.primitive == "integer_pow":
            operands.append(equation.params["y"])
        shown = [each if isinstance(each, Value) else None for each in outputs]
        self._reporter.op(node, operands, shown, time.perf_counter() - began)
        self._furthest = max(self._furthest, self._order[site])
        if time.monotonic() > self._due:
            self._due = time.monotonic() + _SECONDS_PER_REPORT
            self._reporter.target.update_info(
                doing=f"replaying op by op, {self._furthest / len(self._order):.0%}"
            )
        return outputs

    def _scan(self, site: Site, inputs: list[Any]) -> list[Any]:
        params, body = site.equation.params, site.bodies[0]
        fixed, count = params["num_consts"], params["num_carry"]
        consts, carry, sequences = inputs[:fixed], inputs[fixed : fixed + count], inputs[fixed + count :]
        axis = len(self._shards.sizes) if self._shards else 0
        if self._shards:
            ranks = [len(each.aval.shape) for each in site.equation.invars[fixed + count :]]
            sequences = [
                self._carried([each], self._shards.spread(each, rank)) for each, rank in zip(sequences, ranks)
            ]
        skips = bool(site.steps) and not (self._traces_all or self._shards)
        compiled = jax.jit(jaxpr_as_fun(params["jaxpr"])) if skips else None
        results: list[list[Any]] = []
        faults: list[bool] = []
        for turn in range(params["length"])[:: -1 if params["reverse"] else 1]:
            arguments = [*consts, *carry, *(self._slice(each, axis, turn) for each in sequences)]
            made, before = (
                None,
                faults or [*(not is_finite(each) for each in carry), *[False] * len(body.outputs)],
            )
            if compiled is not None:  # the sound steps of a long training loop
                made = [
                    *map(
                        readable,
                        compiled(
                            *(np.asarray(each) if isinstance(each, Value) else each for each in arguments)
                        ),
                    )
                ]
                faults = [not is_finite(each) for each in made]
            if made is None or (
                not self._has_found and any(now and not was for now, was in zip(faults, before))
            ):
                made = self._pass(site, arguments)
            else:
                self._next_step(site.steps, False)
            carry = made[:count]
            results.append(made[count:])
        if params["reverse"]:
            results.reverse()
        stacked = [
            self._stacked([each[at] for each in results], variable.aval, axis)
            for at, variable in enumerate(site.equation.outvars[count:])
        ]
        return [*carry, *stacked]

    def _pass(self, site: Site, arguments: list[Any]) -> list[Any]:
        if site.carried:
            self._next_step(0, True)
        made = self._body(site.bodies[0], arguments)
        if site.carried:
            for at, name in site.carried.items():
                if weight := self._nodes.weight(name):
                    self._reporter.show_weight(weight, made[at])
            self._has_found |= self.judge([made[at] for at in site.carried])
            self._next_step(1, True)
        return made

    def _slice(self, sequence: Any, axis: int, turn: int) -> Any:
        return self._carried([sequence], sequence[(*[slice(None)] * axis, turn, ...)])

    def _stacked(self, parts: list[Any], aval: Any, axis: int) -> Any:
        if not parts:
            return readable(np.zeros(aval.shape, aval.dtype))
        spread = [self._shards.spread(each, len(aval.shape) - 1) for each in parts] if self._shards else parts
        return self._carried(parts, (np if isinstance(parts[0], Value) else jax.numpy).stack(spread, axis))

    def _carried(self, sources: list[Any], made: Any) -> Any:
        """Values that were cut out or put together, by no op."""
        made = readable(made)
        if isinstance(made, Value) and isinstance(sources[-1], Value):
            made.port = sources[-1].port
            self._agent.taints.carry(sources, made)
        return made

    def _sharded(self, site: Site, inputs: list[Any]) -> list[Any]:
        if self._shards is not None:
            raise TensorstepError("it has one shard_map inside another")
        params = site.equation.params
        self._shards = shards = Shards(params)
        try:
            parts = [
                self._carried([each], shards.split(each, spec))
                for each, spec in zip(inputs, params["in_specs"])
            ]
            made = self._body(site.bodies[0], parts)
        finally:
            self._shards = None
        return [
            self._carried([each], shards.joined(each, spec, variable.aval.shape))
            for each, spec, variable in zip(made, params["out_specs"], site.equation.outvars)
        ]
