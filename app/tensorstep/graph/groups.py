"""Cut a crowded folder into groups along the data flow, so that no single layout is large.

Stages are first cut into blocks where few tensors cross. Many blocks are then nested: by the names of their weights,
else by how they repeat, else evenly. Every group is a run of `flow.stages_of`, so groups make no cycles.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby, pairwise

from tensorstep.graph import group_names as names
from tensorstep.graph.flow import Stage, is_plumbing
from tensorstep.graph.item import Item
from tensorstep.graph.model import Node

MOST_MEMBERS = 72
_SHORTEST_BLOCK = 4
AT_A_GLANCE = 12
"""A chain of this many boxes can be read without zooming."""
_MOST_WEIGHTS = 8
_LONGEST_PERIOD = 8


def width(stage: Stage) -> int:
    """How many members the stage takes up once `members_of` has tidied it."""
    return 1 + bool(stage.plumbing) + (len(stage.weights) if len(stage.weights) <= _MOST_WEIGHTS else 1)


def members_of(stages: Sequence[Stage]) -> list[Item]:
    """Where they are too many, the plumbing of each stage is boxed, which the model view does not show."""
    crowded = sum(1 + len(stage.plumbing) + len(stage.weights) for stage in stages) > MOST_MEMBERS
    members = []
    for stage in stages:
        for items, most, what in ((stage.plumbing, 1, "plumbing"), (stage.weights, _MOST_WEIGHTS, "weights")):
            if crowded and len(items) > most:
                members.append(_group(f"{what} of {stage.item.label}", evenly(items)))
            else:
                members += items
        members.append(stage.item)
    return members


def evenly(items: list[Item]) -> list[Item]:
    """For items whose order is all that tells them apart."""
    size = MOST_MEMBERS // 2
    while len(items) > MOST_MEMBERS:
        runs = [items[start : start + size] for start in range(0, len(items), size)]
        items = [_group(names.span(run), run) if len(run) > 1 else run[0] for run in runs]
    return items


def along_the_flow(stages: Sequence[Stage], nodes: Sequence[Node]) -> list[Item]:
    """A few subfolders stay in sight, between groups of the ops around them."""
    folders = sum(stage.item.kind != "leaf" for stage in stages)
    if folders > AT_A_GLANCE or (not folders and sum(map(width, stages)) > MOST_MEMBERS):
        return _Cutter(stages, nodes).members
    members = []
    for loose, same in groupby(stages, lambda stage: stage.item.kind == "leaf"):
        run = list(same)
        needed = sum(map(width, run))
        if loose and (len(run) >= _SHORTEST_BLOCK or needed > _MOST_WEIGHTS):
            inner = _Cutter(run, nodes).members if needed > MOST_MEMBERS else members_of(run)
            members.append(_group(names.span([stage.item for stage in run]), inner))
        else:
            members += members_of(run)
    return members


def of_blocks(members: list[Item]) -> Item:
    """For a run of numbered scopes, with whatever lies between them."""
    group = _group(names.span(members), members)
    group.blocks = sum(each.kind == "scope" for each in members)
    return group


def _group(label: str, members: list[Item]) -> Item:
    # Keyed by where it starts, which stays the same while a program grows at its end.
    first = members[0]
    scope = first.scope[:-1] if first.kind == "scope" else first.scope
    return Item("group", label, f"+{first.key}", first.graph, scope, children=members)


@dataclass(slots=True)
class _Block:
    members: list[Item]
    """One group, or a lone stage."""
    name: str
    """The words with which the names in it begin."""
    structure: object
    crossing: int
    first: int
    last: int
    """The numbers of the innermost blocks in it."""


class _Cutter:
    def __init__(self, stages: Sequence[Stage], nodes: Sequence[Node]) -> None:
        self._stages, self._nodes = stages, nodes
        runs = [stages[start:end] for start, end in pairwise(self._cuts())]
        telling = [
            names.telling_names(
                (item for stage in run for item in (*stage.plumbing, *stage.weights, stage.item)), nodes
            )
            for run in runs
        ]
        self._common = names.usual_words([name for block in telling for name in block])
        blocks = [
            self._block(run, name if self._label(name := names.usual_words(block)) else "", number)
            for number, (run, block) in enumerate(zip(runs, telling), 1)
        ]
        self.members = _flat(self._nested(blocks, AT_A_GLANCE))

    def _cuts(self) -> Iterator[int]:
        start, widths = 0, [width(stage) for stage in self._stages]
        while start < len(widths):
            yield start
            limit, room = start, MOST_MEMBERS
            while limit < len(widths) and (room := room - widths[limit]) >= 0:
                limit += 1
            start = self._end_of_block(start, limit)
        yield start

    def _end_of_block(self, start: int, limit: int) -> int:
        stages = self._stages
        places = range(start + _SHORTEST_BLOCK, min(limit + 1, len(stages) - 1))
        if not places:
            return limit
        end = narrow = min(places, key=lambda place: stages[place].crossing)
        least = stages[end].crossing
        while narrow + 1 in places and stages[narrow + 1].crossing == least:
            narrow += 1
        if narrow + 1 == places.stop and limit == len(stages):
            narrow = limit
        if any(stage.crossing > least for stage in stages[start + 1 : end]):
            # Branches have just met. What follows is theirs, unless it is long enough to be a block.
            if narrow - end < _SHORTEST_BLOCK:
                return narrow
            return end + self._is_activation(stages[end])
        if narrow - start <= AT_A_GLANCE:
            return narrow
        # A plain chain: prefer to cut where a layer begins.
        return max(range(end, start + AT_A_GLANCE + 1), key=lambda place: (self._begins_layer(place), place))

    def _is_activation(self, stage: Stage) -> bool:
        return stage.item.kind == "leaf" and self._nodes[stage.item.node].role == "activation"

    def _begins_layer(self, place: int) -> bool:
        before, stage = self._stages[place - 1 : place + 1]
        return bool(stage.weights or stage.plumbing) and not (before.weights or before.plumbing)

    def _block(self, run: Sequence[Stage], name: str, number: int) -> _Block:
        leaves = [self._nodes[stage.item.node] for stage in run if stage.item.kind == "leaf"]
        ops = tuple(node.op for node in leaves if node.kind == "op" and not is_plumbing(node))
        members = members_of(run)
        if len(members) > 1:
            if len(ops) * 2 <= len(run):
                label = names.span([stage.item for stage in run])
            else:
                label = self._label(name) or f"{names.character(ops)} block {number}"
            members = [_group(label, members)]
        return _Block(members, name, ops, run[0].crossing, number, number)

    def _label(self, name: str) -> str:
        if self._common.startswith(name):
            return ""
        return name.removeprefix(self._common[: self._common.rfind("/") + 1]).strip(names.SEPARATORS)

    def _nested(self, blocks: list[_Block], most: int) -> list[_Block]:
        while len(blocks) > most and (runs := _natural_runs(blocks)):
            blocks, most = [self._joined(run) for run in runs], max(most, 2 * AT_A_GLANCE)
        while len(blocks) > most:
            blocks = [self._joined(run) for run in _even_runs(blocks)]
        return blocks

    def _joined(self, run: list[_Block]) -> _Block:
        if len(run) == 1:
            return run[0]
        first, last = run[0], run[-1]
        name = names.shared_words([block.name for block in run if block.name])
        members = _flat(self._nested(run, MOST_MEMBERS // 2))
        label = self._label(name) or (
            f"Blocks {first.first}–{last.last}" if first.structure else names.span(members)
        )
        structure = tuple(block.structure for block in run if block.structure)
        return _Block([_group(label, members)], name, structure, first.crossing, first.first, last.last)


def _flat(blocks: list[_Block]) -> list[Item]:
    return [member for block in blocks for member in block.members]


def _natural_runs(blocks: list[_Block]) -> list[list[_Block]]:
    """Empty unless there is a way to join the blocks that leaves clearly fewer."""
    ways = (list(way(blocks)) for way in (_named_alike, _repeating))
    return next((runs for runs in ways if 1 < len(runs) <= len(blocks) * 2 / 3), [])


def _named_alike(blocks: list[_Block]) -> Iterator[list[_Block]]:
    """Runs that agree in the first word in which any differ: conv2_1, conv2_2 | conv3_1."""
    common = names.shared_words([block.name for block in blocks if block.name])
    for word, same in groupby(blocks, lambda block: names.next_word(block.name, common)):
        run = list(same)
        yield from [run] if word else ([block] for block in run)


def _repeating(blocks: list[_Block]) -> Iterator[list[_Block]]:
    """A run for a block that repeats, and a run for each turn of a longer pattern: a a a | b c | b c."""
    kinds: dict[object, int] = {}
    text = [kinds.setdefault(block.structure, len(kinds)) for block in blocks]
    start = 0
    while start < len(text):
        end, step = start + 1, 1
        for period in range(1, _LONGEST_PERIOD + 1):
            reach = start + period
            while text[reach : reach + period] == text[start : start + period] and reach < len(text):
                reach += period
            if reach > start + period:
                end, step = reach, period if period > 1 else reach - start
                break
        yield from (blocks[turn : turn + step] for turn in range(start, end, step))
        start = end


def _even_runs(blocks: list[_Block]) -> Iterator[list[_Block]]:
    start = 0
    while len(blocks) - start > AT_A_GLANCE:
        places = range(start + AT_A_GLANCE, start + AT_A_GLANCE // 2, -1)
        end = min(places, key=lambda place: blocks[place].crossing)
        yield blocks[start:end]
        start = end
    yield blocks[start:]
