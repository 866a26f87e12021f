"""Decide what each call of JAX means for the step, and whether it has to be replayed."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from tensorstep.agent.target import Pace
from tensorstep.targets.jax.calls import Call, Notes, Prepared, faults_among
from tensorstep.targets.jax.equations import is_float
from tensorstep.targets.jax.inquiry import Inquiry
from tensorstep.targets.jax.plan import NO_ROLE, Plan, Role
from tensorstep.targets.jax.replay import readable
from tensorstep.targets.script.history import History, note_pace, samples_norms
from tensorstep.targets.script.recent import Recent
from tensorstep.targets.script.reporter import Path, Reporter
from tensorstep.targets.script.values import value_of

_PATIENCE = 32
"""After this many steps without a gradient, the script is taken to be inference."""
_NO_OPS = (
    "At full speed, watchpoints are judged on the weights and the loss. Other tensors need a traced step."
)


class Watcher:
    """Hears of each call after it has run, on the script's thread."""

    def __init__(self, reporter: Reporter) -> None:
        self._reporter, self._agent, self._target = reporter, reporter.agent, reporter.target
        self.notes, self._history = Notes(), History(reporter.target, reporter.agent)
        self.inquiry = Inquiry(reporter, self.notes, self._next_step)
        self._prepared = Recent(256)
        self.expects_training = False
        self._traced = False
        """Whether the open step has been traced."""
        self._weights: dict[str, Any] = {}
        """Those that this step's gradients are of."""
        self._updated: dict[str, Any] = {}
        self._has_updated = False
        self._called: set[Any] = set()
        self._suspect: tuple[Call, int] | None = None
        self._latest_nan: tuple[Call, int] | None = None

    @property
    def pace(self) -> Pace:
        launch, pace = self._target.launch, self._agent.pace
        if pace is not Pace.TRACED or self._agent.stepping or launch.trace or launch.from_step:
            return pace
        # The window keeps all statistics that it can get, which is no reason to trace.
        wants_ops = self._agent.watchpoints or (launch.full_stats and launch.breakpoints is None)
        return Pace.TRACED if wants_ops else Pace.GUARDED

    def compiled(
        self,
        jaxpr: Any,
        arguments: Sequence[Any],
        outputs: Sequence[Any],
        names: Sequence[str],
        name: str,
        path: Path,
    ) -> None:
        """A function of the user's, or all that ran eagerly under one `grad`."""
        roles = self.notes.roles(arguments)
        if (known := self._prepared[key := (id(jaxpr), path, roles)]) is None:
            known = jaxpr, Prepared(Plan(jaxpr, roles))
            if hasattr(jaxpr, "jaxpr"):
                self._prepared.put(key, known)
        plan = known[1].plan
        if plan.learns:
            self.begin_gradient({name: arguments[at] for at, name in plan.weight_inputs.items()})
        else:
            self._before_other_call(roles, path, id(jaxpr))
        self._ran(Call(known[1], arguments, names, path, self._agent.step, name), outputs)

    def begin_gradient(self, weights: dict[str, Any]) -> None:
        """Another gradient of the very same weights belongs to the same step."""
        reporter = self._reporter
        if reporter.learned and (
            not weights or any(self._weights.get(name) is not each for name, each in weights.items())
        ):
            self.end_step()
        if not reporter.trains:
            self._suspect = None
        reporter.begin_training()
        self._begin()
        reporter.learned, self._weights = True, weights

    def sound_gradient(self, loss: Any, loss_key: str, gradients: dict[str, Any]) -> None:
        """One that ran eagerly at full speed, and gave no NaN or Inf. Its graph is known from an earlier step."""
        for name, weight in self._weights.items():
            self.notes.on(weight).role = Role(name, True)
        for name, gradient in gradients.items():
            self.notes.on(gradient).role = Role(name, False, True)
        self._note_loss(self._reporter.known(("loss", loss_key)), loss)

    def eager(
        self, make_jaxpr: Any, arguments: Sequence[Any], outputs: Sequence[Any], name: str, path: Path
    ) -> None:
        """One of JAX's own functions, outside `jit` and `grad`. `make_jaxpr` gives it as one equation."""
        roles = self.notes.roles(arguments)
        self._before_other_call(roles, path, None)
        pace, role = self.pace, _role_after(roles, arguments, outputs)
        from_gradient = any(each.from_gradient for each in roles)
        faults = {} if pace is Pace.UNWATCHED else faults_among(outputs)
        if faults or pace is Pace.TRACED:
            reads_weight = any(each.is_weight for each in roles)
            is_updating = from_gradient or (self._reporter.learned and _is_in_optimizer(path))
            # Copies, or the note on an output would keep that output alive.
            jaxpr = make_jaxpr([np.array(each) if at in faults else each for at, each in enumerate(outputs)])
            call = Call(
                Prepared(Plan(jaxpr, [NO_ROLE] * len(roles))), arguments, (), path, self._agent.step, name
            )
            call.phase = "optimizer" if is_updating else "forward" if reads_weight else "data"
            self._note_faults(call, outputs, faults)
            if pace is Pace.TRACED:
                self._trace(call, outputs, faults)
        else:
            self._drop_suspect(arguments, outputs)
        for each in outputs if role != NO_ROLE else ():
            self.notes.on(each).role = role
            if role.is_weight and (
                from_gradient or any(self._updated.get(role.weight) is given for given in arguments)
            ):
                self._updated[role.weight] = each

    def _before_other_call(self, roles: Sequence[Role], path: Path, function: int | None) -> None:
        reporter = self._reporter
        if reporter.learned and self._updated.keys() >= self._weights.keys() and self._updated:
            if not (any(each.from_gradient for each in roles) or _is_in_optimizer(path)):
                self.end_step()
        elif function is not None and not (reporter.trains or self.expects_training):
            if (function, path) in self._called:
                self.end_step()
            self._called.add((function, path))
        self._begin()

    def _ran(self, call: Call, outputs: Sequence[Any]) -> None:
        plan, prepared, pace = call.prepared.plan, call.prepared, self.pace
        self.inquiry.nodes_of(call)
        faults = {} if pace is Pace.UNWATCHED else faults_among(outputs)
        self._note_faults(call, outputs, faults)
        first, pattern = (
            self._agent.next_step,
            frozenset(each for each in faults.items() if each[0] in plan.matters),
        )
        is_replayed = pace is Pace.TRACED or bool(pattern and pattern not in prepared.harmless)
        if pace is Pace.TRACED:
            self._trace(call, outputs, faults)
        elif is_replayed:
            self._note_replayed()
            if self._suspect is not None and self._suspect[0].step < call.step:
                self.confirm_suspect()
            self.inquiry.examine(call, outputs, faults, traced=False)
            prepared.harmless.add(pattern)  # or reported, which is no reason to replay either
        for at, name in plan.weight_inputs.items() if not plan.updates else ():
            self.notes.on(call.arguments[at]).role = Role(name, True)
        if not (plan.learns and plan.updates):
            for each, role in zip(outputs, plan.roles):
                if role != NO_ROLE:
                    self.notes.on(each).role = role
        loss = None if is_replayed or plan.loss_output is None else np.asarray(outputs[plan.loss_output])
        steps, node = plan.body.steps, plan.marks["loss"][0].node if plan.marks["loss"] else None
        for step in range(self._agent.next_step - first, steps):
            self._begin()
            if loss is not None and loss.size == steps:
                self._note_loss(node, loss.flat[step])
            self.end_step()
        if not steps:
            self._note_loss(node, loss)
        if plan.updates and not steps:
            self._updated |= {name: outputs[at] for at, name in plan.updates.items()}
            if self._updated.keys() >= self._weights.keys():
                self.end_step(shown=is_replayed)

    def _trace(self, call: Call, outputs: Sequence[Any], faults: dict[int, bool]) -> None:
        if not self._traced and self._target.info.at_full_speed:
            note_pace(self._target, self._agent.step, True)
        self._traced = True
        self.inquiry.examine(call, outputs, faults, traced=True)

    def _note_replayed(self) -> None:
        if self._agent.step not in self._target.info.replayed[-1:] and not self._traced:
            self._target.update_info(replayed=[*self._target.info.replayed, self._agent.step])

    def _note_faults(self, call: Call, outputs: Sequence[Any], faults: dict[int, bool]) -> None:
        makers = self.notes.makers(call.arguments)
        if faults or makers:
            call.link(makers, self._agent.budget)
        for at, has_nan in faults.items():
            self.notes.on(outputs[at]).maker = call, at
            plan = call.prepared.plan
            if plan.learns and plan.roles[at].from_gradient and not (plan.updates or self._has_updated):
                self._suspect = self._suspect or (call, at)  # nothing may ever apply this gradient
            if has_nan and not makers:
                self._latest_nan = call, at
                if self._suspect is None and not self._reporter.trains:
                    self._suspect = call, at
        if not faults or not (self._reporter.trains or any(faults.values())):
            self._drop_suspect(call.arguments, outputs)

    def _drop_suspect(self, arguments: Sequence[Any], outputs: Sequence[Any]) -> None:
        """A call has taken a NaN and given none, or has tested a gradient, so the script knew of it."""
        if (
            self._suspect
            and (self._reporter.trains or any(map(is_float, outputs)))
            and self.notes.makers(arguments)
        ):
            self._suspect = None

    def _note_loss(self, node: Any, loss: Any) -> None:
        if node is not None and loss is not None and self.pace is Pace.GUARDED:
            value = np.asarray(loss, np.float32).mean()
            if self._agent.watches(node):
                self._reporter.show(node, value_of(value))
            else:
                self._history.add(node, float(value))

    def _begin(self) -> None:
        if not self._reporter.is_open:
            self._reporter.begin()
            self._traced = self.pace is Pace.TRACED
            note_pace(self._target, self._agent.step, self._traced)

    def _next_step(self, count: int, traced: bool) -> None:
        """For a training loop inside a call. With a count of 0, its next step begins."""
        defers = self._agent.defers_harm
        for _ in range(count):
            self._begin()
            self.end_step(shown=True)
        self._agent.defers_harm = defers
        if not count:
            self._begin()
            self._note_replayed()

    def end_step(self, shown: bool = False) -> None:
        """`shown`: a replay has reported the weights."""
        updated, self._updated, self._weights = self._updated, {}, {}
        if updated:
            self._has_updated, self._suspect = True, None
        if not shown and self.pace is not Pace.UNWATCHED:
            self._show_weights(updated)
        if self._suspect is not None and self._agent.step >= self._suspect[0].step + _PATIENCE:
            self.confirm_suspect()
        self._called.clear()
        self._history.end_step(force=self._traced or self._agent.stepping)
        if not self._traced:
            self._reporter.forget_weights()
        self._reporter.end(traced=self._traced)

    def _show_weights(self, updated: dict[str, Any]) -> None:
        reporter, agent = self._reporter, self._agent
        nodes = {name: node for name in updated if (node := reporter.known(("weight", name)))}
        if not self._traced and any(each.needs_tracing(self._target.program) for each in agent.watchpoints):
            reporter.say_once(_NO_OPS)
        for name, node in nodes.items():
            note = self.notes.of(updated[name])
            if note.maker is not None and note.maker[0].phase is not None:  # an eager update has spoilt it
                self._note_replayed()
                value = self.inquiry.bad_value(note.maker)
                reporter.show_weight(node, readable(updated[name]) if value is None else value)
            elif note.maker is None and (self._traced or agent.watches(node)):
                reporter.show_weight(node, readable(updated[name]))
        if not self._traced and samples_norms(agent.step) and nodes:
            arrays = (np.asarray(updated[name], np.float32).ravel() for name in nodes)
            self._history.add_norms(
                agent.step, [*nodes.values()], [math.sqrt(np.vdot(each, each)) for each in arrays]
            )

    def confirm_suspect(self) -> None:
        """Where no weights are updated, harm is a NaN that a call gives and no later call removes."""
        suspect, self._suspect = self._suspect, None
        if suspect is not None and (value := self.inquiry.bad_value(suspect)) is not None and value.port:
            node = self._target.program.nodes[value.port.node]
            if not all(
                each.source.given and each.source.node.kind == "op"
                for each in self._agent.taints.taints(value)
            ):
                self._agent.reach(node, value, f"the result of {suspect[0].name}", spare_intentional=True)
                self._agent.checkpoint()

    def before_failure(self) -> None:
        """The script's own check may have raised, for a NaN that nothing has looked into yet."""
        if self._latest_nan is not None and self._latest_nan[0].step == self._agent.step:
            self.inquiry.bad_value(self._latest_nan)

    def finish(self) -> None:
        if self._updated:
            self.end_step()
        self.confirm_suspect()
        self._history.end_step(force=True)
        if not self._reporter.trains and self._called:
            self._reporter.learned = True  # the last pass is a step like the others
        self._reporter.finish(traced=self._traced)


def _role_after(roles: Sequence[Role], arguments: Sequence[Any], outputs: Sequence[Any]) -> Role:
    if not (outputs and any(each.from_gradient or each.is_weight for each in roles)):
        return NO_ROLE
    shape = getattr(outputs[0], "shape", None)
    alike = [
        role for role, each in zip(roles, arguments) if role.weight and getattr(each, "shape", None) == shape
    ]
    chosen = max(alike, key=lambda each: each.is_weight, default=NO_ROLE)
    if not any(each.from_gradient for each in roles):  # a weight that is cast or decayed is still that weight
        return chosen
    return Role(chosen.weight, chosen.is_weight, not chosen.is_weight)


def _is_in_optimizer(path: Path) -> bool:
    return any("optax" in file for file, _, _ in path)
