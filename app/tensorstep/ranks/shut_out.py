"""Notice the processes under a command that use a framework, but cannot call in to say so."""

from __future__ import annotations

import contextlib
import re
import time
from pathlib import Path

import psutil

SECONDS_BETWEEN_LOOKS = 0.5
"""Importing a framework takes longer."""
_LIBRARIES = re.compile(rb"/libtorch_python|/jaxlib/|/libmindspore")


class ShutOut:
    """Only Linux tells cheaply which libraries a process has loaded. Elsewhere this finds none."""

    def __init__(self) -> None:
        self.called_in: set[int] = set()
        self._loaded: dict[int, str] = {}
        self._looked = 0.0

    @property
    def commands(self) -> list[str]:
        """Ask once the job is over: until then, one may still be importing its framework."""
        return list(dict.fromkeys(text for pid, text in self._loaded.items() if pid not in self.called_in))

    def look_under(self, pid: int) -> None:
        if psutil.LINUX and time.monotonic() > self._looked + SECONDS_BETWEEN_LOOKS:
            self._looked = time.monotonic()
            with contextlib.suppress(psutil.Error):
                self._visit(psutil.Process(pid))

    def _visit(self, process: psutil.Process) -> None:
        # What a framework starts, such as its compile workers, may have a PYTHONPATH of its own with good reason.
        if process.pid in self.called_in or process.pid in self._loaded:
            return
        with contextlib.suppress(psutil.Error, OSError):
            if _LIBRARIES.search(Path(f"/proc/{process.pid}/maps").read_bytes()):
                if words := process.cmdline():
                    self._loaded[process.pid] = " ".join([Path(words[0]).name, *words[1:]])[:200]
                return
            for child in process.children():
                self._visit(child)
