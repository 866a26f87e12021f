"""Turn a script's values into those that `torch.load(weights_only=True)` reads."""

from __future__ import annotations

from collections import Counter, UserDict
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from tensorstep.targets.pytorch.storage import stored, unwrapped

_DEEPEST = 12
_READS_COUNTERS = torch.__version__ >= "2.5"
"""An older `torch.load` may refuse one, such as the milestones of a scheduler."""


def plain(value: Any, convert: Callable[[Any], Any], depth: int = _DEEPEST) -> Any:
    """Tensors go through `convert`. An object that is no container becomes the name of its class."""
    kind = type(value)
    if isinstance(value, torch.Tensor):
        return convert(value)
    if value is None or kind in (bool, int, float, str, torch.dtype):
        return value
    if isinstance(value, (np.ndarray, np.generic)) and value.dtype.kind in "biufU":
        return value.tolist()
    if depth and isinstance(value, (list, tuple)):
        parts = [plain(each, convert, depth - 1) for each in value]
        return parts if isinstance(value, list) else tuple(parts)
    if depth and (isinstance(value, (dict, UserDict)) or hasattr(kind, "__dataclass_fields__")):
        pairs = (
            value.items()
            if isinstance(value, (dict, UserDict))
            else [(name, getattr(value, name, None)) for name in kind.__dataclass_fields__]
        )
        items = {plain(key, convert, 1): plain(each, convert, depth - 1) for key, each in pairs}
        return Counter(items) if kind is Counter and _READS_COUNTERS else items
    return f"<{kind.__name__}>"


def on_cpu(tensor: Any) -> Any:
    """This rank's part of it. None for one whose values cannot be read, such as a quantized weight."""
    local = unwrapped(tensor)
    if stored(local) is None:
        return None
    local = local.detach().cpu()
    if local.layout is not torch.strided:
        return local
    # A slice of a data set would take the whole of it into the file.
    is_slice = local.untyped_storage().nbytes() > local.numel() * local.element_size()
    local = local.clone() if is_slice else local
    return local if type(local) is torch.Tensor else local.as_subclass(torch.Tensor)
