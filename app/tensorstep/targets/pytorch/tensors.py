"""How the agent looks at PyTorch's tensors. torch is imported late, as the script must be the first to."""

from __future__ import annotations

import math
from functools import cache
from typing import Any

import numpy as np

from tensorstep.errors import TensorstepError
from tensorstep.targets.pytorch.producers import identity_of
from tensorstep.watch import stats
from tensorstep.watch.stats import Change, Stats
from tensorstep.watch.tensor_adapter import NEGINF, POSINF, Spec, TensorAdapter, faults_of

_COPY_OF = "tensorstep_copy_of"
_CLONED_BY_NUMPY = 1 << 18
_DENSE_UP_TO = 1 << 26
_NEVER_FITS = 1 << 62
_SUMMED_AS_IT_IS = ("float32", "float64", "bfloat16", "complex64", "complex128")
_SHARED_WITH_NUMPY = ("float16", "float32", "float64", "int32", "int64", "uint8")


@cache
def dtype_name(dtype: Any) -> str:
    return str(dtype).removeprefix("torch.")


@cache
def _plain_types() -> tuple[Any, ...]:
    import torch

    return torch.Tensor, torch.nn.Parameter, torch.strided


def stored(tensor: Any) -> Any:
    """The ordinary dense tensor that holds its values, or None if it has none that can be read."""
    plain, parameter, strided = _plain_types()
    if type(tensor) is not plain and type(tensor) is not parameter:
        if hasattr(tensor, "_local_tensor"):  # one rank's part of a DTensor
            return stored(tensor._local_tensor)
        if type(tensor).__torch_dispatch__ is not plain.__torch_dispatch__ or hasattr(tensor, "materialize"):
            return None
    if tensor.is_meta or tensor.is_nested:
        return None
    if tensor.layout is strided:
        return tensor.dequantize() if tensor.is_quantized else tensor
    if tensor.is_mkldnn:
        return tensor.to_dense()
    return tensor._values() if tensor.is_sparse else tensor.values()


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


class TorchAdapter(TensorAdapter):
    snapshots_copy = True

    def array(self, value: Any) -> np.ndarray:
        if isinstance(value, (int, float)):
            return np.asarray(value)
        tensor = stored(value)
        if tensor is None:
            raise TensorstepError("This tensor has no values that can be read.")
        if value.layout is not tensor.layout and value.numel() <= _DENSE_UP_TO:
            tensor = value.to_dense()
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
        return _NEVER_FITS if stored(value) is None else int(value.numel() * value.element_size())

    def kept_bytes(self, value: Any) -> int:
        return self.nbytes(unbroadcast(value))

    def faults(self, value: Any) -> int:
        tensor = stored(unbroadcast(value))
        if tensor is None or not can_be_faulty(tensor) or math.isfinite(total(tensor).item()):
            return 0
        if dtype_name(tensor.dtype) in ("float16", "bfloat16", "float32", "float64"):
            low, high = tensor.min().item(), tensor.max().item()
            if low == low:  # no NaN: most likely a mask, which comes in every step
                return POSINF * (high == math.inf) | NEGINF * (low == -math.inf)
        return faults_of(self.stats(tensor))

    def stats(self, value: Any) -> Stats:
        if _is_large(value):
            once = unbroadcast(value)
            parts = [stats.array_stats(self.array(piece)) for piece in stats.pieces(once)]
            return stats.combined(parts, value.numel() // once.numel())
        return (
            Stats(math.prod(shape_of(value)))
            if stored(value) is None
            else stats.array_stats(self.array(value))
        )

    def change(self, value: Any, before: Any) -> Change:
        if stored(value) is None or stored(before) is None:
            return Change(previous=stats.NO_PREVIOUS)
        if _is_large(value) and _is_large(before) and value.shape == before.shape:
            now, earlier = (map(self.array, stats.pieces(each)) for each in (value, before))
            return stats.change_of(zip(now, earlier), value.numel())
        return stats.array_change(self.array(value), self.array(before))

    def count_in_range(self, value: Any, start: float, end: float) -> int:
        parts = stats.pieces(value) if _is_large(value) else (value,)
        return sum(stats.count_in_range(self.array(part), start, end) for part in parts)

    def copy(self, value: Any) -> Any:
        if stored(value) is None:
            return value
        once = unbroadcast(value)
        copy = _clone(value) if once is value else _clone(once).expand(value.shape)
        copy.__dict__[_COPY_OF] = self.identity(value)
        return copy

    def identity(self, value: Any) -> object:
        return value.__dict__.get(_COPY_OF) or identity_of(value)

    def snapshot(self, value: Any) -> Any:
        return self.copy(value)

    def owner(self, value: Any) -> Any:
        tensor = value if value.is_quantized else stored(value)
        try:
            return value if tensor is None else tensor.untyped_storage()
        except (RuntimeError, NotImplementedError):  # a wrapper of torch.func
            return value

    def layout(self, value: Any) -> object:
        return (value.storage_offset(), value.shape, value.stride()) if stored(value) is value else None

    def is_whole(self, value: Any) -> bool:
        return stored(value) is not value or self.nbytes(value) >= value.untyped_storage().nbytes()
