"""The arguments of an export, flattened in the order in which its exporter makes inputs of them."""

from __future__ import annotations

import contextlib
import copy
import inspect
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.utils._pytree import tree_flatten, tree_leaves, tree_map, tree_unflatten

from tensorstep.wire.exports import Argument

_NO_LIMIT = 1 << 40


def array_of(tensor: Any) -> np.ndarray:
    if tensor.is_floating_point() and tensor.dtype not in (torch.float16, torch.float32, torch.float64):
        tensor = tensor.float()
    return tensor.detach().cpu().resolve_conj().numpy()


class Example:
    """Copies the arguments when it is made, as the exporter's own run may change them."""

    def __init__(self, options: dict[str, Any]) -> None:
        """`options` are the parameters of `torch.onnx.export`."""
        self.is_traced = not options.get("dynamo")
        args, kwargs = options["args"], dict(options.get("kwargs") or {})
        args = tuple(args) if isinstance(args, tuple) else (args,)
        if self.is_traced and args and isinstance(args[-1], dict):
            args, kwargs = args[:-1], {**args[-1], **kwargs}
        if not (args or kwargs):
            args, kwargs = getattr(options["model"], "example_inputs", None) or ((), {})
        parameters = _parameters(options["model"])
        if self.is_traced:
            kwargs = {name: kwargs[name] for name in (*parameters, *kwargs) if name in kwargs}
        self._count = len(args)
        self._keys = [*(parameters + [""] * len(args))[: len(args)], *kwargs]
        values = [*args, *kwargs.values()]
        self._leaves, self._structure = tree_flatten(tree_map(_copy, values))
        asked = options.get("dynamic_shapes") or ()
        if isinstance(asked, Mapping):
            asked = [asked.get(key) for key in self._keys]
        self.limits = {
            each.__name__: (each.min, int(min(each.max, _NO_LIMIT)))
            for each in tree_leaves(asked)
            if hasattr(each, "__name__") and hasattr(each, "max")
        }
        self._positions: list[int] = []
        self.arguments: list[Argument] = []
        given, position = [*(options.get("input_names") or ())], 0
        for key, value, shapes in zip(self._keys, values, [*asked, *[None] * len(values)]):
            for leaf in tree_leaves(value):
                is_tensor = isinstance(leaf, torch.Tensor)
                if is_tensor or isinstance(leaf, (int, float)):
                    names = [given.pop(0)] if given and (is_tensor or self.is_traced) else []
                    names += [key] * (leaf is value)
                    declared = (options.get("dynamic_axes") or {}).get(names[0] if names else "", ())
                    axes = [*declared, *_dynamic_axes(shapes if leaf is value else None)]
                    self.arguments.append(Argument(names, is_tensor, axes))
                    self._positions.append(position)
                position += 1

    def save(self, path: Path) -> None:
        leaves = [self._leaves[position] for position in self._positions]
        arrays: dict[str, Any] = {
            str(number): array_of(each) if isinstance(each, torch.Tensor) else np.array(each)
            for number, each in enumerate(leaves)
        }
        np.savez(path, **arrays)

    def call(self, arrays: Mapping[str, np.ndarray]) -> tuple[list[Any], dict[str, Any], list[Any]]:
        """Arguments with other values in their tensors, and those that `arguments` describes."""
        leaves = [each if isinstance(each, torch.Tensor) else _copy(each) for each in self._leaves]
        for number, position in enumerate(self._positions):
            if isinstance(old := leaves[position], torch.Tensor):
                leaves[position] = torch.tensor(arrays[str(number)], dtype=old.dtype, device=old.device)
        values = tree_unflatten(leaves, self._structure)
        kwargs = dict(zip(self._keys[self._count :], values[self._count :]))
        return values[: self._count], kwargs, [leaves[position] for position in self._positions]


def _copy(value: Any) -> Any:
    if isinstance(value, torch.Tensor):
        return value.detach().clone()
    with contextlib.suppress(Exception):  # any object may be an argument
        return copy.deepcopy(value)
    return value


def _parameters(model: Any) -> list[str]:
    try:
        found = inspect.signature(getattr(model, "forward", model)).parameters.values()
    except (TypeError, ValueError):
        return []
    return [each.name for each in found if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)]


def _dynamic_axes(shape: Any) -> list[int]:
    """Those that have a name. `Dim.AUTO` leaves it to the exporter whether an axis is dynamic."""
    axes = shape.items() if isinstance(shape, Mapping) else enumerate(shape or ())
    return [axis for axis, size in axes if isinstance(size, str) or hasattr(size, "__name__")]
