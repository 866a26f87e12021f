"""Learn whether many tensors are finite, with little work and one wait for their device."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import torch

from tensorstep.targets.pytorch.storage import stored
from tensorstep.targets.pytorch.tensors import can_be_faulty, total

_SMALL = 1 << 12
_flatten = torch._C._nn.flatten_dense_tensors


class Layout:
    """Which of a list of tensors can be summed together. It holds for every later list of the same shapes."""

    def __init__(self, tensors: Sequence[Any]) -> None:
        self.count = len(tensors)
        groups: dict[Any, list[int]] = {}
        self._alone: list[int] = []
        for index, tensor in enumerate(tensors):
            plain = type(tensor) in (torch.Tensor, torch.nn.Parameter) and stored(tensor) is tensor
            # On a CPU, each call costs more than adding up a small tensor. On a device, each is a kernel launch.
            if plain and tensor.is_floating_point() and (not tensor.is_cpu or tensor.numel() <= _SMALL):
                groups.setdefault((tensor.device, tensor.dtype), []).append(index)
            else:
                self._alone.append(index)
        self._groups = [(device.type == "cpu", indices) for (device, _), indices in groups.items()]

    def totals(self, tensors: Sequence[Any]) -> list[Any]:
        """A few scalars, which are all finite if the tensors are."""
        found = totals([tensors[index] for index in self._alone])
        for on_cpu, indices in self._groups:
            group = [tensors[index] for index in indices]
            found.append(
                total(_flatten(group)) if on_cpu else torch.stack(torch._foreach_norm(group)).float().sum()
            )
        return found


def totals(tensors: Sequence[Any]) -> list[Any]:
    return [
        total(values) for each in tensors if (values := stored(each)) is not None and can_be_faulty(values)
    ]


def norms(tensors: Sequence[Any]) -> list[Any]:
    """In float32 or wider, and NaN for one that cannot be read."""
    values = [stored(each) for each in tensors]
    usable = [each for each in values if each is not None and can_be_faulty(each)]
    if all(each.dtype is torch.float32 for each in usable):
        made = iter(torch._foreach_norm(usable) if usable else ())
    else:
        made = (
            torch.linalg.vector_norm(each, dtype=torch.float32 if each.element_size() < 4 else None)
            for each in usable
        )
    return [next(made) if each is not None and can_be_faulty(each) else math.nan for each in values]


def read(scalars: Sequence[Any]) -> list[float]:
    """With one transfer for each device. Numbers pass through."""
    numbers = list(scalars)
    away: dict[Any, list[int]] = {}
    for index, each in enumerate(scalars):
        if isinstance(each, torch.Tensor):
            if each.is_cpu:
                numbers[index] = each.item()
            else:
                away.setdefault(each.device, []).append(index)
    for indices in away.values():
        for index, number in zip(
            indices, torch.stack([scalars[index].float() for index in indices]).tolist()
        ):
            numbers[index] = number
    return numbers
