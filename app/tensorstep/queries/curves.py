"""A tensor's statistics over steps, thinned to what a plot can show."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tensorstep.graph.model import Node

MOST_POINTS = 2000

STATISTICS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "Mean": lambda rows: rows["mean"],
    "Mean magnitude": lambda rows: rows["abs_mean"],
    "Largest magnitude": lambda rows: np.maximum(rows["max"], -rows["min"]),
    "Min": lambda rows: rows["min"],
    "Max": lambda rows: rows["max"],
    "% of zeros": lambda rows: 100 * rows["zeros"] / np.maximum(rows["size"], 1),
    "Update ratio": lambda rows: rows["update_ratio"],
}


class Curve(NamedTuple):
    steps: np.ndarray
    values: np.ndarray
    nan_steps: np.ndarray
    inf_steps: np.ndarray


def is_loss(node: Node) -> bool:
    return node.kind == "output" and node.label == "loss"


def is_training_curve(node: Node) -> bool:
    """The loss, a learning rate or a norm: what steps at full speed leave of themselves."""
    return is_loss(node) or (node.kind == "output" and node.op == "Measure")


def curve(rows: np.ndarray, statistic: str) -> Curve:
    """Several occurrences within a step are spread over it. Thinning keeps each stretch's extremes."""
    steps = rows["step"] + rows["occurrence"] / (rows["occurrence"].max(initial=0) + 1)
    values = np.array(STATISTICS[statistic](rows), float)
    bad = [_thinned(steps[mask]) for mask in (rows["nan"] > 0, rows["posinf"] + rows["neginf"] > 0)]
    if len(rows) > MOST_POINTS:
        starts = np.linspace(0, len(rows), MOST_POINTS // 2, endpoint=False).astype(int)
        values = np.column_stack([np.fmin.reduceat(values, starts), np.fmax.reduceat(values, starts)]).ravel()
        steps = np.column_stack([steps[starts], steps[np.append(starts[1:], len(rows)) - 1]]).ravel()
    return Curve(steps, values, *bad)


def _thinned(steps: np.ndarray) -> np.ndarray:
    if len(steps) <= MOST_POINTS // 4:
        return steps
    stretch = ((steps - steps[0]) / (np.ptp(steps) or 1) * (MOST_POINTS // 4)).astype(int)
    return steps[np.unique(stretch, return_index=True)[1]]
