"""The mock device as a target: train without end, and report every op."""

from __future__ import annotations

import itertools
import time
from collections.abc import Sequence

import numpy as np

from tensorstep.agent.target import AgentApi, Target
from tensorstep.graph.model import Port
from tensorstep.targets.mock.kernels import compute
from tensorstep.targets.mock.network import evaluation_graph, training_graph
from tensorstep.targets.mock.pipeline import evaluation_pipeline, training_pipeline
from tensorstep.targets.mock.plan import Plan
from tensorstep.targets.mock.scenarios import settings_for
from tensorstep.targets.mock.spikes import SpikeCauses
from tensorstep.wire.events import INITIAL_STEP, Place
from tensorstep.wire.launch import Capability, Launch, TargetInfo


class MockTarget(Target):
    """The `demo` target: trains a small net in NumPy, on the main thread of the target process."""

    def __init__(self, launch: Launch) -> None:
        super().__init__(launch)
        self._settings = settings = settings_for(launch.target)
        self._train = training_graph(self.program, settings)
        self._eval = evaluation_graph(self.program, settings, self._train)
        self._pipeline = training_pipeline(settings)
        self._values = self._train.initial | self._eval.initial
        self._stored_in = dict.fromkeys(self._values, INITIAL_STEP)
        """The step in which each weight and constant got the value that it has now."""
        self.info = TargetInfo(
            capabilities=[Capability.EDIT_TENSORS],
            format="mock",
            device="Mock device (NumPy)",
            default_steps=20,
            pipeline=self._pipeline.describe(),
        )

    def run(self, agent: AgentApi) -> None:
        settings = self._settings
        random = np.random.default_rng([settings.seed, 2])
        batches, held_out = self._pipeline.records(random), evaluation_pipeline(settings).records(random)
        for port, value in self._values.items():
            agent.initial(self.program.nodes[port.node], value)
        agent.checkpoint()
        spikes = SpikeCauses(self.program, self._values)
        for step in itertools.count():
            agent.begin_step()
            self._execute(agent, self._train, next(batches))
            spikes.report(agent, trained=True)
            self._store_weights(agent, self._train, step)
            if (step + 1) % settings.eval_every == 0:
                self._store_weights(agent, self._eval, step)
                self._execute(agent, self._eval, next(held_out))
                spikes.report(agent, trained=False)
            agent.end_step()

    def value(self, place: Place) -> np.ndarray | None:
        stored_in = self._stored_in.get(place.port)
        if stored_in is None:
            return None
        constant = self.program.nodes[place.node].kind == "constant"
        return self._values[place.port] if constant or place.step == stored_in else None

    def _execute(self, agent: AgentApi, plan: Plan, batch: Sequence[np.ndarray]) -> None:
        values, columns = self._values, iter(batch)
        for node in plan.nodes:
            inputs = [values[port] for port in node.inputs if port is not None]
            if node.kind == "op":
                start = time.perf_counter()
                outputs = compute(node.op, inputs, plan.attributes[node.id])
                seconds = time.perf_counter() - start
                values.update((Port(node.id, slot), each) for slot, each in enumerate(outputs))
                agent.op(node, inputs, outputs, seconds)
                while agent.edited_outputs:
                    slot, value = agent.edited_outputs.popitem()
                    values[Port(node.id, slot)] = value
            elif node.kind == "input":
                value = values[Port(node.id)] = next(columns)
                agent.tensor(node, value)
            elif node.kind == "output":
                agent.tensor(node, inputs[0])
                agent.reach(node, inputs[0], f"the {node.label}")
                # A bad loss pauses here, before the backward pass begins.
                agent.checkpoint()

    def _store_weights(self, agent: AgentApi, plan: Plan, step: int) -> None:
        for node in plan.nodes:
            if node.kind == "weight":
                port = Port(node.id)
                value = self._values[port] = self._values[plan.updates.get(port, port)]
                self._stored_in[port] = step
                agent.tensor(node, value)
                what = "optimizer state" if node.role == "buffer" else "weight"
                agent.reach(node, value, f"the {what} {node.name}")
