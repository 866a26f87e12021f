"""Importing this adds the device "mock", from the library that MOCK_DEVICE names."""

import contextlib
import ctypes
import os
import types

import torch

torch.utils.rename_privateuse1_backend("mock")
library, generator = ctypes.CDLL(os.environ["MOCK_DEVICE"]), torch.Generator()
library.use_generator(ctypes.c_void_p(generator._cdata))
count_transfers_to_host = library.count_transfers_to_host
backend = types.ModuleType("torch.mock")
vars(backend).update(
    is_available=lambda: True,
    is_initialized=lambda: True,
    device=contextlib.nullcontext,
    device_count=lambda: 1,
    current_device=lambda: 0,
    get_amp_supported_dtype=lambda: [torch.float16, torch.bfloat16],
    _is_in_bad_fork=lambda: False,
    manual_seed_all=generator.manual_seed,
    get_rng_state=lambda device=None: generator.get_state(),
    set_rng_state=lambda state, device=None: generator.set_state(state),
)
torch._register_device_module("mock", backend)
