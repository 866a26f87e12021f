"""What a graph's parameters are and where they belong, told by the ops that read them."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Sequence
from itertools import takewhile

from tensorstep.graph.model import Node, Program
from tensorstep.targets.mindspore.ops import is_update, plain_type

_STORED_NAME = re.compile(r"\.|^(weight|bias|gamma|beta|embedding_table)$")
_STATISTIC = re.compile(r"(moving|running)_(mean|var|variance)$")


def settle(program: Program, nodes: Sequence[Node], find_inputs: bool) -> None:
    """Give weights their roles, and move them and constants into the scope that uses them.

    `find_inputs` is for files that list the network's inputs among its parameters.
    """
    direct: defaultdict[int, list[Node]] = defaultdict(list)
    for node in nodes:
        for port in filter(None, node.inputs):
            direct[port.node].append(node)
    for node in nodes:
        if node.kind not in ("weight", "constant"):
            continue
        loads = [each for each in direct[node.id] if plain_type(each.op) == "load"]
        readers = [each for source in (node, *loads) for each in direct[source.id] if not each.plumbing]
        if node.kind == "weight":
            if find_inputs and not loads and not _is_stored(node, readers):
                node.kind, node.phase = "input", "data"
                continue
            _give_role(node, readers)
        _move_to(program, node, readers or direct[node.id])


def _is_first_input(node: Node, reader: Node) -> bool:
    return bool(reader.inputs and reader.inputs[0] and reader.inputs[0].node == node.id)


def _is_stored(node: Node, readers: list[Node]) -> bool:
    return bool(
        _STORED_NAME.search(node.name)
        or (readers and all(each.phase == "optimizer" for each in readers))
        or any(each.op.startswith("Assign") and _is_first_input(node, each) for each in readers)
    )


def _give_role(node: Node, readers: list[Node]) -> None:
    optimizers = [each for each in readers if each.phase == "optimizer"]
    in_the_model = not optimizers or len(optimizers) < len(readers)
    updated = any(is_update(each) and _is_first_input(node, each) for each in optimizers)
    whole_numbers = (node.outputs[0].dtype or "").startswith(("int", "uint", "bool"))
    if updated or (in_the_model and not _STATISTIC.search(node.name) and not (whole_numbers and optimizers)):
        node.role, node.trainable = "weight", bool(optimizers)
    else:
        node.role = "buffer"


def _move_to(program: Program, node: Node, readers: list[Node]) -> None:
    readers = [each for each in readers if each.graph == node.graph]
    readers = [each for each in readers if each.phase == "forward"] or readers
    if readers:
        node.phase = readers[0].phase
        levels = map(set, zip(*{each.scope for each in readers}))
        if scope := tuple([level.pop() for level in takewhile(lambda level: len(level) == 1, levels)]):
            program.move(node, scope)
