"""Where a script's steps begin and end."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any

import torch

from tensorstep.agent.target import AgentApi, Target
from tensorstep.errors import TensorstepError
from tensorstep.graph.model import Node
from tensorstep.targets.pytorch.dispatch import Ops
from tensorstep.targets.script.call_sites import Context
from tensorstep.targets.script.frames import positions, user_stack

MOST_ENDS = 16
"""How many tensors of a batch, an output or a loss get a node."""


class Steps:
    """Opens and closes steps, and keeps track of which call the script is in. The hooks share one.

    It runs on the script's threads, inside the script's own calls.
    """

    def __init__(self, target: Target, agent: AgentApi) -> None:
        self._target, self._agent = target, agent
        self.ops = Ops(target, agent)
        self.active = True
        self.learned = False
        """This step has had a backward pass."""
        self.scaled = False
        """A loss scaler may yet skip this step."""
        self._open = False
        self._said: set[str] = set()
        self._devices = 0

    @property
    def listening(self) -> bool:
        """False in other threads and in workers, whose ops do not come here."""
        return self.active and torch._C._len_torch_dispatch_stack() > 0 and not torch._C._get_tracing_state()

    def begin(self) -> None:
        if not self._open:
            self._open = True
            self._agent.begin_step()

    def end(self, excuse: str = "") -> None:
        self.ops.batcher.flush()
        self.ops.check_collective_results(tensor for _, tensor in self.ops.weights)
        self.ops.weights.report()
        self.ops.producers.end_step()
        self.ops.visit += 1
        if len(self.ops.devices) != self._devices:
            self._devices, names = len(self.ops.devices), ", ".join(sorted(map(str, self.ops.devices)))
            self._target.update_info(device=f"PyTorch {torch.__version__} on {names}")
        self._open = self.learned = self.scaled = self._agent.defers_harm = False
        self._agent.end_step(excuse)

    def finish(self) -> None:
        with self.untraced():
            self.ops.batcher.flush()
            self.ops.weights.pin()
            if self._open and (self.learned or not self._agent.step):
                self.end()
            elif self._open:
                self._agent.retract_step()
        self.active = False

    def within(self, context: Context, frame: FrameType, call: Callable[[], Any]) -> Any:
        ops = self.ops
        outer, ops.context, ops.boundary = (ops.context, ops.boundary), context, frame
        try:
            return call()
        finally:
            ops.context, ops.boundary = outer

    def child(self, frame: FrameType, key: Any, make: Callable[[Any], Context]) -> Context:
        outer, path = self.ops.context, positions(frame, self.ops.boundary)
        if (key, path) not in outer.children:
            outer.children[key, path] = make(user_stack(path, outer.stack))
        return outer.children[key, path]

    def reach(self, node: Node, tensor: Any, what: str, spare_intentional: bool = False) -> None:
        self.ops.batcher.flush()
        self._agent.reach(node, tensor, what, spare_intentional)
        self._agent.checkpoint()

    def say_once(self, text: str) -> None:
        if text not in self._said:
            self._said.add(text)
            self._agent.notice(text)

    @contextmanager
    def untraced(self) -> Iterator[None]:
        """For our own work, which neither the script's modes nor autograd must see, and which never raises."""
        try:
            with (
                self.ops.lock,
                torch._C._DisableTorchDispatch(),
                torch._C.DisableTorchFunction(),
                torch._C._AutoDispatchBelowAutograd(),
            ):
                yield
        except Exception as error:
            self.report_internal_error(error)

    def report_internal_error(self, error: Exception) -> None:
        cause = "".join(str(error).splitlines()[:1])[:200].rstrip(".")
        if not isinstance(error, TensorstepError):
            cause = f"Tensorstep met an error of its own ({type(error).__name__}: {cause})"
        self._agent.unwatched(f"Some ops went unchecked: {cause}.", error)
