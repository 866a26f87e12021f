"""Follow a guilty element back, op by op, to where its value began."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterator
from enum import Enum, auto
from typing import Any, NamedTuple

import numpy as np

from tensorstep.agent.why.evidence import Evidence, Index, Operand, Run, broadcast_index, element, first
from tensorstep.agent.why.wording import number, op_name, position, tensor_name
from tensorstep.graph.model import Frame, Node
from tensorstep.watch import op_names
from tensorstep.watch.op_names import names, plain_name
from tensorstep.wire.events import Place, Reason

_MOST_HOPS = 200
_HUGE = 50.0
_IGNORED_LABEL = -100
KEEP_A_LABEL = (
    "keep at least one label in each batch (truncation may have cut them off), or skip batches with none"
)
_MOVES = names(
    """cast clone contiguous identity copy fill view reshape unsafeview flatten squeeze unsqueeze transpose permute t
    expand tile repeat slice stridedslice select split splitwithsizes unbind alias cat concat stack index indexselect
    gather embedding constantpadnd pad where maskedfill maskedselect indexput roll flip asstrided"""
)
_FILLS = names(
    "zeros zeroslike newzeros zero ones oneslike newones full fulllike newfull scalartensor constantofshape"
)
_SUMS = names("sum mean nansum reducesum reducemean linalgvectornorm norm reducel2 reducesumsquare")
_EXTREMES = names("amax amin max min reducemax reducemin")
SPREADS = names("std var stdmean varmean")
_PRODUCTS = op_names.MIXES_VALUES | {"baddbmm"}


class Trait(Enum):
    """What is wrong with the element."""

    ZERO = auto()
    NEGATIVE = auto()
    HUGE = auto()
    VALUE = auto()
    """That it has just this value, so only copies of it are followed."""


class Lead(NamedTuple):
    operand: Operand
    at: Index | None
    """None if the tensor's values are not known."""
    value: float
    trait: Trait
    whole: bool = False
    """So are the elements around it."""

    def text(self, otherwise: str = "") -> str:
        name, array = tensor_name(self.operand, otherwise), self.operand.array
        if self.whole:
            return f"{name} is all {'zero' if self.value == 0 else number(self.value)} there"
        return f"{name} is {number(self.value)}{position(self.at, () if array is None else array.shape)}"


class Hop(NamedTuple):
    """What one op did to the element. With no text it only passed it on."""

    text: str = ""
    lead: Lead | None = None
    advice: str = ""


def lead_at(operand: Operand, index: Index | None, trait: Trait, whole: bool = False) -> Lead | None:
    """`index` may be that of the op's result."""
    value = element(operand.array, index)
    if value is None or index is None or operand.array is None:
        return None
    return Lead(operand, broadcast_index(index, operand.array.shape) or (), value, trait, whole)


def largest(run: Run, index: Index | None = None) -> Lead | None:
    """The finite element of the operands that is largest in size, at `index` if the op is elementwise."""
    leads = []
    for operand in run.operands:
        if operand.array is not None and operand.array.dtype.kind == "f":
            sizes = np.abs(np.nan_to_num(operand.array, posinf=0, neginf=0))
            if index and operand.number == {"mm": 0, "addmm": 1}.get(run.name):  # only one row goes into it
                sizes = sizes * (np.arange(len(sizes)) == index[0])[:, None]
            at = index if index is not None and run.name in op_names.ELEMENTWISE else first(sizes)
            leads.append(lead_at(operand, at, Trait.HUGE))
    return max(filter(None, leads), key=lambda lead: abs(lead.value), default=None)


def follow(lead: Lead, passed: list[Operand]) -> tuple[list[tuple[Reason, Any]], str]:
    """One reason for each line on the way, with the tensor that it speaks of, and any advice that the way suggests.

    The operands that it meets are added to `passed`.
    """
    evidence, links, advice = lead.operand.reader.evidence, list[tuple[Reason, Any]](), ""
    for _ in range(_MOST_HOPS):
        passed.append(lead.operand)
        written = None if lead.at is None else evidence.writer(lead.operand, lead.at)
        if written is None or written[0].node.kind != "op":
            return [*links, *((reason, None) for reason in _source(evidence, lead))], advice
        run, slot, index = written
        passed += run.operands
        hop, frame = _hop(run, index or (), lead), frame_of(run.node)
        # Within one line the op nearest the root is told, unless it only repeats the value.
        same_line = bool(links and frame and links[-1][0].frame == frame)
        if hop.text and not (same_line and lead.trait is Trait.VALUE and run.name not in _MOVES | _FILLS):
            if hop.lead and hop.lead.operand.place:
                place, index, value = hop.lead.operand.place, hop.lead.at, hop.lead.operand.value
            else:
                place = Place(run.entry.step, run.node.id, slot, run.entry.occurrence)
                value = evidence.unchanged(run.entry.outputs[slot], run.position + 1)
            links[len(links) - same_line :] = [
                (Reason(f"because {hop.text}", frame, place, [*(index or ())]), value)
            ]
        advice = hop.advice or advice
        if hop.lead is None:
            break
        lead = hop.lead
    return links, advice


def frame_of(node: Node) -> Frame | None:
    return node.stack[0] if node.stack else None


def reduced_part(run: Run, index: Index) -> tuple[np.ndarray, Callable[[Index], Index]] | None:
    """The values that a reduction made one element of, and how to get from an index in them to one in its input."""
    array, output = run.array(0), run.output
    if array is None or output is None:
        return None
    given = run.node.attributes.get("dim") or run.node.attributes.get("axes") or ""
    axes = {int(each) % max(array.ndim, 1) for each in re.findall(r"-?\d+", given)}
    if output.size == 1 or output.ndim == array.ndim:
        axes = {axis for axis in range(array.ndim) if output.size == 1 or output.shape[axis] == 1}
    kept = [axis for axis in range(array.ndim) if axis not in axes]
    if math.prod(array.shape[axis] for axis in kept) != output.size or len(index) != output.ndim:
        return None
    fixed = {axis: index[axis if output.ndim == array.ndim else turn] for turn, axis in enumerate(kept)}
    part = array[
        tuple(slice(fixed[n], fixed[n] + 1) if n in fixed else slice(None) for n in range(array.ndim))
    ]
    return (
        (part, lambda at: tuple(fixed.get(axis, each) for axis, each in enumerate(at))) if part.size else None
    )


def _hop(run: Run, index: Index, lead: Lead) -> Hop:
    name = op_name(run.evidence.target, run.node)
    if run.name in op_names.UNINITIALISED:
        return Hop(f"{name} leaves memory as it finds it, and nothing wrote to this element")
    if run.name in _FILLS:
        return Hop(f"{name} sets it to {number(lead.value)}")
    if run.name == "liftfresh":
        return Hop(f"the {number(lead.value)} comes from outside PyTorch")
    if (run.name in _MOVES or run.node.plumbing) and (hop := _moved(run, index, lead, name)):
        return hop
    before = lead_at(run.operands[0], index, lead.trait) if run.operands else None
    if before and run.name.startswith("clamp") and before.value == lead.value:
        return Hop("", before)
    if before and run.name in ("sigmoid", "tanh") and abs(lead.value) == 1:
        text = (
            f"{name} of {number(before.value)} rounds to {number(lead.value)} in {run.node.outputs[0].dtype}"
        )
        return Hop(text)
    rule = {Trait.ZERO: _zero, Trait.NEGATIVE: _negative, Trait.HUGE: _huge}.get(lead.trait)
    return (rule and rule(run, index, lead, name)) or Hop(f"{name} gives {number(lead.value)} there")


def _moved(run: Run, index: Index, lead: Lead, name: str) -> Hop | None:
    value, output, operands = lead.value, run.output, run.operands
    if run.name in ("where", "maskedfill") and len(operands) > 1:
        chosen = element(run.array(int(run.name == "maskedfill")), index)
        if chosen is None:
            return None
        if run.name == "maskedfill" and chosen:
            return Hop(f"{name} writes {number(value)} there")
        operands = [operands[0 if run.name == "maskedfill" else 1 if chosen else -1]]
    elif run.name in ("fill", "copy", "indexput"):
        given = run.array(len(operands) - 1) if len(operands) > 1 else None
        if run.name == "fill" or (given is not None and given.size == 1 and given.item() == value):
            return Hop(f"this line sets it to {number(value)}")
        operands = operands[:0:-1][:1] + operands[:1] * (run.name == "indexput")
    elif run.name == "stack" and output is not None and index:
        axis = int(run.node.attributes.get("dim", "0")) % len(index)
        return Hop("", lead._replace(operand=operands[index[axis]], at=(*index[:axis], *index[axis + 1 :])))
    elif run.name not in ("cat", "concat"):
        operands = operands[:1]
    if run.name == "cast" and (before := lead_at(operands[0], index, lead.trait, lead.whole)):
        if value == 0 and before.value != 0:
            return Hop(f"{number(before.value)} is 0 in {run.node.outputs[0].dtype}", before)
        return Hop("", before)
    holders = [each for each in operands if each.array is not None and (each.array == value).any()]
    if not holders:
        unread = [each for each in operands if each.array is None]
        if len(operands) == 1 and unread and run.name not in ("constantpadnd", "pad"):
            return Hop("", lead._replace(operand=unread[0], at=None))
        return None
    array = holders[0].array
    assert array is not None
    at: Index | None = None
    if len(holders) == 1 and (array == value).sum() == 1:
        at = first(array == value)
    elif run.name in op_names.ELEMENTWISE or run.name in ("copy", "expand", "contiguous"):
        at = broadcast_index(index, array.shape)
    elif output is not None and len(operands) == 1 and np.array_equal(array.ravel(), output.ravel()):
        at = tuple(map(int, np.unravel_index(np.ravel_multi_index(index, output.shape), array.shape)))
    elif len(holders) == 1 and (lead.trait is Trait.VALUE or (array == value).all()):
        at = first(array == value)  # one of several that are alike
    if at is None or array[at] != value:
        return None
    return Hop("", lead._replace(operand=holders[0], at=at))


def _passed(lead: Lead | None, name: str) -> Hop | None:
    return lead and Hop(lead.text(f"the input of {name}"), lead)


def _zero(run: Run, index: Index, lead: Lead, name: str) -> Hop | None:
    if run.name in _SUMS | _EXTREMES | SPREADS:
        if (found := reduced_part(run, index)) is None:
            return None
        part, outer = found
        if (part != part.flat[0]).any() or (part.flat[0] != 0 and run.name not in SPREADS):
            return None
        trait = Trait.VALUE if part.flat[0] else Trait.ZERO
        return _passed(lead_at(run.operands[0], outer((0,) * part.ndim), trait, part.size > 1), name)
    if run.name in ("softmax", "sigmoid") and lead.value == 0:
        return Hop(f"{name} rounds to 0 there in {run.node.outputs[0].dtype}")
    left, right = element(run.array(0), index), element(run.array(1), index)
    if run.name == "ne" and lead.whole and right is not None and (values := run.array(0)) is not None:
        if (values != right).any():
            return None
        subject = tensor_name(run.operands[0], "a tensor")
        return Hop(
            f"it counts the elements of {subject} that are not {number(right)}, and there are none",
            lead_at(run.operands[0], index, Trait.VALUE),
            KEEP_A_LABEL if right == _IGNORED_LABEL else "skip such batches, or keep the count at 1 or more",
        )
    if left is None or run.name not in op_names.ELEMENTWISE:
        return None
    inputs = [lead_at(each, index, Trait.ZERO, lead.whole) for each in run.operands]
    zero = next((each for each in inputs if each and each.value == 0), None)
    dtype = run.node.outputs[0].dtype
    if run.name in ("sub", "rsub") and left == right and left != 0:
        other = tensor_name(run.operands[1], "another") if run.operands[1:] else ""
        subject = tensor_name(run.operands[0], f"one input of {name}")
        if other:
            return Hop(f"{subject} and {other} are equal there")
        return Hop(f"{subject} is exactly {number(left)} there", lead_at(run.operands[0], index, Trait.VALUE))
    if run.name == "add" and left == 0 and right and lead.value == 0:
        return Hop(f"the epsilon {number(right)} is 0 in {dtype}")
    if run.name in ("relu", "clamp", "clampmin") and left < 0 and lead.value == 0:
        return Hop(f"{name} turns {number(left)} into 0")
    if run.name == "exp" and lead.value == 0:
        return Hop(f"exp({number(left)}) is 0 in {dtype}", lead_at(run.operands[0], index, Trait.HUGE))
    if zero and (run.name not in ("add", "sub") or left == right) and (run.name != "div" or left == 0):
        return _passed(zero, name)
    if run.name in ("mul", "pow", "square") and left and right != 0 and lead.value == 0:
        return Hop(f"{name} of values as small as {number(left)} is 0 in {dtype}")
    return None


def _negative(run: Run, index: Index, lead: Lead, name: str) -> Hop | None:
    left, right = element(run.array(0), index), element(run.array(1), index)
    if run.name in ("sub", "rsub") and left is not None and right is not None:
        left, right = (right, left) if run.name == "rsub" else (left, right)
        if left >= 0 and right > left:
            rounding = ", which differ only by rounding" * (right - left < 1e-5 * right)
            return Hop(f"it subtracts {right:.8g} from {left:.8g}{rounding}")
    if run.name in _SUMS | _EXTREMES and (found := reduced_part(run, index)):
        at = first(found[0] == found[0].min())
        return None if at is None else _passed(lead_at(run.operands[0], found[1](at), Trait.NEGATIVE), name)
    if run.name in ("add", "sub", "mul", "div"):
        inputs = [
            lead_at(each, index, Trait.NEGATIVE) for each in run.operands[: 1 if run.name == "sub" else 2]
        ]
        return _passed(next((each for each in inputs if each and each.value < 0), None), name)
    return None


def _huge(run: Run, index: Index, lead: Lead, name: str) -> Hop | None:
    if (
        (port := op_names.DIVISOR_PORT.get(run.name)) is not None
        and run.name != "pow"
        and run.operands[port:]
    ):
        divisor = lead_at(run.operands[port], index, Trait.ZERO)
        if divisor and abs(divisor.value) < 1 / math.sqrt(abs(lead.value)):
            return Hop(divisor.text("the divisor"))
    if run.name in op_names.ELEMENTWISE | _PRODUCTS | _SUMS | _EXTREMES:
        cause = largest(run, index)
        # Otherwise it was this op that made a large number of ordinary ones.
        if cause and (run.name == "exp" or abs(cause.value) >= max(_HUGE, abs(lead.value) ** 0.3)):
            factors = [
                each for each in run.entry.numbers if run.name == "mul" and abs(each) > abs(cause.value)
            ]
            if not factors:
                return _passed(cause, name)
    if run.name == "mul" and run.entry.numbers and abs(run.entry.numbers[0]) >= _HUGE:
        return Hop(f"it is multiplied by {number(run.entry.numbers[0])}")
    return None


def _source(evidence: Evidence, lead: Lead) -> Iterator[Reason]:
    """The trail ends here. The graph still tells where the tensor came from, though not what each op did to it."""
    operand, target = lead.operand, evidence.target
    while (
        operand.run and operand.run.node.plumbing and operand.run.operands and operand.run.operands[0].maker
    ):
        operand = operand.run.operands[0]
    node = operand.maker
    for _ in range(_MOST_HOPS):
        if node is None or node.kind == "weight" or not node.inputs:
            break
        if node.kind == "op" and not (node.plumbing or plain_name(node.op) in _MOVES):
            break
        if plain_name(node.op) in ("where", "maskedfill", "fill", "copy", "indexput", "cat", "concat"):
            break
        if (writer := _written_in_place(evidence, node)) is not None:
            yield Reason("and comes from a tensor that this line writes to", frame_of(writer))
            return
        if node.inputs[0] is None or node.id in evidence.changed:
            source = "the data" if node.phase == "data" else op_name(target, node)
            yield from [Reason(f"and comes from {source}", frame_of(node))] * bool(
                node.stack and not node.plumbing
            )
            return
        node = evidence.nodes[node.inputs[0].node]
    if node is None:
        return
    if node.kind == "weight":
        if node.stack:
            yield Reason(f"and {op_name(target, node)} is made here", frame_of(node))
    elif node.kind == "constant":
        yield Reason(f"and comes from the constant {node.name}", frame_of(node))
    elif not target.info.runs_user_code:
        if node.kind == "input":
            yield Reason(f"and comes from the input {node.name}", frame_of(node), lead.operand.place)
    elif node.stack:
        made = _written_in_place(evidence, node)
        source = "a tensor that this line writes to" if made else op_name(target, node)
        yield Reason(f"and comes from {source}", frame_of(made or node))


def _written_in_place(evidence: Evidence, node: Node) -> Node | None:
    """An op that prepares data by assigning to a part of this node's result."""
    views = {node.id}
    for later in evidence.nodes[node.id + 1 :] if node.phase == "data" and not node.plumbing else ():
        if later.phase == "data" and later.inputs and later.inputs[0] and later.inputs[0].node in views:
            if later.plumbing:
                views.add(later.id)
            elif "_." in later.op and later.stack:
                return later
    return None
