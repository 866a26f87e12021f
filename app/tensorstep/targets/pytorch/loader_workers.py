"""In a DataLoader's forked worker, note the op that first makes a NaN or Inf, for the main process to name."""

from __future__ import annotations

import contextlib
import json
import os
import weakref
from typing import Any

import torch

from tensorstep.targets.pytorch.operators import Invocation, tensors_in
from tensorstep.targets.script.frames import Position, is_users, positions
from tensorstep.watch.tensor_adapter import TensorAdapter

WorkerSource = tuple[str, str, tuple[Position, ...]]
"""An op, its label, and the user's frames."""
_FRAMES_SENT = 4


class LoaderWorkers:
    def __init__(self, adapter: TensorAdapter) -> None:
        self._adapter = adapter
        self.inside = False
        self._pipe: tuple[int, int] | None = None
        self._latest: WorkerSource | None = None

    @property
    def started(self) -> bool:
        return self._pipe is not None

    def before_fork(self) -> None:
        if self._pipe is None:
            self._pipe = os.pipe()
            for end in self._pipe:
                os.set_blocking(end, False)
                weakref.finalize(self, os.close, end)

    def dispatch(self, function: Any, invocation: Invocation) -> Any:
        operator, args, kwargs = invocation.operator, invocation.args, invocation.kwargs
        if (
            operator.view
            or operator.blank
            or self._pipe is None
            or torch.utils.data.get_worker_info() is None
        ):
            return function(*args, **kwargs)
        result = function(*args, **kwargs)
        with contextlib.suppress(Exception):  # such as a full pipe: the worker's job comes first
            outputs = list(tensors_in(result))
            if any(map(self._adapter.faults, outputs)):
                inputs = [each for call in operator.calls(args, kwargs) for each in tensors_in(call.inputs)]
                if not any(
                    self._adapter.faults(each) for each in inputs if not any(each is out for out in outputs)
                ):
                    path = [each for each in positions(invocation.frame, None) if is_users(each[0])][
                        :_FRAMES_SENT
                    ]
                    os.write(
                        self._pipe[1], json.dumps([operator.name, operator.label, path]).encode() + b"\n"
                    )
        return result

    def source(self) -> WorkerSource | None:
        """The first that was noted since the last call, or else the one before."""
        with contextlib.suppress(OSError, ValueError):
            if self._pipe is not None:
                op, label, path = json.loads(os.read(self._pipe[0], 1 << 16).partition(b"\n")[0])
                self._latest = (op, label, tuple(map(tuple, path)))
        return self._latest
