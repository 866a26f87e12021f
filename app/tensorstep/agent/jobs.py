"""Long work in a target, done a slice at a time so that the session can show progress."""

from __future__ import annotations

import pkgutil
import time
from collections.abc import Callable, Generator, Mapping
from typing import Any

Job = Generator[tuple[float, str], None, dict[str, Any]]
"""Yields the share that is done and what it is doing, and returns JSON."""

_SLICE_SECONDS = 0.1


class Jobs:
    """Advances a target's jobs when the session asks, on the thread where the target is paused."""

    def __init__(self, functions: Mapping[str, str], context: Callable[[], object]) -> None:
        """Each function is named as `module:function`, and takes the context and JSON arguments."""
        self._functions, self._context = functions, context
        self._running: dict[str, Job] = {}

    def begin(self, job: str, arguments: dict[str, Any]) -> dict[str, Any]:
        self._running[job] = pkgutil.resolve_name(self._functions[job])(self._context(), **arguments)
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
