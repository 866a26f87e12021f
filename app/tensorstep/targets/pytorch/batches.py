"""The batches that DataLoaders hand to a script."""

from __future__ import annotations

from collections.abc import Callable
from itertools import islice
from typing import Any

from tensorstep.agent.target import AgentApi, Target
from tensorstep.graph.model import Node, Port, TensorSpec
from tensorstep.targets.pytorch.loader_workers import LoaderWorkers
from tensorstep.targets.pytorch.loaders import Loaders
from tensorstep.targets.pytorch.operators import MOST_ENDS, tensors_in
from tensorstep.targets.pytorch.steps import Steps
from tensorstep.targets.pytorch.threads import ThreadState
from tensorstep.targets.script.call_sites import Context, Site
from tensorstep.targets.script.frames import caller, positions, user_stack


class Batches:
    """Wraps the making of a DataLoader and each fetch from it, on the thread that makes the call."""

    def __init__(self, target: Target, agent: AgentApi, steps: Steps, workers: LoaderWorkers) -> None:
        self._target, self._agent, self._steps, self._ops = target, agent, steps, steps.ops
        self._workers, self._loaders = workers, Loaders()

    def make_loader(self, _: ThreadState, call: Callable[[], Any], loader: Any, *__: Any) -> None:
        call()
        with self._steps.untraced():
            self._loaders.add(loader, user_stack(positions(caller(), None)))
            self._target.update_info(pipeline=self._loaders.pipeline)

    def describe_new_loaders(self) -> None:
        if self._loaders.has_new:
            with self._steps.untraced():
                self._loaders.settle()
                self._target.update_info(pipeline=self._loaders.pipeline)

    def fetch(self, thread: ThreadState, call: Callable[[], Any], iterator: Any) -> Any:
        frame, ops = caller(), self._ops
        self.describe_new_loaders()
        context = self._steps.child(
            thread, frame, "data", lambda stack: Context("data", ("data",), stack, ("data",))
        )
        if not thread.context.in_module:
            thread.next_visit()
        batch = self._steps.within(thread, context, frame, call)
        with self._steps.untraced():
            self._steps.begin()
            self._steps.listener.note_batch(batch)
            ops.fetches.note_batch(iterator, batch, None, context.path)
            if self._workers.started:
                ops.batcher.flush()
            for number, tensor in enumerate(islice(tensors_in(batch), MOST_ENDS)):
                if (
                    self._workers.started
                    and not self._agent.taints.holds(tensor)
                    and self._target.adapter.faults(tensor)
                ):
                    self._born_in_worker(context, tensor)
                ops.producers.made(
                    tensor, Port(ops.end_node(context, number, tensor, f"batch[{number}]", "input").id)
                )
        return batch

    def _born_in_worker(self, context: Context, tensor: Any) -> None:
        if (source := self._workers.source()) is not None:
            op, label, path = source
            if source not in context.sites:
                stack = user_stack(path, context.stack)
                node = Node(
                    "",
                    op,
                    scope=("data", "worker"),
                    label=label,
                    outputs=(TensorSpec(),),
                    phase="data",
                    stack=stack,
                )
                context.sites[source] = Site([self._target.program.add(node)])
            node = context.sites[source].nodes[0]
            self._ops.producers.made(tensor, Port(node.id))
            self._ops.batcher.op(node, (), (tensor,))
