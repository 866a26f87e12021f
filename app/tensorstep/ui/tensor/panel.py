"""The tensor viewer's page."""

from __future__ import annotations

from PySide6.QtWidgets import QWidget

from tensorstep.ui.navigator import Navigator
from tensorstep.ui.runner import Runner
from tensorstep.ui.tensor.grid import Grid
from tensorstep.ui.tensor.sheets import ValueSheet
from tensorstep.ui.tensor.subject import Subject, load
from tensorstep.ui.widgets import stack
from tensorstep.watch.slices import Plane, parse
from tensorstep.wire.events import Place


class TensorPanel(QWidget):
    def __init__(self, runner: Runner, navigator: Navigator) -> None:
        super().__init__()
        self._runner = runner
        self.grid = Grid(runner, "Tensor values")
        stack(self, self.grid)

    def show_place(self, place: Place) -> None:
        self._runner.pull("tensor", lambda session: load(session, place), self._show)

    def _show(self, subject: Subject) -> None:
        plane = Plane.of(parse("", subject.shape or ()))
        self.grid.set_sheet(None if subject.missing else ValueSheet(subject, plane, 4), subject.missing)
