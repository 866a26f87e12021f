"""Blame a difference on an op, and say what happened in words."""

from __future__ import annotations

from typing import NamedTuple

from tensorstep.analysis.compare.result import phase_of
from tensorstep.analysis.compare.runs.node_pairing import title
from tensorstep.analysis.compare.runs.op_traits import (
    is_altered,
    is_in_place,
    is_random,
    read_ports,
    reorders,
)
from tensorstep.analysis.compare.runs.paired_step import Step, StepTensors
from tensorstep.analysis.compare.runs.search import Divergence, Spot
from tensorstep.graph.model import Node
from tensorstep.queries.text import source_text
from tensorstep.watch.mismatch import percent_text
from tensorstep.wire.comparison import Difference
from tensorstep.wire.events import INITIAL_STEP


class Blame(NamedTuple):
    node: Node
    """Of B."""
    reason: str = ""
    """How the runs differ in the ops that lead to the tensor, if they do."""


def assign_blame(step: Step, at: int, are_full: bool) -> Blame:
    node, twin = step.b.nodes[at], step.b.twins[at]
    if not are_full:
        return Blame(node)
    if not _is_given_the_same(step, at):
        added, left_out = _culprit(step.b, at), _culprit(step.a, twin)
        if added is not None:
            instead = f", in place of {title(left_out)}" if left_out else ""
            return Blame(added, f"Only B runs it here{instead}.")
        if left_out is not None:
            where = f" at {source_text(left_out)}" if left_out.stack else ""
            return Blame(node, f"Before it A runs {title(left_out)}{where}, which B leaves out.")
    for source in step.b.sources(at).paired:
        other = step.b.nodes[source]
        is_unseen = node.kind == "weight" or (reorders(other) and source not in step.by_values)
        if is_unseen and other.kind == "op" and is_altered(step.twin_node(source), other):
            return Blame(other)
    return Blame(node, _other_input(step, at))


def cause_sentences(
    divergence: Divergence,
    onset: Spot | None,
    blamed: Blame,
    differences: list[Difference],
    rank: str,
    are_full: bool,
    undumped: str = "",
) -> list[str]:
    (judged, at), step = divergence.spot, divergence.spot.judged.step
    node, text = step.b.nodes[at], step.measure(at).text
    if step.b.places[at].step == INITIAL_STEP:
        return [f"The runs part{rank} before the first step, at the initial value of {node.name}: {text}."]
    when = f"{rank} in step {step.number:,}"
    if not are_full:
        return [
            f"Of the tensors that both runs recorded, the first to differ{when} is {title(node)}: {text}."
        ]
    sentences = [
        f"The runs part{when}, {phase_of(blamed.node, step.number)} phase, at {title(blamed.node)}.",
        blamed.reason,
    ]
    if blamed.node is not node:
        sentences.append(f"It first shows at {node.name}: {text}.")
    elif at in judged.doubts and judged.doubts[at].is_blank and not blamed.reason:
        sentences.append(f"It may read uninitialised memory: {text}.")
    elif blamed.reason or not read_ports(node) or node.kind != "op":
        sentences.append(f"{text[0].upper()}{text[1:]}.")
    elif undumped:
        sentences.append(
            f"{text[0].upper()}{text[1:]}. The cause may lie in {undumped}, which was not dumped."
        )
    elif at in judged.own or at in judged.doubts:
        sentences.append(f"Its inputs agree, but {text}.")
    else:
        sentences.append(f"Its inputs differ within tolerance, and {text}.")
    read = {blamed.node.id, *(port.node for port in read_ports(blamed.node))}
    changes = [
        each.text
        for each in differences
        if each.a is not None
        and (each.b == blamed.node.id or (each.b in read and step.b.program.nodes[each.b].kind == "constant"))
    ]
    sentences += [f"Here {change}." for change in changes[:1]]
    if is_random(blamed.node) and not (changes or blamed.reason):
        sentences.append("It draws random numbers, so the seeds or the earlier draws differ.")
    elif (
        node.kind == "op"
        and node.phase == "optimizer"
        and at in judged.own
        and not (changes or blamed.reason)
    ):
        sentences.append("A setting of the optimizer, such as the learning rate, may differ.")
    if divergence.grown:
        grown, there = divergence.grown.judged.step, divergence.grown.at
        sentences.append(
            f"No op is out of tolerance by itself, but by step {grown.number:,} the difference has grown "
            f"to {percent_text(grown.measure(there).size)} at {grown.b.nodes[there].name}."
        )
    elif onset is not None and onset != divergence.spot and at not in judged.doubts:
        sentences.append(onset_text(onset))
    return [*filter(None, sentences)]


def onset_text(onset: Spot) -> str:
    step = onset.judged.step
    return f"Differences within tolerance begin in step {step.number:,}, at {title(step.b.nodes[onset.at])}."


def _is_given_the_same(step: Step, at: int) -> bool:
    """Whether the ops that only one run has came to nothing, as a copy does."""
    given = []
    for run, reader in ((step.a, step.b.twins[at]), (step.b, at)):
        if _side_writers(run, reader) or any(reorders(run.nodes[each]) for each in run.sources(reader).lone):
            return False
        direct = [run.latest(port, reader) for port in run.reads(reader)]
        given.append([each is not None and (run.summaries[each], run.spec(each)) for each in direct])
    return given[0] == given[1]


def _culprit(run: StepTensors, at: int) -> Node | None:
    """Of the ops before a tensor that only this run has, the first to change what both runs have."""

    def suspicion(each: int) -> tuple[int, ...]:
        node, direct = run.nodes[each], [run.latest(port, each) for port in run.reads(each)]
        is_idle = not reorders(node) and any(
            source is not None
            and (run.summaries[source], run.spec(source)) == (run.summaries[each], run.spec(each))
            for source in direct
        )
        shapes = [run.spec(source)[1] for source in run.sources(each).paired]
        return is_idle, node.plumbing, run.spec(each)[1] not in shapes, not shapes, each

    lone = [each for each in (*run.sources(at).lone, *_side_writers(run, at)) if run.nodes[each].kind == "op"]
    return run.nodes[min(lone, key=suspicion)] if lone else None


def _side_writers(run: StepTensors, at: int) -> list[int]:
    """Lone ops that no edge leads from: they write into an input, or stand on a branch that the run left later."""

    def touched(each: int) -> set[int]:
        sources = run.sources(each, filter(None, run.nodes[each].inputs))
        return {run.nodes[source].id for source in sources.paired} | {port.node for port in sources.absent}

    inputs = touched(at) | {run.nodes[at].id}
    return [
        each
        for each, node in enumerate(run.nodes[:at])
        if each not in run.twins
        and all(reader.phase != node.phase for reader in run.readers[node.id])
        and (is_in_place(node) or run.spec(each)[1] in _input_shapes(run, at))
        and not inputs.isdisjoint(touched(each))
    ]


def _input_shapes(run: StepTensors, at: int) -> list[object]:
    nodes = run.program.nodes
    return [nodes[port.node].outputs[port.slot].shape for port in read_ports(run.nodes[at])]


def _other_input(step: Step, at: int) -> str:
    twin = step.b.twins[at]
    for ours, theirs in zip(read_ports(step.a.nodes[twin]), read_ports(step.b.nodes[at])):
        one, other = step.a.latest(ours, twin), step.b.latest(theirs, at)
        if one is None or other is None or step.b.twins.get(other) == one:
            continue
        if step.a.summaries[one] != step.b.summaries[other]:
            return f"It reads {step.b.nodes[other].name} in B and {step.a.nodes[one].name} in A."
    return ""
