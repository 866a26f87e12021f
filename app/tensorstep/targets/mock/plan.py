"""One graph of the mock device while it is built: its nodes in the order in which they run."""

from __future__ import annotations

from typing import Any

import numpy as np

from tensorstep.graph.model import Graph, Kind, Node, Phase, Port, Program, TensorSpec
from tensorstep.targets.mock.kernels import compute

_PHASES: dict[str, Phase] = {"data": "data", "Gradients": "backward", "optimizer": "optimizer"}


class Plan:
    def __init__(self, program: Program, name: str) -> None:
        self.program = program
        self.graph = program.add_graph(Graph(name))
        self.nodes: list[Node] = []
        self.attributes: dict[int, dict[str, Any]] = {}
        """Each op's attributes as its kernel takes them; the node has them as text."""
        self.initial: dict[Port, np.ndarray] = {}
        """What weights and constants hold before the first step."""
        self.updates: dict[Port, Port] = {}
        """Where a weight's value for the next step comes from."""
        self._samples: dict[Port, np.ndarray] = {}

    def shape(self, port: Port) -> tuple[int, ...]:
        return self._samples[port].shape

    def input(self, path: str, shape: tuple[int, ...], dtype: str) -> Port:
        return self._add(path, "Input", "input", (), [np.zeros(shape, dtype)])

    def output(self, path: str, source: Port) -> Port:
        return self._add(path, "Output", "output", (source,), [self._samples[source]])

    def constant(self, path: str, value: float) -> Port:
        array = np.array(value, np.float32)
        port = self._add(path, "Const", "constant", (), [array], attributes={"value": f"{value:g}"})
        self.initial[port] = array
        return port

    def weight(self, path: str, name: str, value: np.ndarray, **about: Any) -> Port:
        port = self._add(path, "Parameter", "weight", (), [value], name, **about)
        self.initial[port] = value
        return port

    def op(
        self, scope: str, op: str, *inputs: Port, label: str = "", about: Any = None, **attributes: Any
    ) -> Port:
        """Add an op and give its first output. `about` holds further fields of its Node."""
        # Running the kernel once is the shape inference.
        outputs = compute(op, [self._samples[port] for port in inputs], attributes)
        texts = {key: str(value) for key, value in attributes.items()}
        port = self._add(f"{scope}/{label or op}", op, "op", inputs, outputs, attributes=texts, **about or {})
        self.attributes[port.node] = attributes
        return port

    def _add(
        self,
        path: str,
        op: str,
        kind: Kind,
        inputs: tuple[Port, ...],
        outputs: list[np.ndarray],
        name: str = "",
        **about: Any,
    ) -> Port:
        *scope, label = path.split("/")
        specs = tuple(TensorSpec(name, each.dtype.name, each.shape) for each in outputs)
        phase = _PHASES.get(path.partition("/")[0], "forward")
        node = Node(name, op, kind, self.graph, tuple(scope), label, inputs, specs, phase=phase, **about)
        self.nodes.append(self.program.add(node))
        self._samples.update((Port(node.id, slot), each) for slot, each in enumerate(outputs))
        return Port(node.id)
