"""What ops do with their inputs, as far as it bears on blame."""

from __future__ import annotations

import re
from collections.abc import Iterator

from tensorstep.graph.model import Node, Port, Program
from tensorstep.watch.op_names import IGNORES_SELF, UNINITIALISED, names, plain_name

_REORDERS = names(
    """flip roll rot90 permute transpose t index indexselect gather take sort cat concat stack asstrided
    pixelshuffle pixelunshuffle channelshuffle reversev2 depthtospace spacetodepth"""
)
_RANDOM = names(
    """rand randn randint randperm randlike randnlike randintlike random uniform normal bernoulli exponential
    multinomial poisson dropout nativedropout randomnormal randomuniform randomnormallike randomuniformlike"""
)
_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+")
_NUMBERS = re.compile(r"[-+\d.e\[\](), ]+|-?inf|nan|True|False")
_SETUP = ("setup",)


def is_blank(node: Node) -> bool:
    return node.op.startswith("aten.") and plain_name(node.op) in UNINITIALISED


def is_in_place(node: Node) -> bool:
    return node.op.startswith("aten.") and node.op.split(".")[1].endswith("_")


def is_random(node: Node) -> bool:
    return plain_name(node.op) in _RANDOM


def reorders(node: Node) -> bool:
    """Statistics may not show what it does."""
    return plain_name(node.op) in _REORDERS


def is_result(node: Node) -> bool:
    """A loss or a model's output."""
    return node.kind == "output" and node.role != "gradient" and node.phase == "forward"


def read_ports(node: Node) -> list[Port]:
    """The inputs whose values matter."""
    skipped = is_blank(node) or (node.op.startswith("aten.") and plain_name(node.op) in IGNORES_SELF)
    return [port for port in node.inputs[skipped:] if port is not None]


def changed_attributes(ours: Node, theirs: Node) -> Iterator[tuple[str, str, str]]:
    """Each with its value in A and in B."""
    if ours.attributes != theirs.attributes:
        for name in ours.attributes | theirs.attributes:
            before, after = (_ADDRESS.sub("", node.attributes.get(name, "unset")) for node in (ours, theirs))
            if before != after:
                yield name, before, after


def is_altered(ours: Node, theirs: Node) -> bool:
    """Whether it computes something else, rather than the same on another device."""
    return plain_name(ours.op) != plain_name(theirs.op) or any(
        name != "pin_memory" and any(map(_NUMBERS.fullmatch, values))
        for name, *values in changed_attributes(ours, theirs)
    )


def blank_nodes(program: Program) -> set[int]:
    """Uninitialised memory: the ops that get it, its views, and weights that nothing filled."""
    blank: set[int] = set()
    filled: set[int] = set()
    for node in program.nodes:
        source = node.inputs[0].node if node.inputs and node.inputs[0] else -1
        if is_blank(node) or (node.plumbing and source in blank):
            blank.add(node.id)
        elif is_in_place(node):
            filled.add(source)
    unfilled = {_birth(node) for node in map(program.nodes.__getitem__, blank - filled) if is_blank(node)}
    return blank | {node.id for node in program.nodes if node.kind == "weight" and _birth(node) in unfilled}


def setup_nodes(program: Program) -> set[int]:
    """The ops that build a model. A checkpoint may yet overwrite what they make."""
    found: set[int] = set()
    for node in program.nodes:
        builds = node.scope[:1] == _SETUP or any(port and port.node in found for port in node.inputs)
        if builds and node.phase == "data" and node.kind == "op":
            found.add(node.id)
    return found


def _birth(node: Node) -> object:
    return node.stack, tuple(spec.shape for spec in node.outputs)
