"""A finished comparison, of models or of recordings, as the window and the command line see it."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from tensorstep.graph.model import Frame, Node, Phase, Program
from tensorstep.session.report import Json, place_json, source_json
from tensorstep.wire.comparison import Comparison, Pair
from tensorstep.wire.events import INITIAL_STEP, Place


def phase_of(node: Node, step: int) -> Phase:
    """A parameter is recorded once the optimizer is done with it."""
    return "optimizer" if node.trainable and step != INITIAL_STEP else node.phase


class SourceCause(NamedTuple):
    """The cause of a faulty export, as the PyTorch source has it."""

    module: str
    op: str
    frame: Frame | None
    mechanism: str
    advice: str
    library: Frame | None
    """The line of a library that ran the op for the user's."""

    def to_json(self) -> Json:
        return {
            **source_json(self.frame),
            "module": self.module,
            "torch_op": self.op,
            "mechanism": self.mechanism,
            "advice": self.advice or None,
            "library": self.library and source_json(self.library),
        }


@dataclass
class Compared:
    """Both programs and what was found between them. `values` blocks, so the window calls it on a worker thread."""

    a: Program
    b: Program
    found: Comparison
    values: Callable[[Pair], tuple[np.ndarray, np.ndarray]]
    """A's and B's. It blocks, and raises TensorstepError if they cannot be had."""
    rank: int = 0
    by_statistics: set[Place] = field(default_factory=set)
    """The places in B whose values were not at hand. Their `max_abs` is a lower bound, and their `cosine` NaN."""
    error: Json | None = None
    """Of a run that failed."""
    step: int | None = None
    """For two runs, the step that the pairs are of."""
    is_export: bool = False
    source: SourceCause | None = None
    complete: bool = True
    """False if the verdict is that it cannot tell."""

    def to_json(self) -> Json:
        found = self.found
        error = self.error
        if error is None and found.failure is not None:
            error = {**place_json(self.b, 0, found.failure[0], None), "message": found.failure[1]}
        cause = None if found.cause is None else self._suspect(found.pairs[found.cause])
        if cause is None and error is not None and found.failure is not None:
            cause = place_json(self.b, error["step"], found.failure[0], None, self.rank)
        return {
            "cause": cause
            and {**cause, **(self.source.to_json() if self.source else {}), "explanation": found.verdict},
            "complete": self.complete,
            "is_export": self.is_export,
            "verdict": found.verdict,
            "step": self.step,
            "ranking": [self._suspect(found.pairs[index]) for index in found.ranking],
            "tensors": [self._tensor(pair) for pair in found.pairs],
            "unpaired": {"a": found.unpaired_a, "b": found.unpaired_b},
            "differences": [
                {"kind": each.kind, "a": _name(self.a, each.a), "b": _name(self.b, each.b), "text": each.text}
                for each in found.differences
            ],
            "error": error,
            "notes": found.notes,
        }

    def _suspect(self, pair: Pair) -> Json:
        node = pair.b.node if pair.blamed is None else pair.blamed
        error = pair.own or pair.total
        place = place_json(self.b, pair.b.step, node, pair.b.slot if node == pair.b.node else 0, self.rank)
        return {
            **place,
            "phase": place["phase"] if self.step is None else phase_of(self.b.nodes[node], pair.b.step),
            "tensor": pair.name,
            "error": error.size,
            "lasting_error": min(error.size, pair.reach),
            "beyond_tolerance": error.beyond,
            "explanation": error.text,
        }

    def _tensor(self, pair: Pair) -> dict[str, Any]:
        is_exact = pair.b not in self.by_statistics
        return {
            "name": pair.name,
            "name_in_a": self.a.tensor_name(pair.a.port),
            "node": self.b.nodes[pair.b.node].name,
            "step": max(pair.b.step, 0),
            "paired_by": pair.how,
            "pass": pair.b.occurrence,
            "measured_by": "values" if is_exact else "statistics",
            "max_abs": pair.total.max_abs if is_exact or math.isfinite(pair.total.max_abs) else None,
            "cosine": pair.total.cosine if is_exact else None,
            "error": pair.total.size,
            "own_error": pair.own and pair.own.size,
            "beyond_tolerance": pair.total.beyond,
        }


def _name(program: Program, node: int | None) -> str | None:
    return None if node is None else program.nodes[node].name
