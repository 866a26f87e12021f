"""A dump folder as a target. Its steps are the dumped iterations, under their own numbers."""

from __future__ import annotations

from bisect import bisect_left
from pathlib import Path
from typing import Any

from tensorstep.agent.target import AgentApi, Target
from tensorstep.errors import TensorstepError
from tensorstep.graph.model import Port
from tensorstep.targets.mindspore.dump.folder import RankFolder
from tensorstep.targets.mindspore.dump.missing_data import MissingData
from tensorstep.targets.mindspore.dump.replay import Replay
from tensorstep.targets.mindspore.dump.store import Store
from tensorstep.targets.mindspore.dump.tensors import DumpAdapter, Stored, Tensor
from tensorstep.wire.events import INITIAL_STEP, Place
from tensorstep.wire.launch import Launch, TargetInfo, steps_text


class DumpTarget(Target):
    """Replays a dump's files to the agent as if the ops ran now, on the main thread of the target process."""

    def __init__(self, launch: Launch) -> None:
        super().__init__(launch)
        self.adapter = DumpAdapter()
        notes: list[str] = []
        self._missing_data = MissingData(notes.append)
        folder = RankFolder(Path(launch.target), launch.rank, self._missing_data.damaged)
        self._store = store = Store(folder, self.program, self._missing_data.damaged)
        if not store.graphs:
            raise TensorstepError(
                notes[0] if notes else f"{folder.path} holds no graph and no tensor of a MindSpore dump."
            )
        if 0 < len(store.steps) < max(store.steps_run, max(store.steps, default=0) + 1):
            notes.append(f"The dump holds only some iterations: {steps_text(store.steps)}.")
        if folder.settings.get("saved_data") == "statistic":
            self._missing_data.no_values()
        self._read: set[int] = set()
        version, device = (folder.config.get(key) for key in ("ms_version", "device_target"))
        self.info = TargetInfo(
            format="mindspore",
            device=f"MindSpore{f' {version}' * bool(version)} dump{f' of {device}' * bool(device)}",
            steps=len(store.steps),
            stored_steps=store.steps,
            graph_steps=[sorted(graph.history) for graph in store.graphs],
            sharded=any(
                node.collective and (node.phase == "forward" or node.op not in ("AllReduce", "Broadcast"))
                for node in self.program.nodes
            ),
            cannot_run="" if store.steps else f"{folder.path} holds graphs, but no dumped iteration.",
            notes=notes,
        )

    def run(self, agent: AgentApi) -> None:
        self._missing_data.say = agent.notice
        self.services["read_step"] = lambda step: self._read_aside(agent, step)
        replay, steps, at = Replay(agent, self._store, self._missing_data), self._store.steps, 0
        replay.initial_values()
        agent.checkpoint()
        while (at := bisect_left(steps, agent.wanted_step or 0, at)) < len(steps):
            self._read.add(steps[at])
            agent.begin_step(steps[at])
            replay.step()
            agent.end_step()
            at += 1

    def value(self, place: Place) -> Tensor:
        store, node = self._store, self.program.nodes[place.node]
        graph, port, step = store.graphs[node.graph], place.port, place.step
        ports = graph.leaves(node.inputs[0] if node.kind == "output" and node.inputs else port)
        port = ports[0] if len(ports) == 1 else port
        source = graph.nodes[port.node]
        if step == INITIAL_STEP:
            first = store.steps[0] if source.kind == "constant" and store.steps else store.first_step(graph)
            step = INITIAL_STEP if first is None else first
        if source.kind == "weight" and (source is not node or place.step == INITIAL_STEP):
            found = [*store.before(source, step)]
        else:
            found = [*store.candidates(port, step, place.occurrence)]
            if source.kind == "weight" and not found:
                found = [*store.before(source, step + 1)]
        if (value := store.first_sound(iter(found))) is not None:
            return value
        if found and isinstance(found[0], Stored):
            found[0].load()  # raises, and names the damaged file
        raise TensorstepError(self._why_missing(place))

    def _why_missing(self, place: Place) -> str:
        name, steps = self.program.tensor_name(Port(place.node, place.slot)), self._store.steps
        if place.step == INITIAL_STEP:
            return f"The dump holds no value of {name} from before the first step."
        return self.info.lacks_step(place.step) or (
            f"The dump holds no value of {name} in step {place.step:,}." if steps else self.info.cannot_run
        )

    def _read_aside(self, agent: AgentApi, step: int) -> dict[str, Any]:
        """A step that the run jumped over."""
        if step < agent.step and step not in self._read and not self.info.lacks_step(step):
            self._read.add(step)
            with agent.skipped_step(step):
                Replay(agent, self._store, self._missing_data, pauses=False).step()
        return {}
