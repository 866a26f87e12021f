"""One number for each node, and the scale that turns it into a colour's share and a legend's figures."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from tensorstep.queries.text import number_text

HOLDS_INF, HOLDS_NAN = 1, 2
_MOST_STEPS = 4
_OUTLIER = 1e3
"""A value this many times beyond nearly all others, such as a mask's 3e38, does not stretch the scale."""


def figure_text(value: float) -> str:
    """Three digits, and an exponent as short as it can be."""
    digits, _, exponent = number_text(value, 3).partition("e")
    if exponent and 0 < int(exponent) < 5:
        return f"{value:,.0f}"
    return f"{digits}e{int(exponent)}" if exponent else digits


class Scale(NamedTuple):
    mild: float
    worst: float
    """The lower end, where low values are the bad ones."""
    log: bool = True

    @classmethod
    def spanning(cls, values: np.ndarray) -> Scale:
        """A log scale between the powers of ten that enclose the values."""
        usual = values[np.isfinite(values) & (values > 0)]
        if not usual.size:
            return cls(0.1, 1)
        low, high = np.quantile(usual, 0.1, method="higher"), np.quantile(usual, 0.9, method="lower")
        usual = usual[(usual >= low / _OUTLIER) & (usual / _OUTLIER <= high)] if low <= high else usual
        first, last = np.clip(np.log10([usual.min(), usual.max()]), -300, 300).tolist()
        decades = max(math.ceil(last) - math.floor(first), 1)
        decades += -decades % math.ceil(decades / _MOST_STEPS)
        top = max(math.ceil(last), math.floor(first) + 1)
        return cls(10.0 ** max(top - decades, -300), 10.0**top)

    def place(self, values: np.ndarray) -> np.ndarray:
        """0 at the mild end and 1 at the worst, and beyond them for values off the scale."""
        ends = np.array([self.mild, self.worst], float)
        if self.log:
            with np.errstate(all="ignore"):
                values, ends = np.log10(np.maximum(values, 0)), np.log10(ends)
        return (values - ends[0]) / (ends[1] - ends[0])

    def ticks(self) -> list[float]:
        """From the mild end to the worst. A log scale has them on powers of ten where its ends are."""
        if not self.log:
            return np.linspace(self.mild, self.worst, 3).tolist()
        decades = max(round(abs(math.log10(self.worst) - math.log10(self.mild))), 1)
        steps = decades // math.ceil(decades / _MOST_STEPS)
        return np.geomspace(self.mild, self.worst, steps + 1).tolist()


@dataclass(frozen=True, eq=False)
class Shading:
    """What a graph is coloured by. Any numbers will do: the canvas and the legend know nothing else of them."""

    title: str
    values: np.ndarray
    """By node id. NaN where a node has none."""
    scale: Scale
    text: Callable[[float], str] = figure_text
    faults: np.ndarray | None = None
    """By node id: HOLDS_NAN, HOLDS_INF or 0."""
    meaning: str = ""

    @cached_property
    def severity(self) -> np.ndarray:
        """Orders nodes from mild to worst, with NaN and Inf past every number."""
        places = np.clip(self.scale.place(self.values), -1e6, 1e6)
        return places if self.faults is None else np.where(self.faults, 1e7 * self.faults, places)

    def fault(self, node: int) -> int:
        return 0 if self.faults is None else int(self.faults[node])

    def figure(self, node: int) -> str:
        if not 0 <= node < len(self.values) or np.isnan(self.severity[node]):
            return "no value"
        if fault := self.fault(node):
            return "holds NaN" if fault == HOLDS_NAN else "holds Inf"
        return self.text(float(self.values[node]))
