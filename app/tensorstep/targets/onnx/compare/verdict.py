"""From the measured pairs to one cause and its runners-up."""

from __future__ import annotations

from tensorstep.targets.onnx.compare.differences import Differences
from tensorstep.targets.onnx.compare.lockstep import Lockstep
from tensorstep.targets.onnx.compare.model_run import ModelRun
from tensorstep.targets.onnx.plan import Instruction
from tensorstep.watch.mismatch import Mismatch, Tolerance, percent_text
from tensorstep.wire.comparison import Comparison, Difference, Pair

_MOST_SUSPECTS = 20
_OPS_LISTED = 3
_MAGNIFIED = 100
_WEIGHT_WITHIN_TOLERANCE = 0.1
_GLUE = ("Cast", "DequantizeLinear", "Identity", "Reshape", "Shape", "Unsqueeze", "Squeeze")


def judge(a: ModelRun, b: ModelRun, lockstep: Lockstep, differences: Differences) -> Comparison:
    reach = _reach(b, lockstep.pairs)
    pairs = [
        pair._replace(
            blamed=_blamed(a, b, pair, lockstep.suspects[index], differences), reach=reach[pair.name]
        )
        for index, pair in enumerate(lockstep.pairs)
    ]
    found = Comparison(pairs, differences=differences.found, twins=differences.twins)
    found.ranking = _ranking(pairs)
    outputs = [pair for pair in pairs if pair.is_output]
    worst = max(outputs, key=lambda pair: (pair.total.beyond, pair.total.size), default=None)
    changes = [each for each in differences.found if each.kind != "node"]
    is_rewritten = len(changes) < len(differences.found)
    beyond = next((index for index in found.ranking[:1] if _own(pairs[index]).beyond), None)
    adds_up = False
    if b.failure:
        found.cause = _change_behind(b, pairs, changes) if beyond is None else beyond
    elif worst is not None and worst.total.beyond:
        # Rounding adds up to something in a channel here and there, in any deep model.
        adds_up = (
            worst.total.relative > Tolerance(lockstep.coarsest).relative or lockstep.tolerance != Tolerance()
        )
        found.cause = next(iter(found.ranking), None) if adds_up else beyond
    elif not is_rewritten or worst is None:
        # A rewritten model may differ inside by design, so it is judged by its outputs alone.
        found.cause = beyond
        if found.cause is None and lockstep.tolerance == Tolerance():
            edited = {each.user for each in differences.edits}
            found.cause = next((index for index in found.ranking if pairs[index].blamed in edited), None)
    cause = None if found.cause is None else pairs[found.cause]
    sentences = _cause_sentences(a, b, cause, pairs, differences) if cause else []
    if b.failure:
        found.failure = b.instructions[b.ran].node.id, b.failure
        sentences.append(f"In B, {b.failure}")
    elif worst is not None and worst is not cause:
        sentences.append(_outcome(worst, cause is None and not adds_up))
        if changes and not is_rewritten and not found.ranking:
            sentences.append(f"These inputs do not show that {changes[0].text}.")
    found.verdict = (
        " ".join(sentences) or "No paired tensor is out of tolerance, but no output could be paired."
    )
    return found


def _change_behind(b: ModelRun, pairs: list[Pair], changes: list[Difference]) -> int | None:
    """A changed op right before the one that failed, whose values are right but not their type."""
    failed, changed = b.instructions[b.ran], {each.user for each in changes if each.kind == "attribute"}
    suspects = (
        index
        for index, pair in enumerate(pairs)
        if pair.name in failed.entry.reads and pair.blamed in changed
    )
    return None if failed.node.id in changed else next(suspects, None)


def _own(pair: Pair) -> Mismatch:
    return pair.own or Mismatch()


def _ranking(pairs: list[Pair]) -> list[int]:
    """An error counts as far as it lasts to an output: a sigmoid's overflow, for one, does no harm."""

    def suspicion(index: int) -> tuple[float, float]:
        own = _own(pairs[index])
        return min(own.size, pairs[index].reach) * (1 if own.beyond else _WEIGHT_WITHIN_TOLERANCE), own.size

    worst_of_op: dict[int | None, int] = {}
    for index in sorted(range(len(pairs)), key=suspicion, reverse=True):
        if _own(pairs[index]).size:
            worst_of_op.setdefault(pairs[index].blamed, index)
    return list(worst_of_op.values())[:_MOST_SUSPECTS]


def _reach(b: ModelRun, pairs: list[Pair]) -> dict[str, float]:
    """For each tensor, the largest error that holds all along some path from it to an output."""
    totals = {pair.name: pair.total.size for pair in pairs}
    # Where B failed, nothing is known of what lies behind.
    ends = [*b.outputs, *(name for op in b.instructions[b.ran :] for name in op.entry.reads)]
    reach = dict.fromkeys(ends, float("inf"))
    for op in reversed(b.instructions[: b.ran]):
        for name in op.entry.writes:
            reach[name] = min(reach.get(name, 0.0), totals.get(name, float("inf")))
        onward = max((reach[name] for name in op.entry.writes), default=0.0)
        for name in op.entry.reads:
            reach[name] = max(reach.get(name, 0.0), onward)
    return reach


def _blamed(
    a: ModelRun, b: ModelRun, pair: Pair, ops: tuple[Instruction, ...], differences: Differences
) -> int:
    """Of the ops since the last pairs: one that was changed, else the one that does the work, else a new one."""
    *before, last = ops
    before = [op for op in before if not b.live.isdisjoint(op.entry.writes)]
    changed = {each.user for each in differences.edits}
    if last.callees and (inner := _inner_ops(last).intersection(changed)):
        return min(inner)
    if not before:
        return last.node.id
    kind = a.model.program.nodes[pair.a.node].op
    new = [op for op in before if op not in differences.counterpart and op.node.op not in _GLUE]
    suspects = [op for op in (*before, last) if op.node.id in changed]
    if last not in differences.counterpart:
        suspects += [op for op in (last, *before[::-1]) if kind in op.node.op]
    # Had the first new op been right, its values would have paired it.
    return [*suspects, *new, last][0].node.id


def _inner_ops(caller: Instruction) -> set[int]:
    plans = list((caller.callees or {}).values())
    for plan in plans:
        plans += {each for op in plan.instructions for each in (op.callees or {}).values()} - set(plans)
    return {op.node.id for plan in plans for op in plan.instructions}


def _cause_sentences(
    a: ModelRun, b: ModelRun, pair: Pair, pairs: list[Pair], differences: Differences
) -> list[str]:
    node, own = b.model.program.nodes[pair.blamed or 0], _own(pair)
    bearing = (
        [each for each in differences.found if each.kind == "node" and each.a is not None]
        + differences.edits
        + differences.overflows * own.beyond
    )
    changes = [f"Here {each.text}." for each in bearing if each.user == node.id][:1]
    if not own.beyond and not changes:
        return [
            "No op is out of tolerance by itself, but their errors add up.",
            f"The largest is that of {node.name} ({node.op}): {own.text}.",
            *_magnifier(b, pairs),
        ]
    measured = [f"Given A's inputs, {own.text}."] if own.max_abs else []
    return [
        f"The models part at {node.name} ({node.op}).",
        *measured,
        *(changes or _left_out(a, pair, differences)),
    ]


def _left_out(a: ModelRun, pair: Pair, differences: Differences) -> list[str]:
    """The ops that only A runs on the way into a tensor's op."""
    lone = {each.a for each in differences.found if each.b is None}
    ops = [op for op in a.instructions if op.node.id == pair.a.node and op.node.id not in lone]
    for op in ops:
        makers = (a.maker[name] for name in op.entry.reads if name in a.maker and name in a.live)
        ops += (each for each in makers if each.node.id in lone and each not in ops)
    nodes = sorted((op.node for op in ops[1:] if a.converted(op) is None), key=lambda node: node.id)
    listed = ", ".join(f"{node.name} ({node.op})" for node in nodes[:_OPS_LISTED])
    more = f" and {len(nodes) - _OPS_LISTED:,} more" if len(nodes) > _OPS_LISTED else ""
    return [f"Before it A runs {listed}{more}, which B leaves out."] if nodes else []


def _magnifier(b: ModelRun, pairs: list[Pair]) -> list[str]:
    """The first op to blow up an error that it did not make, as quantizing does when a value tips to the next step."""
    before = 0.0
    for pair in pairs:
        error = pair.total.relative
        if 0 < before < error / _MAGNIFIED and _own(pair).relative < error / _MAGNIFIED and pair.reach:
            node = b.model.program.nodes[pair.b.node]
            growth = f"from {percent_text(before)} to {percent_text(error)}"
            return [f"{node.name} ({node.op}) is the first to magnify what it inherits, {growth}."]
        before = max(before, error)
    return []


def _outcome(worst: Pair, is_rounding: bool) -> str:
    if not worst.total.max_abs:
        return "The outputs are the same."
    if worst.total.beyond and not is_rounding:
        return f"At the output {worst.name}, {worst.total.text}."
    how = "but for rounding" if worst.total.beyond else "within tolerance"
    return (
        f"The outputs agree {how}: the worst, {worst.name}, is off by {percent_text(worst.total.relative)}."
    )
