"""The choices that decide what a drawing of a graph looks like."""

from __future__ import annotations

from typing import Literal, NamedTuple

NodeStyle = Literal["compact", "ports"]
Direction = Literal["down", "right"]


class Look(NamedTuple):
    full: bool = False
    """Show plumbing and constants too."""
    style: NodeStyle = "compact"
    direction: Direction = "down"


DEFAULT_LOOK = Look()
