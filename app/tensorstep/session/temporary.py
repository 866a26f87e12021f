"""Where the window records a run until the user saves it."""

from __future__ import annotations

import contextlib
import os
import re
import secrets
from pathlib import Path

from tensorstep.recording.schema import SUFFIX
from tensorstep.system.paths import own_folder
from tensorstep.wire.launch import Launch

_INTERRUPTED_KEPT = 3


def scratch_path(launch: Launch) -> Path:
    name = re.sub(r"[^\w-]", "_", launch.stem)[:40]
    return _folder() / f"{name}.{os.getpid()}.{secrets.token_hex(3)}{SUFFIX}"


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
