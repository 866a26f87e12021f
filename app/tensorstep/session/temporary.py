"""Where the window records a run until the user saves it."""

from __future__ import annotations

import contextlib
import os
import re
import secrets
from collections.abc import Iterable
from pathlib import Path

from tensorstep.errors import TensorstepError
from tensorstep.recording.schema import SUFFIX
from tensorstep.session.session import Session
from tensorstep.system.paths import own_folder
from tensorstep.watch.watchpoint import Watchpoint
from tensorstep.wire.launch import Launch

_INTERRUPTED_KEPT = 3


class ScratchSession(Session):
    """Records to a file that goes when the session is closed."""

    def __init__(self, launch: Launch, watchpoints: Iterable[Watchpoint] = ()) -> None:
        name = re.sub(r"[^\w-]", "_", Path(launch.target).stem)[:40]
        self._scratch = _folder() / f"{name}.{os.getpid()}.{secrets.token_hex(3)}{SUFFIX}"
        super().__init__(launch, self._scratch, watchpoints=watchpoints)

    def _begin_recording(self, record: Path | None) -> None:
        try:
            super()._begin_recording(record)
        except TensorstepError:  # a read-only home folder leaves memory to record in
            super()._begin_recording(None)

    def close(self) -> None:
        super().close()
        with contextlib.suppress(OSError):
            self._scratch.unlink()


def interrupted_runs() -> list[Path]:
    """What windows that were killed left behind, newest first. All but the newest few are deleted."""
    import psutil

    left = []
    for path in _folder().glob(f"*{SUFFIX}"):
        with contextlib.suppress(OSError, ValueError, IndexError):
            if not psutil.pid_exists(int(path.name.split(".")[1])):
                left.append((path.stat().st_mtime, path))
    paths = [path for _, path in sorted(left, reverse=True)]
    for path in paths[_INTERRUPTED_KEPT:]:
        with contextlib.suppress(OSError):
            path.unlink()
    return paths[:_INTERRUPTED_KEPT]


def _folder() -> Path:
    return own_folder("state") / "runs"
