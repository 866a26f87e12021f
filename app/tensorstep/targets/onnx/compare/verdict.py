"""From the measured pairs to one cause and its runners-up."""

from __future__ import annotations

from tensorstep.targets.onnx.compare.differences import Differences
from tensorstep.targets.onnx.compare.lockstep import Lockstep
from tensorstep.targets.onnx.compare.side import Side
from tensorstep.targets.onnx.plan import Instruction
from tensorstep.watch.mismatch import Mismatch, percent_text
from tensorstep.wire.comparison import Comparison, Difference, Pair

_RANKED = 20
_GLUE = ("Cast", "DequantizeLinear", "Identity", "Reshape", "Shape", "Unsqueeze", "Squeeze")


def judge(a: Side, b: Side, lockstep: Lockstep, differences: Differences) -> Comparison:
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
    top, sentences = pairs[found.ranking[0]] if found.ranking else None, []
    if top is not None and _is_cause(top, None if b.failure else worst, differences):
        found.cause = found.ranking[0]
        sentences += _accusation(b, top, differences.found)
    if b.failure:
        found.failure = b.instructions[b.ran].node.id, b.failure
        sentences.append(f"In B, {b.failure}")
    elif worst is not None and (found.cause is None or worst is not top):
        sentences.append(_outcome(worst))
    found.verdict = (
        " ".join(sentences) or "No paired tensor is out of tolerance, but no output could be paired."
    )
    return found


def _is_cause(top: Pair, worst_output: Pair | None, differences: Differences) -> bool:
    if worst_output is None:
        return _own(top).beyond
    # A rewritten or rounded model may differ inside by design, so it is judged by its outputs.
    is_rewritten = any(each.kind == "node" for each in differences.found)
    return worst_output.total.beyond or (_own(top).beyond and not is_rewritten)


def _own(pair: Pair) -> Mismatch:
    return pair.own or Mismatch()


def _ranking(pairs: list[Pair]) -> list[int]:
    """An error counts as far as it lasts to an output: a sigmoid's overflow, for one, does no harm."""

    def guilt(index: int) -> tuple[bool, float, float]:
        own = _own(pairs[index])
        return own.beyond, min(own.size, pairs[index].reach), own.size

    worst_of_op: dict[int | None, int] = {}
    for index in sorted(range(len(pairs)), key=guilt, reverse=True):
        if _own(pairs[index]).size:
            worst_of_op.setdefault(pairs[index].blamed, index)
    return list(worst_of_op.values())[:_RANKED]


def _reach(b: Side, pairs: list[Pair]) -> dict[str, float]:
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


def _blamed(a: Side, b: Side, pair: Pair, ops: tuple[Instruction, ...], differences: Differences) -> int:
    """Of the ops since the last pairs: one that was changed, else the one that does the work, else a new one."""
    *before, last = ops
    before = [op for op in before if not b.live.isdisjoint(op.entry.writes)]
    changed = {each.user for each in differences.found if each.kind != "node"} if _own(pair).beyond else set()
    if last.callees and (inner := _inner_ops(last).intersection(changed)):
        return min(inner)
    if not before:
        return last.node.id
    kind = a.model.program.nodes[pair.a.node].op
    new = [op for op in before if op not in differences.counterpart and op.node.op not in _GLUE]
    suspects = [op for op in (*before, last) if op.node.id in changed]
    if last in differences.counterpart:
        suspects += new[::-1]
    else:
        suspects += [op for op in (last, *before[::-1]) if kind in op.node.op]
    return [*suspects, last][0].node.id


def _inner_ops(caller: Instruction) -> set[int]:
    plans = list((caller.callees or {}).values())
    for plan in plans:
        plans += {each for op in plan.instructions for each in (op.callees or {}).values()} - set(plans)
    return {op.node.id for plan in plans for op in plan.instructions}


def _accusation(b: Side, pair: Pair, differences: list[Difference]) -> list[str]:
    node, own = b.model.program.nodes[pair.blamed or 0], _own(pair)
    if not own.beyond:
        return [
            "No op is out of tolerance by itself, but their errors add up.",
            f"The largest is that of {node.name} ({node.op}): {own.text}.",
        ]
    changes = [each.text for each in differences if each.user == node.id and each.a is not None]
    return [
        f"The models part at {node.name} ({node.op}).",
        f"Given A's inputs, {own.text}.",
        *(f"Here {text}." for text in changes[:1]),
    ]


def _outcome(worst: Pair) -> str:
    if worst.total.beyond:
        return f"At the output {worst.name}, {worst.total.text}."
    if not worst.total.max_abs:
        return "The outputs are the same."
    error = percent_text(worst.total.relative)
    return f"The outputs agree within tolerance: the worst, {worst.name}, is off by {error}."
