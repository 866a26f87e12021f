"""One planner on a thread of its own. Its process stays between requests, so that scoring is quick."""

from __future__ import annotations

from collections.abc import Callable

from PySide6.QtCore import QObject, Qt, Signal, Slot

from tensorstep.analysis.fusion.planner import Planner
from tensorstep.analysis.jobs import Progress
from tensorstep.errors import TensorstepError
from tensorstep.graph.model import Program
from tensorstep.ui.worker import Result, Worker
from tensorstep.wire.launch import Launch


class PlannerWorker(QObject):
    """Runs a planner on a worker thread. Call it on the GUI thread, where its answers arrive, except for `close`."""

    progressed = Signal(float, str)
    _reported = Signal(float, str)

    def __init__(
        self, parent: QObject, launch: Launch, shown: Program, calibration_seconds: float | None
    ) -> None:
        super().__init__(parent)
        self._planner, self._shown, self._seconds = Planner(launch), shown, calibration_seconds
        self._worker = Worker("fusion", self)
        self._prepared = self._cancelled = False
        self._reported.connect(self._pass_on, Qt.ConnectionType.QueuedConnection)

    @property
    def usable(self) -> bool:
        """Whether it can take another request. A refusal leaves it so, and a crash does not."""
        return self._prepared and self._planner.alive

    def submit(
        self,
        work: Callable[[Planner, Progress], Result],
        done: Callable[[Result], object],
        failed: Callable[[str], object],
    ) -> None:
        self._worker.submit("fusion", lambda: work(self._ready(), self._reported.emit), done, failed)

    def cancel(self) -> None:
        """Nothing more is heard of it. `close` must follow."""
        self._cancelled = True
        self._worker.cancel("fusion")
        self._planner.cancel()

    def close(self) -> None:
        """Blocks."""
        self._worker.close()
        self._planner.close()
        self.deleteLater()

    def _ready(self) -> Planner:
        if not self._prepared:
            self._planner.prepare(self._reported.emit, self._seconds)
            # The planner reads the file anew, and its groups are drawn by the numbers of their nodes.
            if _ops(self._planner.survey.program) != _ops(self._shown):
                raise TensorstepError(
                    "The model's file has changed since it was opened: choose Run > Restart."
                )
            self._prepared = True
        return self._planner

    @Slot(float, str)
    def _pass_on(self, share: float, doing: str) -> None:
        if not self._cancelled:
            self.progressed.emit(share, doing)


def _ops(program: Program) -> list[tuple[str, str]]:
    return [(node.name, node.op) for node in program.nodes]
