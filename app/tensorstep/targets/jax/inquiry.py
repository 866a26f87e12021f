"""Replay a call, after the earlier ones that its NaN and Inf came from, and judge what they did."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np

from tensorstep.errors import TensorstepError, headline
from tensorstep.graph.model import Node, Port
from tensorstep.targets.jax.calls import Call, Notes
from tensorstep.targets.jax.nodes import Nodes
from tensorstep.targets.jax.replay import Replay, is_finite, readable
from tensorstep.targets.script.reporter import SKIPPED, Reporter
from tensorstep.targets.script.values import Value, spec_of


class Inquiry:
    def __init__(self, reporter: Reporter, notes: Notes, next_step: Callable[[int, bool], None]) -> None:
        self._reporter, self._agent, self._notes, self._next_step = reporter, reporter.agent, notes, next_step
        self.origins = 0

    def nodes_of(self, call: Call) -> Nodes:
        prepared = call.prepared
        if prepared.nodes is None:
            prepared.nodes = Nodes(
                self._reporter, prepared.plan, call.path, call.arguments, call.names, call.phase
            )
        return prepared.nodes

    def examine(self, call: Call, outputs: Sequence[Any], faults: dict[int, bool], traced: bool) -> bool:
        """True if it did no harm. The outputs' `faults` are the truth that the replay has to bear out."""
        plan, before = call.prepared.plan, self.origins
        self._agent.defers_harm = plan.tests_finiteness
        try:
            made = self.replay(call, traced)
            if not (traced or plan.body.steps or self._bears_out(made, faults)):
                made = self.replay(call, traced, exactly=True)
        except Exception as error:  # any primitive may refuse to run outside its jaxpr
            why = (
                str(error)
                if isinstance(error, TensorstepError)
                else f"{type(error).__name__}: {headline(error)}"
            )
            self._give_up(call, outputs, faults, f"it cannot be replayed op by op, since {why.rstrip('.')}")
            return False
        for array, value in zip(outputs, made):
            if isinstance(value, Value):
                self._notes.on(array).port = value.port
        if call.phase is None and not plan.body.steps:  # an eager update's weights are shown as the step ends
            for at, name in plan.updates.items():
                if weight := self.nodes_of(call).weight(name):
                    self._reporter.show_weight(weight, made[at])
        self._judge([made[at] for at in plan.updates])
        if self.origins == before and not self._bears_out(made, faults):
            self._give_up(
                call,
                outputs,
                faults,
                "op by op it gives none. The compiler may have fused or reordered its ops",
            )
        return self.origins == before

    def replay(self, call: Call, traced: bool = False, exactly: bool = False) -> list[Any]:
        nodes, arguments = self.nodes_of(call), []
        with jax.set_mesh(None):
            for at, argument in enumerate(call.arguments):
                arguments.append(self._argument(call, nodes, at, argument))
            replay = Replay(self._reporter, call.prepared.plan, nodes, self._next_step, traced, exactly)
            replay.judge = self._judge
            made = replay.run(arguments)
        call.results = [each if isinstance(each, Value) and not is_finite(each) else None for each in made]
        return made

    def bad_value(self, maker: tuple[Call, int]) -> Value | None:
        """An output with NaN or Inf, which knows where they came from."""
        call, slot = maker
        if call.results is None:
            now, self._agent.step = self._agent.step, call.step
            try:
                self.replay(call)
            finally:
                self._agent.step, call.results = now, call.results or []
            call.arguments, call.makers = (), {}
        return call.results[slot] if call.results and slot < len(call.results) else None

    def _argument(self, call: Call, nodes: Nodes, at: int, argument: Any) -> Any:
        aval, is_weight = call.prepared.plan.inputs[at].aval, at in call.prepared.plan.weight_inputs
        if at in call.makers and (known := self.bad_value(call.makers[at])) is not None:
            return known
        is_number = isinstance(argument, (int, float, complex))
        value = readable(
            argument
            if isinstance(argument, jax.Array)
            else np.asarray(argument, getattr(aval, "dtype", None))
        )
        if not isinstance(value, Value):
            return value
        if is_number and call.phase is not None:
            value.is_literal = True
        elif is_weight:
            value.port = Port((node := nodes.input(at, (), argument)).id)
            self._agent.taints.found(value, node, self._agent.step)
        elif (port := self._notes.of(argument).port) is not None and is_finite(value):
            value.port = port
        elif call.phase is None or not is_finite(value):
            self._reporter.show(nodes.input(at, (), argument), value)
        return value

    def _judge(self, weights: list[Any]) -> bool:
        is_skipped = self._agent.defers_harm and all(map(is_finite, weights))
        before, self.origins = self.origins, self._agent.settle(SKIPPED if is_skipped else "")
        self._agent.checkpoint()
        return self.origins > before

    def _bears_out(self, made: list[Any], faults: dict[int, bool]) -> bool:
        return all(not is_finite(made[at]) for at in faults)

    def _give_up(self, call: Call, outputs: Sequence[Any], faults: dict[int, bool], why: str) -> None:
        plan, reporter = call.prepared.plan, self._reporter
        harmful = [at for at in faults if at in plan.updates or at == plan.loss_output]
        if not harmful:
            self._agent.unwatched(f"Cannot tell what {call.name} did inside: {why}.")
            return
        value, key = readable(outputs[harmful[0]]), ("whole", call.path)
        node = reporter.known(key) or reporter.add(
            key, Node("", "jit", label=call.name, outputs=(spec_of(value),)), call.path
        )
        what = "the loss" if harmful[0] == plan.loss_output else "a parameter"
        text = f"{'NaN' if faults[harmful[0]] else 'Inf'} came out of {call.name} in step {self._agent.step}, but {why}"
        self._agent.report_origin(node, self._agent.step, text, f"it reached {what}", [(node, value)])
        self.origins = self._agent.settle()
        self._agent.checkpoint()
