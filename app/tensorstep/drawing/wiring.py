"""Cut each link at the borders that it crosses. A net crosses one border through one terminal."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

from tensorstep.drawing.level import ArrowEnd
from tensorstep.drawing.stubs import Stub, choose_stubs
from tensorstep.drawing.visible import Link, Visible
from tensorstep.graph.model import Port
from tensorstep.graph.outline import Item

Net = tuple[Item, int, bool]


class Piece(NamedTuple):
    """The part of a link within one scope. An end is a member and its port, or None and a terminal."""

    tail: Item | None
    tail_port: int
    head: Item | None
    head_port: int
    slot: int
    dashed: bool
    arrow: ArrowEnd


@dataclass
class ScopeWiring:
    entries: dict[Net, int] = field(default_factory=dict)
    exits: dict[Net, int] = field(default_factory=dict)
    pieces: dict[Piece, int] = field(default_factory=dict)
    tensors: dict[int, Port | None] = field(default_factory=dict)
    """For pieces that start at their net's source: the tensor, if they carry exactly one."""
    stubs: dict[Stub, Item] = field(default_factory=dict)
    """Each is laid out like a member, and `names` has what is at the other end of its links."""
    names: dict[Item, dict[str, None]] = field(default_factory=dict)


class Wiring:
    def __init__(self, visible: Visible) -> None:
        self.scopes = {scope: ScopeWiring() for scope in visible.members}
        self.routes: dict[Link, list[tuple[Item, int]]] = {}
        """Each link's pieces, as scope and index."""
        self._visible, self._container = visible, dict(visible.container)
        self.depth = {visible.outline.root: 0}
        for item, container in visible.container.items():
            self.depth[item] = self.depth[container] + 1
        self._stubs = choose_stubs(visible)
        for link, tensor in visible.links.items():
            recursive = link.dashed and link.target in link.source.ancestors()
            self.routes[link] = self._cut_recursion(link) if recursive else self._cut(link, tensor)

    def _cut(self, link: Link, tensor: Port | None) -> list[tuple[Item, int]]:
        net = link[:3]
        route = []
        source, target = self._ends(link)

        def add(scope: Item, tail: Item | None, tail_port: int, head: Item | None, head_port: int) -> None:
            wiring, first = self.scopes[scope], tail is link.source
            arrow: ArrowEnd = "head" if head is target else "none"
            piece = Piece(tail, tail_port, head, head_port, link.slot if first else 0, link.dashed, arrow)
            index = wiring.pieces.setdefault(piece, len(wiring.pieces))
            if first and head not in wiring.names:
                wiring.tensors[index] = tensor if wiring.tensors.get(index, tensor) == tensor else None
            route.append((scope, index))

        tail, tail_port = source, self._port(source, -1 if link.dashed else link.slot, leaving=True)
        head, head_port = target, self._port(target, link.port, leaving=False)
        while self._container[tail] is not self._container[head]:
            if self.depth[tail] >= self.depth[head]:
                scope = self._container[tail]
                exits = self.scopes[scope].exits
                terminal = exits.setdefault(net, len(exits))
                add(scope, tail, tail_port, None, terminal)
                tail, tail_port = scope, terminal
            else:
                scope = self._container[head]
                entries = self.scopes[scope].entries
                terminal = entries.setdefault(net, len(entries))
                add(scope, None, terminal, head, head_port)
                head, head_port = scope, terminal
        add(self._container[tail], tail, tail_port, head, head_port)
        return route

    def _ends(self, link: Link) -> tuple[Item, Item]:
        if (stub := self._stubs.get(link)) is None:
            return link.source, link.target
        wiring = self.scopes[scope := self._container[stub.member]]
        item = wiring.stubs.setdefault(stub, Item("group", "", ""))
        self._container[item], self.depth[item] = scope, self.depth[stub.member]
        far = link.target if stub.leaving else link.source
        wiring.names.setdefault(item, {})[_name_from_afar(far)] = None
        return (link.source, item) if stub.leaving else (item, link.target)

    def _cut_recursion(self, link: Link) -> list[tuple[Item, int]]:
        """The call lies in the box that it points at, so it runs against the flow, up to that box's border."""
        head, head_port = link.source, self._port(link.source, -1, leaving=False)
        route = []
        while head is not link.target:
            scope = self._container[head]
            wiring = self.scopes[scope]
            terminal = wiring.entries.setdefault((link.target, -1, True), len(wiring.entries))
            piece = Piece(
                None, terminal, head, head_port, 0, True, "tail" if scope is link.target else "none"
            )
            route.append((scope, wiring.pieces.setdefault(piece, len(wiring.pieces))))
            head, head_port = scope, terminal
        return route

    def _port(self, item: Item, number: int, leaving: bool) -> int:
        """On a table, what carries no value uses the place after the last port."""
        if not self._visible.is_table(item):
            return -1
        node = self._visible.outline.nodes[item.node]
        count = len(node.outputs if leaving else node.inputs)
        return number if 0 <= number < count else count


def _name_from_afar(item: Item) -> str:
    """A bare number, as a block of a list has, says nothing without its scope."""
    return (
        f"{item.parent.label}/{item.label}".lstrip("/")
        if item.parent and item.label.isdecimal()
        else item.label
    )
