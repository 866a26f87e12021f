"""A model that predicts the next element can see it."""

from __future__ import annotations

import weakref
from collections.abc import Iterator
from typing import Any, NamedTuple

import torch

from tensorstep.targets.pytorch.diagnoses.facts import (
    Facts,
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
from tensorstep.targets.pytorch.operators import Call
from tensorstep.targets.pytorch.storage import stored
from tensorstep.watch.op_names import LOSSES

_MOST_PLACES = 4096


class _Sequence(NamedTuple):
    source: Value
    length: int
    scored: Any
    """For the first sample, the places that have a target."""


class FutureLeak(Kind):
    name = "future-leak"

    def __init__(self, facts: Facts) -> None:
        super().__init__(facts)
        self._ahead: weakref.WeakKeyDictionary[Op, Any] = weakref.WeakKeyDictionary()
        """For an op that could read later places, whether each place of the first sample does."""

    def op_recorded(self, op: Op, call: Call, outputs: list[Any]) -> None:
        if not (
            outputs and op.outputs[0].learns and stored(outputs[0]) is outputs[0] and outputs[0].dim() >= 3
        ):
            return
        shape = outputs[0].shape
        if op.name == "softmax" and shape[-1] == shape[-2] <= _MOST_PLACES:
            self._ahead[op] = (outputs[0].reshape(-1, *shape[-2:])[0].triu(1) != 0).any(-1)
        elif "scaleddotproduct" in op.name and op.settings.get("is_causal") != "True":
            length, mask = shape[-2], next((each for each in call.tensors[3:] if each.dim() > 1), None)
            if call.tensors[1].shape[-2] == length <= _MOST_PLACES:
                seen = torch.ones(length, length, dtype=torch.bool)
                if mask is not None:
                    mask = mask.reshape(-1, *mask.shape[-2:])[0].cpu()
                    seen = seen & (mask if mask.dtype is torch.bool else mask > -100)
                self._ahead[op] = seen.triu(1).any(-1)
        elif op.name == "convolution" and len(shape) == 3 and shape[-1] == call.tensors[0].shape[-1]:
            padding, dilation = (int(op.settings[each].strip("[]")) for each in ("padding", "dilation"))
            if padding and call.tensors[1][..., padding // dilation + 1 :].any():
                self._ahead[op] = torch.ones(shape[-1], dtype=torch.bool)

    def loss_recorded(self, loss: Loss) -> None:
        for sequence in _shifted_sequences(loss):
            for op in loss.live_ops:
                ahead = self._ahead.get(op)
                if ahead is None or len(ahead) != sequence.length or not _reads(op, sequence.source):
                    continue
                scored = sequence.scored.cpu()[: sequence.length - 1]
                if (leaks := int((ahead.cpu()[: len(scored)] & scored).sum())) * 2 > int(scored.sum()):
                    how = f"lets {leaks} of {sequence.length} places read later ones"
                    if op.name == "convolution":
                        self._found(
                            f"this convolution {how}", "Pad only on the left, by kernel_size - 1.", op
                        )
                    else:
                        advice = "Mask everything above the diagonal, as triu(1) or is_causal=True does."
                        self._found(f"attention {how}", advice, op)
            for call in loss.record.calls:
                both_ways = isinstance(module := call.module(), torch.nn.RNNBase) and module.bidirectional
                if both_ways and call.outputs[0] in loss.live and sequence.source in ancestors(call.inputs):
                    self._found("this layer also runs backwards in time", "Pass bidirectional=False.", call)

    def _found(self, how: str, advice: str, where: Op | ModuleCall) -> None:
        text = f"The model can see what it is to predict: the targets are its inputs shifted by one place, and {how}"
        self.report(text, advice, where.frame, where if isinstance(where, Op) else None)


def _reads(op: Op, source: Value) -> bool:
    """Cross-attention has its keys from another sequence."""
    if op.name == "softmax":
        scores = ancestors(op.inputs, lambda each: each.shape[-2:] == op.inputs[0].shape[-2:])
        products = [each for each in makers(scores) if each.name in ("bmm", "baddbmm")]
        return bool(products) and source in ancestors(products[-1].inputs[-1:])
    return source in ancestors([op.inputs[int(op.name != "convolution")]])


def _shifted_sequences(loss: Loss) -> Iterator[_Sequence]:
    targets = [
        op.inputs[1].data for op in loss.live_ops if op.name in LOSSES and op.inputs[1].data is not None
    ]
    given = [each for call in loss.record.calls if call.is_outermost for each in call.inputs]
    given += [op.inputs[1] for op in loss.live_ops if op.name == "embedding"]
    for source in dict.fromkeys(
        each for each in given if each.data is not None and 2 <= len(each.shape) <= 3
    ):
        for target in (each for each in targets if each.is_floating_point() == source.is_float):
            for dim in (dim for dim, size in enumerate(source.shape) if size >= 3):
                if (scored := _next_places(source.data, target.to(source.data.device), dim)) is not None:
                    yield _Sequence(source, source.shape[dim], scored)


def _next_places(inputs: Any, target: Any, dim: int) -> Any:
    """None unless the target is the inputs moved one place along `dim`."""
    length = inputs.shape[dim]
    if target.numel() not in (inputs.numel(), inputs.numel() // length * (length - 1)):
        return None
    target = target.reshape(*inputs.shape[:dim], -1, *inputs.shape[dim + 1 :]).narrow(dim, 0, length - 1)
    scored = torch.ones_like(target, dtype=torch.bool) if target.is_floating_point() else target >= 0
    is_next, is_same = (target == inputs.narrow(dim, start, length - 1) for start in (1, 0))
    if int(scored.sum()) < 8 or not is_next[scored].all() or is_same[scored].float().mean() > 0.8:
        return None
    return scored.movedim(dim, -1).reshape(-1, length - 1)[0]
