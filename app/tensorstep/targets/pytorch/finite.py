"""Learn whether many tensors are finite, with little work and one wait for their device."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import torch

from tensorstep.targets.pytorch.storage import stored
from tensorstep.targets.pytorch.tensors import can_be_faulty, total

_SMALL = 1 << 12
_PLAIN = (torch.Tensor, torch.nn.Parameter)


class Layout:
    """Which of a list of tensors can be summed together. It holds for every later list of the same shapes."""

    def __init__(self, tensors: Sequence[Any]) -> None:
        groups: dict[Any, list[int]] = {}
        self._alone: list[int] = []
        for index, tensor in enumerate(tensors):
            plain = type(tensor) in _PLAIN and stored(tensor) is tensor
            # On a CPU, each call costs more than adding up a small tensor. On a device, each is a kernel launch.
            if (
                plain
                and tensor.is_floating_point()
                and (not tensor.is_cpu or (tensor.dim() and tensor.numel() <= _SMALL))
            ):
                groups.setdefault(
                    (tensor.device, tensor.dtype, tensor.is_cpu and tensor.shape[1:]), []
                ).append(index)
            else:
                self._alone.append(index)
        self.is_ordinary = bool(tensors) and all(
            type(each) in _PLAIN and each.dtype is torch.float32 and stored(each) is each for each in tensors
        )
        self._groups = [(device.type == "cpu", indices) for (device, *_), indices in groups.items()]

    def totals(self, tensors: Sequence[Any]) -> list[Any]:
        """A few scalars, which are all finite if the tensors are."""
        found = totals([tensors[index] for index in self._alone])
        for on_cpu, indices in self._groups:
            group = [tensors[index] for index in indices]
            found.append(
                total(torch.cat(group)) if on_cpu else torch.stack(torch._foreach_norm(group)).float().sum()
            )
        return found


def is_plainly_finite(result: Any) -> bool:
    """The quick test for what a kernel has just written, whose memory is sure to be there. False means unknown."""
    return (
        type(result) in _PLAIN
        and result.dtype is torch.float32
        and result.is_cpu
        and result.layout is torch.strided
        and not result.is_nested
        and result.data_ptr() != 0
        and not result.storage_offset()  # or freed memory would have an address
        and math.isfinite(result.sum().item())
    )


def totals(tensors: Sequence[Any]) -> list[Any]:
    return [
        total(values) for each in tensors if (values := stored(each)) is not None and can_be_faulty(values)
    ]


def norms(tensors: Sequence[Any], layout: Layout) -> list[Any]:
    """In float32 or wider, and 0 for one that is empty or cannot be read."""
    if layout.is_ordinary:
        return list(torch._foreach_norm(tensors))
    return [
        torch.linalg.vector_norm(values, dtype=torch.float32 if values.element_size() < 4 else None)
        if values is not None and can_be_faulty(values)
        else 0.0
        for values in map(stored, tensors)
    ]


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
