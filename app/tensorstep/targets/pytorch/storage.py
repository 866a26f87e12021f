"""Which tensors are safe to read, and where their values are.

Tensorstep reads below PyTorch's own safeguards, where a tensor without memory crashes the process. So a kind of
tensor that is not known here is never read. torch is imported late, as the script must be the first to.
"""

from __future__ import annotations

import ctypes
import re
import sys
import weakref
from functools import cache
from typing import Any

import numpy as np

_Memory = ctypes.c_char * sys.maxsize
"""One type for every length, as making a type is slow."""
_packed: dict[int, weakref.ref[Any]] = {}
"""By id, the storages whose bytes are quantized weights, whatever their dtype says."""


def stored(tensor: Any) -> Any:
    """The ordinary dense tensor that holds its values, or None if it has none that can be read."""
    if not _has_plain_dispatch(tensor.__class__):
        inner = _inner(tensor)
        # The result of an asynchronous collective is not there before it has been waited for.
        return None if inner is None or getattr(tensor, "completed", True) is False else stored(inner)
    try:
        storage = tensor.untyped_storage()
        address = storage.data_ptr()
    except RuntimeError:
        return _stored_without_storage(tensor)
    if tensor.is_nested:
        return stored(tensor.values()) if address else None
    count, bytes_each = tensor.numel(), _bytes_each(tensor.dtype)
    if not (address and count):  # meta tensors, autograd's zero tensors and freed memory have no address
        return None if count or tensor.is_meta else tensor
    if not bytes_each:
        return tensor.dequantize() if tensor.is_quantized else None
    if not tensor.is_contiguous():
        count = 1 + sum([(size - 1) * stride for size, stride in zip(tensor.shape, tensor.stride())])
    if (tensor.storage_offset() + count) * bytes_each > storage.nbytes() or id(storage) in _packed:
        return None
    return tensor


def flat_floats(tensor: Any) -> np.ndarray | None:
    """The memory of a tensor that `stored` has just returned, if that is one run of float32 on the CPU.

    This is several times quicker than any export, but does not keep the tensor alive. Use it at once.
    """
    if tensor.dtype is _torch().float32 and tensor.is_cpu and tensor.is_contiguous() and not tensor.is_neg():
        count = tensor.numel()
        memory: Any = _Memory.from_address(tensor.data_ptr())
        return np.frombuffer(memory, np.float32, count) if count else None
    return None


def unwrapped(tensor: Any) -> Any:
    """The tensor that ops really run on: one rank's part of a DTensor, or the whole batch under `vmap`."""
    while (inner := _inner(tensor)) is not None:
        tensor = inner
    return tensor


def hides_values(tensor: Any) -> bool:
    """Whether it may hold NaN or Inf that cannot be looked at, as opposed to holding nothing."""
    tensor = unwrapped(tensor)
    if not (tensor.dtype.is_floating_point or tensor.dtype.is_complex) or is_symbolic(type(tensor)):
        return False
    return not _has_plain_dispatch(tensor.__class__) or tensor.device.type in ("xla", "lazy")


def is_symbolic(kind: type) -> bool:
    """Fake and functional tensors stand in for real ones while PyTorch traces."""
    return kind.__module__.startswith("torch._subclasses.")


def is_wrapper(tensor: Any) -> bool:
    """Whether a subclass has no memory of its own, so that its ops must be made of ops on other tensors."""
    try:
        return not tensor.untyped_storage().data_ptr()
    except RuntimeError:
        return True


def mark_packed(tensor: Any) -> None:
    if (values := stored(tensor)) is not None and values.dtype.is_floating_point:
        key = id(storage := values.untyped_storage())
        _packed[key] = weakref.ref(storage, lambda _: _packed.pop(key, None))


@cache
def _torch() -> Any:
    import torch

    return torch


@cache
def _has_plain_dispatch(kind: Any) -> bool:
    """A lazy module's parameter is left out, as it raises on any use."""
    return kind.__torch_dispatch__ is _torch().Tensor.__torch_dispatch__ and not hasattr(kind, "materialize")


@cache
def _bytes_each(dtype: Any) -> int:
    """0 for the dtypes that ordinary ops cannot compute with."""
    return 0 if re.match(r"torch\.(q|bits|float4|u?int[1-7]$)", str(dtype)) else int(dtype.itemsize)


def _inner(tensor: Any) -> Any:
    if _has_plain_dispatch(tensor.__class__):
        functorch = _torch()._C._functorch
        wraps = functorch.is_batchedtensor(tensor) or functorch.is_gradtrackingtensor(tensor)
        return functorch.get_unwrapped(tensor) if wraps else None
    if (local := getattr(tensor, "_local_tensor", None)) is not None:
        return local
    if is_symbolic(type(tensor)) or not hasattr(type(tensor), "__tensor_flatten__"):
        return None
    parts = [getattr(tensor, name) for name in tensor.__tensor_flatten__()[0]]
    alike = [each for each in parts if getattr(each, "dtype", None) == tensor.dtype]
    filled = [each for each in alike if each.numel()] or alike[:1]
    return filled[0] if len(filled) == 1 else None


def _stored_without_storage(tensor: Any) -> Any:
    if (inner := _inner(tensor)) is not None:
        return stored(inner)
    if tensor.is_mkldnn:
        return tensor.to_dense()
    if "sparse" not in str(tensor.layout) or _torch()._is_functional_tensor(tensor):
        return None
    return stored(tensor._values() if tensor.is_sparse else tensor.values())


def version_of(tensor: Any) -> int:
    return 0 if tensor.is_inference() else int(tensor._version)
