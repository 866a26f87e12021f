"""How the agent looks at PyTorch's tensors. torch is imported late, as the script must be the first to."""

from __future__ import annotations

import math
import os
from functools import cache
from typing import Any

import numpy as np

from tensorstep.errors import TensorstepError
from tensorstep.targets.pytorch.producers import identity_of
from tensorstep.targets.pytorch.storage import flat_floats, stored, unwrapped
from tensorstep.watch import stats
from tensorstep.watch.stats import Change, Stats
from tensorstep.watch.tensor_adapter import NEGINF, POSINF, Spec, TensorAdapter, faults_of

_COPY_OF = "tensorstep_copy_of"
_CLONED_BY_NUMPY = 1 << 18
BATCH_ON_CPU = "TENSORSTEP_BATCH_ON_CPU"
"""Set, this treats the CPU as a device, so that the devices' path can be tested anywhere."""
_STANDS_FOR = "tensorstep_stands_for"
_DENSE_UP_TO = 1 << 26
_NEVER_FITS = 1 << 62
_SUMMED_AS_IT_IS = ("float32", "float64", "bfloat16", "complex64", "complex128")
_SHARED_WITH_NUMPY = ("float16", "float32", "float64", "int32", "int64", "uint8")


@cache
def dtype_name(dtype: Any) -> str:
    return str(dtype).removeprefix("torch.")


def shape_of(tensor: Any) -> tuple[int, ...]:
    return () if tensor.is_nested else tuple(map(int, tensor.shape))


def can_be_faulty(tensor: Any) -> bool:
    return bool((tensor.dtype.is_floating_point or tensor.dtype.is_complex) and tensor.numel())


def total(tensor: Any) -> Any:
    """A sum, made on the tensor's device, which is finite if all the values are."""
    name = dtype_name(tensor.dtype)
    if name in _SUMMED_AS_IT_IS:
        return tensor.sum().abs() if name[0] == "c" else tensor.sum()
    # A sum of float16 overflows by itself.
    return tensor.sum(dtype=_float32()) if name == "float16" else tensor.float().sum()


@cache
def _float32() -> Any:
    import torch

    return torch.float32


def unbroadcast(tensor: Any) -> Any:
    """Without the repeats that `expand` adds."""
    return stats.unbroadcast(tensor, tensor.stride()) if stored(tensor) is tensor else tensor


def _is_large(value: Any) -> bool:
    """Such a tensor is read a piece at a time, as NumPy may need a wider copy of it."""
    return stored(value) is value and value.numel() > stats.PIECE


def _clone(tensor: Any) -> Any:
    """A large one gets memory from NumPy. PyTorch's is aligned, which keeps glibc from using a freed block again."""
    if not (tensor.is_cpu and tensor.numel() >= _CLONED_BY_NUMPY and stored(tensor) is tensor):
        return tensor.detach().clone()
    import torch

    memory = torch.from_numpy(np.empty(tensor.numel() * tensor.element_size(), np.uint8))
    return memory.view(tensor.dtype).view(tensor.shape).copy_(tensor.detach())


def stand_in(adapter: TensorAdapter, tensor: Any) -> Any:
    """A copy of a tensor that is about to be overwritten. NaN and Inf are followed as if it were the original."""
    copy = adapter.copy(tensor)
    if copy is not tensor:
        vars(copy)[_STANDS_FOR] = tensor
    return copy


def is_stand_in(tensor: Any) -> bool:
    return hasattr(tensor, _STANDS_FOR)


def _original(value: Any) -> Any:
    return unwrapped(getattr(value, _STANDS_FOR, value))


@cache
def _device_stats() -> Any:
    from tensorstep.targets.pytorch import device_stats

    return device_stats


class TorchAdapter(TensorAdapter):
    snapshots_copy = True

    def __init__(self) -> None:
        self._cpu_is_a_device = bool(os.environ.get(BATCH_ON_CPU))

    def has_values(self, value: Any) -> bool:
        return value is not None and (isinstance(value, (int, float)) or stored(value) is not None)

    def array(self, value: Any) -> np.ndarray:
        if isinstance(value, (int, float)):
            return np.asarray(value)
        tensor = stored(value)
        if tensor is None:
            raise TensorstepError("This tensor has no values that can be read.")
        if (whole := unwrapped(value)).layout is not tensor.layout and whole.numel() <= _DENSE_UP_TO:
            tensor = whole.to_dense()
        tensor, name = tensor.detach().cpu().resolve_conj().resolve_neg(), dtype_name(tensor.dtype)
        if name in _SHARED_WITH_NUMPY and tensor.data_ptr():
            return np.from_dlpack(tensor)  # `numpy()` would forbid the script to resize this tensor
        once = unbroadcast(tensor)
        widened = once.is_floating_point() and name not in ("float32", "float64")
        array = (once.float() if widened else once.clone()).numpy()
        return array if once is tensor else np.broadcast_to(array, tensor.shape)

    def spec(self, value: Any) -> Spec:
        return dtype_name(value.dtype), shape_of(value)

    def nbytes(self, value: Any) -> int:
        if stored(value) is None:
            return _NEVER_FITS
        tensor = unwrapped(value)
        return int(tensor.numel() * tensor.element_size())

    def kept_bytes(self, value: Any) -> int:
        return self.nbytes(unbroadcast(value))

    def faults(self, value: Any) -> int:
        tensor = stored(value)
        if tensor is None or not can_be_faulty(tensor):
            return 0
        if not tensor.is_contiguous():
            tensor = stats.unbroadcast(tensor, tensor.stride())
        if math.isfinite((tensor.sum() if tensor.dtype is _float32() else total(tensor)).item()):
            return 0
        if dtype_name(tensor.dtype) in ("float16", "bfloat16", "float32", "float64"):
            low, high = tensor.min().item(), tensor.max().item()
            if low == low:  # no NaN: most likely a mask, which comes in every step
                return POSINF * (high == math.inf) | NEGINF * (low == -math.inf)
        return faults_of(self.stats(tensor))

    def stats(self, value: Any) -> Stats:
        if (tensor := stored(value)) is None:
            return Stats(math.prod(shape_of(value)))
        if self._is_dense_on_device(value):
            return _device_stats().measure(tensor)
        if tensor is value and (floats := flat_floats(tensor)) is not None:
            return stats.array_stats(floats)
        if _is_large(value := unwrapped(value)):
            once = unbroadcast(value)
            parts = [stats.array_stats(self.array(piece)) for piece in stats.pieces(once)]
            return stats.combined(parts, value.numel() // once.numel())
        return stats.array_stats(self.array(value))

    def change(self, value: Any, before: Any) -> Change:
        if stored(value) is None or stored(before) is None:
            return Change(previous=stats.NO_PREVIOUS)
        value, before = unwrapped(value), unwrapped(before)
        if self._is_dense_on_device(value) and (value.shape, value.device) == (before.shape, before.device):
            return _device_stats().change(value, before)
        if _is_large(value) and _is_large(before) and value.shape == before.shape:
            now, earlier = (map(self.array, stats.pieces(each)) for each in (value, before))
            return stats.change_of(zip(now, earlier), value.numel())
        return stats.array_change(self.array(value), self.array(before))

    def count_in_range(self, value: Any, start: float, end: float) -> int:
        if self._is_dense_on_device(value):
            return _device_stats().count_in_range(stored(value), start, end)
        parts = stats.pieces(value) if _is_large(value) else (value,)
        return sum(stats.count_in_range(self.array(part), start, end) for part in parts)

    def copy(self, value: Any) -> Any:
        if stored(value) is None:
            return value
        once = unbroadcast(tensor := unwrapped(value))
        copy = _clone(tensor) if once is tensor else _clone(once).expand(tensor.shape)
        copy.__dict__[_COPY_OF] = self.identity(value)
        return copy

    def alias(self, value: Any, most_bytes: int) -> tuple[Any, int]:
        try:
            size = value.untyped_storage().nbytes()
            # The tensor itself would keep autograd's graph alive, and with it the model.
            return (getattr(value, _STANDS_FOR, value).data, size) if size <= most_bytes else (None, 0)
        except RuntimeError:  # sparse and wrapped tensors
            return None, 0

    def identity(self, value: Any) -> object:
        return value.__dict__.get(_COPY_OF) or identity_of(value)

    def snapshot(self, value: Any) -> Any:
        return self.copy(value)

    def owner(self, value: Any) -> Any:
        tensor = _original(value)
        try:
            return tensor.untyped_storage()
        except RuntimeError:
            values = stored(tensor) if "sparse" in str(tensor.layout) else None
            return tensor if values is None else values.untyped_storage()

    def layout(self, value: Any) -> object:
        tensor = _original(value)
        return (tensor.storage_offset(), tensor.shape, tensor.stride()) if stored(tensor) is tensor else None

    def is_whole(self, value: Any) -> bool:
        tensor = _original(value)
        return stored(tensor) is not tensor or self.nbytes(tensor) >= tensor.untyped_storage().nbytes()

    def _is_dense_on_device(self, value: Any) -> bool:
        if value.is_cpu and not self._cpu_is_a_device:
            return False
        return stored(value) is (tensor := unwrapped(value)) and tensor.numel() > 0
