"""Read PyTorch's optimizers, and those that Keras has of its own."""

from __future__ import annotations

from typing import Any

import torch

KERAS = "keras.src.optimizers.base_optimizer"
"""The module of Keras's `BaseOptimizer`."""


def parameters_of(optimizer: Any) -> list[Any]:
    if isinstance(optimizer, torch.optim.Optimizer):
        return [each for group in optimizer.param_groups for each in group["params"]]
    values = (getattr(each, "value", None) for each in getattr(optimizer, "_trainable_variables", ()))
    return [each for each in values if isinstance(each, torch.Tensor)]


def learning_rates(optimizer: Any) -> list[Any]:
    """One for each group of parameters: a number, or a tensor of one."""
    if isinstance(optimizer, torch.optim.Optimizer):
        return [rate for group in optimizer.param_groups if (rate := group.get("lr")) is not None]
    rate = getattr(getattr(optimizer, "_learning_rate", None), "value", None)  # a schedule has none
    return [rate] if isinstance(rate, torch.Tensor) else []
