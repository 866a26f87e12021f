"""Which target opens what."""

from __future__ import annotations

import importlib
from pathlib import Path

from tensorstep.agent.target import Target
from tensorstep.errors import TensorstepError
from tensorstep.targets.mindspore.dump.folder import is_dump
from tensorstep.wire.launch import Launch, is_demo

_DEMO = "tensorstep.targets.mock.target:MockTarget"
_DUMP = "tensorstep.targets.mindspore.dump.target:DumpTarget"
_BY_SUFFIX = {
    ".json": "tensorstep.targets.mindspore.target:MindSporeTarget",
    ".onnx": "tensorstep.targets.onnx.target:OnnxTarget",
    ".py": "tensorstep.targets.pytorch.target:PyTorchTarget",
}


def open_target(launch: Launch) -> Target:
    module, _, name = _target_class(launch.target).partition(":")
    return getattr(importlib.import_module(module), name)(launch)


def _target_class(target: str) -> str:
    if is_demo(target):
        return _DEMO
    path = Path(target)
    if path.is_dir() and is_dump(path):
        return _DUMP
    if path.suffix.lower() in _BY_SUFFIX and not path.is_dir():
        return _BY_SUFFIX[path.suffix.lower()]
    raise TensorstepError(
        f"{path.name} is not something that Tensorstep opens: it takes .onnx models, .py scripts, "
        ".tstep recordings and MindSpore's .json pipelines."
    )
