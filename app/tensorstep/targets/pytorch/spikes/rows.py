"""Which batch a tensor comes from, and whether its first dimension still goes by that batch's rows."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import torch
from torch.utils.weak import WeakIdKeyDictionary

from tensorstep.targets.pytorch.fetches import Fetches
from tensorstep.targets.pytorch.operators import Invocation, tensors_in
from tensorstep.watch.op_names import names

_REORDERS = names("index indexselect take flip roll sort maskedselect cat")
_RESHAPES = ("ViewBackward0", "UnsafeViewBackward0", "ReshapeAliasBackward0")


@dataclass(frozen=True)
class Batch:
    rows: int
    indices: tuple[int, ...] | None = None
    """Of its records in the data set."""


class Rows:
    """It follows the ops between models. Inside a model, the batch is the one that the model was given."""

    def __init__(self, fetches: Fetches) -> None:
        self._fetches = fetches
        self._batches = WeakIdKeyDictionary()
        self._in_model: Batch | None = None

    def enter_model(self, arguments: Any) -> None:
        tensors = [each for each in tensors_in(arguments) if each.dim() and not each.is_nested]
        batch = self._among(tensors)
        # A batch may come with time as its first dimension, or be a part of the one that was fetched.
        if tensors and not (batch and any(batch.rows in each.shape[:2] for each in tensors)):
            is_flattened = batch is not None and tensors[0].requires_grad
            batch = batch if is_flattened else Batch(len(tensors[0]))
        self._in_model = batch

    def leave_model(self, result: Any) -> None:
        for tensor in tensors_in(result):
            self._mark(tensor, self._in_model)

    def follow(self, invocation: Invocation, inputs: Sequence[Any], result: Any) -> None:
        """An op has run outside every model."""
        batch = self._among(inputs)
        if batch is not None and invocation.operator.plain in _REORDERS:
            # `log_probabilities[arange(n), labels]` keeps the rows as they are.
            batch = batch if invocation.operator.plain == "index" and len(inputs) > 2 else None
        for tensor in tensors_in(result) if batch else ():
            self._mark(tensor, batch)

    def batch_of(self, invocation: Invocation, inputs: Sequence[Any]) -> Batch | None:
        return self._in_model if invocation.thread.context.in_module else self._among(inputs)

    def _mark(self, tensor: Any, batch: Batch | None) -> None:
        if tensor.dim() and not isinstance(tensor, torch.nn.Parameter):
            self._batches[tensor] = batch

    def _among(self, tensors: Sequence[Any]) -> Batch | None:
        """What a model has computed tells more than the labels that it is compared with."""
        for tensor in sorted(tensors, key=lambda each: not each.requires_grad):
            if batch := self._batches.get(tensor):
                return batch
            if isinstance(indices := self._fetches.indices_of(tensor), (list, tuple)):
                are_numbers = all(isinstance(each, Integral) for each in indices)
                return Batch(len(indices), tuple(map(int, indices)) if are_numbers else None)
            if tensor.grad_fn is not None:
                break
        return None


def goes_by_rows(tensor: Any, rows: int) -> bool:
    """Whether its values are those of one row after the other, as autograd's record of its making shows."""
    function, shape = tensor.grad_fn, tuple(tensor.shape)
    if not hasattr(function, "_input_metadata"):  # PyTorch 2.3 keeps the shapes to itself
        return False
    while function is not None and shape and not hasattr(function, "variable"):
        source, slot = next((each for each in function.next_functions if each[0] is not None), (None, 0))
        before = () if source is None else tuple(source._input_metadata[slot].shape)
        if shape[0] == rows and before != shape:
            return True
        if before[:1] != shape[:1] and function.name() not in _RESHAPES:
            return False
        function, shape = source, before
    return False  # it is made of a parameter alone, as a penalty is
