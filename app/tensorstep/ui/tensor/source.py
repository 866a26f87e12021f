"""What the viewer's pages need of whoever has the values: a session and its session model, or arrays at hand."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Protocol

from PySide6.QtCore import SignalInstance

from tensorstep.ui.worker import Result, Worker
from tensorstep.watch.views import Answer
from tensorstep.wire.events import Place


class Source(Protocol):
    def view(self, place: Place, other: Place | None = None, **request: Any) -> Answer:
        """Answer one of `watch.views` about a tensor, or about its difference from `other`."""


class Fetcher(Protocol):
    """Puts questions to a source, off the GUI thread."""

    target_worker: Worker

    @property
    def message(self) -> SignalInstance: ...

    def pull(
        self,
        tag: str,
        work: Callable[[Source], Result],
        done: Callable[[Result], object],
        failed: Callable[[str], object] | None = None,
    ) -> None: ...
