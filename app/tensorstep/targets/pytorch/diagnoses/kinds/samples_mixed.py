"""One sample's output depends on the other samples of its batch."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import torch

from tensorstep.targets.pytorch.diagnoses.facts import (
    Kind,
)
from tensorstep.targets.pytorch.diagnoses.record import (
    Loss,
    ModuleCall,
    Op,
    Value,
    ancestors,
    makers,
)
from tensorstep.watch.batch_axis import RESHAPES, Axis, Lost, carry
from tensorstep.watch.op_names import LOSSES, names

_PRODUCTS = names("mm addmm")
_BATCH_FIRST = "Pass batch_first=True, or transpose the input so that time comes first."
_PERMUTE = (
    "Use permute() or transpose() to exchange axes: view() and reshape() keep the order of the elements."
)


class _Rows(NamedTuple):
    axis: Axis
    dealt_by: Op | None = None
    """A reshape that has left another axis of the batch's size in its place."""


class SamplesMixed(Kind):
    name = "samples-mixed"

    def loss_recorded(self, loss: Loss) -> None:
        labels = {
            op.inputs[1].shape[:1] for op in loss.live_ops if op.name in LOSSES and _is_one_each(op.inputs[1])
        }
        models = [
            call for call in loss.record.calls if call.is_outermost and not loss.live.isdisjoint(call.outputs)
        ]
        if len(labels) == 1 and (size := labels.pop()[0]) > 1:
            inputs = [
                each
                for call in models
                for each in call.inputs
                # In a batch of one, it is the positions that have a label each.
                if not each.learns and each.shape.count(size) == 1 and each.shape[0] > 1
            ]
            rows = {
                each: _Rows(Axis(each.shape.index(size), 1, size)) for each in inputs if len(each.shape) > 1
            }
            self._follow(loss, rows, size)

    def _follow(self, loss: Loss, rows: dict[Value, _Rows], size: int) -> None:
        found: list[tuple[int, Any, _Rows, str, str]] = []
        for op in loss.ops:
            given = [(number, each, rows[each]) for number, each in enumerate(op.inputs) if each in rows]
            for output in op.outputs if given else ():
                results = [
                    carry(op.name, op.settings, number, each.axis, value.shape, output.shape)
                    for number, value, each in given
                ]
                _, value, first = given[0]
                if len(axes := {each for each in results if isinstance(each, Axis)}) == 1:
                    rows[output] = _after(op, first, axes.pop(), output)
                if output in loss.live and (words := _mixing(op, value, first, results, rows)):
                    found.append((op.serial, op, first, *words))
        for call in loss.record.calls:
            module, given_rows = call.module(), rows.get(call.inputs[0]) if call.inputs else None
            if isinstance(module, torch.nn.RNNBase) and given_rows and len(call.inputs[0].shape) == 3:
                is_right = given_rows.axis[:2] == (int(not module.batch_first), 1)
                if not is_right and call.outputs[0].maker and not loss.live.isdisjoint(call.outputs):
                    found.append(
                        (
                            call.outputs[0].maker.serial,
                            call,
                            given_rows,
                            f"{type(module).__name__} runs",
                            _BATCH_FIRST,
                        )
                    )
        is_one_sequence = any(map(_takes_one_sequence, loss.record.calls))
        if found := [each for each in found if not (is_one_sequence and each[-1] == _BATCH_FIRST)]:
            _, where, first, what, advice = min(found, key=lambda each: each[0])
            guilty = first.dealt_by or where
            if first.dealt_by:
                what, advice = "this reshape deals their values out", _PERMUTE
            self.report(
                f"Samples are mixed: {what} along the batch's {size} samples, so each one's output depends on the others",
                advice, guilty.frame, guilty if isinstance(guilty, Op) else None,
            )  # fmt: skip


def _is_one_each(target: Value) -> bool:
    """Labels that only count the rows belong to a contrastive loss."""
    if (
        not target.shape
        or target.learns
        or (len(target.shape) > 2 if target.is_float else len(target.shape) > 1)
    ):
        return False
    if target.shape[0] not in target.unviewed.shape:  # those of all positions, flattened
        return False
    return target.is_float or target.data is None or target.data.tolist() != list(range(target.shape[0]))


def _takes_one_sequence(call: ModuleCall) -> bool:
    """Then its rows may well be positions with a label each, and not samples."""
    module = call.module()
    if not (isinstance(module, (torch.nn.RNNBase, torch.nn.MultiheadAttention)) and call.inputs):
        return False
    shape = call.inputs[0].shape
    return len(shape) < 3 or shape[int(not module.batch_first)] == 1


def _after(op: Op, before: _Rows, axis: Axis, output: Value) -> _Rows:
    if axis.dim is not None and output.shape[axis.dim] == axis.rows:
        return _Rows(axis)
    is_dealt = op.name in RESHAPES and axis.rows in output.shape and before.axis.dim is not None
    return _Rows(axis, before.dealt_by or (op if is_dealt else None))


def _mixing(
    op: Op, value: Value, rows: _Rows, results: list[Axis | Lost], known: dict[Value, _Rows]
) -> tuple[str, str] | None:
    if "scaleddotproduct" in op.name and results[0] is Lost.MIXED and op.inputs[1] in known:
        return ("attention runs", _BATCH_FIRST) if op.inputs[0].shape[0] > 1 else None
    if op.name == "bmm" and op.inputs[0].shape[0] > 1 and results[-1] is Lost.REDUCED and len(results) == 1:
        weights = ancestors(op.inputs[:1], lambda each: each.shape[-2:] == (rows.axis.rows,) * 2)
        return (
            ("attention runs", _BATCH_FIRST)
            if any(each.name == "softmax" for each in makers(weights))
            else None
        )
    if (
        op.name in ("softmax", "logsoftmax")
        and results[0] is Lost.MIXED
        and math.prod(value.shape) > rows.axis.rows
    ):
        return "softmax normalises", "Pass the dim of the classes or the positions, such as dim=-1."
    if op.name in _PRODUCTS and rows.dealt_by and value.shape[0] == rows.axis.rows:
        return "", ""
    return None
