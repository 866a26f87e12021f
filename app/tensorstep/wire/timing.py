"""How long a group of ops really took."""

from __future__ import annotations

from typing import NamedTuple


class Timing(NamedTuple):
    """Medians in microseconds, of rounds that ran both forms by turns."""

    unfused: float
    fused: float
    gain: float
    spread: float
    """Of the gain from round to round: a standard deviation that outliers do not move."""
    rewritten: bool
    """Whether optimising changed the ops at all."""

    @property
    def is_noise(self) -> bool:
        return not self.rewritten or abs(self.gain) <= self.spread

    @property
    def speed_up(self) -> float:
        return self.unfused / self.fused

    @property
    def gain_text(self) -> str:
        return f"{self.gain:z,.1f} ± {self.spread:,.1f} µs"
