"""Where the window records a run until the user saves it."""

from __future__ import annotations

import contextlib
import os
import re
import secrets
from collections.abc import Iterable
from pathlib import Path

from tensorstep.paths import own_folder
from tensorstep.recording.schema import SUFFIX
from tensorstep.session.session import Session
from tensorstep.watch.watchpoint import Watchpoint
from tensorstep.wire.launch import Launch


class ScratchSession(Session):
    """Records to a file that goes when the session is closed."""

    def __init__(self, launch: Launch, watchpoints: Iterable[Watchpoint] = ()) -> None:
        name = re.sub(r"[^\w-]", "_", Path(launch.target).stem)[:40]
        self._scratch = own_folder("state") / "runs" / f"{name}.{os.getpid()}.{secrets.token_hex(3)}{SUFFIX}"
        super().__init__(launch, self._scratch, watchpoints=watchpoints)

    def close(self) -> None:
        super().close()
        with contextlib.suppress(OSError):
            self._scratch.unlink()
