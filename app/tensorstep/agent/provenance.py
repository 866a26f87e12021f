"""What a target knows about where its ops and settings come from."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from tensorstep.graph.model import Frame, Node
from tensorstep.watch.stats import Stats
from tensorstep.watch.taint import TaintSource
from tensorstep.wire.events import GuiltySample


class CallSite(NamedTuple):
    stack: tuple[Frame, ...]
    """Innermost first, with the frames of libraries."""
    function: str = ""
    """The framework's function or layer that ran the op, if it was not called by its own name."""
    library: Frame | None = None
    """The line that called into the framework, if it is not the user's."""
    built_at: Frame | None = None
    """The line that made the loss module in which the op ran."""
    written_gradient: str = ""
    """The function in which it ran, if that is a gradient written by hand, such as "Clamp.backward"."""


class OptimizerSettings(NamedTuple):
    name: str
    frame: Frame | None
    """The line that made the optimizer."""
    now: dict[str, Any]
    first_rate: float | None


class Guilty(NamedTuple):
    """Copies of what an origin's op read and made, for the console."""

    node: Node
    inputs: list[Any]
    output: Any
    named: dict[str, Any]
    """The tensors on the way back, by the names of their variables."""


class Provenance:
    """This one is for a target that runs no code of the user's."""

    def call_site(self, node: Node) -> CallSite:
        return CallSite(node.stack)

    def optimizer(self, node: Node) -> OptimizerSettings | None:
        """Those for this weight, or for the one that this op updates. For other nodes, those of the only optimizer."""
        return None

    def sample(self, source: TaintSource) -> GuiltySample | None:
        """The one record of the data that this NaN or Inf goes back to, if there is one."""
        return None

    def in_own_words(self, advice: str) -> str:
        """Code in advice is written as PyTorch has it."""
        return advice

    def is_by_design(self, node: Node, step: int, stats: Stats, inputs: Sequence[Any]) -> bool:
        """Whether it is normal that this tensor is zero or has not changed."""
        return False
