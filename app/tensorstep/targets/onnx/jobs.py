"""Long work on a model, done a slice at a time so that the session can show progress."""

from __future__ import annotations

import pkgutil
import time
from collections.abc import Generator
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tensorstep.targets.onnx.target import OnnxTarget

Job = Generator[tuple[float, str], None, dict[str, Any]]
"""Yields the share that is done and what it is doing, and returns JSON."""

# By name, since opening a model must not wait for their imports. Each takes the target and JSON arguments.
_JOBS = {
    "survey": "tensorstep.targets.onnx.fusion.survey:survey",
    "time_groups": "tensorstep.targets.onnx.fusion.timing:time_groups",
    "compare": "tensorstep.targets.onnx.compare.job:compare",
    "extract": "tensorstep.targets.onnx.extract.job:extract",
}
_SLICE_SECONDS = 0.1


class Jobs:
    def __init__(self, target: OnnxTarget) -> None:
        self._target = target
        self._running: dict[str, Job] = {}

    def begin(self, job: str, arguments: dict[str, Any]) -> dict[str, Any]:
        self._running[job] = pkgutil.resolve_name(_JOBS[job])(self._target, **arguments)
        return {}

    def advance(self, job: str) -> dict[str, Any]:
        deadline = time.monotonic() + _SLICE_SECONDS
        try:
            while True:
                share, doing = next(self._running[job])
                if time.monotonic() > deadline:
                    return {"share": share, "doing": doing}
        except StopIteration as end:
            del self._running[job]
            return {"result": end.value}
