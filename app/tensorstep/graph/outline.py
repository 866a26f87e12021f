"""The tree of scopes over a program's nodes, shared by the node tree and the canvas."""

from __future__ import annotations

from collections import deque
from functools import cached_property
from itertools import accumulate

from tensorstep.graph.arrange import Arranger
from tensorstep.graph.flow import is_plumbing
from tensorstep.graph.item import Item
from tensorstep.graph.model import Node, Port, Program
from tensorstep.graph.repeats import find_repeats

__all__ = ["Item", "Outline"]

_WRAPPER_SHARE = 0.7
_FIRST_BOXES = 30


class Outline:
    """A snapshot of one main graph, or of all (`graph` None), each of which is then a top scope."""

    def __init__(self, program: Program, graph: int | None = None) -> None:
        self.program = program
        self.graph = graph
        self.nodes = program.nodes[:]
        self.root = Item("root", "", "")
        self.items: list[Item] = []
        self.leaves: list[int] = []
        self.item_of: dict[int, Item] = {}
        self.folder_of_graph: dict[int, Item] = {}
        self._folders: dict[tuple[int, tuple[str, ...]], Item] = {}
        shown = program.main_graphs if graph is None else [graph]
        if len(shown) == 1:
            self.root.graph = shown[0]
            self._folders[shown[0], ()] = self.folder_of_graph[shown[0]] = self.root
        wanted = {index for index in range(len(program.graphs)) if program.main_graph_of(index) in shown}
        for node in self.nodes:
            if node.graph in wanted:
                leaf = Item("leaf", node.label, f"{node.graph}:{node.path}", node.graph, node.scope, node.id)
                self._folder(node.graph, node.scope).children.append(leaf)
                self.item_of[node.id] = leaf
        arranger = Arranger(self.nodes)
        for folder in self._folders.values():
            arranger.arrange(folder)
        self._number(self.root)

    @cached_property
    def by_key(self) -> dict[str, Item]:
        return {item.key: item for item in self.items}

    @cached_property
    def repeats(self) -> dict[str, tuple[int, int]]:
        """For scopes and groups that are built like a sibling, by key: which one it is (from 0), of how many."""
        return find_repeats((item for item in self.items if item.children), self.leaves, self.nodes)

    @cached_property
    def consumers(self) -> dict[Port, list[int]]:
        readers: dict[Port, list[int]] = {}
        for node in self.nodes:
            for port in dict.fromkeys(node.inputs):
                if port is not None:
                    readers.setdefault(port, []).append(node.id)
        return readers

    @cached_property
    def backward(self) -> dict[int, list[Node]]:
        """For each forward node, the nodes that differentiate it."""
        found: dict[int, list[Node]] = {}
        for node in self.nodes:
            if node.forward is not None:
                found.setdefault(node.forward, []).append(node)
        return found

    @cached_property
    def breadth_first(self) -> list[int]:
        """Leaves by their distance from the graph's sources. A weight comes just before its first reader."""
        stored = {node for node in self.leaves if self.nodes[node].kind in ("weight", "constant")}
        sources = {
            node: [port.node for port in self.nodes[node].inputs if port and port.node in self.item_of]
            for node in sorted(self.leaves)
        }
        order: dict[int, None] = {}
        queue = deque(node for node in sources if node not in stored and stored.issuperset(sources[node]))
        while queue:
            node = queue.popleft()
            if node not in order:
                order.update(dict.fromkeys(source for source in sources[node] if source in stored))
                order[node] = None
                for slot in range(len(self.nodes[node].outputs)):
                    queue += (each for each in self.consumers.get(Port(node, slot), ()) if each in sources)
        return list(order | dict.fromkeys(sources))

    def first_expansion(self) -> frozenset[str]:
        """What to open so that the first picture shows something: the first graph, and wrappers.

        A wrapper is the only folder, or holds most of the forward pass and leaves the picture small when open.
        """
        nodes = self.nodes_under(self.root)
        drawn = [0, *accumulate(not is_plumbing(node) for node in nodes)]
        work = [0, *accumulate(n.kind == "op" and n.phase == "forward" and not n.plumbing for n in nodes)]

        def shown_in(item: Item) -> list[Item]:
            return [child for child in item.children if drawn[child.last] > drawn[child.first]]

        def work_in(item: Item) -> int:
            return work[item.last] - work[item.first]

        keys, item, boxes = set[str](), self.root, len(shown_in(self.root))
        while folders := [child for child in shown_in(item) if child.children]:
            inner = folders[0] if folders[0].kind == "graph" else max(folders, key=work_in)
            boxes += len(shown_in(inner)) - 1
            lone = len(folders) == 1 and work_in(item) - work_in(inner) <= 3
            chief = work_in(inner) > _WRAPPER_SHARE * work_in(item) and boxes <= _FIRST_BOXES
            if inner.blocks or not (lone or chief or inner.kind == "graph"):
                break
            item = inner
            keys.add(item.key)
        return frozenset(keys)

    def expansion_to(self, depth: int) -> frozenset[str]:
        keys, level = set[str](), [self.root]
        for _ in range(min(depth, len(self.items))):
            level = [child for item in level for child in item.children if child.children]
            keys.update(item.key for item in level)
        return frozenset(keys)

    def nodes_under(self, item: Item) -> list[Node]:
        return [self.nodes[node] for node in self.leaves[item.first : item.last]]

    def _folder(self, graph: int, scope: tuple[str, ...]) -> Item:
        folder = self._folders.get((graph, scope))
        if folder is not None:
            return folder
        key = f"{graph}:{'/'.join(scope)}/"
        if scope:
            parent = self._folder(graph, scope[:-1])
            folder = Item("scope", scope[-1], key, graph, scope)
        else:
            about = self.program.graphs[graph]
            parent = self.root if about.parent is None else self._folder(about.parent, about.scope)
            folder = Item("graph" if about.parent is None else "body", about.name, key, graph)
            self.folder_of_graph[graph] = folder
        parent.children.append(folder)
        self._folders[graph, scope] = folder
        return folder

    def _number(self, item: Item) -> None:
        item.id, item.first = len(self.items), len(self.leaves)
        self.items.append(item)
        if item.kind == "leaf":
            self.leaves.append(item.node)
        for row, child in enumerate(item.children):
            child.parent, child.row = item, row
            self._number(child)
        item.last = len(self.leaves)
