"""An ONNX model as a target: one step is one inference."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from functools import cache
from importlib import metadata
from pathlib import Path
from time import perf_counter
from typing import TYPE_CHECKING, Any

import numpy as np

from tensorstep.agent.target import Target
from tensorstep.errors import TensorstepError
from tensorstep.graph.model import Node
from tensorstep.targets.onnx.feed import Feed
from tensorstep.targets.onnx.plan import plan_graph
from tensorstep.targets.onnx.protos import ModelProto, OperatorSetIdProto
from tensorstep.targets.onnx.reader import read_model
from tensorstep.targets.onnx.replay import Replay
from tensorstep.targets.onnx.scopes import adopt_strays
from tensorstep.targets.onnx.shortcuts import Kernel, remembering
from tensorstep.targets.onnx.stored import Storage
from tensorstep.wire.events import Place
from tensorstep.wire.launch import Launch, TargetInfo

if TYPE_CHECKING:
    from tensorstep.agent.agent import Agent
    from tensorstep.targets.onnx.runtime import Runtime

MAX_THREADS = 1024


class OnnxTarget(Target):
    def __init__(self, launch: Launch) -> None:
        super().__init__(launch)
        if launch.threads is not None and not 0 <= launch.threads <= MAX_THREADS:
            raise TensorstepError(
                f"The number of threads must be from 1 to {MAX_THREADS}, not {launch.threads}."
            )
        path = Path(launch.target)
        model = read_model(path)
        opsets = model.opset_import or [OperatorSetIdProto(version=1)]
        self._header = ModelProto(opset_import=opsets, functions=model.functions)
        self._storage = Storage(path)
        self._plan = plan_graph(model.graph, self.program)
        adopt_strays(self.program)
        self._feed = Feed(self.program, self._plan.inputs, launch.inputs, launch.dims)
        self._fixed: dict[str, np.ndarray] = {}
        self._alive: dict[str, Any] = {}
        self._step: int | None = None
        self._kernels: dict[int, Kernel] = {}
        self._replay = Replay(self._plan.instructions, self._kernels, self._header.functions)
        self._feeds: list[tuple[int, Feed]] = []
        """Each feed, with the first step that used it."""
        self._last_run = -1
        """The node that ran last in this step. Ids rise in running order."""
        self._kept: Callable[[Place], Any] = lambda place: None
        self.services["set_inputs"] = self._set_inputs
        self.info = TargetInfo(
            format="onnx",
            device=_device(),
            default_steps=1,
            single_shot=True,
            takes_inputs=True,
            symbols=self._feed.symbols,
        )

    def run(self, agent: Agent) -> None:
        # Importing the runtime takes as long as opening a model, and drawing needs none of it.
        from tensorstep.targets.onnx.runtime import Runtime

        runtime = Runtime(self._header, self._storage, self.launch.threads)
        for node in self._plan.sources:
            agent.initial(node, self._fixed_value(node.outputs[0].name))
        agent.checkpoint()
        weights = [node for node in self._plan.sources if node.kind == "weight"]
        self._kept = agent.inspector.recent.get
        for step in itertools.count():
            agent.begin_step()
            self._alive = {"": None, **self._fixed}
            self._alive.update(self._feed.arrays(step))
            self._step, self._last_run = step, -1
            if not self._feeds or self._feeds[-1][1] is not self._feed:
                self._feeds.append((step, self._feed))
                if self._feed.notice:
                    agent.notice(self._feed.notice)
            for node in (*self._plan.inputs, *filter(agent.watches, weights)):
                agent.tensor(node, self._alive[node.outputs[0].name])
            self._deliver(agent, self._plan.given_outputs)
            agent.checkpoint()
            self._run_ops(agent, runtime)
            agent.end_step()

    def value(self, place: Place) -> Any:
        nodes = self.program.nodes
        if not (0 <= place.node < len(nodes) and 0 <= place.slot < len(nodes[place.node].outputs)):
            return None
        node = nodes[place.node]
        name = node.outputs[place.slot].name
        if node.kind in ("weight", "constant"):
            return self._fixed_value(name)
        if not name or place.occurrence or self._step is None or not 0 <= place.step <= self._step:
            return None
        maker = self._replay.makers.get(name)
        if maker is not None and place.step == self._step and maker.node.id > self._last_run:
            return None
        return _tensor(self._replay.value(name, self._left_of(place.step)))

    def _left_of(self, step: int) -> Callable[[str], Any]:
        """Looks up, by name, what can be had of a step without running an op."""
        alive = self._alive if step == self._step else self._fixed
        feed = next(feed for first, feed in reversed(self._feeds) if first <= step)
        inputs = cache(lambda: feed.arrays(step))

        def find(name: str) -> Any:
            if name in alive:
                return alive[name]
            if (maker := self._replay.makers.get(name)) is None:
                return self._fixed[name] if name in self._fixed else inputs()[name]
            return self._kept(Place(step, maker.node.id, maker.entry.writes.index(name)))

        return find

    def _run_ops(self, agent: Agent, runtime: Runtime) -> None:
        alive, kernels, tainted = self._alive, self._kernels, agent.inspector.tracer.tainted
        only_tensors = True
        for instruction in self._plan.instructions:
            node, entry = instruction.node, instruction.entry
            inputs = [alive[name] for name in entry.reads]
            try:
                kernel = kernels.get(node.id)
                if kernel is None:
                    kernel = runtime.kernel(entry, inputs, self._fixed)
                    kernel = kernels[node.id] = remembering(kernel) if instruction.repeats else kernel
                start = perf_counter()
                outputs = kernel(inputs)
                seconds = perf_counter() - start
            except Exception as error:  # the runtime's errors share no narrower base
                agent.fail(node, runtime.plain_message(error), [*map(_tensor, inputs)])
            self._last_run = node.id
            for name, value in zip(entry.writes, outputs):
                alive[name] = value
                if type(value) is not np.ndarray and value is not None:
                    only_tensors = False
            if not only_tensors:
                inputs, outputs = [*map(_tensor, inputs)], [*map(_tensor, outputs)]
            agent.observe(node, inputs, outputs, seconds, None if tainted else instruction.sound)
            # Before the pause, so that stepping onto the last op shows the outputs and the harm done there.
            if instruction.completes:
                self._deliver(agent, instruction.completes)
            agent.checkpoint(node, inputs, outputs)
            for name in instruction.frees:
                del alive[name]

    def _deliver(self, agent: Agent, outputs: Sequence[Node]) -> None:
        for node in outputs:
            value = _tensor(self._alive[node.name])
            if value is not None:
                agent.tensor(node, value)
                agent.reach(node, value, f"the model output {node.name}")

    def _fixed_value(self, name: str) -> np.ndarray:
        if name not in self._fixed:
            self._fixed[name] = self._storage.array(self._plan.stored[name], name)
            del self._plan.stored[name]
        return self._fixed[name]

    def _set_inputs(self, inputs: str | None = None, dims: dict[str, int] | None = None) -> dict[str, Any]:
        self._feed = Feed(self.program, self._plan.inputs, inputs, dims or {})
        return {}


def _tensor(value: Any) -> np.ndarray | None:
    """The agent is shown tensors only. Sequences and maps pass from op to op unseen."""
    return value if isinstance(value, np.ndarray) else None


def _device() -> str:
    try:
        return f"ONNX Runtime {metadata.version('onnxruntime')} on CPU"
    except metadata.PackageNotFoundError:  # installed under another name, such as onnxruntime-gpu
        return "ONNX Runtime on CPU"
