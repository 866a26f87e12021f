"""Read the user's objects without running their code: no property, `__getattr__`, `__len__` or `__repr__`."""

from __future__ import annotations

import enum
import functools
import os
import pathlib
import re
import types
from collections.abc import Container
from typing import Any

import numpy as np
import torch

_MOST_SETTINGS, _LONGEST_LIST, _LONGEST_TEXT = 40, 8, 300
_FUNCTIONS = (types.FunctionType, types.BuiltinFunctionType, types.MethodDescriptorType, np.ufunc)
# Recordings get passed around.
_LOGIN_IN_ADDRESS = re.compile(r"(?<=://)[^/@\s]+@")
_SECRET = re.compile(
    r"passw|secret|credential|(api|access|private)_?key|(^|auth_|access_|api_|hf_)token$", re.I
)


def is_a(value: Any, *classes: type) -> bool:
    """`isinstance` would ask the object for its `__class__`."""
    return any(each is wanted for each in type(value).__mro__ for wanted in classes)


def attributes(value: Any) -> dict[str, Any]:
    """What the object stores, a module's children included."""
    descriptor = next(
        (vars(each)["__dict__"] for each in type(value).__mro__ if "__dict__" in vars(each)), None
    )
    if not is_a(descriptor, types.GetSetDescriptorType, types.MemberDescriptorType):
        return {}
    found = {
        name: each for name, each in object.__getattribute__(value, "__dict__").items() if type(name) is str
    }
    if is_a(value, torch.nn.Module):
        found.pop("training", None)
        found.update(found.get("_modules", {}))
    return found


def members(value: Any) -> list[Any] | tuple[Any, ...]:
    """Of a plain container, and nothing of any other object, which might be used up by iterating."""
    if is_a(value, torch.nn.ModuleList, torch.nn.Sequential):
        return list(attributes(value)["_modules"].values())
    if type(value) is dict:
        return list(value.values())
    return value if type(value) in (list, tuple) else ()


def length(value: Any) -> int | None:
    if type(value) in (list, tuple, range, dict, set):
        return len(value)
    return shape[0] if (shape := _shape(value)) else None


def name_of(value: Any) -> str:
    if type(value) is functools.partial:
        return name_of(value.func)
    if is_a(value, types.MethodType):
        return name_of(value.__func__)
    return value.__name__.strip("<>") if is_a(value, *_FUNCTIONS, type) else type(value).__name__


def settings_of(value: Any, left_out: Container[str] = ()) -> dict[str, Any]:
    if is_a(value, type):
        return {}
    if is_a(value, types.FunctionType):
        undecorated = attributes(value).get("__wrapped__", value)
        code = (undecorated if is_a(undecorated, types.FunctionType) else value).__code__
        return {"defined_at": f"{os.path.basename(code.co_filename)}:{code.co_firstlineno}"}
    stored = value.keywords if type(value) is functools.partial else attributes(value)
    names = [name for name in stored if not name.startswith("_") and name not in left_out]
    return {
        name: "(hidden)" if _SECRET.search(name) else summary(stored[name]) for name in names[:_MOST_SETTINGS]
    }


def summary(value: Any, depth: int = 2) -> Any:
    """Small values as they are, and of the rest only what they are."""
    kind = type(value)
    if value is None or kind in (bool, float) or (kind is int and value.bit_length() <= 128):
        return value
    if kind in (str, pathlib.PosixPath, pathlib.WindowsPath, torch.dtype, torch.device, range):
        return _LOGIN_IN_ADDRESS.sub("", str(value)[:_LONGEST_TEXT])
    if is_a(value, enum.Enum):
        return attributes(value).get("_name_")
    if is_a(value, np.integer, np.floating, np.bool_) and kind.__module__ == "numpy":
        return float(value) if is_a(value, np.floating) else value.item()
    if kind in (list, tuple, torch.Size) and len(value) <= _LONGEST_LIST and depth:
        return [summary(each, depth - 1) for each in value]
    if (shape := _shape(value)) is not None:
        return f"{kind.__name__} [{', '.join(map(str, shape))}]"
    return name_of(value) if (count := length(value)) is None else f"{kind.__name__} of {count:,}"


def _shape(value: Any) -> tuple[int, ...] | None:
    plain = type(value) in (np.ndarray, np.memmap) or (type(value) is torch.Tensor and not value.is_nested)
    return tuple(value.shape) if plain else None
