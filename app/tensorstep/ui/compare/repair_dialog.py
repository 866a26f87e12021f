"""Repair B: search for the ops to restore, change the choice by hand, and save the result."""

from __future__ import annotations

import math
import os
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import (
    QApplication,
    QDialog,
    QDialogButtonBox,
    QHeaderView,
    QLineEdit,
    QProgressBar,
    QPushButton,
    QSplitter,
    QTreeWidget,
    QTreeWidgetItem,
    QWidget,
)

from tensorstep.analysis.compare.comparer import Request
from tensorstep.analysis.repair.repairer import Attempt, Repairer
from tensorstep.ui.compare.repair_plot import RepairPlot
from tensorstep.ui.state.session_model import SessionModel
from tensorstep.ui.widgets.banner_frame import BannerFrame
from tensorstep.ui.widgets.basic import Role, label, named, row_of, shortened, stack, tooltip
from tensorstep.ui.widgets.file_dialogs import choose_destination, choose_file
from tensorstep.ui.worker import Worker
from tensorstep.watch.mismatch import percent_text

_STOPS = 1000


class RepairDialog(QDialog):
    """Lives on the GUI thread. The repairer works on this dialog's worker, until the dialog is closed."""

    _reported = Signal(float, str)

    def __init__(self, parent: QWidget, session_model: SessionModel, request: Request) -> None:
        super().__init__(parent)
        self.setWindowTitle("Repair")
        self.resize(960, 560)
        self._session_model, self._request = session_model, request
        self.worker, self.released = Worker("repair", self), threading.Event()
        self._repairers: list[Repairer] = []
        self._measured_on: list[str] | None = None
        self._goal, self._closed = 0.01, False
        self.chosen: Attempt | None = None
        self.goal = named(QLineEdit("1"), "Largest error, in percent")
        self.inputs = named(QLineEdit(request.a.inputs or ""), "Inputs files")
        self.inputs.setPlaceholderText("Made up. Separate several files with ;")
        add, self.start = QPushButton("Add…", autoDefault=False), QPushButton("Search", default=True)
        add.clicked.connect(
            lambda: choose_file(self, "Inputs", ["NumPy files (*.npz *.npy)"], self._add_inputs)
        )
        self.start.clicked.connect(self._start_or_cancel)
        self.banner, self.plot = BannerFrame(), RepairPlot()
        self.bar = named(QProgressBar(textVisible=False, maximum=_STOPS), "Progress")
        self.ops = named(QTreeWidget(), "Ops that B has lowered")
        self.goal.setMaximumWidth(60)
        self.bar.setMaximumHeight(6)
        self.ops.setRootIsDecorated(False)
        self.ops.setHeaderLabels(["Restore this op of A", "Type", "Its error"])
        self.ops.setTextElideMode(Qt.TextElideMode.ElideMiddle)
        self.ops.header().setStretchLastSection(False)
        self.ops.header().setSectionResizeMode(0, QHeaderView.ResizeMode.Stretch)
        self.ops.itemChanged.connect(self._measure_ticked)
        body = QSplitter(handleWidth=8)
        for part in (self.ops, self.plot):
            body.addWidget(part)
        body.setSizes([5500, 4000])
        fields = row_of(label("Largest error"), self.goal, label("%    Inputs"), self.inputs, add, self.start)
        parts = (fields, self.banner, self.bar, body, self._make_buttons())
        stack(self, *parts, margin=12, spacing=8).setStretchFactor(body, 1)
        self._reported.connect(self._advance, Qt.ConnectionType.QueuedConnection)
        self.finished.connect(self._close)
        self._tell("info", "Say how far an output of B may be from A's, and press Search.")

    def _make_buttons(self) -> QDialogButtonBox:
        buttons = QDialogButtonBox(QDialogButtonBox.StandardButton.Close)
        buttons.rejected.connect(self.reject)
        self.copy, self.save = (
            buttons.addButton(text, QDialogButtonBox.ButtonRole.ActionRole)
            for text in ("Copy the names", "Save…")
        )
        self.copy.setToolTip("As a Python list, for nodes_to_exclude or node_block_list")
        self.copy.clicked.connect(
            lambda: QApplication.clipboard().setText(repr(self.chosen and self.chosen.exclude))
        )
        name = f"{Path(self._request.b or '').stem}-repaired.onnx"
        self.save.clicked.connect(
            lambda: choose_destination(self, "Save the repair", "ONNX model", name, self._save)
        )
        return buttons

    def _add_inputs(self, path: Path) -> None:
        self.inputs.setText("; ".join(filter(None, (self.inputs.text().strip(), str(path)))))

    def _tell(self, tone: str, text: str, details: str = "", busy: bool = False) -> None:
        self.banner.say(tone, text, details)
        self.start.setText("Cancel" if busy else "Search")
        self.bar.setVisible(busy)
        for part in (self.copy, self.save, self.ops):
            part.setEnabled(not busy and self.chosen is not None)

    def _start_or_cancel(self) -> None:
        if not self.bar.isHidden():
            self.worker.cancel("repair")
            self._repairers[-1].cancel()
            self._fail("The search was cancelled.", "info")
            return
        self._goal = math.nan
        with suppress(ValueError):
            self._goal = float(self.goal.text().strip().rstrip("%").replace(",", ".")) / 100
        if not 0 <= self._goal < math.inf:
            self._goal = 0.01
            self._tell(
                "origin",
                f"The largest error is a percentage from 0 up, such as 2.5, not '{self.goal.text():.40}'.",
            )
            return
        files = [
            os.path.expanduser(each.strip().strip("\"'"))
            for each in self.inputs.text().split(";")
            if each.strip()
        ]
        if is_new := files != self._measured_on:
            self._repairers.append(
                Repairer(replace(self._request.a, inputs=None), self._request.b or "", files)
            )
        self._measured_on, goal, (*earlier, repairer) = files, self._goal, self._repairers

        def search() -> Attempt:
            for each in earlier:
                each.close()
            if is_new:
                repairer.begin(self._reported.emit)
            return repairer.search(goal, self._reported.emit)

        self.bar.setValue(0)
        self._tell("info", "Opening the models…", busy=True)
        self._submit(search, self._list_ops)

    def _submit(self, work: Callable[[], Attempt], then: Callable[[Attempt], object]) -> None:
        self.worker.submit("repair", work, then, self._fail)

    def _advance(self, share: float, doing: str) -> None:
        if not self.bar.isHidden():
            self.bar.setValue(round(share * _STOPS))
            self.banner.say("info", f"{doing}…")
            self.plot.show_attempts(self._repairers[-1].attempts[:], None, self._goal)

    def _fail(self, sentence: str, tone: str = "origin") -> None:
        self._measured_on = self.chosen = None
        self.ops.clear()
        self._tell(tone, sentence)

    def _list_ops(self, found: Attempt) -> None:
        repairer, rows = self._repairers[-1], []
        errors = repairer.own_errors
        for at in sorted(range(len(repairer.ops)), key=lambda at: (at not in found.ops, -errors.get(at, 0))):
            name, op = repairer.ops[at]
            rows.append(
                row := QTreeWidgetItem(
                    [shortened(name, 300), op, percent_text(errors[at]) if at in errors else ""]
                )
            )
            row.setData(0, Role.UserRole, at)
            row.setToolTip(0, tooltip(name))
            row.setToolTip(
                2, "The model's error when this op alone is lowered. Empty for one that did not stand out."
            )
            row.setCheckState(0, Qt.CheckState.Checked if at in found.ops else Qt.CheckState.Unchecked)
        self.ops.clear()
        self.ops.addTopLevelItems(rows)
        self._show(found)

    def _ticked(self) -> set[int]:
        rows = filter(None, map(self.ops.topLevelItem, range(self.ops.topLevelItemCount())))
        return {row.data(0, Role.UserRole) for row in rows if row.checkState(0) is Qt.CheckState.Checked}

    def _measure_ticked(self) -> None:
        repairer, ticked = self._repairers[-1], self._ticked()
        self.banner.say("info", "Measuring…")
        self._submit(lambda: repairer.attempt(ticked), self._show)

    def _show(self, found: Attempt, saved: str = "") -> None:
        self.chosen, repairer = found, self._repairers[-1]
        tone = "good" if found.error <= self._goal else "hit"
        self._tell(tone, repairer.verdict(found, self._goal), saved or " ".join(repairer.notes))
        self.plot.show_attempts(repairer.attempts[:], found, self._goal)

    def _save(self, path: Path) -> None:
        repairer, ticked = self._repairers[-1], self._ticked()
        done = f"Saved {path.name}, and measured it in plain ONNX Runtime."
        self.worker.submit(
            "save", lambda: repairer.save(ticked, path), lambda found: self._show(found, done),
            lambda sentence: self.banner.say("origin", sentence),
        )  # fmt: skip

    def _close(self) -> None:
        if not self._closed:
            self._closed = True
            for each in self._repairers:
                each.cancel()
            for tag in ("repair", "save"):
                self.worker.cancel(tag)
            self._session_model.close_in_background(self._release)

    def _release(self) -> None:
        self.worker.close()
        for each in self._repairers:
            each.close()
        self.released.set()
