"""Which items of an outline are drawn, and what connects them."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from tensorstep.drawing.look import Look
from tensorstep.graph.model import Port
from tensorstep.graph.outline import Item, Outline


class Link(NamedTuple):
    source: Item
    slot: int
    """0 for a closed scope, whose outputs leave as one net."""
    dashed: bool
    target: Item
    port: int = -1
    """Which input of the target, if that is a table."""


class Visible:
    """`pinned` nodes are shown even if they are plumbing."""

    def __init__(
        self, outline: Outline, expanded: frozenset[str], look: Look, pinned: frozenset[int]
    ) -> None:
        self.outline = outline
        self._expanded = expanded
        self._ports = look.style == "ports"
        self._plumbing = set() if look.full else _plumbing(outline) - pinned
        self._through: dict[int, tuple[Port, ...]] = {}
        self.members: dict[Item, list[Item]] = {}
        """What lies directly in each open scope. A scope comes before those in it."""
        self.container: dict[Item, Item] = {}
        self.unit_of: dict[int, Item] = {}
        """The leaf or the closed scope that stands for a node."""
        self.hidden: dict[int, Item] = {}
        """Nodes that nothing stands for, and the open scope that they would be in."""
        self.members[outline.root] = []
        self._fill(outline.root, outline.root)
        self.links: dict[Link, Port | None] = {}
        """With the tensor that the link carries, if that is exactly one."""
        for link, tensor in self._links():
            if link.source is not link.target:
                self.links[link] = tensor if self.links.get(link, tensor) == tensor else None

    def is_table(self, item: Item) -> bool:
        return (
            self._ports and item.kind == "leaf" and self.outline.nodes[item.node].kind in ("op", "constant")
        )

    def _fill(self, folder: Item, container: Item) -> None:
        for item in folder.children:
            nodes = self.outline.leaves[item.first : item.last]
            if self._plumbing.issuperset(nodes):
                self.hidden.update(dict.fromkeys(nodes, container))
            elif item.kind == "aggregate" and self._tangles(nodes):
                self._fill(item, container)
            else:
                self.members[container].append(item)
                self.container[item] = container
                if item.kind != "leaf" and item.key in self._expanded:
                    self.members[item] = []
                    self._fill(item, item)
                else:
                    self.unit_of.update(dict.fromkeys(nodes, item))

    def _tangles(self, bundle: list[int]) -> bool:
        """Whether one box for these nodes would hide the flow: they are weights, or feed each other."""
        nodes, members, first = self.outline.nodes, set(bundle), min(bundle)
        if any(nodes[node].kind == "weight" for node in bundle):
            return True
        seen: set[int] = set()
        stack = list(bundle)
        while stack:
            for port in nodes[stack.pop()].inputs:
                # Ids follow the order of execution, so nothing before the first member depends on one.
                if port is not None and first <= port.node < len(nodes) and port.node not in seen:
                    if port.node in members:
                        return True
                    seen.add(port.node)
                    stack.append(port.node)
        return False

    def _links(self) -> Iterator[tuple[Link, Port | None]]:
        units = self.unit_of
        for node_id, target in units.items():
            if node_id in self._plumbing:
                continue
            node = self.outline.nodes[node_id]
            table = self.is_table(target)
            for number, port in enumerate(node.inputs):
                for real in () if port is None else self._sources(port):
                    source = units[real.node]
                    slot = real.slot if source.kind == "leaf" else 0
                    yield Link(source, slot, False, target, number if table else -1), real
            for earlier in node.control:
                for real in self._sources(Port(earlier)):
                    yield Link(units[real.node], 0, True, target), None
            for graph in node.calls:
                body = self._drawn(self.outline.folder_of_graph.get(graph))
                if body is not None:
                    yield Link(target, 0, True, body), None

    def _drawn(self, item: Item | None) -> Item | None:
        """The item if it is drawn, else the closed scope that holds it."""
        if item is None or item in self.container:
            return item
        return next((up for up in item.ancestors() if up in self.container and up not in self.members), None)

    def _sources(self, port: Port) -> tuple[Port, ...]:
        """The port itself, or what feeds it through plumbing."""
        if port.node not in self._plumbing:
            return (port,) if port.node in self.unit_of else ()
        through, stack = self._through, [(port.node, False)]
        while stack:
            node, ready = stack.pop()
            inputs = [each for each in self.outline.nodes[node].inputs if each is not None]
            if ready:
                through[node] = tuple(dict.fromkeys(real for each in inputs for real in self._sources(each)))
            elif node not in through:
                through[node] = ()
                stack.append((node, True))
                stack += [(each.node, False) for each in inputs if each.node in self._plumbing]
        return through[port.node]


def _plumbing(outline: Outline) -> set[int]:
    nodes = outline.nodes_under(outline.root)
    found = {node.id for node in nodes if (node.plumbing or node.kind == "constant") and not node.calls}
    return found if len(found) < len(nodes) else set()
