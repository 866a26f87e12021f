"""A beam search for the groups that save most. It knows the graph and the scores, and no op.

A group such as a LayerNorm scores nothing until its last op joins. So a partial plan is ranked with the best way
to finish it out of consecutive ops, which one backward pass finds beforehand.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from tensorstep.analysis.fusion.refine import Ops, polished
from tensorstep.graph.subgraph import Dependencies, Subgraph, is_valid_plan

Scorer = Callable[[Sequence[Subgraph]], Sequence[float | None]]
"""The saving of each valid group of two ops or more, or None for one that may not be formed."""

_WINDOW = 64
"""How far apart, in the search's order, a group's ops may lie. It keeps the time linear."""
_RECENT_GROUPS = 3
_MOST_MERGED = 4
_BATCH = 200


class Plan(NamedTuple):
    score: float
    groups: list[tuple[Subgraph, float]]


@dataclass(slots=True)
class _State:
    score: float
    group_count: int
    """With the single ops."""
    group_of: dict[int, Ops]
    """For the recent ops that are not alone."""
    formed: tuple[Ops, object] | None
    """Every group ever formed, latest first, as a linked list."""


class _Move(NamedTuple):
    promise: float
    group_count: int
    score: float
    state: _State
    group: Ops


def search(
    graph: Dependencies,
    ops: Iterable[int],
    scorer: Scorer,
    width: int,
    most_ops: int,
    progress: Callable[[float], object] = lambda share: None,
) -> list[Plan]:
    """Up to `width` different plans that group only `ops`, best first."""
    return _Search(graph, set(ops), scorer, most_ops).run(width, progress)


def chain_order(graph: Dependencies) -> list[int]:
    """A topological order in which each op comes as soon as can be after those that feed it."""
    depth: dict[int, int] = {}
    for op in graph.ops:
        depth[op] = 1 + max((depth[each] for each in graph.before[op]), default=0)
    order: dict[int, None] = {}
    stack = [(op, False) for op in reversed(graph.ops) if not graph.after[op]]
    while stack:
        op, is_ready = stack.pop()
        if is_ready:
            order[op] = None
        elif op not in order:
            stack.append((op, True))
            stack += ((each, False) for each in sorted(graph.before[op], key=depth.__getitem__))
    return list(order)


class _Search:
    def __init__(self, graph: Dependencies, ops: set[int], scorer: Scorer, most_ops: int) -> None:
        self._graph, self._scorer, self._most = graph, scorer, most_ops
        everything = chain_order(graph)
        self._time = {op: place for place, op in enumerate(everything)}
        self._order = [op for op in everything if op in ops]
        self._place = {op: place for place, op in enumerate(self._order)}
        self._scores: dict[Ops, float] = {}
        self._rest = [0.0] * (len(self._order) + 1)
        """The best score of the ops from each place on, in groups of consecutive ones."""

    def run(self, width: int, progress: Callable[[float], object]) -> list[Plan]:
        count = len(self._order)
        for end in range(count, 0, -_BATCH):
            progress((1 - end / count) / 2)
            self._finish_from(range(max(end - _BATCH, 0), end))
        beam = [_State(0.0, 0, {}, None)]
        for place, op in enumerate(self._order):
            progress((1 + place / count) / 2)
            moves = self._moves(beam, op, place)
            beam = [
                self._made(move, place) for move in (moves if place == count - 1 else _chosen(moves, width))
            ]
        found = [_groups_of(state) for state in beam]
        found.append(polished(self._graph, self._order, found[0], self._scored, lambda: progress(1.0)))
        plans = {tuple(group.ops for group, _ in plan.groups): plan for plan in map(self._plan, found)}
        return sorted(plans.values(), key=lambda plan: -round(plan.score, 6))[:width]

    def _scored(self, groups: Sequence[Ops]) -> list[float]:
        self._learn(groups)
        return [self._scores[each] for each in groups]

    def _finish_from(self, places: range) -> None:
        runs = {place: self._extensions((), place) for place in places}
        self._learn(itertools.chain(*runs.values()))
        for place in reversed(places):
            self._rest[place] = max(self._scores[run] + self._rest[place + len(run)] for run in runs[place])

    def _extensions(self, group: Ops, place: int) -> list[Ops]:
        """The group with the next op, with the next two, and so on."""
        following = self._order[place : place + self._most - len(group)]
        return [tuple(sorted((*group, *following[:size]))) for size in range(1, len(following) + 1)]

    def _learn(self, groups: Iterable[Ops]) -> None:
        asked = []
        for ops in groups:
            if ops not in self._scores:
                self._scores[ops] = 0.0 if len(ops) == 1 else -math.inf
                if (
                    1 < len(ops) <= self._most
                    and self._is_connected(ops)
                    and (group := Subgraph(self._graph, ops)).is_valid
                ):
                    asked.append(group)
        for group, score in zip(asked, self._scorer(asked) if asked else ()):
            self._scores[group.ops] = -math.inf if score is None else score

    def _is_connected(self, ops: Ops) -> bool:
        left, reached = set(ops[1:]), [ops[0]]
        for op in reached:
            for other in (*self._graph.before[op], *self._graph.after[op]):
                if other in left:
                    left.remove(other)
                    reached.append(other)
        return not left

    def _moves(self, beam: list[_State], op: int, place: int) -> list[_Move]:
        """The op starts a group, joins a producer's, or merges several. Best first."""
        options = [
            (state, parts, tuple(sorted((op, *itertools.chain(*parts)))))
            for state in beam
            for parts in self._joins(state, op, place)
        ]
        self._learn(group for _, _, group in options)
        options = [
            each
            for each in options
            if self._scores[each[2]] > -math.inf and self._can_run(each[0], each[2], op)
        ]
        recent = [self._recent(state, group, place) for state, _, group in options]
        ahead = {base: self._extensions(base, place + 1) for bases in recent for base, _ in bases}
        self._learn(itertools.chain(*ahead.values()))
        best = {
            base: max(
                (self._scores[each] + self._rest[place + 1 + len(each) - len(base)] for each in grown),
                default=-math.inf,
            )
            for base, grown in ahead.items()
        }
        moves = []
        for (state, parts, group), bases in zip(options, recent):
            score = state.score + self._scores[group] - sum(self._scores[each] for each in parts)
            promise = score + max(self._rest[place + 1], *(best[base] - given_up for base, given_up in bases))
            moves.append(_Move(round(promise, 6), state.group_count + 1 - len(parts), score, state, group))
        return sorted(moves, key=lambda move: (-move.promise, move.group_count))

    def _joins(self, state: _State, op: int, place: int) -> Iterator[tuple[Ops, ...]]:
        fed_by = dict.fromkeys(
            state.group_of.get(each, (each,)) for each in self._graph.before[op] if each in self._place
        )
        near = [group for group in fed_by if all(place - self._place[each] <= _WINDOW for each in group)]
        for size in range(min(len(near), _MOST_MERGED) + 1):
            yield from itertools.combinations(near[-_MOST_MERGED:], size)
        if len(near) > _MOST_MERGED:
            yield tuple(near)

    def _recent(self, state: _State, group: Ops, place: int) -> list[tuple[Ops, float]]:
        """The op's group, then with the groups just before it too, each with the score that they have apart."""
        found = [(group, self._scores[group])]
        for op in reversed(self._order[max(place - self._most, 0) : place]):
            ops, score = found[-1]
            if len(found) < _RECENT_GROUPS and op not in ops:
                other = state.group_of.get(op, (op,))
                found.append((tuple(sorted(ops + other)), score + self._scores[other]))
        return found

    def _can_run(self, state: _State, group: Ops, op: int) -> bool:
        """Whether no path through the other groups leads from this one back to it."""
        after, now, members = self._graph.after, self._time[op], set(group)
        waiting = [other for each in group for other in after[each] if other not in members]
        seen: set[int] = set()
        while waiting:
            other = waiting.pop()
            if other in members:
                return False
            if other not in seen and self._time[other] < now:
                seen.update(unit := state.group_of.get(other, (other,)))
                waiting += (later for each in unit for later in after[each])
        return True

    def _made(self, move: _Move, place: int) -> _State:
        group_of, formed = move.state.group_of, move.state.formed
        if len(move.group) > 1:
            group_of, formed = group_of | dict.fromkeys(move.group, move.group), (move.group, formed)
        if place % _WINDOW == 0:
            group_of = {
                op: group for op, group in group_of.items() if place - self._place[group[-1]] < 4 * _WINDOW
            }
        return _State(move.score, move.group_count, group_of, formed)

    def _plan(self, groups: list[Ops]) -> Plan:
        kept = [Subgraph(self._graph, ops) for ops in sorted(itertools.chain(*map(self._tightened, groups)))]
        # A cycle through groups that had left the window could not be seen.
        if not is_valid_plan(kept):
            offered, kept = kept, []
            for each in offered:
                kept += [each] * is_valid_plan([*kept, each])
        scored = [(each, self._scores[each.ops]) for each in kept]
        return Plan(sum(score for _, score in scored), scored)

    def _tightened(self, group: Ops) -> list[Ops]:
        """Ties have gone to fewer groups, so it may hold ops that add nothing, or parts that are as good apart."""
        ops = sorted(group, key=self._place.__getitem__)
        pieces = {
            (start, end): tuple(sorted(ops[start:end])) for end in range(len(ops) + 1) for start in range(end)
        }
        self._learn(pieces.values())
        best: list[tuple[float, list[Ops]]] = [(0.0, [])]
        for end in range(1, len(ops) + 1):
            ways = (
                (best[start][0] + self._scores[pieces[start, end]], [*best[start][1], pieces[start, end]])
                for start in range(end)
            )
            best.append(max(ways, key=lambda way: (round(way[0], 6), len(way[1]))))
        return [each for each in best[-1][1] if self._scores[each] > 0]


def _groups_of(state: _State) -> list[Ops]:
    groups: list[Ops] = []
    used: set[int] = set()
    link: object = state.formed
    while isinstance(link, tuple):
        group, link = link
        if used.isdisjoint(group):
            used.update(group)
            groups.append(group)
    return groups


def _chosen(moves: list[_Move], width: int) -> list[_Move]:
    """The best, but half of the beam is kept for other scores, or ties would fill it with one plan."""
    first = (width + 1) // 2
    promises = {move.promise for move in moves[:first]}
    fresh: list[_Move] = []
    tied: list[_Move] = []
    for move in moves[first:]:
        (tied if move.promise in promises else fresh).append(move)
        promises.add(move.promise)
    return [*moves[:first], *fresh, *tied][:width]
