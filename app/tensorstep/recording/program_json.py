"""Read what `Program.to_json` wrote, whether a target has just sent it or a recording holds it."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import msgspec

from tensorstep.graph.model import MAX_NODES, Graph, Node, Program


@dataclass
class _Piece:
    graphs: list[Graph]
    nodes: list[Node]
    changed: list[Node] = field(default_factory=list)
    """New versions of nodes that came earlier."""
    cells: dict[str, str] = field(default_factory=dict)


def extend_program(program: Program, data: Any) -> None:
    """Raises ValueError, with the end of a sentence, if `data` is not a piece of a program."""
    try:
        piece = msgspec.convert(data, _Piece)
    except msgspec.ValidationError as error:
        raise ValueError("its graph cannot be read") from error
    program.cells.update(piece.cells)
    program.graphs += piece.graphs
    program.nodes += piece.nodes
    if len(program.nodes) > MAX_NODES:
        raise ValueError(f"it has more than {MAX_NODES:,} nodes, which is the limit")
    for node in piece.changed:
        if not 0 <= node.id < len(program.nodes):
            raise ValueError("it changes a node that it does not have")
        program.nodes[node.id] = node
