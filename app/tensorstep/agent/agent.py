"""The agent runs a target under the session's commands. A pause is a call that does not return yet."""

from __future__ import annotations

import contextlib
import threading
import time
import traceback
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import asdict, replace
from typing import Any, NoReturn

from tensorstep.agent.answers import Answers
from tensorstep.agent.failures import failure_text
from tensorstep.agent.inbox import Inbox
from tensorstep.agent.inspector import Inspector
from tensorstep.agent.outbox import Outbox
from tensorstep.agent.provenance import Guilty
from tensorstep.agent.rescuer import Rescuer
from tensorstep.agent.spikes import Spikes
from tensorstep.agent.target import AtHand, Pace, TaintApi, Target
from tensorstep.errors import TensorstepError, headline, own_error_text
from tensorstep.graph.model import Node
from tensorstep.graph.search import makes_tensor
from tensorstep.watch.spikes import Rise, Spike
from tensorstep.watch.stats import Stats
from tensorstep.watch.watchpoint import Watchpoint
from tensorstep.wire.channel import Channel, Message
from tensorstep.wire.events import INITIAL_STEP, Finding, FindingKind, Hit, Place, StopReason
from tensorstep.wire.launch import Capability, RunRequest

_PAUSED = RunRequest()
_MOST_UNWATCHED = 8


class _Over(BaseException):
    """The run has ended, and no window is left to ask about it."""


class Agent:
    """Runs one target under the session's commands, and is the `AgentApi` that the target reports to.

    It has no thread of its own: it works inside the target's calls, and a pause is a call that does not return yet.
    The run pauses after an op, so the current op's results can always be read.
    """

    def __init__(self, channel: Channel, inbox: Inbox, target: Target) -> None:
        self._channel, self._commands, self._target = channel, inbox.commands, target
        self._outbox = Outbox(channel, target)
        self._inspector = Inspector(target, self._outbox)
        self.step = 0
        self.defers_harm = False
        """Set while the step may yet be thrown away, as by a loss scaler: harm then waits for its end."""
        self.depth = 0
        """How many bodies and functions the target is in."""
        self.occurrence: int | None = None
        """Set by a target that numbers the passes itself. Otherwise each node's runs are counted."""
        self._begun = self._completed = 0
        self.current: Node | None = None
        self._answers = Answers(channel, target, self._inspector)
        self.edited_outputs = self._answers.edited_outputs
        """By slot, what the user has put in place of the results of the op that was just reported. Take it out."""
        self.interrupted = threading.Event()
        """Set from the inbox's thread when the user gives up on an evaluation."""
        self.is_paused = False
        if target.info.can(Capability.EDIT_TENSORS):
            target.services[Capability.EDIT_TENSORS] = self._edit
        self._request = _PAUSED
        self._last_step: int | None = None
        self._deepest: int | None = None
        self._stop: StopReason | None = None
        self._focus: Place | None = None
        self._unwatched: set[str] = set()
        self.detached = False
        """The session has gone or let go, so nothing is reported and nothing pauses any more."""
        self.terminated = False
        """The session has asked for the run to end."""
        self.is_ending = False
        """The session is ending the job, so whatever the script raises from now on is no fault of its own."""
        self._over = self._trains = self._holding = False
        self._unwound: set[int] = set()
        self._rescuer = Rescuer(target, self)
        inbox.on_command.insert(0, self._hear)

    def serve(self) -> None:
        """Wait for the first command, run the target, then keep answering questions about its values."""
        self.start()
        try:
            self._target.run(self)
        except _Over:
            pass
        except TensorstepError as error:
            self._end("failed", StopReason.REFUSED, Finding(FindingKind.REFUSED, self.step, str(error)))
        except Exception as error:
            self.unwatched(f"The run stopped early: {own_error_text(error)}.", error)
            self._end("failed", StopReason.ERROR)
        else:
            self.finish()

    def start(self) -> None:
        """Returns once the session has said how far to run."""
        for note in () if self._target.info.cannot_run else self._target.info.notes:
            self.notice(note)
        self._pause("paused", StopReason.OPENED)

    def finish(self) -> None:
        """The run has come to its end. Returns once the session has no more questions."""
        self._end("finished", StopReason.END)

    def needs_unwinding(self, thread: int | None) -> bool:
        return self.terminated and not (self._over or self._rescuer.is_due) and thread not in self._unwound

    def unwind(self) -> None:
        """Raise `Terminated` in the calling thread, once, if the session has ended a run that is still going."""
        if self.needs_unwinding(threading.get_ident()):
            self._unwound.add(threading.get_ident())
            self._detach()
            self._target.interrupt()

    def change_framework(self) -> None:
        """The target has another adapter now. Whatever step the framework before had begun does not count."""
        self._inspector = self._answers.inspector = self._inspector.fresh(self._target)
        self._begun, self._trains = self._completed, False

    def begin_step(self, step: int | None = None) -> None:
        self.step = self._completed if step is None else step
        self._begun += 1
        self._inspector.order = 0

    @property
    def wanted_step(self) -> int | None:
        """The step to jump to, for a target whose steps are stored."""
        return self._request.to_step

    @contextlib.contextmanager
    def skipped_step(self, step: int) -> Iterator[None]:
        """Report a step that was jumped over, with no `checkpoint`. The run stays where it is."""
        run = self._inspector, self.step, self._request, self._stop, self._focus
        self._inspector, self.step, self._request = self._inspector.fresh(self._target), step, _PAUSED
        limits, self._last_step = self._last_step, None
        try:
            yield
            self._inspector.findings.settle()
        finally:
            self._inspector, self.step, self._request, self._stop, self._focus = run
            self._last_step = limits
        self._flush(skipped=True)

    def retract_step(self) -> None:
        """What ran since `begin_step` was only the end of the script."""
        self._begun -= 1

    @property
    def next_step(self) -> int:
        """The one that is open, or else the one that will begin."""
        return self._completed

    @property
    def pace(self) -> Pace:
        """That of the next step, for a target that has the choice."""
        launch = self._target.launch
        if self.stepping or 0 < launch.from_step <= self._completed:
            return Pace.TRACED
        return Pace.GUARDED if launch.guard else Pace.UNWATCHED if launch.from_step else Pace.TRACED

    @contextlib.contextmanager
    def replaying(self) -> Iterator[None]:
        """The target is running a step again. Nothing pauses or ends the run until it has undone that."""
        self._holding = True
        try:
            yield
        finally:
            self._holding = False

    def settle(self, excuse: str = "") -> int:
        """Report the harm done so far. Returns how many origins the run has had."""
        self._inspector.tracer.confirm_suspects()
        self._settle(excuse)
        return self._inspector.findings.origins

    def sample(self, node: Node, stats: Stats, step: int | None = None) -> None:
        """The statistics of a number that the target has measured itself."""
        self._inspector.add_sample(node, self.step if step is None else step, stats)

    def report_origin(
        self, node: Node, step: int, explanation: str, outcome: str, evidence: Iterable[tuple[Node, Any]]
    ) -> None:
        """A NaN or Inf that no op was seen to make. The values of `evidence` are kept."""
        finding = Finding(FindingKind.ORIGIN, step, explanation, node.id, outcome=outcome, path=[node.id])
        self._inspector.add_origin(finding, evidence)
        self._want_stop(StopReason.ORIGIN)
        self._focus = finding.place if self._stop is StopReason.ORIGIN else self._focus

    @property
    def spikes(self) -> Spikes:
        return self._inspector.spikes

    def report_spikes(self, explain: Callable[[Place, Rise], Spike] | None = None) -> None:
        """Turn the pending spikes into hits. Those that a target leaves are reported as the step ends."""
        pending, self.spikes.pending = self.spikes.pending, {}
        for place, hits in pending.items():
            rise = hits[0][1]
            self._outbox.hits += [Hit(place, watchpoint, each.ratio) for watchpoint, each in hits]
            self._inspector.has_hits = True
            self._want_stop(StopReason.HIT)
            self._focus = place if self._stop is StopReason.HIT else self._focus
            spike = explain(place, rise) if explain else Spike(rise.loss, rise.usual)
            self._outbox.spikes.append((place, asdict(spike)))

    def restart_count(self) -> bool:
        """Training begins, so the passes before it were no steps. Step 0 is open again, and the later ones are dropped.

        False if there were none, or if something was found in them, which keeps its step.
        """
        self._settle()
        if not self._completed or self._inspector.findings.origins or self._inspector.has_hits:
            return False
        self._flush()
        self._inspector.forget_later_steps()
        self.step, self._begun, self._completed = 0, 1, 0
        self._last_step = self._request.steps
        self._flush(restarted=True)
        return True

    def changed(self, node: Node) -> None:
        """A node that was reported before now has other inputs or attributes."""
        self._outbox.changed.add(node.id)
        self._inspector.trail.changed.add(node.id)

    def initial(self, node: Node, value: Any) -> None:
        """A weight's or a constant's value before the first step."""
        self._note_training()
        if self._inspector.look(node, INITIAL_STEP, (), (value,), 0.0):
            self._want_stop(StopReason.HIT, node)

    def tensor(self, node: Node, value: Any) -> None:
        """A value that no op computes: an input, or a weight at the end of the step. It never pauses."""
        self.observe(node, (), (value,))

    def op(self, node: Node, inputs: Sequence[Any], outputs: Sequence[Any], seconds: float = 0.0) -> None:
        """An op has run. `inputs` line up with the node's ports, and may hold None and Python numbers."""
        self.observe(node, inputs, outputs, seconds)
        self.checkpoint(node, inputs, outputs)

    def observe(
        self,
        node: Node,
        inputs: Sequence[Any],
        outputs: Sequence[Any],
        seconds: float = 0.0,
        known: Any = None,
        view: bool = False,
        identities: Sequence[object] = (),
    ) -> None:
        """`known` may hold each output's Stats or faults. A `view` only shows its input's memory in another way.

        A target that has the outputs' `identities` at hand saves the adapter from working them out.
        """
        if self._inspector.look(
            node, self.step, inputs, outputs, seconds, known, view, self.occurrence, identities
        ):
            self._want_stop(StopReason.HIT, node)
        if self._request.node is not None and self._awaits(node):
            self._want_stop(StopReason.NODE, node)

    def reach(self, node: Node, value: Any, what: str, spare_intentional: bool = False) -> None:
        """A value arrives where NaN and Inf do harm. `what` is a phrase such as "the model output y"."""
        self._note_training()
        if node.kind == "output" and not self._inspector.tracer.holds(value):
            self._inspector.accounts.losses.add(node, self.step, value)
        if self._inspector.tracer.tainted:
            self._inspector.tracer.reach(value, node, f"it reached {what}", spare_intentional)

    @property
    def taints(self) -> TaintApi:
        return self._inspector.tracer

    @property
    def budget(self) -> int:
        """How many bytes of tensor values may be kept."""
        return self._inspector.recent.budget

    def kept_value(self, place: Place) -> Any:
        return self._inspector.recent.get(place)

    def begin_from(self, weight: Node, value: Any) -> None:
        """A weight's value as the step begins, or None if unknown, for a run that leaves steps out."""
        self._inspector.begin_from(weight, self.step, value)

    def needs_stats(self, node: Node) -> bool:
        return self._inspector.needs_stats(node)

    def watchpoints_on(self, node: Node) -> Sequence[Watchpoint]:
        return self._inspector.watching(node)

    @property
    def watchpoints(self) -> Sequence[Watchpoint]:
        """Another list after each change."""
        return self._inspector.watchpoints

    def watches(self, node: Node) -> bool:
        return bool(self._inspector.watching(node)) or self._awaits(node)

    def _awaits(self, node: Node) -> bool:
        awaited = self._request.node
        return makes_tensor(node, awaited) if isinstance(awaited, str) else node.id == awaited

    @property
    def stepping(self) -> bool:
        """Whether the run is to pause at an exact op, so that a target must not report ops late."""
        return bool(self._request.ops or self._request.node is not None)

    @property
    def wants_only_faults(self) -> bool:
        """Whether an op that makes no NaN or Inf could go unreported, and nothing would be lost."""
        return self._inspector.is_light and not (self.stepping or self._inspector.tracer.tainted)

    def checkpoint(
        self, node: Node | None = None, inputs: Sequence[Any] = (), outputs: Sequence[Any] = ()
    ) -> None:
        """Pause here if anything asks for it. `node` is the op that has just run."""
        if node is not None:
            self.current = node
            if self._request.ops and (self._deepest is None or self.depth <= self._deepest):
                self._want_stop(StopReason.OP, node)
        if self._inspector.tracer.harms and not self.defers_harm:
            self._settle()
        if self._holding:
            return
        if self._rescuer.is_due:
            self._rescuer.save()
            self._outbox.due = 0.0
        while not self._commands.empty():
            self._obey(self._commands.get())
        if self._stop and not self.detached:
            if node is not None:
                self._answers.at_hand = AtHand(node, self.step, inputs, outputs)
                self._inspector.report_inputs_at_pause(node, inputs)
            self._pause("paused", self._stop)
            self._answers.at_hand = None
        elif time.monotonic() > self._outbox.due:
            self._flush()

    def pause_at_line(self) -> None:
        self._want_stop(StopReason.LINE)
        self.checkpoint()

    @property
    def at_hand(self) -> AtHand | None:
        return self._answers.at_hand

    @property
    def guilty(self) -> Guilty | None:
        """Of the origin at which the run is paused."""
        return self._inspector.accounts.guilty

    def latest_place(self, node: Node) -> Place:
        step, occurrence = self._inspector.latest.get(node.id, (self.step, 0))
        return Place(step, node.id, 0, occurrence)

    def show(self, place: Place, value: Any) -> None:
        """While paused: this is the tensor at that place from now on."""
        self._answers.show(place, value)
        self._flush(skipped=True)

    def note_edit(self, what: str) -> None:
        self._target.update_info(edited=sorted({*self._target.info.edited, self.step}))
        self.notice(f"The run was edited in step {self.step}: {what}")
        self._flush(skipped=True)

    def _edit(self, place: list[int], index: list[int], text: str) -> dict[str, Any]:
        node, value = self._answers.edit(Place(*place), index, text)
        self.note_edit(f"{node.name}{index} = {value}")
        return {}

    def report_now(self) -> None:
        """A checkpoint that holds nothing back, for a target that is about to fall idle."""
        self._outbox.due = 0.0
        self.checkpoint()

    def end_step(self, excuse: str = "", traced: bool = True) -> None:
        """`excuse` says why this step's NaN and Inf did no harm after all."""
        self._inspector.tracer.confirm_suspects()
        self._settle(excuse)
        if self._inspector.spikes.pending:
            self.report_spikes()
        self._inspector.trail.clear()
        self._completed += 1
        if self._last_step is not None and self._last_step <= self._completed:
            self._want_stop(StopReason.STEP)
        if self.wanted_step is not None and self.wanted_step <= self.step:
            self._want_stop(StopReason.STEP)
        self._outbox.is_quiet = not traced
        if traced:  # a message for each step would cost a guarded run more than its checks
            self._flush()
        else:
            self.current = None
        self.checkpoint()

    def fail(
        self, node: Node | None, message: str, inputs: Sequence[Any] = (), details: str = ""
    ) -> NoReturn:
        """The run cannot go on."""
        self.finish_with_failure(node, message, inputs, details)
        raise _Over

    def finish_with_failure(
        self, node: Node | None, message: str, inputs: Sequence[Any] = (), details: str = ""
    ) -> None:
        """Like `finish`, for a target that has nothing left to unwind."""
        occurrence = self.occurrence or 0
        if node is not None:
            self.current, self._answers.at_hand = node, AtHand(node, self.step, inputs, ())
            if self.occurrence is None:
                occurrence = self._inspector.next_occurrence(node, self.step)
            message = failure_text(self._target.adapter, node, self.step, occurrence, message, inputs)
            try:
                self._inspector.findings.keep_evidence(node, self.step, occurrence, inputs)
            except Exception as error:  # after a device-side assert, every copy to the host fails
                self.notice(f"The inputs of {node.name} could not be read: {headline(error)}.")
            self._focus = Place(self.step, node.id, 0, occurrence)
        self._end(
            "failed",
            StopReason.ERROR,
            Finding(
                FindingKind.ERROR,
                self.step,
                message,
                node.id if node else None,
                0,
                occurrence,
                details=details,
            ),
        )

    def notice(self, text: str, details: str = "") -> None:
        """Tell the user something about how the run is done."""
        self._outbox.findings.append(Finding(FindingKind.NOTICE, self.step, text, details=details))

    def diagnose(self, finding: Finding) -> None:
        """A silent fault. It never pauses the run."""
        self._outbox.findings.append(finding)
        self._outbox.due = 0.0

    def unwatched(self, text: str, error: BaseException | None = None) -> None:
        """A sentence on what could not be watched, which makes the run incomplete. Our own `error` goes to the log."""
        if text not in self._unwatched and len(self._unwatched) < _MOST_UNWATCHED:
            self._unwatched.add(text)
            details = "" if error is None else "".join(traceback.format_exception(error))
            self._outbox.findings.append(Finding(FindingKind.UNWATCHED, self.step, text, details=details))

    def _note_training(self) -> None:
        if not self._trains:
            self._trains = True
            self._target.began_training()
            if self._target.info.ranks > 1:
                self._inspector.compare_replicas()
            self._outbox.due = 0.0

    def _want_stop(self, reason: StopReason, node: Node | None = None) -> None:
        if reason.is_finding:
            self._rescuer.note_finding(reason)
        if reason.is_finding and (self._request.keep_going or self.step < (self.wanted_step or 0)):
            return
        if self._stop is not StopReason.ORIGIN and (
            self._stop is not StopReason.HIT or reason is StopReason.ORIGIN
        ):
            self._stop = reason
            if node is not None:
                self._focus = self.latest_place(node)

    def _settle(self, excuse: str = "") -> None:
        origin = self._inspector.findings.settle(excuse)
        if origin is not None and self._stop is not StopReason.ORIGIN:
            self._want_stop(StopReason.ORIGIN)
            self._focus = origin.place if self._stop is StopReason.ORIGIN else self._focus

    def _flush(self, **status: Any) -> None:
        current = None if self.current is None else self.current.id
        occurrence = self._inspector.latest.get(-1 if current is None else current, (0, 0))[1]
        self._outbox.flush(
            occurrence=occurrence,
            step=self.step,
            begun=self._begun,
            completed=self._completed,
            current=current,
            **status,
        )

    def _end(self, state: str, reason: StopReason, failure: Finding | None = None) -> None:
        self._over = True
        self._inspector.tracer.confirm_suspects()
        self._settle()
        if state == "finished":
            self.report_spikes()
        self._outbox.findings += [failure] if failure else []
        if failure is not None and failure.kind is FindingKind.ERROR:
            self._rescuer.note_finding(reason)
        if self._rescuer.is_due:
            self._rescuer.save()
        while not self.detached:
            self._pause(state, self._stop or reason if state == "finished" else reason)

    def _pause(self, state: str, reason: StopReason) -> None:
        self._flush(state=state, reason=reason, focus=self._focus)
        self._stop, self._focus, self._request = None, None, _PAUSED
        self.is_paused = True
        try:
            while self._request is _PAUSED and not self.detached:
                self._obey(self._commands.get())
        finally:
            self.is_paused = False
        self._answers.forget()
        self._inspector.accounts.guilty = None

    def _hear(self, command: Message) -> None:
        """On the inbox's thread."""
        self.terminated |= command["type"] == "end"
        self.is_ending |= command["type"] in ("prepare_to_end", "end")
        if command["type"] in ("interrupt", "end", "detach"):
            self.interrupted.set()

    def _detach(self) -> None:
        if not self.detached:
            self.detached = True
            self._inspector.set_budget(0)
            self._target.release()

    def _obey(self, command: Message) -> None:
        kind = command["type"]
        if kind == "run":
            self._request = request = RunRequest.from_json(command)
            self._deepest = None if request.climb is None else max(self.depth - request.climb, 0)
            self._last_step = self._completed + request.steps if request.steps else None
            self._target.follow_lines(self, request.line)
        elif kind == "pause" and self._request is not _PAUSED:
            self._want_stop(StopReason.PAUSE)
        elif kind == "watch":
            self._inspector.set_watchpoints([Watchpoint.from_json(each) for each in command["watchpoints"]])
        elif kind == "speed":
            self._target.launch = replace(
                self._target.launch, guard=command["guard"], trace=not command["guard"], from_step=0
            )
        elif kind == "breakpoints":
            self._target.launch = replace(self._target.launch, breakpoints=command["breakpoints"])
            self._target.follow_lines(self, None)
        elif kind == "budget":
            self._inspector.set_budget(command["budget"])
        elif kind in ("detach", "end"):
            self._detach()
            self.unwind()
        elif kind == "call":
            self._answers.answer(command)
