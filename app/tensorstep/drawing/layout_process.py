"""Graphviz in a child process, because it holds the GIL and cannot be interrupted."""

from __future__ import annotations

import json
import subprocess
import threading
from contextlib import suppress
from typing import Any

from tensorstep.errors import TensorstepError
from tensorstep.system.subprocesses import helper_command

CACHE_BYTES = 32_000_000


class LayoutProcess:
    """Any thread may ask, and they are served in turn. A child that overran `timeout` seconds is replaced."""

    def __init__(self, timeout: float = 5.0) -> None:
        self.timeout = timeout
        self._turn = threading.Lock()
        self._life = threading.Lock()
        self._closed = False
        self._answers: dict[str, bytes] = {}
        self._cached_bytes = 0
        self._child = _start()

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
            self._restart()
        child, answer = self._child, b""
        if child is not None and child.stdin is not None and child.stdout is not None:
            with suppress(OSError):
                child.stdin.write(json.dumps({"dot": dot, "seconds": self.timeout}).encode() + b"\n")
                child.stdin.flush()
                answer = child.stdout.readline()
        if answer.endswith(b"\n"):
            return answer
        self._restart()
        return b"null"

    def _restart(self) -> None:
        self._discard()
        with self._life:
            self._check_open()
            self._child = _start()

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

    def _check_open(self) -> None:
        if self._closed:
            raise TensorstepError("The graph was closed before its layout was done.")


def _start() -> subprocess.Popen[bytes] | None:
    try:
        return subprocess.Popen(
            helper_command("layout"),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
        )
    except OSError:
        return None
