"""The frameworks that a script may use. None is imported here, as the script must be the first to."""

from __future__ import annotations

import contextlib
import importlib.metadata
import importlib.util
import re
import sys
from typing import NamedTuple

from tensorstep.errors import TensorstepError
from tensorstep.wire.launch import Capability


class Supported(NamedTuple):
    name: str
    framework: str
    """Its `Framework`, as `module:class`."""
    adapter: str
    capabilities: tuple[Capability, ...]
    oldest: tuple[int, int]
    newest: tuple[int, int] | None = None

    def refuse(self, version: str) -> None:
        found = tuple(map(int, re.findall(r"\d+", version)[:2]))
        if not self.oldest <= found <= (self.newest or found):
            oldest, newest = (".".join(map(str, each or ())) for each in (self.oldest, self.newest))
            wanted = (
                f"{oldest} or later"
                if not newest
                else oldest
                if oldest == newest
                else f"{oldest} to {newest}"
            )
            raise TensorstepError(
                f"Tensorstep needs {self.name} {wanted}, and the script's interpreter has {version}."
            )


FRAMEWORKS = {
    # Before 2.3, a storage is a new object each time it is asked for, so a NaN cannot be followed from op to op.
    "torch": Supported(
        "PyTorch",
        "tensorstep.targets.pytorch.framework:PyTorch",
        "tensorstep.targets.pytorch.tensors:TorchAdapter",
        (Capability.FULL_SPEED, Capability.RESCUE, Capability.CONSOLE),
        (2, 3),
    ),
    # These two are hooked through functions that are private or experimental, so only tried versions are taken.
    "jax": Supported(
        "JAX",
        "tensorstep.targets.jax.framework:Jax",
        "tensorstep.targets.script.values:ValueAdapter",
        (Capability.FULL_SPEED, Capability.FULL_SPEED_BY_DEFAULT, Capability.CONSOLE),
        (0, 10),
        (0, 10),
    ),
    "mindspore": Supported(
        "MindSpore",
        "tensorstep.targets.mindspore_script.framework:MindSpore",
        "tensorstep.targets.mindspore_script.tensors:MindSporeAdapter",
        (Capability.CONSOLE,),
        (2, 10),
        (2, 10),
    ),
}
HELPER_FOLDERS = ("/torch/utils/data/", "/torchdata/", "/torch/_inductor/", "/mindspore/dataset/", "/grain/")
"""Parts of the paths of a framework's code that starts or runs helper processes, which never train."""


def likeliest() -> Supported:
    """Until the script imports one. An interpreter that has none that can be watched is refused."""
    found = [package for package in FRAMEWORKS if importlib.util.find_spec(package) is not None]
    if not found:
        raise TensorstepError(
            f"PyTorch is not installed in {sys.executable}, and neither is JAX or MindSpore: choose the script's "
            "interpreter (--python on the command line)."
        )
    if len(found) == 1:
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):  # as when built from source
            FRAMEWORKS[found[0]].refuse(importlib.metadata.version(found[0]))
    return FRAMEWORKS[found[0]]
