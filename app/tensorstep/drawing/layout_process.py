"""Graphviz in a child process, because it holds the GIL and cannot be interrupted."""

from __future__ import annotations

import json
import subprocess
import tempfile
import threading
from contextlib import suppress
from typing import IO, Any

from tensorstep.errors import TensorstepError
from tensorstep.system import log
from tensorstep.system.subprocesses import helper_command

CACHE_BYTES = 32_000_000
_OVERRAN = 1
"""The exit code with which the child's watchdog ends it."""
_MOST_LOGGED = 8000


class LayoutProcess:
    """Any thread may ask, and they are served in turn. A child that overran `timeout` seconds is replaced."""

    def __init__(self, timeout: float = 5.0) -> None:
        self.timeout = timeout
        self._turn = threading.Lock()
        self._life = threading.Lock()
        self._closed = False
        self._answers: dict[str, bytes] = {}
        self._cached_bytes = 0
        self._errors: IO[bytes] | None = None
        self._child = self._start()

    def run(self, dot: str) -> dict[str, Any] | None:
        """Node centres by name and splines by id, in points with y upwards; None if Graphviz failed."""
        with self._turn:
            self._check_open()
            answer = self._answers.get(dot)
            if answer is None:
                answer = self._ask(dot)
                if self._cached_bytes > CACHE_BYTES:
                    self._answers, self._cached_bytes = {}, 0
                # Failures are kept too, or every redraw would wait for the same timeout.
                self._answers[dot] = answer
                self._cached_bytes += len(dot) + len(answer)
        return json.loads(answer)

    def close(self) -> None:
        with self._life:
            self._closed = True
            if self._child is not None:
                self._child.kill()
        with self._turn:
            self._discard()

    def _ask(self, dot: str) -> bytes:
        if self._child is None or self._child.poll() is not None:
            self._log_failure()
            self._restart()
        child, answer = self._child, b""
        if child is not None and child.stdin is not None and child.stdout is not None:
            with suppress(OSError):
                child.stdin.write(json.dumps({"dot": dot, "seconds": self.timeout}).encode() + b"\n")
                child.stdin.flush()
                answer = child.stdout.readline()
        if answer == b"null\n":
            self._log_failure()
        if answer.endswith(b"\n"):
            return answer
        if child is not None:
            child.wait()
        self._log_failure()
        self._restart()
        return b"null"

    def _log_failure(self) -> None:
        """An overrun is no error, as large graphs are then laid out in a simpler way."""
        if self._child is None or self._errors is None or self._closed:
            return
        self._errors.seek(0)
        said, code = self._errors.read()[-_MOST_LOGGED:].decode(errors="replace"), self._child.poll()
        self._errors.seek(0)
        self._errors.truncate()
        if code != _OVERRAN or "Traceback" in said:
            what = "could not lay out a graph" if code is None else f"ended with code {code}"
            log.write(f"Graphviz {what}.\n{said}".rstrip())

    def _restart(self) -> None:
        self._discard()
        with self._life:
            self._check_open()
            self._child = self._start()

    def _discard(self) -> None:
        with self._life:
            child, self._child = self._child, None
        if child is not None:
            child.kill()
            child.wait()
            for pipe in (child.stdin, child.stdout):
                if pipe is not None:
                    with suppress(OSError):
                        pipe.close()
        if self._errors is not None:
            self._errors.close()
            self._errors = None

    def _check_open(self) -> None:
        if self._closed:
            raise TensorstepError("The graph was closed before its layout was done.")

    def _start(self) -> subprocess.Popen[bytes] | None:
        try:
            # A file, since a pipe that nobody reads would block the child.
            self._errors = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
            return subprocess.Popen(
                helper_command("layout"),
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=self._errors,
                creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
            )
        except OSError as error:
            log.write(f"Graphviz could not be started.\n{log.details(error)}")
            return None
