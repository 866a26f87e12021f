"""Work off the GUI thread, where the newest request wins."""

from __future__ import annotations

import threading
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any, TypeVar

from PySide6 import QtCore, QtGui, QtSvg, QtWidgets
from PySide6.QtCore import QObject, Qt, Signal, Slot

from tensorstep.errors import TensorstepError

Result = TypeVar("Result")


@dataclass(eq=False)
class _Job:
    tag: str
    work: Callable[[], Any]
    done: Callable[[Any], object] | None
    failed: Callable[[str], object] | None
    keep_stale: bool
    result: Any = None
    error: Exception | None = None


@cache
def _make_qt_classes() -> None:
    """PySide makes each class on its first use, and crashes if two threads do so at once."""
    for module in (QtCore, QtGui, QtSvg, QtWidgets):
        for name in dir(module):
            getattr(module, name)


class Worker(QObject):
    """One thread that does jobs in turn and hands their results to the GUI thread.

    A job replaces a waiting one with the same tag, and the answer to a replaced job is dropped.
    Submit jobs on the GUI thread: `work` runs on the worker's thread, `done` and `failed` on the GUI thread.
    """

    failed = Signal(str)
    """A TensorstepError that the job's own `failed` did not take."""
    _finished = Signal(object)

    def __init__(self, name: str, parent: QObject | None = None) -> None:
        super().__init__(parent)
        _make_qt_classes()
        self._waiting: dict[str, _Job] = {}
        self._newest: dict[str, _Job] = {}
        self._wake = threading.Condition()
        self._closed = False
        self._finished.connect(self._deliver, Qt.ConnectionType.QueuedConnection)
        self._thread = threading.Thread(target=self._serve, name=f"tensorstep-{name}", daemon=True)
        self._thread.start()

    @property
    def idle(self) -> bool:
        return not self._newest

    def submit(
        self,
        tag: str,
        work: Callable[[], Result],
        done: Callable[[Result], object] | None = None,
        failed: Callable[[str], object] | None = None,
        *,
        keep_stale: bool = False,
    ) -> None:
        """`keep_stale` delivers a replaced job's answer too, for views that a running target keeps replacing."""
        with self._wake:
            if not self._closed:
                self._waiting[tag] = self._newest[tag] = _Job(tag, work, done, failed, keep_stale)
                self._wake.notify()

    def cancel(self, tag: str) -> None:
        with self._wake:
            self._waiting.pop(tag, None)
            self._newest.pop(tag, None)

    def close(self) -> None:
        """Drop what waits and join the thread. Unblock the running job first, if it can block."""
        with self._wake:
            self._closed = True
            self._waiting.clear()
            self._newest.clear()
            self._wake.notify()
        self._thread.join()

    def _serve(self) -> None:
        while True:
            with self._wake:
                self._wake.wait_for(lambda: self._waiting or self._closed)
                if self._closed:
                    return
                job = self._waiting.pop(next(iter(self._waiting)))
            try:
                job.result = job.work()
            except Exception as error:
                job.error = error
            self._finished.emit(job)
            del job

    @Slot(object)
    def _deliver(self, job: _Job) -> None:
        with self._wake:
            newest = self._newest.get(job.tag)
            if newest is job:
                del self._newest[job.tag]
            elif newest is None or not job.keep_stale:
                return
        if isinstance(job.error, TensorstepError):
            (job.failed or self.failed.emit)(str(job.error))
        elif job.error is not None:
            raise job.error
        elif job.done is not None:
            job.done(job.result)
