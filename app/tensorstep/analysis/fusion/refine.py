"""Improve a plan by regrouping a few ops at a time in the best way there is.

The beam looks ahead along one order of the ops, so it can miss a group that gathers ops from several branches.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache

from tensorstep.graph.subgraph import Dependencies, is_valid_plan

Ops = tuple[int, ...]

_REGION, _STRIDE = 8, 3
_MOST_OPS = 11
_NEAR = 32
_BATCH = 50
_LEAST_GAIN = 1e-6


def polished(
    graph: Dependencies,
    order: list[int],
    groups: list[Ops],
    scored: Callable[[Sequence[Ops]], list[float]],
    check_cancelled: Callable[[], object],
) -> list[Ops]:
    group_of = {op: (op,) for op in order} | {op: group for group in groups for op in group}

    def within(start: int, end: int) -> set[Ops]:
        return {group_of[op] for op in order[max(start, 0) : end]}

    def choices(start: int) -> list[Ops]:
        region = {op for group in within(start, start + _REGION) for op in group}
        return _connected_sets(
            graph, region if len(region) <= _MOST_OPS else set(order[start : start + _REGION])
        )

    for start in range(0, len(order), _STRIDE):
        if start % (_BATCH * _STRIDE) == 0:
            check_cancelled()
            # A cost model is quicker with many groups at once.
            scored(
                [each for later in range(start, start + _BATCH * _STRIDE, _STRIDE) for each in choices(later)]
            )
        sets = choices(start)
        region = frozenset(each[0] for each in sets if len(each) == 1)
        old = {group_of[op] for op in region}
        remains = [rest for group in old if (rest := tuple(op for op in group if op not in region))]
        # What is left of a group that was cut stays together only if it still pays.
        remains = [
            part
            for rest, score in zip(remains, scored(remains))
            for part in ([rest] if score > 0 else zip(rest))
        ]
        new = [*_best_partition(region, dict(zip(sets, scored(sets)))), *remains]
        if sum(scored(new)) > sum(scored(list(old))) + _LEAST_GAIN:
            near = within(start - _NEAR, start + _NEAR) - old
            if is_valid_plan([graph.subgraph(each) for each in (*near, *new)]):
                group_of |= {op: group for group in new for op in group}
    return [group for group in set(group_of.values()) if len(group) > 1]


def _connected_sets(graph: Dependencies, region: set[int]) -> list[Ops]:
    near = {op: region.intersection(graph.before[op] + graph.after[op]) for op in region}
    found = {frozenset([op]) for op in region}
    grown = set(found)
    while grown := {each | {other} for each in grown for op in each for other in near[op]} - found:
        found |= grown
    return [tuple(sorted(each)) for each in found]


def _best_partition(region: frozenset[int], scores: dict[Ops, float]) -> list[Ops]:
    paying = {op: [each for each in scores if each[0] == op and scores[each] > 0] for op in region}

    @cache
    def best(left: frozenset[int]) -> tuple[float, list[Ops]]:
        if not left:
            return 0.0, []
        first = min(left)
        ways = []
        for group in ((first,), *filter(left.issuperset, paying[first])):
            score, groups = best(left.difference(group))
            ways.append((score + scores[group], [group, *groups]))
        return max(ways, key=lambda way: way[0])

    return best(region)[1]
