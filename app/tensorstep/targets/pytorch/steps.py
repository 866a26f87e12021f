"""Where a script's steps begin and end."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any

import torch

from tensorstep.agent.target import AgentApi, Target
from tensorstep.errors import TensorstepError
from tensorstep.graph.model import Node, Phase
from tensorstep.targets.pytorch.backlog import Backlog
from tensorstep.targets.pytorch.dispatch import SETS_UP, Ops
from tensorstep.targets.pytorch.spikes.causes import SpikeCauses
from tensorstep.targets.pytorch.threads import ThreadState
from tensorstep.targets.pytorch.weights import has_parameters
from tensorstep.targets.script.call_sites import Context
from tensorstep.targets.script.frames import Position, caller, positions, user_stack, walk
from tensorstep.targets.script.numpy_errors import NumpyErrors

_MOST_THREADS = 16


class StepListener:
    """Hears what goes into each traced step, and of the end of every step."""

    def note_batch(self, batch: Any) -> None: ...
    def note_call(self, module: Any, args: Any, kwargs: Any) -> None: ...
    def note_end(self, traced: bool) -> None: ...


class Steps:
    """Opens and closes steps, and keeps track of which call the script is in. The hooks share one.

    It runs on the script's threads, inside the script's own calls.
    """

    def __init__(self, target: Target, agent: AgentApi) -> None:
        self._target, self._agent = target, agent
        self.ops = Ops(target, agent)
        self.backlog = Backlog(target, agent, self.ops)
        self.spikes = SpikeCauses(agent, self.ops)
        self.numpy_errors = NumpyErrors(target.program)
        agent.taints.find_maker = self.numpy_errors.maker
        self.root = Context()
        """Outside every call that we know."""
        self.active = True
        self.learned = False
        """This step has had a backward pass."""
        self.scaled = False
        """A loss scaler may yet skip this step."""
        self.has_optimizer = False
        self.by_hand = False
        """The script calls `backward` and has no optimizer, so it updates its weights itself."""
        self.replaying = False
        """What runs now has run before, so it ends no step."""
        self.after_step: Callable[[], None] = lambda: None
        self.is_open = False
        self.listener = StepListener()
        self._said: set[str] = set()
        self._devices = 0

    def begin(self) -> None:
        if not self.is_open:
            self.is_open = True
            self.spikes.on = self._agent.spikes.are_watched
            self._agent.begin_step()

    def begin_training(self, optimizer: bool) -> None:
        """An optimizer has been made, or `backward` called. Until the first of these, each pass of a model was a step."""
        if self.replaying:
            return
        if not (self.has_optimizer or self.by_hand):
            self.ops.batcher.flush()
            self.is_open |= self._agent.restart_count()
        self.has_optimizer |= optimizer
        self.by_hand = not self.has_optimizer
        if self.ops.training_began is None:
            self.ops.training_began = len(self._target.program.nodes)

    def is_model(self, module: Any) -> bool:
        """As opposed to a loss or a transform."""
        return not isinstance(module, torch.nn.modules.loss._Loss) and (
            has_parameters(module) or not any(each.node.role == "weight" for each, _ in self.ops.weights)
        )

    def ends_with_model(self, frame: FrameType) -> bool:
        """Whether the call of a model that has just returned was a whole step, as in inference."""
        return not (self.has_optimizer or self.by_hand or is_building(frame))

    def end(self, thread: ThreadState | None, excuse: str = "") -> None:
        if self.replaying:
            return
        self.ops.batcher.flush()
        self.ops.check_collective_results(tensor for _, tensor in self.ops.weights)
        self.ops.weights.report()
        self.ops.producers.end_step()
        if thread is not None:
            thread.next_visit()
        self.close(excuse, traced=True)

    def close(self, excuse: str = "", traced: bool = False) -> None:
        if len(self.ops.devices) != self._devices:
            self._devices, names = len(self.ops.devices), ", ".join(sorted(map(str, self.ops.devices)))
            self._target.update_info(device=f"PyTorch {torch.__version__} on {names}")
        self.is_open = self.learned = self.scaled = self._agent.defers_harm = False
        if self.spikes.on:
            self.spikes.report(None)
            self.spikes.end_step()
        self._agent.end_step(excuse, traced)
        self.after_step()
        self.listener.note_end(traced)

    def finish(self, traced: bool) -> None:
        with self.untraced():
            self.ops.batcher.flush()
            self.ops.weights.pin()
            if self.is_open and not (self.learned or self._agent.step == 0):
                self._agent.retract_step()
            elif self.is_open and traced:
                self.end(None)
            elif self.is_open:
                self.close()
        self.active = False

    def within(self, thread: ThreadState, context: Context, frame: FrameType, call: Callable[[], Any]) -> Any:
        outer, thread.context, thread.boundary = (thread.context, thread.boundary), context, frame
        try:
            return call()
        finally:
            thread.context, thread.boundary = outer

    def child(
        self, thread: ThreadState, frame: FrameType, key: Any, make: Callable[[Any], Context]
    ) -> Context:
        outer, path = thread.context, positions(frame, thread.boundary)
        if (context := outer.children.get((key, path))) is None:
            context = make(user_stack(path, outer.stack))
            context.path = (*path, *outer.path)
            context = outer.children.setdefault((key, path), context)
        return context

    def child_at(self, path: tuple[Position, ...], phase: Phase, scope: tuple[str, ...]) -> Context:
        """The context that `child` gives for a call of `backward` or a fetch that was made there, outside all others."""
        return self.root.children.setdefault(
            (phase, path), Context(phase, scope, user_stack(path), scope, path=path)
        )

    def new_thread(self, starter: ThreadState | None) -> ThreadState:
        """One that a module starts, as DataParallel does for each device, goes on inside that module."""
        if starter is None or not (outer := starter.context).in_module:
            return ThreadState(self.root)
        starter.started += 1
        return ThreadState(
            self.child(
                starter,
                caller(),
                ("thread", starter.started % _MOST_THREADS),
                lambda stack: Context(outer.phase, outer.scope, stack, outer.prefix, True),
            )
        )

    def reach(self, node: Node, tensor: Any, what: str, spare_intentional: bool = False) -> None:
        self.ops.batcher.flush()
        self._agent.reach(node, tensor, what, spare_intentional)
        self._agent.checkpoint()

    def say_once(self, text: str) -> None:
        if text not in self._said:
            self._said.add(text)
            self._agent.notice(text)

    def unwatched(self, text: str) -> None:
        self._agent.unwatched(text)

    @contextmanager
    def untraced(self, raising: bool = False) -> Iterator[None]:
        """For our own work, which neither the script's modes nor autograd must see, and which never raises unasked."""
        try:
            with (
                self.ops.lock,
                torch._C._DisableTorchDispatch(),
                torch._C.DisableTorchFunction(),
                torch._C._DisableFuncTorch(),
                torch._C._DisableAutocast(),
                torch._C._AutoDispatchBelowAutograd(),
            ):
                yield
        except Exception as error:
            if raising:
                raise
            self.report_internal_error(error)

    def report_internal_error(self, error: Exception) -> None:
        cause = "".join(str(error).splitlines()[:1])[:200].rstrip(".")
        if not isinstance(error, TensorstepError):
            cause = f"Tensorstep met an error of its own ({type(error).__name__}: {cause})"
        self._agent.unwatched(f"Some ops went unchecked: {cause}.", error)


def is_building(frame: FrameType) -> bool:
    """Some libraries call a model while they make it, to learn its shapes."""
    return any(each.f_code.co_name in SETS_UP for each in walk(frame))
