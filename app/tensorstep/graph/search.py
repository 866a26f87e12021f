"""Find nodes by what a user types."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from tensorstep.errors import TensorstepError
from tensorstep.graph.model import Node, Port, Program

_SOURCE = re.compile(r"(.+\.py)(?::(\d{0,9}))?")


@dataclass(frozen=True)
class Query:
    text: str = ""
    role: str = ""

    def __bool__(self) -> bool:
        return bool(self.text.strip() or self.role)


def search(nodes: Iterable[Node], query: Query) -> list[int]:
    """Nodes of the wanted role whose path, name, type or tensor name holds the text, in any case.

    `model.py` and `model.py:17` also find the nodes that were run from that file or line.
    """
    text = query.text.strip().casefold()
    from_source = _source_test(text)
    return [
        node.id
        for node in nodes
        if (not query.role or node.role == query.role)
        and (from_source(node) or any(text in name.casefold() for name in names_of(node)))
    ]


def _source_test(text: str) -> Callable[[Node], bool]:
    if not (source := _SOURCE.fullmatch(text)):
        return lambda node: False
    ending, line = _slashed(source[1].removeprefix("./")), int(source[2]) if source[2] else None
    return lambda node: any(
        line in (None, frame.line) and _slashed(frame.file).endswith(ending) for frame in node.stack
    )


def _slashed(path: str) -> str:
    """With a slash in front, so that `model.py` is not the end of `my_model.py`."""
    return "/" + path.casefold().replace("\\", "/").lstrip("/")


def names_of(node: Node) -> list[str]:
    return [node.path, node.name, node.op, *(spec.name for spec in node.outputs)]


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


def makes_tensor(node: Node, name: str) -> bool:
    """Whether `find_tensor` would take this name for one of the node's outputs."""
    node_name, _, slot = name.rpartition(":")
    wanted = (name, node_name) if slot.isdecimal() else (name,)
    return (
        node.name in wanted or node.path in wanted or any(name and spec.name == name for spec in node.outputs)
    )


def _suggestion(program: Program, name: str) -> str:
    import difflib

    # The graph labels a node with the end of its name, which is nothing like the whole.
    close = [node.name for node in program.nodes if node.name.endswith(f"/{name}")]
    close += difflib.get_close_matches(name[:200], [node.name[:200] for node in program.nodes[:20_000]], 1)
    return f"; did you mean '{close[0]}'?" if close else "."
