"""Where the window records a run until the user saves it."""

from __future__ import annotations

import contextlib
import os
import re
import secrets
from pathlib import Path

from tensorstep.paths import own_folder
from tensorstep.recording.schema import SUFFIX


def scratch_path(target: str) -> Path:
    name = re.sub(r"[^\w-]", "_", Path(target).stem)[:40]
    return own_folder("state") / "runs" / f"{name}.{os.getpid()}.{secrets.token_hex(3)}{SUFFIX}"


def discard(path: Path) -> None:
    with contextlib.suppress(OSError):
        path.unlink()
