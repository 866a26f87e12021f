"""Make the members of one folder few enough to read: bundle those of one type, or cut along the data flow."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import groupby, takewhile

from tensorstep.graph import groups
from tensorstep.graph.flow import Stage, stages_of
from tensorstep.graph.item import Item
from tensorstep.graph.model import Node

AGGREGATE_FROM = 5
_MOST_LOOSE_OPS = 24
"""Beside the scopes of a graph's first picture."""
_MOST_LOOSE_ENDS = 8
_ENDS = ("input", "output")
_NUMBER = re.compile(r"\d+")


class Arranger:
    """Bundles or groups the members of crowded folders, while an `Outline` is being built."""

    def __init__(self, nodes: Sequence[Node]) -> None:
        self._nodes = nodes
        self._aggregates = 0
        self._starts: dict[Item, int] = {}
        self._computing: set[Item] = set()

    def arrange(self, folder: Item) -> None:
        folder.children = self._folded(sorted(folder.children, key=self._start))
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

    def _start(self, item: Item) -> int:
        """A scope begins with its first real op. Its weights and their copies may come in any order before that."""
        if item.kind == "leaf":
            return item.node
        if item not in self._starts:
            inner = [(not self._computes(child), self._start(child)) for child in item.children]
            is_idle, self._starts[item] = min(inner, default=(True, 0))
            if not is_idle:
                self._computing.add(item)
        return self._starts[item]

    def _computes(self, item: Item) -> bool:
        if item.kind == "leaf":
            return (node := self._nodes[item.node]).kind == "op" and not node.plumbing
        self._start(item)
        return item in self._computing

    def _folded(self, members: list[Item]) -> list[Item]:
        """Of a long run of numbered blocks the first stays in sight, and the others become one group."""
        rows = [row for row, member in enumerate(members) if member.kind == "scope"]
        runs = [list(run) for _, run in groupby(rows, lambda row: _NUMBER.sub("#", members[row].label))]
        for run in reversed(runs):
            inside = members[run[1] : run[-1] + 1] if len(run) > groups.AT_A_GLANCE else []
            has_ends = any(each.kind == "leaf" and self._nodes[each.node].kind in _ENDS for each in inside)
            if inside and len(inside) <= groups.MOST_MEMBERS and not has_ends:
                members[run[1] : run[-1] + 1] = [groups.of_blocks(inside)]
        first = next((row for row, member in enumerate(members) if member.blocks), None)
        return members if first is None else [*self._with_mask_boxed(members[:first]), *members[first:]]

    def _with_mask_boxed(self, members: list[Item]) -> list[Item]:
        """Before its layers a decoder makes a mask, from inputs and shapes. Those ops would push them out of view."""
        known: set[int] = set()
        mask: dict[Item, None] = {}
        for member in (each for each in members if each.kind == "leaf"):
            node = self._nodes[member.node]
            sources = [self._nodes[port.node] for port in node.inputs if port]
            if node.kind in ("op", "constant") and (
                node.plumbing
                or all(each.id in known or each.kind == "input" or each.plumbing for each in sources)
            ):
                known.add(node.id)
                mask[member] = None
        if sum(map(self._computes, mask)) < AGGREGATE_FROM:
            return members
        rest = [member for member in members if member not in mask]
        return [*rest[:-1], *groups.along_the_flow(stages_of([*mask], self._nodes), self._nodes), *rest[-1:]]

    def _with_lead_in(self, members: list[Item]) -> list[Item]:
        """A chain before the first scope, such as makes a mask, would push the model out of the first picture."""
        ahead = [*takewhile(lambda member: member.kind == "leaf", members)]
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

    def _with_families(self, members: list[Item], types: list[str]) -> list[str]:
        """Numbered inputs and outputs, such as a cache's, are bundled by name. A few others then stay in sight."""
        for kind in _ENDS:
            ends = {
                row: _NUMBER.split(node.name, 1)[0].rstrip("._/:")
                for row, member in enumerate(members)
                if member.kind == "leaf" and (node := self._nodes[member.node]).kind == kind
            }
            counts = Counter(ends.values())
            others = {row for row, name in ends.items() if not name or counts[name] < AGGREGATE_FROM}
            for row, name in ends.items():
                if row not in others:
                    types[row] = f"{kind} {name}.*"
                elif len(others) <= _MOST_LOOSE_ENDS:
                    types[row] = ""
        return types

    def _bundled(self, folder: Item, members: list[Item]) -> list[Item]:
        if len(members) < AGGREGATE_FROM:
            return members
        types = [self._type(member) for member in members]
        types = self._with_families(members, types)
        counts = Counter(types)
        bundles: dict[str, Item] = {}
        bundled = []
        for member, op in zip(members, types):
            if not op or counts[op] < AGGREGATE_FROM:
                bundled.append(member)
                continue
            if op not in bundles:
                family = op.partition(" ")[2] if op.partition(" ")[0] in _ENDS else ""
                label = family or f"{op}[{counts[op]}]_{self._aggregates}"
                key = f"{folder.graph}:{'/'.join(folder.scope)}/[{op}]"
                bundles[op] = Item("aggregate", label, key, folder.graph, folder.scope)
                self._aggregates += 1
                bundled.append(bundles[op])
            bundles[op].children.append(member)
        for bundle in bundles.values():
            bundle.children = groups.evenly(bundle.children)
        return bundled
