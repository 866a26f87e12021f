"""A value leaves autograd and comes back as a constant."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import torch

from tensorstep.graph.model import Frame
from tensorstep.targets.pytorch.diagnoses.facts import (
    Facts,
    Kind,
    and_more,
)
from tensorstep.targets.pytorch.diagnoses.record import (
    KEEPS_VALUES,
    Loss,
    Op,
    Value,
    ancestors,
    makers,
)
from tensorstep.targets.pytorch.optimizers import parameters_of
from tensorstep.watch.op_names import names

_SCALAR_OPS = KEEPS_VALUES | names("add sub mul div neg sum mean stack")
_CONFIRMED_AFTER = 3


class _Cut(NamedTuple):
    source: Value
    """The last value with a gradient."""
    op: Op
    """Where it leaves autograd, or where it comes back if only that was seen."""
    result: Value


class GraphCut(Kind):
    name = "graph-cut"

    def __init__(self, facts: Facts) -> None:
        super().__init__(facts)
        self._suspect: tuple[Op, set[int]] | None = None
        self._updates = 0.0

    def loss_recorded(self, loss: Loss) -> None:
        trained = self.facts.trained()
        cuts = [cut for cut in _cuts(loss) if cut.source not in loss.live and cut.op.frame]
        for add, term in _constant_terms(loss):
            behind = ancestors([term]) if term else set()
            for cut in [each for each in cuts if each.result in behind] if term else _as_number(add, loss):
                # A detached target feeds a term that does learn, and may well feed a constant one too.
                readers = {op for value in behind if cut.result in ancestors([value]) for op in value.readers}
                feeds_more = any(not loss.live.isdisjoint(op.outputs) for op in readers - {add})
                if not feeds_more and _parameters(cut.source) & trained.keys():
                    self.report(
                        "A term of the loss has no gradient: it is computed from trained parameters, but leaves "
                        "autograd here and is added as a constant",
                        "Use torch.stack in place of torch.tensor, and no item(), detach() or numpy().",
                        cut.op.frame, cut.op, [("it is added here", add.frame)],
                    )  # fmt: skip
        learning = {each.parameter for each in loss.live}
        by_floats = ancestors(loss.values, lambda value: value.is_float)
        for cut in cuts:
            cut_off = _parameters(cut.source) & trained.keys() - learning
            if (
                cut_off
                and cut.result in by_floats
                and not cut.source.unviewed.parameter
                and self._suspect is None
            ):
                self._suspect, self._updates = (cut.op, cut_off), 0

    def before_update(self, optimizer: Any) -> None:
        if self._suspect is None:
            return
        (op, cut_off), norms, owned = self._suspect, self.facts.gradient_norms(), parameters_of(optimizer)
        idle = [each for each in owned if id(each) in cut_off]
        # A GAN's generator is cut off from the critic's step, but has an optimizer and a step of its own.
        self._updates = (
            self._updates + 1
            if idle and not cut_off & norms.keys() and len(self.facts.optimizers) == 1
            else -math.inf
        )
        if self._updates >= _CONFIRMED_AFTER:
            self.report(
                f"{and_more(self.facts.name_of(idle[0]), len(idle))} got no gradient in {_CONFIRMED_AFTER} steps: their "
                "result reaches the loss, but leaves autograd here",
                "Remove the detach(), item(), numpy() or torch.tensor(). If it is meant, leave these out of the optimizer.",
                op.frame, op,
            )  # fmt: skip


def _parameters(value: Value) -> set[int]:
    return {each.parameter for each in ancestors([value], lambda each: each.learns) if each.parameter}


def _cuts(loss: Loss) -> Iterator[_Cut]:
    """What passes through Python or NumPy is known again by its value."""
    earlier = [
        each for op in loss.record.ops for each in op.outputs if each.data is not None and each.is_float
    ]
    left = [each for each in earlier if each.learns or (each.maker and _is_cut(each.maker))][-256:]
    for op in loss.ops:
        result = op.outputs[0]
        if _is_cut(op):
            yield _Cut(op.inputs[0], op, result)
        elif op.name == "liftfresh" and result.is_float and result.data is not None:
            for value in (each for each in left if each.maker and each.maker.serial < op.serial):
                if _comes_back(value.data, result.data):
                    assert value.maker is not None
                    yield (
                        _Cut(value, op, result)
                        if value.learns
                        else _Cut(value.maker.inputs[0], value.maker, result)
                    )


def _is_cut(op: Op) -> bool:
    return op.name == "detach" and op.inputs[0].learns


def _comes_back(before: Any, after: Any) -> bool:
    before, after = before.flatten().cpu(), after.flatten().cpu().to(before.dtype)
    if not before.numel() or bool(
        (before * 64 == (before * 64).round()).all()
    ):  # a round number may be chance
        return False
    if before.numel() == 1:
        return before.element_size() >= 4 and after.numel() <= 1024 and bool((after == before).any())
    return before.shape == after.shape and torch.equal(before, after)


def _constant_terms(loss: Loss) -> Iterator[tuple[Op, Value | None]]:
    """None stands for a plain number."""
    for op in makers(
        ancestors(
            loss.values,
            lambda each: (
                each.learns and each.is_scalar and each.maker is not None and each.maker.name in _SCALAR_OPS
            ),
        )
    ):
        if op.name == "add":
            yield from ((op, each) for each in op.inputs if not each.learns)
            yield from [(op, None)] * (len(op.inputs) == 1 and isinstance(op.numbers[0], float))


def _as_number(add: Op, loss: Loss) -> Iterator[_Cut]:
    """The number that is added is one that `item` gave, or a line's sum of them, times a round factor."""
    by_line: dict[Frame | None, list[Op]] = {}
    for op in loss.record.ops:
        if op.name == "localscalardense" and op.inputs[0].learns and op.inputs[0] not in loss.live:
            by_line.setdefault(op.frame, []).append(op)
    for reads in by_line.values():
        if (total := sum(each.numbers[0] for each in reads)) and total * 64 != round(total * 64, 0):
            factor = add.numbers[0] / total
            if factor and math.isclose(factor, float(f"{factor:.3g}"), rel_tol=1e-12):
                yield _Cut(reads[0].inputs[0], reads[0], reads[0].inputs[0])
