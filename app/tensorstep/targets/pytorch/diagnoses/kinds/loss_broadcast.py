"""A column and a row meet in the loss, so each prediction is compared with every target."""

from __future__ import annotations

import math

from tensorstep.targets.pytorch.diagnoses.facts import (
    Kind,
)
from tensorstep.targets.pytorch.diagnoses.record import (
    KEEPS_VALUES,
    Loss,
    Op,
    Value,
    ancestors,
)
from tensorstep.watch.batch_axis import RESHAPES
from tensorstep.watch.op_names import ELEMENTWISE, names

_PAIRWISE_LOSSES = names("mseloss smoothl1loss huberloss")
_POINTWISE = ELEMENTWISE | _PAIRWISE_LOSSES | KEEPS_VALUES


class LossBroadcast(Kind):
    name = "loss-broadcast"

    def loss_recorded(self, loss: Loss) -> None:
        sizes = {
            each.shape[0]
            for call in loss.record.calls
            if call.is_outermost
            for each in call.inputs
            if each.shape
        }
        for op in loss.ops:
            if len(op.inputs) != 2 or op.name not in _POINTWISE:
                continue
            column, row = sorted(map(_unexpanded, op.inputs), key=lambda each: -len(each.shape))
            size = row.shape[0] if row.shape else 0
            if size < 2 or size not in sizes or (column.shape, row.shape) != ((size, 1), (size,)):
                continue
            by_pytorch = op.name in _PAIRWISE_LOSSES or "functional.py" in op.path[0][0]
            if (by_pytorch or not _is_meant(op, column, row)) and _is_only_summed(op, size, loss):
                self.report(
                    f"Each prediction is compared with every target: shapes [{size}, 1] and [{size}] meet here, and "
                    f"broadcast to [{size}, {size}] on the way to the loss",
                    "Give both the same shape, with squeeze(1) or unsqueeze(1).",
                    op.frame, op,
                )  # fmt: skip


def _unexpanded(value: Value) -> Value:
    return value.maker.inputs[0] if value.maker and value.maker.name == "expand" else value


def _is_meant(op: Op, column: Value, row: Value) -> bool:
    maker = column.maker
    made, used = maker.frame if maker and maker.name in RESHAPES else None, op.frame
    if (
        made
        and used
        and (made.file, made.function) == (used.file, used.function)
        and 0 <= used.line - made.line <= 3
    ):
        return True
    columns, rows = (
        ancestors([each], lambda value: not value.is_scalar and math.prod(value.shape) == row.shape[0])
        for each in (column, row)
    )
    return not columns.isdisjoint(rows) and column.learns == row.learns


def _is_only_summed(op: Op, size: int, loss: Loss) -> bool:
    """With no other matrix, such as a mask, on the way."""
    chain, pending, is_summed = {op.outputs[0]}, [op], False
    while pending:
        op = pending.pop()
        if op.outputs[0].shape != (size, size):
            is_summed |= op.outputs[0] in loss.live
            if op.name not in ("sum", "mean", *_PAIRWISE_LOSSES):
                return False
            continue
        for reader in (
            each for each in op.outputs[0].readers if each.outputs and each.outputs[0] in loss.reached_by
        ):
            others = [_unexpanded(each) for each in reader.inputs if each not in chain]
            if reader.name not in _POINTWISE | {"sum", "mean"} or any(
                each.shape == (size, size) and not _from_vectors(each) for each in others
            ):
                return False
            if reader.outputs[0] not in chain:
                chain.add(reader.outputs[0])
                pending.append(reader)
    return is_summed


def _from_vectors(value: Value) -> bool:
    """A second term with the same slip, as in a clipped objective."""
    return value.learns and value.maker is not None and value.maker.name in ELEMENTWISE
