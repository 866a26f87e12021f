"""A PyTorch script as a target. This imports no torch, as the script must be the first to."""

from __future__ import annotations

import contextlib
import importlib.metadata
import importlib.util
import sys
from typing import ClassVar

from tensorstep.errors import TensorstepError
from tensorstep.targets.pytorch.tensors import TorchAdapter
from tensorstep.targets.pytorch.versions import refuse_old_torch
from tensorstep.targets.script.target import ScriptTarget
from tensorstep.wire.launch import Capability, Launch, TargetInfo


class PyTorchTarget(ScriptTarget):
    frameworks: ClassVar = {"torch": "tensorstep.targets.pytorch.framework:PyTorch"}
    helper_folders = ("/torch/utils/data/", "/torchdata/", "/torch/_inductor/")

    def __init__(self, launch: Launch) -> None:
        super().__init__(launch)
        if importlib.util.find_spec("torch") is None:
            raise TensorstepError(
                f"PyTorch is not installed in {sys.executable}: choose the script's interpreter "
                "(--python on the command line)."
            )
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):  # as when built from source
            refuse_old_torch(importlib.metadata.version("torch"))
        self.adapter = TorchAdapter()
        self.info = TargetInfo(
            format="pytorch",
            device="PyTorch",
            grows=True,
            runs_user_code=True,
            capabilities=[Capability.FULL_SPEED, Capability.RESCUE, Capability.CONSOLE],
        )
