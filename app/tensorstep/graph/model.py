"""Nodes and the graphs they form, the same for every framework."""

from __future__ import annotations

import os
import re
from collections import Counter
from dataclasses import dataclass, field, fields
from typing import Any, Literal, NamedTuple

from tensorstep.errors import TensorstepError

MAX_NODES = 1_000_000
MAX_SCOPE_DEPTH = 100
TOO_MANY_NODES = f"The graph has more than {MAX_NODES:,} nodes, which is the limit."
_CELL = re.compile(r"#cell([0-9]{1,9})$")

Kind = Literal["op", "input", "output", "weight", "constant"]
Role = Literal["", "weight", "gradient", "activation", "buffer"]
Phase = Literal["data", "forward", "backward", "optimizer"]
Shape = tuple[int | str | None, ...]


class Port(NamedTuple):
    """One output of a node."""

    node: int
    slot: int = 0


class TensorSpec(NamedTuple):
    """What is declared about an output. A dimension is a size, a symbol or unknown."""

    name: str = ""
    dtype: str | None = None
    shape: Shape | None = None


class Frame(NamedTuple):
    file: str
    line: int
    function: str = ""
    code: str = ""

    @property
    def cell(self) -> int | None:
        """For a line of a notebook, whose `file` comes from `cell_file`."""
        return int(found[1]) if (found := _CELL.search(self.file)) else None

    @property
    def path(self) -> str:
        """The file or the notebook. It is empty for a cell whose notebook is unknown."""
        return _CELL.sub("", self.file)

    @property
    def where(self) -> str:
        name = os.path.basename(self.path)
        if self.cell is None:
            return f"{name}:{self.line}"
        return f"{name}, " * bool(name) + f"cell {self.cell}, line {self.line}"


def cell_file(notebook: str, cell: int) -> str:
    return f"{notebook}#cell{cell}"


@dataclass(slots=True)
class Node:
    """An op, input, output, weight or constant. Its id is its index in `Program.nodes`."""

    name: str
    """As in the user's file. It need not be unique."""
    op: str
    kind: Kind = "op"
    graph: int = 0
    scope: tuple[str, ...] = ()
    label: str = ""
    """The last part of the path. `Program.add` makes it unique within its scope."""
    inputs: tuple[Port | None, ...] = ()
    """None stands for an omitted optional input, which keeps its port number."""
    outputs: tuple[TensorSpec, ...] = ()
    attributes: dict[str, str] = field(default_factory=dict)
    role: Role = ""
    phase: Phase = "forward"
    trainable: bool = False
    plumbing: bool = False
    """Moves or packs values, or does arithmetic on shapes: the model view hides it."""
    collective: bool = False
    """Its results come from other ranks."""
    control: tuple[int, ...] = ()
    """Nodes that must run first, though no value flows from them."""
    calls: tuple[int, ...] = ()
    """Graphs that this node runs: its bodies, or a function."""
    forward: int | None = None
    """For a backward op, the op that it differentiates."""
    stack: tuple[Frame, ...] = ()
    """The user's own frames, innermost first."""
    id: int = -1

    @property
    def path(self) -> str:
        """Unique within the graph, and the same in every run of the same target."""
        return "/".join((*self.scope, self.label))

    @property
    def watchable(self) -> bool:
        return self.kind != "constant" and bool(self.outputs)

    @property
    def is_loss(self) -> bool:
        return self.kind == "output" and self.label.partition("#")[0] == "loss"

    @property
    def computes_shape(self) -> bool:
        """In an ONNX model, all plumbing but Identity, which hands on real data."""
        return self.plumbing and self.op != "Identity"

    def to_json(self) -> dict[str, Any]:
        return {name: value for name, default in _DEFAULTS if (value := getattr(self, name)) != default}


_DEFAULTS = [(each.name, {} if each.name == "attributes" else each.default) for each in fields(Node)]


class Graph(NamedTuple):
    """A main graph runs by itself. A body or a function is drawn as a box in `scope` of graph `parent`."""

    name: str
    kind: Literal["main", "body", "function"] = "main"
    parent: int | None = None
    scope: tuple[str, ...] = ()
    declared: str = ""
    """Its name in the user's file, if `name` had to be another to tell it from its siblings."""


class Program:
    """All graphs of one target. Nodes are added or replaced but never removed, so other threads may read it."""

    def __init__(self) -> None:
        self.graphs: list[Graph] = []
        self.nodes: list[Node] = []
        self.cells: dict[str, str] = {}
        """The source of notebook cells, which lie in no file, by `Frame.file`."""
        self._labels: Counter[tuple[int, tuple[str, ...], str]] = Counter()

    def add_graph(self, graph: Graph) -> int:
        self.graphs.append(graph)
        return len(self.graphs) - 1

    def add(self, node: Node) -> Node:
        """Give the node its id and a unique label. Add nodes in the order in which they run."""
        if len(self.nodes) >= MAX_NODES:
            raise TensorstepError(TOO_MANY_NODES)
        if len(node.scope) > MAX_SCOPE_DEPTH:
            raise TensorstepError(
                f"A node is nested in {len(node.scope):,} scopes, and the limit is {MAX_SCOPE_DEPTH}."
            )
        self._give_label(node)
        node.name = node.name or node.path
        node.id = len(self.nodes)
        self.nodes.append(node)
        return node

    def move(self, node: Node, scope: tuple[str, ...]) -> None:
        """Only before the program is sent anywhere."""
        node.scope = scope
        self._give_label(node)

    def _give_label(self, node: Node) -> None:
        wanted = node.label = node.label or node.name.rpartition("/")[2] or node.op
        while self._labels[node.graph, node.scope, node.label]:
            self._labels[node.graph, node.scope, wanted] += 1
            node.label = f"{wanted}#{self._labels[node.graph, node.scope, wanted]}"
        self._labels[node.graph, node.scope, node.label] = 1

    def to_json(
        self, first_graph: int = 0, first_node: int = 0, last_node: int | None = None
    ) -> dict[str, Any]:
        """`recording.program_json` reads this on the window's side."""
        nodes = self.nodes[first_node:last_node]
        piece: dict[str, Any] = {
            "graphs": self.graphs[first_graph:],
            "nodes": [node.to_json() for node in nodes],
        }
        if self.cells:
            files = {frame.file for node in nodes for frame in node.stack}
            piece["cells"] = {file: self.cells[file] for file in files if file in self.cells}
        return piece

    @property
    def main_graphs(self) -> list[int]:
        return [index for index, graph in enumerate(self.graphs) if graph.kind == "main"]

    def main_graph_of(self, graph: int) -> int:
        while (parent := self.graphs[graph].parent) is not None:
            graph = parent
        return graph

    def graph_path(self, graph: int) -> tuple[str, ...]:
        """The scopes that lead from the main graph into this body or function."""
        about = self.graphs[graph]
        return () if about.parent is None else (*self.graph_path(about.parent), *about.scope, about.name)

    def full_path(self, node: Node) -> str:
        return "/".join((*self.graph_path(node.graph), *node.scope, node.label))

    def op_types(self) -> list[Counter[str]]:
        """Per graph, the ops as the file has them: a Constant op counts, a stored weight does not."""
        counts: list[Counter[str]] = [Counter() for _ in self.graphs]
        for node in self.nodes:
            if node.kind == "op" or node.op == "Constant":
                counts[node.graph][node.op] += 1
        return counts

    def tensor_name(self, port: Port) -> str:
        node = self.nodes[port.node]
        return node.outputs[port.slot].name or f"{node.name}:{port.slot}"


def shape_text(shape: Shape | None) -> str:
    if shape is None:
        return "?"
    return "×".join("?" if size is None else str(size) for size in shape) or "scalar"
