"""Graphs for the fusion planner, and an exhaustive search to hold its beam against."""

import graphlib
import random

import numpy as np

from onnx_models import build, normal
from tensorstep.graph.model import Graph, Node, Port, Program, TensorSpec
from tensorstep.graph.subgraph import Dependencies

LAYER_NORM = ["ReduceMean", "Sub", "Pow", "ReduceMean", "Add", "Sqrt", "Div", "Mul", "Add"]
GELU = ["Div", "Erf", "Add", "Mul", "Mul"]


def blocks(folder, count=1, rows=256, width=256, name="blocks.onnx"):
    """MatMul, a GELU and a LayerNorm, `count` times over, as exporters write them out."""
    block = """
        ["/b#/dense"] h# = MatMul(x#, w)
        ["/b#/gelu/div"] a# = Div(h#, root)
        ["/b#/gelu/erf"] b# = Erf(a#)
        ["/b#/gelu/add"] c# = Add(b#, one)
        ["/b#/gelu/mul"] d# = Mul(h#, c#)
        ["/b#/gelu/half"] e# = Mul(d#, half)
        ["/b#/mix"] m# = MatMul(e#, w)
        ["/b#/norm/mean"] f# = ReduceMean(m#, axes)
        ["/b#/norm/sub"] g# = Sub(m#, f#)
        ["/b#/norm/pow"] i# = Pow(g#, two)
        ["/b#/norm/variance"] j# = ReduceMean(i#, axes)
        ["/b#/norm/eps"] k# = Add(j#, eps)
        ["/b#/norm/sqrt"] l# = Sqrt(k#)
        ["/b#/norm/div"] n# = Div(g#, l#)
        ["/b#/norm/scale"] o# = Mul(n#, gamma)
        ["/b#/norm/shift"] x@ = Add(o#, beta)"""
    body = "".join(block.replace("#", str(each)).replace("@", str(each + 1)) for each in range(count))
    shape = f"float[2, {rows}, {width}]"
    scalars = {"root": 2**0.5, "one": 1, "half": 0.5, "two": 2, "eps": 1e-5}
    weights = {name: np.float32(value) for name, value in scalars.items()}
    weights |= {"w": normal(width, width) / 16, "gamma": normal(width), "beta": normal(width), "axes": [-1]}
    return build(folder, f"blocks ({shape} x0) => ({shape} x{count}) {{ {body} }}", weights, name)


def graph_of(reads):
    """`reads` holds, for each op, the earlier ops that feed it."""
    program = Program()
    program.add_graph(Graph("main"))
    for sources in reads:
        program.add(Node("", "Op", inputs=tuple(map(Port, sources)), outputs=(TensorSpec(),)))
    return Dependencies(program)


def random_case(seed, size):
    """A graph, and scores in which each inner tensor saves something and large groups spill."""
    chance = random.Random(seed)
    reads = [
        chance.sample(range(max(op - 4, 0), op), min(op, chance.choice((1, 1, 2)))) for op in range(size)
    ]
    worth = [chance.choice((-2, 0, 1, 3, 10)) * chance.random() for _ in reads]
    graph = graph_of(reads)

    def score(group):
        inner = (op for op in group.ops if graph.after[op] and all(each in group for each in graph.after[op]))
        return sum(worth[op] for op in inner) + 0.5 * (len(group) - 1) - max(len(group) - 4, 0) ** 2

    return graph, lambda groups: [score(each) for each in groups]


def can_run(graph, groups):
    """By the standard library's topological sort, with each group as one op."""
    unit = {op: min(group) for group in groups for op in group}
    sorter = graphlib.TopologicalSorter()
    for op in graph.ops:
        sorter.add(
            unit.get(op, op), *{unit.get(each, each) for each in graph.before[op]} - {unit.get(op, op)}
        )
    try:
        sorter.prepare()
    except graphlib.CycleError:
        return False
    return len(unit) == sum(map(len, groups))


def best_possible(graph, ops, scorer):
    """The score of the best of all plans of connected groups."""
    sets, grown = set(), {frozenset([op]) for op in ops}
    while grown:
        near = lambda group: {each for op in group for each in graph.before[op] + graph.after[op]}  # noqa: E731
        grown = {group | {op} for group in grown for op in near(group).intersection(ops) - group} - sets
        sets |= grown
    valid = [each for each in sets if can_run(graph, [each])]
    scores = scorer([graph.subgraph(each) for each in valid])
    paying = [(each, score) for each, score in zip(valid, scores) if score is not None and score > 0]

    def plans(left, groups, total):
        if not left:
            yield total, groups
            return
        first = min(left)
        yield from plans(left - {first}, groups, total)
        for group, score in paying:
            if first in group and group <= left:
                yield from plans(left - group, [*groups, group], total + score)

    ranked = sorted(plans(frozenset(ops), [], 0.0), key=lambda plan: -plan[0])
    return next(total for total, groups in ranked if can_run(graph, groups))
