"""Find a scope for the ops that an exporter or an optimiser left without one."""

from __future__ import annotations

from collections import defaultdict

from tensorstep.graph.model import Node, Program


def place_unscoped_ops(program: Program) -> None:
    """Move each cluster of ops without a scope to the scope that all its neighbours share. Their weights go along."""
    ops = [node for node in program.nodes if node.kind == "op"]
    unscoped = {node.id: node for node in ops if _is_unscoped(node)}
    # Where names are the exception, they say nothing about the rest.
    if len(unscoped) * 2 > len(ops):
        return
    neighbours: dict[int, list[Node]] = defaultdict(list)
    for node in program.nodes if unscoped else ():
        for port in filter(None, node.inputs):
            source = program.nodes[port.node]
            if (
                (source.id in unscoped or node.id in unscoped)
                and _computes(source)
                and source.graph == node.graph
            ):
                neighbours[node.id].append(source)
                neighbours[source.id].append(node)
    waiting = dict(unscoped)
    while waiting:
        cluster, around = [waiting.popitem()[1]], set()
        for node in cluster:
            for other in neighbours[node.id]:
                if other.id in waiting:
                    cluster.append(waiting.pop(other.id))
                elif other.id not in unscoped:
                    around.add(other.scope)
        if scope := _shared(around):
            for node in reversed(cluster):
                program.move(node, scope)
    _move_stored(program, ops)


def _move_stored(program: Program, ops: list[Node]) -> None:
    """To their first reader. Exporters put their copies of a shared weight before all real ops."""
    placed = set()
    for node in sorted(ops, key=lambda each: each.plumbing):
        for port in filter(None, node.inputs):
            source = program.nodes[port.node]
            if not source.scope and not _computes(source) and source.id not in placed:
                placed.add(source.id)
                if node.scope and source.graph == node.graph and not source.name.startswith("/"):
                    program.move(source, node.scope)


def _is_unscoped(node: Node) -> bool:
    # A leading slash or a source line says that the op belongs to the top module.
    return not (node.scope or node.stack or node.calls or node.name.startswith("/"))


def _computes(node: Node) -> bool:
    return node.kind not in ("weight", "constant")


def _shared(scopes: set[tuple[str, ...]]) -> tuple[str, ...]:
    first, last = min(scopes, default=()), max(scopes, default=())
    return next((first[:depth] for depth, (a, b) in enumerate(zip(first, last)) if a != b), first)
