"""Tell the agent of a dumped step as if its ops ran now."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from tensorstep.agent.target import AgentApi
from tensorstep.graph.model import Node, Port
from tensorstep.targets.mindspore.dump.graphs import DumpGraph
from tensorstep.targets.mindspore.dump.missing_data import MissingData
from tensorstep.targets.mindspore.dump.store import Store
from tensorstep.targets.mindspore.dump.tensors import DumpAdapter, Summary, Tensor
from tensorstep.targets.mindspore.ops import plain_type
from tensorstep.watch.op_names import names

_KEEPS_VALUES = names("reshape flatten flattengrad squeeze expanddims identity stopgradient")
_MOST_SOURCES = 8


class Replay:
    """NaN is traced by the identity of values, so each tensor is one object from its op to its readers."""

    def __init__(self, agent: AgentApi, store: Store, missing_data: MissingData, pauses: bool = True) -> None:
        self._agent, self._store, self._missing_data, self._adapter = (
            agent,
            store,
            missing_data,
            DumpAdapter(),
        )
        self._taints = agent.taints
        self._pauses = pauses
        self._weights: dict[str, Tensor] = {}
        """As last seen, by name, since graphs share them."""
        self._values: dict[Port, Tensor] = {}
        self._behind: dict[int, list[Tensor]] = {}
        """For an op that the dump lacks, the NaN and Inf that went into it."""
        self._loose: list[Tensor] = []
        """Without edges, any NaN or Inf so far may be what an op read."""

    def initial_values(self) -> None:
        for graph in self._store.graphs:
            step = self._store.first_step(graph)
            for node in graph.of_kind("weight"):
                value = None if step is None else self._store.first_sound(self._store.before(node, step))
                if value is None:
                    self._missing_data.no_initial_value(node, self._agent.watchpoints_on(node))
                else:
                    self._hand_down(node, value)
                    self._agent.initial(node, value)

    def step(self) -> None:
        passes = self._store.passes(self._agent.step)
        last = dict(passes)
        for graph, occurrence in passes:
            if not occurrence:
                self._begin(graph)
            self._agent.occurrence = occurrence
            self._run(graph, occurrence)
            self._agent.occurrence = None
            if occurrence == last[graph]:
                for node in graph.of_kind("weight"):
                    self._leave_weight(graph, node)
        self._values.clear()
        self._behind.clear()

    def _begin(self, graph: DumpGraph) -> None:
        step = self._agent.step
        iteration = self._store.iteration(graph, step)
        if iteration is not None and iteration.unmatched:
            self._missing_data.once(
                ("unmatched", graph.root),
                f"{iteration.folder} has tensors that fit no single node of the graph and are left out: "
                f"{', '.join(iteration.unmatched):.300}.",
            )
        for node in graph.of_kind("weight"):
            value = self._store.first_sound(self._store.before(node, step))
            self._agent.begin_from(node, value)
            if value is not None:
                self._values[Port(node.id)] = value
                self._hand_down(node, value)
                if not self._taints.holds(value):
                    self._taints.found(value, node, step)
                    self._doubt(node, [value], " as the step begins")

    def _hand_down(self, weight: Node, value: Tensor) -> None:
        self._taints.carry([self._weights.get(weight.name)], value)
        self._weights[weight.name] = value

    def _run(self, graph: DumpGraph, occurrence: int) -> None:
        agent, lacking = self._agent, []
        if occurrence:
            self._missing_data.once(
                "passes",
                f"Step {agent.step:,} has several files for one tensor, which show as passes: "
                "either a loop ran, or several runs were dumped into one folder.",
            )
        for node in graph.of_kind("constant"):
            self._fetch(node, occurrence)
        for node in graph.of_kind("input"):
            if (value := self._fetch(node, occurrence)[0]) is not None:
                agent.tensor(node, value)
        for node in graph.ops:
            outputs = self._fetch(node, occurrence)
            if any(each is not None for each in outputs):
                self._op(graph, node, outputs)
            elif self._pass_over(graph, node):
                lacking.append(node)
        for node in graph.of_kind("output"):
            values = [self._values.get(port) for ports in graph.reads[node.id] for port in ports]
            if len(values) == 1 and values[0] is not None:
                agent.observe(node, (), values, view=True)
            for value in values:
                agent.reach(node, value, "the graph's output", spare_intentional=True)
        if lacking:
            name = self._store.program.graphs[lacking[0].graph].name
            self._missing_data.lacks_ops(name, agent.step, lacking, len(graph.ops))

    def _fetch(self, node: Node, occurrence: int) -> list[Tensor | None]:
        store, found = self._store, []
        for slot in range(len(node.outputs)):
            port = Port(node.id, slot)
            value = store.first_sound(store.candidates(port, self._agent.step, occurrence))
            found.append(value)
            if value is None:
                self._values.pop(port, None)
            else:
                self._values[port] = value
            if isinstance(value, Summary):
                self._missing_data.only_statistics(node, value, self._agent.watchpoints_on(node))
        return found

    def _op(self, graph: DumpGraph, node: Node, outputs: Sequence[Tensor | None]) -> None:
        reads, taints = graph.reads[node.id], self._taints
        inputs = [self._values.get(ports[0]) if len(ports) == 1 else None for ports in reads]
        inputs += [self._values.get(port) for ports in reads if len(ports) > 1 for port in ports]
        unknown = [port for ports in reads for port in ports if port not in self._values]
        hidden = self._faulty_behind(unknown) if graph.has_edges else self._loose
        inherits = bool(hidden) and any(each is not None and self._adapter.faults(each) for each in outputs)
        for value in outputs if inherits else ():
            if value is not None:
                taints.carry([*hidden, *inputs], value)
        for value in inputs if node.collective else ():
            taints.send(value, node)
        self._agent.observe(node, inputs, outputs, view=inherits)
        if faulty := [each for each in outputs if each is not None and taints.holds(each)]:
            if not graph.has_edges:
                self._doubt(node, faulty, ", and the dump does not say what this op read")
                self._loose = [*self._loose, *faulty][:_MOST_SOURCES]
                for value in faulty:
                    self._harm(node, value, "it went on to ops unknown")
            elif source := next((each for each in unknown if self._may_be_faulty(graph, each)), None):
                self._doubt(
                    node, faulty, f", and the dump lacks its input from {graph.nodes[source.node].name}"
                )
                self._behind.setdefault(source.node, []).extend(faulty)  # its other readers show the same
        if self._pauses:
            self._agent.checkpoint(node, inputs, outputs)

    def _pass_over(self, graph: DumpGraph, node: Node) -> bool:
        """Whether the op is missed. Some never have files, and change no value."""
        ports = [port for ports in graph.reads[node.id] for port in ports]
        self._behind[node.id] = self._faulty_behind(ports)
        if plain_type(node.op) in _KEEPS_VALUES and ports and ports[0] in self._values:
            self._values[Port(node.id)] = self._values[ports[0]]
            return False
        if node.plumbing:
            return False
        for value in self._behind[node.id]:
            self._harm(node, value, f"it went into {node.name}, whose result the dump lacks")
        return True

    def _leave_weight(self, graph: DumpGraph, node: Node) -> None:
        before, value = self._values.get(Port(node.id)), self._fetch(node, 0)[0]
        if value is None:
            return
        writers = graph.writers(node)
        touched = [port for each in writers for ports in graph.reads[each.id] for port in ports]
        sources = self._faulty_behind([*(Port(each.id) for each in writers), *touched])
        self._taints.carry([before, self._weights.get(node.name), *sources, *self._loose], value)
        self._weights[node.name] = value
        self._agent.tensor(node, value)
        if before is None or any(Port(each.id) not in self._values for each in writers):
            self._doubt(node, [value], ", and the dump lacks what changed it")
        what = "optimizer state" if node.phase == "optimizer" else "weight"
        self._agent.reach(node, value, f"the {what} {node.name}", spare_intentional=True)

    def _faulty_behind(self, ports: Iterable[Port]) -> list[Tensor]:
        found: dict[int, Tensor] = {}
        for port in ports if self._taints.tainted else ():
            values = [self._values[port]] if port in self._values else self._behind.get(port.node, [])
            found.update((id(each), each) for each in values if self._taints.holds(each))
        return list(found.values())[:_MOST_SOURCES]

    def _may_be_faulty(self, graph: DumpGraph, port: Port) -> bool:
        node = graph.nodes[port.node]
        if node.kind == "weight":  # no update turns NaN back into a number
            after = self._store.first_sound(self._store.candidates(port, self._agent.step))
            return after is None or bool(self._adapter.faults(after))
        whole_numbers = (node.outputs[port.slot].dtype or "").startswith(("int", "uint", "bool"))
        return node.kind != "constant" and not whole_numbers

    def _doubt(self, node: Node, values: Sequence[Tensor], why: str) -> None:
        """What seems born here may be older."""
        for value in values:
            self._taints.doubt(value, node, self._agent.step, why)

    def _harm(self, node: Node, value: Tensor, text: str) -> None:
        """Where the trail ends, NaN and Inf must be taken to do harm."""
        self._taints.reach(value, node, text, spare_intentional=True)
