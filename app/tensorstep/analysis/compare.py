"""Compare any two targets that can be compared."""

from __future__ import annotations

import math
import os
import tempfile
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

from tensorstep.analysis.compare_models import LEVELS, compare_models
from tensorstep.analysis.compared import Compared
from tensorstep.analysis.jobs import Progress, quiet
from tensorstep.errors import TargetFailed, TensorstepError
from tensorstep.session.session import Session
from tensorstep.session.state import State
from tensorstep.wire.launch import Launch


@dataclass(frozen=True)
class Request:
    a: Launch
    b: str | None = None
    """None stands for A under the runtime's graph optimisations at `level`."""
    level: str = "all"
    rtol: float | None = None
    atol: float | None = None


class Comparer(ExitStack):
    """Owns the processes and scratch files of one comparison. `cancel` may be called from any thread."""

    def __init__(self, request: Request) -> None:
        super().__init__()
        self.request = request
        self._sessions: list[Session] = []
        self._cancelled = False

    def run(self, progress: Progress = quiet) -> Compared:
        request = self.request
        for flag, limit in (("rtol", request.rtol), ("atol", request.atol)):
            if limit is not None and not 0 <= limit < math.inf:
                raise TensorstepError(f"{flag} must be a number from 0 up, not {limit}.")
        if request.level not in LEVELS:
            raise TensorstepError(
                f"The level of optimisation is one of {', '.join(LEVELS)}, not '{request.level}'."
            )
        if request.b is not None and not os.path.exists(request.b):
            raise TensorstepError(f"{request.b} does not exist.")
        # Made first so that it goes last, when no process has its files mapped.
        folder = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="tensorstep-")))
        a = self._open(replace(request.a, full_stats=False, keep_recent=False))
        try:
            return compare_models(a, request.b, folder, request.level, request.rtol, request.atol, progress)
        except TensorstepError:
            if not self._cancelled and a.wait().state is State.DIED:
                raise TargetFailed(a.status.message) from None
            raise

    def cancel(self) -> None:
        self._cancelled = True
        for session in self._sessions:
            session.terminate()

    def _open(self, launch: Launch) -> Session:
        self._sessions.append(session := self.enter_context(Session(launch)))
        if self._cancelled:
            session.terminate()
        if session.wait().state is State.DIED:
            raise TargetFailed(session.status.message)
        return session
