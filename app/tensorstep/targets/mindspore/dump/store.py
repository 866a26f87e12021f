"""One rank's dump: its graphs, and any tensor of any iteration on demand."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from tensorstep.errors import TensorstepError
from tensorstep.graph.model import Node, Port, Program
from tensorstep.targets.mindspore.contents import incomplete, message_bytes
from tensorstep.targets.mindspore.dump.folder import RankFolder, telling
from tensorstep.targets.mindspore.dump.graphs import DumpGraph, graph_from_names, writes_in_place
from tensorstep.targets.mindspore.dump.iteration import Iteration, Names, list_tensors
from tensorstep.targets.mindspore.dump.tables import Tell
from tensorstep.targets.mindspore.dump.tensors import Stored, Summary, Tensor, declared_as
from tensorstep.targets.mindspore.graph_pb import add_graph, gaps_in, parse_graph

_LISTINGS_KEPT = 8


class Store:
    """What is damaged is told, and then counts as missing."""

    def __init__(self, folder: RankFolder, program: Program, tell: Tell) -> None:
        self._folder, self.program, self._tell = folder, program, tell
        self.graphs: list[DumpGraph] = []
        """In the order of the program's."""
        for number, path in sorted(folder.graph_files.items()):
            with telling(tell):
                self._read_graph(number, path)
        for root in sorted(folder.roots.keys() - {graph.root for graph in self.graphs}):
            self._guess_graph(root)
        self.steps = sorted({step for steps in folder.iterations.values() for step in steps})
        self._ran = {step for graph in self.graphs for step in graph.history} | set(self.steps)
        self._names: dict[int, Names] = {}
        self._listing = lru_cache(_LISTINGS_KEPT)(self._list)

    @property
    def steps_run(self) -> int:
        return len(self._ran)

    def iteration(self, graph: DumpGraph, step: int) -> Iteration | None:
        name = self._folder.iterations.get(graph.root, {}).get(step)
        return None if name is None else self._listing(graph.root, name)

    def passes(self, step: int) -> list[tuple[DumpGraph, int]]:
        """Which graphs ran in this step, in order, each with the number of its pass."""
        found = []
        for graph in self.graphs:
            if (iteration := self.iteration(graph, step)) is not None:
                passes = list(iteration.passes(graph)) or [(0, 0)] * (step in graph.history)
                found += [(time, graph, occurrence) for time, occurrence in passes]
        return [(graph, occurrence) for _, graph, occurrence in sorted(found, key=lambda each: each[0])]

    def candidates(self, port: Port, step: int, occurrence: int = 0) -> Iterator[Tensor]:
        """Where its value may be: its own file, then its readers' input files. A weight is as the step left it."""
        node = self.program.nodes[port.node]
        graph = self.graphs[node.graph]
        if node.id in graph.constants:
            yield graph.constants[node.id]
        if node.kind == "constant" and graph.root in self._folder.roots:
            yield from self._own(self._listing(graph.root, "constants"), port, -1)
        if (iteration := self.iteration(graph, step)) is None:
            return
        yield from self._own(iteration, port, -1 if node.kind == "weight" else occurrence)
        readers = graph.readers.get(port, [])
        if node.kind == "weight" and (writers := graph.writers(node)):
            # Inputs are dumped once the op has run, so those that it changes are in their new state.
            readers, occurrence = [each for each in readers if each[0] is writers[-1]], -1
        yield from self._as_read(iteration, port, readers, occurrence)

    def before(self, weight: Node, step: int) -> Iterator[Tensor]:
        """Where its value at the start of the step may be."""
        graph, port = self.graphs[weight.graph], Port(weight.id)
        if (iteration := self.iteration(graph, step)) is None:
            return
        readers = graph.readers.get(port, [])
        early = next((at for at, (node, _) in enumerate(readers) if writes_in_place(node)), None)
        yield from self._as_read(iteration, port, readers[:early], 0)
        if early is None and graph.has_edges:
            yield from self._own(iteration, port, 0)
        elif (previous := self.previous_run(graph, step)) is not None:
            yield from self.candidates(port, previous)

    def previous_run(self, graph: DumpGraph, step: int) -> int | None:
        """None if there was none, or if it cannot be told."""
        while (step := step - 1) in self._ran:
            if step in graph.history:
                return step
        return None

    def first_step(self, graph: DumpGraph) -> int | None:
        """The graph's first run, if that was dumped and nothing unknown came before."""
        first = min(graph.history, default=None)
        known = first is not None and bisect_left(sorted(self._ran), first) == first
        return first if known and first in self._folder.iterations.get(graph.root, ()) else None

    def first_sound(self, candidates: Iterator[Tensor]) -> Tensor | None:
        for each in candidates:
            with telling(self._tell):
                if isinstance(each, Stored):
                    each.load()
                return each
        return None

    def _own(self, iteration: Iteration, port: Port, occurrence: int) -> Iterator[Tensor]:
        found = iteration.tensor(self.program.nodes[port.node], False, port.slot, occurrence)
        return iter([] if found is None else [self._declared(found, port)])

    def _as_read(
        self, iteration: Iteration, port: Port, readers: list[tuple[Node, int | None]], occurrence: int
    ) -> Iterator[Tensor]:
        for node, slot in readers:
            if slot is not None and (found := iteration.tensor(node, True, slot, occurrence)) is not None:
                yield self._declared(found, port)

    def _declared(self, tensor: Stored | Summary, port: Port) -> Tensor:
        spec = self.program.nodes[port.node].outputs[port.slot]
        return declared_as(tensor, spec.dtype, spec.shape)

    def _list(self, root: int, name: str) -> Iteration:
        if root not in self._names:
            self._names[root] = Names([graph for graph in self.graphs if graph.root == root])
        return Iteration(self._folder.roots[root] / name, self._names[root], self._tell)

    def _read_graph(self, number: int, path: Path) -> None:
        proto = parse_graph(message_bytes(path))
        if proto is None:
            raise TensorstepError(f"{path} is cut short or damaged.")
        for note in incomplete(str(path), gaps_in(proto)):
            self._tell(note)
        added, root = add_graph(self.program, proto, self._folder.order(number)), number
        if number not in self._folder.roots:
            with suppress(ValueError):
                root = int(proto.root_name)
        self._add(DumpGraph(root, added.nodes, added.values), number)

    def _guess_graph(self, root: int) -> None:
        for name in self._folder.iterations[root].values():
            if listed := list_tensors(self._folder.roots[root] / name, self._tell):
                labels = [label for label, _ in listed]
                self._add(graph_from_names(self.program, root, labels, self._folder.order(root)), root)
                self._tell(
                    f"The dump has no sound .pb file of graph {root}, so its ops have no edges or source lines."
                )
                return

    def _add(self, graph: DumpGraph, number: int) -> None:
        graph.history = self._folder.history(number)
        if number == graph.root:
            graph.history.update(self._folder.iterations.get(number, ()))
        self.graphs.append(graph)
