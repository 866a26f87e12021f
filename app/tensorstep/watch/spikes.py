"""Tell a spike of a loss from its noise, and pick the samples and layers that stand out in it."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

WARM_UP = 20
"""How many values of a loss only teach what is usual."""
NORMS_KEPT = 6
"""How many measurements of the gradients tell their usual norms."""
_LEVEL_WINDOW = 15
_LONGEST_MEMORY = 2000
_NOISE_OF_LEVEL, _NOISE_OF_START = 0.02, 0.002
"""The least noise that is assumed, as shares of the loss now and at first."""
_MOST_SAMPLES, _MOST_LAYERS = 8, 5
_LEAST_JUMP = 3


class Rise(NamedTuple):
    loss: float
    usual: float
    ratio: float
    """How far the loss is above the usual one, in units of its noise."""


@dataclass(frozen=True)
class Sample:
    row: int
    """Of the batch."""
    index: int | None
    """In the data set."""
    share: float
    """Of the rise."""


@dataclass(frozen=True)
class Layer:
    name: str
    norm: float
    """Of its parameters' gradients."""
    usual: float


@dataclass(frozen=True)
class Spike:
    """What a hit of `loss_spike` knows besides its place."""

    loss: float
    usual: float
    samples: list[Sample] | None = None
    """Empty if the rise is spread over the batch, and None if that cannot be told."""
    layers: list[Layer] | None = None


class RecentLosses:
    """The recent past of one loss.

    Its usual value is the median of the latest few. Its noise is the furthest that it rose above the usual value in
    the later half of the run, which suits the rare large losses of small batches better than a deviation would.
    """

    def __init__(self, threshold: float) -> None:
        self._threshold = threshold
        self._latest: deque[float] = deque(maxlen=_LEVEL_WINDOW)
        self._peaks: deque[tuple[int, float]] = deque()
        """Each rise that no later one has exceeded, with its number."""
        self._count = 0
        self._start = 0.0
        self._was_high = False

    def add(self, loss: float) -> Rise | None:
        """The rise, if it is a spike. NaN and Inf are left to the search for their origin."""
        if not math.isfinite(loss):
            return None
        latest, peaks, count = self._latest, self._peaks, self._count
        ordered = sorted(latest) or [loss]
        usual = ordered[len(ordered) // 2]
        rise, ratio = loss - usual, 0.0
        if count < WARM_UP:
            self._start = max(self._start, abs(usual))
        elif rise > 0:
            noise = max(
                peaks[0][1] if peaks else 0.0,
                usual - ordered[0],
                _NOISE_OF_LEVEL * abs(usual),
                _NOISE_OF_START * self._start,
            )
            ratio = rise / noise if noise else 0.0
        is_high = ratio > self._threshold
        # A spike must not hide the next one. A loss that stays high is one spike, and then counts as noise.
        is_spike, self._was_high = is_high and not self._was_high, is_high
        if not is_spike:
            while peaks and peaks[-1][1] <= rise:
                peaks.pop()
            peaks.append((count, rise))
        if peaks and count - peaks[0][0] > min(max(count // 2, WARM_UP), _LONGEST_MEMORY):
            peaks.popleft()
        latest.append(loss)
        self._count += 1
        return Rise(loss, usual, ratio) if is_spike else None


def excess_by_row(losses: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """How much more each row adds to a loss than the batch's median row would, for as many terms as it has."""
    counted = counts > 0
    return losses - counts * (np.median(losses[counted] / counts[counted]) if counted.any() else 0.0)


def main_samples(excess: np.ndarray, indices: Sequence[int] | None, rise: Rise) -> list[Sample]:
    """The few rows that together made most of the rise, if there are such."""
    height = rise.loss - rise.usual
    if len(excess) == 1:
        return [Sample(0, indices[0] if indices else None, 1.0)]
    rows = [int(row) for row in np.argsort(-excess)[:_MOST_SAMPLES] if excess[row] >= excess.max() / 5]
    if not (total := float(excess[rows].sum())) > height / 2:
        return []
    return [
        Sample(row, indices[row] if indices else None, float(excess[row]) / max(total, height))
        for row in rows
    ]


def measures_norms(count: int) -> bool:
    """Whether gradients are measured in a loss's step of this number: in each at first, and later in one of 32."""
    return not count % min(1 << max(count.bit_length() - 3, 0), 32)


def jumped_layers(now: Mapping[str, float], earlier: Sequence[Mapping[str, float]]) -> list[Layer]:
    """From the norms of each layer's gradients. The largest jump comes first."""
    layers = []
    for name, norm in now.items():
        before = [each[name] for each in earlier if math.isfinite(each.get(name, math.nan))]
        usual = float(np.median(before)) if before else 0.0
        if usual and max(_LEAST_JUMP * usual, *before) < norm < math.inf:
            layers.append(Layer(name, norm, usual))
    return sorted(layers, key=lambda each: -each.norm / each.usual)[:_MOST_LAYERS]
