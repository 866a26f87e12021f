"""The states of the global random generators, which are put back after whatever Tensorstep runs itself."""

from __future__ import annotations

import random
from typing import Any, NamedTuple

import numpy as np
import torch

_HAS_MPS = torch.backends.mps.is_available()


class Generators(NamedTuple):
    """Reading these does not wait for a device."""

    cpu: Any
    devices: dict[str, Any]
    """By type, such as "cuda": the state of the current device of each type that is in use."""
    python: Any
    numpy: Any

    @classmethod
    def now(cls) -> Generators:
        cpu, devices = torch.default_generator.get_state(), device_states()
        return cls(cpu, devices, random.getstate(), np.random.get_state(legacy=False))

    def restore(self) -> None:
        torch.default_generator.set_state(self.cpu)
        for name, state in self.devices.items():
            getattr(torch, name).set_rng_state(state)
        random.setstate(self.python)
        np.random.set_state(self.numpy)


def device_states() -> dict[str, Any]:
    return {name: getattr(torch, name).get_rng_state() for name in _device_types_in_use()}


def _device_types_in_use() -> list[str]:
    """Asking any other for its generator would start its driver."""
    used = ["mps"] if _HAS_MPS else []
    for name in ("cuda", "xpu", torch._C._get_privateuse1_backend_name()):
        backend: Any = vars(torch).get(name)
        if (
            hasattr(backend, "is_initialized")
            and backend.is_initialized()
            and hasattr(backend, "get_rng_state")
        ):
            used.append(name)
    return used
