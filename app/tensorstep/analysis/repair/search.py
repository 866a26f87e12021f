"""Choose the ops to restore, with few measurements.

Restoring one op at a time misleads: of two that overflow, neither helps alone. So groups of ops are measured the
other way round, as the only ones left lowered, and only the groups that do harm are split further.
"""

from __future__ import annotations

import heapq
import math
from collections.abc import Callable

_MOST_MEASUREMENTS = 160
_SHARE_FOR_RANKING = 0.7
_HOPEFUL = 1.25
"""The groups' errors add up only roughly, so a choice is tried when their sum is within this factor of the goal."""


class Search:
    def __init__(self, count: int, error_with: Callable[[frozenset[int]], float]) -> None:
        """`error_with` measures the model that has these of the `count` ops restored."""
        self._all, self._measure = frozenset(range(count)), error_with
        self._known: dict[frozenset[int], float] = {}
        self.own_errors: dict[int, float] = {}
        """Of the model in which this op alone is lowered."""

    @property
    def share_done(self) -> float:
        return len(self._known) / min(_MOST_MEASUREMENTS, 2 * len(self._all) + 10)

    def _error(self, restored: frozenset[int]) -> float:
        if restored not in self._known:
            self._known[restored] = self._measure(restored)
        return self._known[restored]

    def run(self, goal: float) -> frozenset[int]:
        """If the goal is out of reach, a choice that comes about as near as restoring everything does."""
        if self._error(frozenset()) <= goal:
            return frozenset()
        if (floor := self._error(self._all)) > goal:
            goal = floor * _HOPEFUL
            if self._error(frozenset()) <= goal:
                return frozenset()
        return self._pruned(self._ranked(goal), goal)

    def _ranked(self, goal: float) -> list[list[int]]:
        """Groups that together reach the goal, the most harmful first."""
        waiting = [(-self._error(frozenset()), sorted(self._all))]
        chosen: list[list[int]] = []
        while waiting:
            group = heapq.heappop(waiting)[1]
            if len(group) > 1 and len(self._known) < _MOST_MEASUREMENTS * _SHARE_FOR_RANKING:
                for half in (group[: len(group) // 2], group[len(group) // 2 :]):
                    heapq.heappush(waiting, (-(own := self._error(self._all - set(half))), half))
                    if len(half) == 1:
                        self.own_errors[half[0]] = own
                continue
            chosen.append(group)
            left = math.hypot(*(each for each, _ in waiting))
            if left <= goal * _HOPEFUL and self._error(_union(chosen)) <= goal:
                break
        return chosen

    def _pruned(self, groups: list[list[int]], goal: float) -> frozenset[int]:
        """Without those that turn out not to be needed. They are tried in halves, the least harmful first."""
        kept = _union(groups)
        parts = [[each for group in groups for each in group]]
        while parts and len(self._known) < _MOST_MEASUREMENTS:
            part = parts.pop()
            if self._error(kept - set(part)) <= goal:
                kept -= set(part)
            elif len(part) > 1:
                parts += [part[: len(part) // 2], part[len(part) // 2 :]]
        return kept


def _union(groups: list[list[int]]) -> frozenset[int]:
    return frozenset(each for group in groups for each in group)
