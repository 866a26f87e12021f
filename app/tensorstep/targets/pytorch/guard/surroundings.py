"""What a call depends on besides its arguments and the random generators: PyTorch's global switches, and buffers."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

import torch
from torch.overrides import _get_current_function_mode_stack
from torch.utils import _device as default_device

_AUTOCAST_DEVICES = ("cpu", "cuda", "mps", "xpu")
_LARGEST_BUFFER = 1 << 16


class Switches(NamedTuple):
    grad: bool
    inference: bool
    autocast: tuple[tuple[str, Any], ...]
    """The device types for which it is on, each with its dtype."""
    device: Any
    """The default one, if the script has set any."""

    @classmethod
    def now(cls) -> Switches:
        autocast = _autocast() if torch._C._is_any_autocast_enabled() else ()
        return cls(
            torch.is_grad_enabled(),
            torch.is_inference_mode_enabled(),
            autocast,
            default_device.CURRENT_DEVICE,
        )

    @contextmanager
    def applied(self) -> Iterator[None]:
        with ExitStack() as stack:
            if self.inference != torch.is_inference_mode_enabled():
                stack.enter_context(torch.inference_mode(self.inference))
            stack.enter_context(torch.set_grad_enabled(self.grad))
            for device in dict(_autocast()).keys() - dict(self.autocast).keys():
                stack.enter_context(torch.autocast(device, enabled=False))
            for device, dtype in self.autocast:
                stack.enter_context(torch.autocast(device, dtype))
            if self.device != _active_default_device():
                stack.enter_context(torch.device(self.device or "cpu"))
            yield


def _active_default_device() -> Any:
    """CURRENT_DEVICE cannot tell: the mode is off while it passes a call on, such as that of `backward`."""
    modes = reversed(_get_current_function_mode_stack())
    return next((each.device for each in modes if isinstance(each, default_device.DeviceContext)), None)


def _autocast() -> tuple[tuple[str, Any], ...]:
    if not hasattr(torch, "get_autocast_dtype"):  # before PyTorch 2.4
        both = (
            (torch.is_autocast_cpu_enabled(), "cpu", torch.get_autocast_cpu_dtype()),
            (torch.is_autocast_enabled(), "cuda", torch.get_autocast_gpu_dtype()),
        )
        return tuple((device, dtype) for on, device, dtype in both if on)
    return tuple(
        (each, torch.get_autocast_dtype(each))
        for each in _AUTOCAST_DEVICES
        if torch.is_autocast_enabled(each)
    )


class Buffers:
    """Copies of the buffers that a forward pass may write, such as a batch norm's statistics."""

    def __init__(self, slots: Iterable[tuple[dict[str, Any], str]], small_only: bool = True) -> None:
        """A slot is a module's dictionary of buffers, and a name in it."""
        held: Iterable[tuple[dict[str, Any], str, Any]] = (
            (owner, name, owner.get(name)) for owner, name in slots
        )
        self._held = [
            each
            for each in held
            if _is_plain(each[2]) and (each[2].numel() <= _LARGEST_BUFFER or not small_only)
        ]
        self._copies = [tensor.detach().clone() for *_, tensor in self._held]

    def copies(self) -> dict[int, Any]:
        """By the id of the buffer that is in each one's slot now."""
        return {id(owner.get(name)): copy for (owner, name, _), copy in zip(self._held, self._copies)}

    def restore(self) -> None:
        for (owner, name, tensor), copy in zip(self._held, self._copies):
            owner[name] = tensor
            if tensor.shape == copy.shape and not tensor.is_inference():
                tensor.data.copy_(copy)  # which autograd does not count as a change


def buffer_slots(module: Any) -> list[tuple[dict[str, Any], str]]:
    return [
        (each._buffers, name)
        for each in module.modules()
        if isinstance(each._buffers, dict)
        for name in each._buffers
    ]


def _is_plain(tensor: Any) -> bool:
    return type(tensor) is torch.Tensor and tensor.layout is torch.strided and not tensor.is_meta
