"""What a mechanism is asked about, and what it answers."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tensorstep.agent.provenance import OptimizerSettings
from tensorstep.agent.why.evidence import Index, Run, element
from tensorstep.agent.why.growth import Growth
from tensorstep.agent.why.walk import Lead, Trait, lead_at
from tensorstep.agent.why.wording import op_name
from tensorstep.graph.model import Node
from tensorstep.wire.events import Reason


@dataclass
class Birth:
    run: Run
    index: Index
    output: np.ndarray | None
    dtype: str
    mask: Node | None
    """The op that wrote down an Inf which this one read."""
    path: Sequence[Node]
    """The nodes that the value has passed, as far as is known yet."""
    growth: Callable[[], Growth | None]

    @property
    def value(self) -> float:
        value = element(self.output, self.index)
        return math.nan if value is None else value

    @property
    def optimizer(self) -> OptimizerSettings | None:
        return self.run.evidence.target.provenance.optimizer(self.run.node)

    def called(self, node: Node | None = None) -> str:
        return op_name(self.run.evidence.target, node or self.run.node)

    def at(self, port: int) -> float | None:
        return element(self.run.array(port), self.index)

    def lead(self, port: int, trait: Trait) -> Lead | None:
        return lead_at(self.run.operands[port], self.index, trait) if self.run.operands[port:] else None

    @property
    def epsilon(self) -> str:
        return "1e-4" if self.dtype == "float16" else "1e-12"


class Cause(NamedTuple):
    text: str
    advice: str = ""
    lead: Lead | None = None
    """The element to follow back."""
    reasons: Sequence[Reason] = ()
    """Links that need no following."""
    subject: str = ""
    """What the headline calls the op, where the op's own name would mislead."""
