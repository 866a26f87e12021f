"""Tell an Inf that a program means to have, such as a mask's, from one that is a fault."""

from __future__ import annotations

import numpy as np

from tensorstep.graph.model import Node
from tensorstep.watch import op_names
from tensorstep.watch.stats import unbroadcast
from tensorstep.watch.taint import Taint
from tensorstep.watch.tensor_adapter import NAN, NEGINF, POSINF


def is_meant(taint: Taint) -> bool:
    """A weight may start with −Inf where something is impossible, such as a move in a CRF."""
    source = taint.source
    from_the_start = source.node.phase == "data" or source.node.kind == "weight"
    return source.intentional or (from_the_start and source.faults == taint.faults == NEGINF)


def is_logistic(taint: Taint) -> bool:
    """In `x / (1 + exp(y))` an overflow gives the right answer, which is zero."""
    return [name for node in taint.nodes() if (name := op_names.plain_name(node.op)) != "cast"] == [
        "exp",
        "add",
    ]


def looks_like_a_mask(values: np.ndarray, faults: int, node: Node) -> bool:
    if faults & NAN or node.trainable or (faults & POSINF and node.phase == "data"):
        return False
    once = unbroadcast(values, values.strides)
    if faults == NEGINF and np.isfinite(once).sum() <= 0.9 * once.size and values.size > 16:
        return True
    return has_two_levels(once)


def has_two_levels(values: np.ndarray) -> bool:
    finite = values[np.isfinite(values)]
    return not finite.size or bool(((finite == finite.min()) | (finite == finite.max())).all())
