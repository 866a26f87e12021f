"""Find nodes by what a user types."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from tensorstep.errors import TensorstepError
from tensorstep.graph.model import Node, Port, Program


@dataclass(frozen=True)
class Query:
    text: str = ""
    role: str = ""

    def __bool__(self) -> bool:
        return bool(self.text.strip() or self.role)


def search(nodes: Iterable[Node], query: Query) -> list[int]:
    """Nodes of the wanted role whose path, name, type or tensor name holds the text, in any case."""
    text = query.text.strip().casefold()
    return [
        node.id
        for node in nodes
        if (not query.role or node.role == query.role)
        and any(text in name.casefold() for name in _names(node))
    ]


def _names(node: Node) -> list[str]:
    return [node.path, node.name, node.op, *(spec.name for spec in node.outputs)]


def find_node(program: Program, name: str) -> Node:
    """The first node with this name or, since names may repeat, this path."""
    for node in program.nodes:
        if name in (node.name, node.path):
            return node
    raise TensorstepError(f"There is no node named '{name}'{_suggestion(program, name)}")


def find_tensor(program: Program, name: str) -> Port:
    """A tensor by its own name, as `NODE:SLOT`, or as the name of the node whose first output it is."""
    for node in program.nodes:
        for slot, spec in enumerate(node.outputs):
            if spec.name == name and name:
                return Port(node.id, slot)
    node_name, _, slot_text = name.rpartition(":")
    for wanted, slot in ((name, 0), (node_name, int(slot_text) if slot_text.isdecimal() else -1)):
        found = next(
            (node for node in program.nodes if wanted in (node.name, node.path) and node.outputs), None
        )
        if found is None or slot < 0:
            continue
        if slot >= len(found.outputs):
            raise TensorstepError(
                f"Node '{wanted}' has no slot {slot}: its last is {len(found.outputs) - 1}."
            )
        return Port(found.id, slot)
    raise TensorstepError(f"There is no tensor or node named '{name}'{_suggestion(program, name)}")


def _suggestion(program: Program, name: str) -> str:
    import difflib

    close = difflib.get_close_matches(name[:200], [node.name[:200] for node in program.nodes[:20_000]], 1)
    return f"; did you mean '{close[0]}'?" if close else "."
