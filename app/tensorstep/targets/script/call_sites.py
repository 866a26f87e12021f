"""Give each op the same node in every step: by the calls that led to it, and never by its turn in the step."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from tensorstep.graph.model import Frame, Node, Phase

MOST_REPEATS = 64
GRADIENTS = "Gradients"
"""The scope of the backward pass."""


@dataclass(eq=False, slots=True)
class Site:
    """One op at one place in the code. A loop unrolls into nodes up to `limit`, then into passes of the last."""

    nodes: list[Node] = field(default_factory=list)
    limit: int = MOST_REPEATS
    visit: object = None
    count: int = 0

    def next(self, visit: object) -> Node | None:
        """None if this visit needs a new node."""
        self.count = min(self.count + 1, self.limit - 1) if visit == self.visit else 0
        self.visit = visit
        return self.nodes[self.count] if self.count < len(self.nodes) else None


@dataclass(eq=False, slots=True)
class Context:
    """A call that ops run inside: of a module, of `backward`, of an optimizer's `step` or for the next batch."""

    phase: Phase | None = None
    """None outside all of them, where an op's phase follows from its inputs."""
    scope: tuple[str, ...] = ()
    stack: tuple[Frame, ...] = ()
    prefix: tuple[str, ...] = ()
    """Goes before the scopes of the modules that are called from here."""
    in_module: bool = False
    autograd: str = ""
    forward: Node | None = None
    path: tuple[tuple[str, int, str], ...] = ()
    """The files, lines and functions that led here, libraries included."""
    module: str = ""
    """The class of the module that was called."""
    built_at: Frame | None = None
    """The line that made that module, if it is a loss."""
    visit: object = None
    """The visit of the last call."""
    children: dict[Any, Context] = field(default_factory=dict)
    sites: dict[Any, Site] = field(default_factory=dict)
    ends: dict[int, Node] = field(default_factory=dict)
    """The nodes for what the call gave: a model's outputs, a batch's tensors, a loss."""
