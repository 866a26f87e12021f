"""What the guard does about a bad step: replay it, and if the fault does not come back, say so."""

from __future__ import annotations

import contextlib
import math
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from itertools import islice
from typing import Any, NamedTuple

import torch

from tensorstep.agent.target import AgentApi, Target
from tensorstep.errors import headline
from tensorstep.graph.model import Node, Port, TensorSpec
from tensorstep.targets.pytorch.diagnoses.diagnoser import Diagnoser
from tensorstep.targets.pytorch.fetches import Fetches
from tensorstep.targets.pytorch.guard.replay import Replay
from tensorstep.targets.pytorch.guard.tape import Entry, Tape
from tensorstep.targets.pytorch.operators import MOST_ENDS
from tensorstep.targets.pytorch.steps import Steps
from tensorstep.targets.pytorch.storage import stored
from tensorstep.targets.pytorch.tensors import dtype_name, shape_of
from tensorstep.targets.pytorch.threads import ThreadState
from tensorstep.targets.pytorch.training import Training
from tensorstep.targets.script.frames import Position, user_stack

_SECONDS_TO_GATHER = 10
_REPEATS = (
    "A NaN or Inf in {} comes back again and again, so the guard replays only some of the steps that have it."
)


class Symptom(NamedTuple):
    where: str
    value: float
    node: Node | None = None
    """None for a model's output, which was returned to `path`."""
    tensor: Any = None
    path: tuple[Position, ...] = ()


class Inquiry:
    """It runs on the script's thread, inside the call in which the step was checked."""

    def __init__(
        self,
        target: Target,
        agent: AgentApi,
        steps: Steps,
        training: Training,
        tape: Tape,
        fetches: Fetches,
        tracing: Callable[[], AbstractContextManager[ThreadState | None]],
    ) -> None:
        self._target, self._agent, self._steps, self._training = target, agent, steps, training
        self._tape, self._fetches, self._tracing = tape, fetches, tracing
        self._seen: Counter[object] = Counter()
        self.has_found = False
        self.replayed_step: int | None = None

    def look_into(self, symptom: Symptom, weights: Sequence[Any]) -> None:
        key = (symptom.node and symptom.node.id, symptom.path, str(symptom.value))
        self._seen[key] += 1
        count = self._seen[key]
        if count & (count - 1) or count.bit_length() % 2 == 0:  # the 1st, 4th, 16th and so on
            if not self.has_found:
                self._steps.say_once(_REPEATS.format(symptom.where))
            return
        try:
            self._look_into(symptom, weights)
        except Exception as error:
            self._steps.report_internal_error(error)

    def look_into_spike(self, weights: Sequence[Any], optimizer: Any) -> None:
        """Each rank has its own batches, so one replays alone."""
        try:
            if self.replayed_step != self._agent.step:
                with self._replayed(weights, alone=True):
                    pass
        except Exception as error:
            self._steps.report_internal_error(error)
        with self._steps.untraced():
            # One rank's gradients cannot be compared with the earlier averages of all.
            self._steps.spikes.report(optimizer, with_layers=_ranks() == 1)

    def replay_for(
        self, diagnoser: Diagnoser, backward: Entry, eagerly: Callable[[], AbstractContextManager[None]]
    ) -> None:
        """Only the calls that made the loss, and only for the diagnoses: nothing of it is traced or shown."""
        if self._is_sharded:
            return
        replay = Replay(self._target, self._agent, self._steps, [backward], self._fetches)
        try:
            with eagerly(), replay.undone(()):
                diagnoser.record_replay(replay.up_to_the_loss)
        except Exception as error:
            self._steps.report_internal_error(error)

    def replay_failure(self) -> Exception | None:
        try:
            with self._replayed((), alone=True) as replay:
                return None if replay is None else replay.error
        except Exception as error:
            self._steps.report_internal_error(error)
            return None

    def _look_into(self, symptom: Symptom, weights: Sequence[Any]) -> None:
        steps, agent, in_training = self._steps, self._agent, symptom.node is not None
        origins = agent.settle()
        alone = not ((in_training or self._is_sharded) and _all_ranks_came(agent.step))
        with self._replayed(weights, alone) as replay, steps.untraced():
            if in_training and replay is not None and replay.error is None:
                # Once the loss is bad, gradients that overflow as well have the same cause.
                self._training.report_gradients(harmful=symptom.tensor is not None)
            steps.ops.batcher.flush()
            # An overflow under a scaler is not what made the loss or the output bad.
            excused = agent.defers_harm and symptom.tensor is None
            found = agent.settle("the loss scaler allows for it" if excused else "") > origins
            results = [] if replay is None else [each for made in replay.results.values() for each in made]
            came_back = any(map(self._target.adapter.faults, results))
        if not (found or self.has_found or (came_back and not in_training)):
            with steps.untraced():
                self._report_unexplained(symptom, self._why_not(replay, symptom))
            found = True
        self.has_found |= found

    @contextlib.contextmanager
    def _replayed(self, weights: Sequence[Any], alone: bool) -> Iterator[Replay | None]:
        """None if it cannot be tried. The gradients are the replay's until the block ends."""
        steps, agent = self._steps, self._agent
        if alone and self._is_sharded:
            yield None
            return
        replay = Replay(self._target, agent, steps, self._tape.entries, self._fetches)
        with agent.replaying(), self._tracing() as thread:
            if thread is None:
                yield None
                return
            self._target.update_info(replayed=[*self._target.info.replayed, agent.step])
            steps.replaying, self.replayed_step = True, agent.step
            thread.next_visit()
            try:
                with replay.undone(weights):
                    with steps.untraced():
                        replay.rewind_buffers()
                        steps.ops.weights.catch_up()
                    replay.run(thread, alone)
                    self._tape.replayed = replay.results
                    yield replay
            finally:
                steps.replaying = steps.scaled = agent.defers_harm = False

    @property
    def _is_sharded(self) -> bool:
        """Then no rank can run the model without the others."""
        return _ranks() > 1 and (
            self._target.info.sharded
            or any(hasattr(each, "device_mesh") for _, each in self._steps.ops.weights)
        )

    def _why_not(self, replay: Replay | None, symptom: Symptom) -> str:
        if replay is None:
            return "the step could not be replayed, since the model is sharded and the other ranks saw nothing wrong"
        if replay.error is not None:
            return f"the step could not be replayed ({headline(replay.error)})"
        if self._tape.overflowed:
            return "the step was too long to be replayed whole"
        causes = ["another rank"] * (_ranks() > 1 and symptom.tensor is not None)
        causes += ["an input that the script overwrote during the step"] * replay.inputs_overwritten
        causes += ["code that changes gradients after backward"] * (symptom.tensor is not None)
        causes += [
            "compiled code, a kernel that is not deterministic, faulty hardware or state outside PyTorch"
        ]
        return f"a replay of the step did not reproduce it, which points to {', or to '.join(causes)}"

    def _report_unexplained(self, symptom: Symptom, why: str) -> None:
        program, step = self._target.program, self._agent.step
        shown = symptom.node
        stack = shown.stack if shown is not None and symptom.tensor is None else ()
        last = self._tape.entries[-1].path if self._tape.entries else ()
        node = program.add(
            Node(
                "", "unexplained", "output", label="unexplained", outputs=(TensorSpec(),),
                phase="forward" if symptom.tensor is None else "backward",
                collective=_ranks() > 1 and symptom.tensor is not None,
                stack=stack or user_stack(symptom.path or last),
            )
        )  # fmt: skip
        given = {id(each.tensor): each.tensor for entry in self._tape.entries for each in entry.given}
        inputs = (
            each
            for each in given.values()
            if stored(each) is each and self._steps.ops.weights.node_of(each) is None
        )
        evidence = [
            (self._batch_node(number, each), each) for number, each in enumerate(islice(inputs, MOST_ENDS))
        ]
        node.inputs = tuple(Port(each.id) for each, _ in evidence)
        evidence += [] if symptom.tensor is None else [(node, symptom.tensor)]
        kind = "NaN" if math.isnan(symptom.value) else "Inf"
        text = f"{kind} in {symptom.where}, step {step}, and no op can be blamed: {why}"
        text += f". --from-step {step} traces that step itself"
        self._agent.report_origin(node, step, text, "its batch was kept" if node.inputs else "", evidence)

    def _batch_node(self, number: int, tensor: Any) -> Node:
        spec = TensorSpec("", dtype_name(tensor.dtype), shape_of(tensor))
        return self._target.program.add(
            Node("", "Input", "input", 0, ("kept",), f"batch[{number}]", (), (spec,), phase="data")
        )


def _ranks() -> int:
    group = torch.distributed
    return int(group.get_world_size()) if group.is_available() and group.is_initialized() else 1


def _all_ranks_came(step: int) -> bool:
    """They meet in the process group's store, so a healthy step needs no collective of ours, and none can hang."""
    if (ranks := _ranks()) == 1:
        return False
    store, key = torch.distributed.distributed_c10d._get_default_store(), f"tensorstep/replay/{step}"
    deadline, count = time.monotonic() + _SECONDS_TO_GATHER, store.add(key, 1)
    while count < ranks and time.monotonic() < deadline:
        time.sleep(0.01)
        count = store.add(key, 0)
    return bool(store.compare_set(f"{key}/verdict", "", "all" if count == ranks else "some") == b"all")
