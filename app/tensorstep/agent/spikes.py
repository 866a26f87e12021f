"""Follow the losses that `loss_spike` watches, and hold a spike until the target can say what made it."""

from __future__ import annotations

from tensorstep.watch.spikes import RecentLosses, Rise
from tensorstep.watch.watchpoint import Watchpoint
from tensorstep.wire.events import Place


class Spikes:
    def __init__(self) -> None:
        self.are_watched = False
        self.fed_by_target = False
        """The target adds the losses itself, so a tensor that it reports must not count a second time."""
        self.pending: dict[Place, list[tuple[int, Rise]]] = {}
        """With the id of each watchpoint that was hit."""
        self._recent: dict[tuple[int, int, int, float], RecentLosses] = {}

    def add(self, place: Place, loss: float, watchpoint: Watchpoint) -> None:
        threshold = watchpoint.threshold or 0.0
        key = (place.node, place.slot, watchpoint.id, threshold)
        recent = self._recent.get(key) or self._recent.setdefault(key, RecentLosses(threshold))
        if (rise := recent.add(loss)) is not None:
            self.pending.setdefault(place, []).append((watchpoint.id, rise))
