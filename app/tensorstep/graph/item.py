"""One entry of an outline: a node, or a folder of them."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

ItemKind = Literal["root", "graph", "body", "scope", "aggregate", "group", "leaf"]
"""A scope comes from the model's names, an aggregate from one op type, and a group from the data flow."""


@dataclass(slots=True, eq=False)
class Item:
    """A row of the Nodes tree and a box of the drawing: a node, or a folder of other items."""

    kind: ItemKind
    label: str
    key: str
    """Names the same item in every outline of one target, so expansion survives a rebuild."""
    graph: int = 0
    scope: tuple[str, ...] = ()
    node: int = -1
    children: list[Item] = field(default_factory=list)
    parent: Item | None = None
    id: int = -1
    row: int = 0
    first: int = 0
    last: int = 0
    """`Outline.leaves[first:last]` are the nodes under this item."""
    blocks: int = 0
    """For a group that folds a run of numbered scopes, how many they are."""

    def ancestors(self) -> Iterator[Item]:
        """From the parent outwards, without the root."""
        item = self.parent
        while item is not None and item.parent is not None:
            yield item
            item = item.parent
