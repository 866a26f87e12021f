"""Make the members of one folder few enough to read: bundle those of one type, or cut along the data flow."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import takewhile

from tensorstep.graph import groups
from tensorstep.graph.flow import Stage, stages_of
from tensorstep.graph.item import Item
from tensorstep.graph.model import Node

AGGREGATE_FROM = 5
_MOST_LOOSE_OPS = 24
"""Beside the scopes of a graph's first picture."""


class Arranger:
    """Bundles or groups the members of crowded folders, while an `Outline` is being built."""

    def __init__(self, nodes: Sequence[Node]) -> None:
        self._nodes = nodes
        self._aggregates = 0

    def arrange(self, folder: Item) -> None:
        scope_names = {child.label for child in folder.children if child.kind == "scope"}
        for child in folder.children:
            if child.kind == "leaf" and child.label in scope_names:
                child.label = f"({child.label})"
        overview = 0 < len(scope_names) <= groups.AT_A_GLANCE and folder.kind in ("root", "graph")
        if len(folder.children) > (_MOST_LOOSE_OPS if overview else groups.MOST_MEMBERS):
            self._thin_out(folder, overview)
        else:
            folder.children = self._bundled(
                folder, self._with_lead_in(folder.children) if overview else folder.children
            )

    def _with_lead_in(self, members: list[Item]) -> list[Item]:
        """A chain before the first scope, such as makes a mask, would push the model out of the first picture."""
        ahead = takewhile(lambda member: member.kind == "leaf", members)
        lead_in = [member for member in ahead if self._nodes[member.node].kind in ("op", "constant")]
        if len(lead_in) < AGGREGATE_FROM or len(self._nodes) <= groups.MOST_MEMBERS:
            return members
        stages = stages_of(lead_in, self._nodes)
        if stages[-1].depth < AGGREGATE_FROM:
            return members
        rest = [member for member in members if member not in lead_in]
        first_folder = next(row for row, member in enumerate(rest) if member.kind != "leaf")
        return [*rest[:first_folder], *groups.along_the_flow(stages, self._nodes), *rest[first_folder:]]

    def _thin_out(self, folder: Item, overview: bool) -> None:
        # Inputs and outputs stay outside any group, where they show which way the data flows.
        ends: dict[str, list[Item]] = {"input": [], "output": []}
        inner: list[Item] = []
        for child in folder.children:
            ends.get(self._nodes[child.node].kind if child.kind == "leaf" else "", inner).append(child)
        stages = stages_of(inner, self._nodes)
        loose, width = self._after_bundling(stages)
        if width > groups.MOST_MEMBERS or (overview and loose > _MOST_LOOSE_OPS):
            inner = groups.along_the_flow(stages, self._nodes)
        elif len(inner) > groups.MOST_MEMBERS:
            inner = groups.members_of(stages)
        folder.children = self._bundled(folder, [*ends["input"], *inner, *ends["output"]])

    def _after_bundling(self, stages: list[Stage]) -> tuple[int, int]:
        """The loose ops, and all members, that would be drawn. A bundle is one box only if its ops are parallel."""
        of_type: dict[str, list[Stage]] = defaultdict(list)
        for stage in stages:
            if stage.item.kind == "leaf":
                of_type[self._type(stage.item)].append(stage)
        loose, width = 0, sum(map(groups.width, stages))
        for op, same in of_type.items():
            if op and len(same) >= AGGREGATE_FROM and len({stage.depth for stage in same}) == 1:
                width -= len(same) - 1
            else:
                loose += len(same)
        return loose, width

    def _type(self, item: Item) -> str:
        """Empty for what is never bundled: folders and constants."""
        return (
            self._nodes[item.node].op
            if item.kind == "leaf" and self._nodes[item.node].kind != "constant"
            else ""
        )

    def _bundled(self, folder: Item, members: list[Item]) -> list[Item]:
        if len(members) < AGGREGATE_FROM:
            return members
        types = [self._type(member) for member in members]
        counts = Counter(types)
        bundles: dict[str, Item] = {}
        bundled = []
        for member, op in zip(members, types):
            if not op or counts[op] < AGGREGATE_FROM:
                bundled.append(member)
                continue
            if op not in bundles:
                label = f"{op}[{counts[op]}]_{self._aggregates}"
                key = f"{folder.graph}:{'/'.join(folder.scope)}/[{op}]"
                bundles[op] = Item("aggregate", label, key, folder.graph, folder.scope)
                self._aggregates += 1
                bundled.append(bundles[op])
            bundles[op].children.append(member)
        for bundle in bundles.values():
            bundle.children = groups.evenly(bundle.children)
        return bundled
