"""Which nodes a watchpoint covers: include and exclude rules, of which the last that matches decides."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields
from fnmatch import fnmatchcase
from functools import cached_property
from typing import Any

from tensorstep.graph.model import Node, Program
from tensorstep.graph.outline import Item, Outline
from tensorstep.watch.op_names import plain_name

_WHOLE = ("int", "uint", "bool")


@dataclass(frozen=True)
class Rule:
    """Matches the nodes that meet all of its set fields. Names, not ids, so it outlives a run."""

    include: bool = True
    graph: str = ""
    scope: str = ""
    nodes: frozenset[str] = frozenset()
    glob: str = ""
    role: str = ""
    ops: frozenset[str] = frozenset()
    """By any framework's name: `Relu` also means `aten.relu_.default`."""
    trainable: bool = False
    phase: str = ""
    plumbing: bool = False
    vectors: bool = False
    """Has an output of one dimension or none, as a bias or a norm's gain does."""
    integers: bool = False
    """Has an output of integers or booleans."""
    losses: bool = False

    @cached_property
    def _plain_ops(self) -> frozenset[str]:
        return frozenset(map(plain_name, self.ops))

    def matches(self, node: Node, program: Program) -> bool:
        return (
            (not self.role or node.role == self.role)
            and (not self.losses or node.is_loss)
            and (not self.trainable or node.trainable)
            and (not self.ops or plain_name(node.op) in self._plain_ops)
            and (not self.phase or node.phase == self.phase)
            and (not self.plumbing or node.plumbing)
            and (not self.vectors or any(s.shape is not None and len(s.shape) < 2 for s in node.outputs))
            and (not self.integers or any((s.dtype or "").startswith(_WHOLE) for s in node.outputs))
            and (not self.graph or program.graphs[program.main_graph_of(node.graph)].name == self.graph)
            and (not self.scope or program.full_path(node).startswith(self.scope + "/"))
            and (not self.nodes or program.full_path(node) in self.nodes)
            and (not self.glob or any(_globbed(name, self.glob) for name in _names(node)))
        )

    def spares_ops(self, program: Program) -> bool:
        """Whether it can match only weights, buffers, gradients and losses, even once more ops have run."""
        if self.losses or self.trainable or self.role in ("weight", "gradient", "buffer"):
            return True
        nodes = [
            each for each in program.nodes if each.kind == "weight" or each.role == "gradient" or each.is_loss
        ]
        if self.nodes:
            return self.nodes <= set(map(program.full_path, nodes))
        return any(self.glob in (each.name, each.path) for each in nodes)

    def to_json(self) -> dict[str, Any]:
        given = {
            each.name: value for each in fields(self) if (value := getattr(self, each.name)) != each.default
        }
        return {
            name: sorted(value) if isinstance(value, frozenset) else value for name, value in given.items()
        }

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Rule:
        values: dict[str, Any] = {
            name: frozenset(value) if isinstance(value, list) else value for name, value in data.items()
        }
        return cls(**values)


def _names(node: Node) -> list[str]:
    names = [node.name, node.path, *(spec.name for spec in node.outputs)]
    if node.phase in ("backward", "optimizer"):
        # `encoder/*` also means the encoder's gradients, which sit in a top scope of their own.
        names.append(node.path.partition("/")[2])
    return names


def _globbed(name: str, glob: str) -> bool:
    # Exporters put brackets in names, so a name typed in full matches even where it reads as a pattern.
    return name == glob or fnmatchcase(name, glob) or name.startswith(glob.rstrip("/") + "/")


def covers(rules: Sequence[Rule], node: Node, program: Program) -> bool:
    if node.watchable:
        for rule in reversed(rules):
            if rule.matches(node, program):
                return rule.include
    return False


def rules_for_nodes(program: Program, nodes: Iterable[Node], include: bool = True) -> list[Rule]:
    paths: dict[int, set[str]] = {}
    for node in nodes:
        paths.setdefault(program.main_graph_of(node.graph), set()).add(program.full_path(node))
    several = len(program.main_graphs) > 1
    return [
        Rule(include, program.graphs[graph].name if several else "", nodes=frozenset(names))
        for graph, names in paths.items()
    ]


def ticked(
    rules: Sequence[Rule], outline: Outline, item: Item, include: bool, matches: frozenset[int] | None = None
) -> tuple[Rule, ...]:
    """The rules after a click on an item's checkbox. Under a search, only its `matches` are taken."""
    program = outline.program
    if matches is None and item.kind in ("root", "graph", "scope"):
        several = len(program.main_graphs) > 1 and (item.kind != "root" or outline.graph is not None)
        graph = program.graphs[program.main_graph_of(item.graph)].name if several else ""
        added = [Rule(include, graph, "/".join((*program.graph_path(item.graph), *item.scope)))]
    else:
        nodes = [node for node in outline.nodes_under(item) if matches is None or node.id in matches]
        added = rules_for_nodes(program, nodes, include)
    return (*(rule for rule in rules if not any(_overrides(new, rule) for new in added)), *added)


def _overrides(new: Rule, old: Rule) -> bool:
    if new.graph not in ("", old.graph):
        return False
    if new.nodes:
        return bool(old.nodes) and old.nodes <= new.nodes
    inside = [old.scope + "/"] if not old.nodes else old.nodes
    return not new.scope or all(path.startswith(new.scope + "/") for path in inside)
