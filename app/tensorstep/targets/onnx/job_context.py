"""What compare, extract and the fusion planner get to work with."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from tensorstep.targets.onnx.executor import Executor
from tensorstep.targets.onnx.feed import Feed, Infer
from tensorstep.targets.onnx.model import Model
from tensorstep.wire.launch import Launch


@dataclass(frozen=True)
class JobContext:
    model: Model
    feed: Feed
    launch: Launch
    executor: Callable[..., Executor]
    """Makes a new one, for `model` or for the model that it is given."""
    services: dict[str, Callable[..., dict[str, Any]]]
    """A job may add to what the session can ask for."""
    infer: Infer
