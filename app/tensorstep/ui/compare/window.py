"""The window of one comparison. It runs it, shows the results, and owns its processes until it is closed."""

from __future__ import annotations

import json
from dataclasses import replace
from functools import partial
from pathlib import Path, PurePath

from PySide6.QtCore import Signal
from PySide6.QtGui import QCloseEvent
from PySide6.QtWidgets import QMainWindow, QMenu, QPushButton, QStackedWidget

from tensorstep.analysis.compare.comparer import Comparer, Request
from tensorstep.analysis.compare.report import report_lines
from tensorstep.errors import TensorstepError
from tensorstep.graph.outline import Item, Outline
from tensorstep.system.files import refuse_to_overwrite, replacing
from tensorstep.system.terminal import printable
from tensorstep.ui.compare.links import Links
from tensorstep.ui.compare.repair_dialog import RepairDialog
from tensorstep.ui.compare.results import Results
from tensorstep.ui.extract.command import extract_as_model
from tensorstep.ui.state.session_model import SessionModel
from tensorstep.ui.widgets.actions import Actions, Entry
from tensorstep.ui.widgets.basic import ElidedLabel, action
from tensorstep.ui.widgets.file_dialogs import choose_destination
from tensorstep.ui.widgets.progress import ProgressPanel
from tensorstep.ui.worker import Worker
from tensorstep.wire.channel import strict_json
from tensorstep.wire.launch import Launch

_MESSAGE_MS = 6000


class CompareWindow(QMainWindow):
    """Runs one comparison and shows its results.

    It lives on the GUI thread; the comparison runs on a worker of its own.
    """

    change_wanted = Signal()
    other_wanted = Signal(object)
    """A Request to take this one's place."""
    gone = Signal(object)
    """This window, once it is closed and its threads have ended. It may come from any thread."""

    def __init__(self, request: Request, session_model: SessionModel) -> None:
        super().__init__()
        self.request, self._session_model, self._closed = request, session_model, False
        self._comparer, self._names = Comparer(request), _names(request)
        self.worker = Worker("compare", self)
        self.results: Results | None = None
        self.progress, self._pages = ProgressPanel(), QStackedWidget()
        self._pages.addWidget(self.progress)
        self.setCentralWidget(self._pages)
        self.setWindowTitle("{} against {} – Tensorstep".format(*self._names))
        self.progress.begin("Comparing {} with {}".format(*self._names), "Opening")
        self.progress.cancelled.connect(self.close)
        self.progress.retry_wanted.connect(self.change_wanted)
        self.repairs: list[RepairDialog] = []
        self.commands = Actions(self.menuBar(), {"&Comparison": self._entries()})
        self.worker.submit("compare", self._compare, self._show_results, self._show_failure)

    def _entries(self) -> list[Entry]:
        def has_results() -> bool:
            return self.results is not None

        def has_cause() -> bool:
            return self.results is not None and self.results.links.cause is not None

        return [
            Entry("change", "&Change…", self.change_wanted.emit, shortcut="Ctrl+D"),
            Entry("swap", "S&wap A and B", self._swap, lambda: self.request.b is not None, "Ctrl+Shift+D"),
            Entry(
                "cause",
                "&Show the cause",
                lambda: self.results.show_cause() if self.results else None,
                has_cause,
                "Ctrl+G",
            ),
            Entry("repair", "&Repair…", self._repair, self._can_repair, "Ctrl+R", starts_group=True),
            Entry("report", "&Export the report…", self._choose_report, has_results, "Ctrl+E"),
            Entry("close", "C&lose", self.close, shortcut="Ctrl+W", starts_group=True),
        ]

    def _swap(self) -> None:
        request = self.request
        self.other_wanted.emit(
            replace(request, a=replace(request.a, target=request.b or ""), b=request.a.target)
        )

    def _can_repair(self) -> bool:
        return (
            self.results is not None
            and self.request.b is not None
            and self.results.links.compared.step is None
        )

    def _repair(self) -> None:
        self.repairs.append(dialog := RepairDialog(self, self._session_model, self.request))
        dialog.open()

    def _choose_report(self) -> None:
        name = f"{self.request.a.stem}-comparison.txt"
        choose_destination(self, "Export the report", "Text", name, self._write_report, json="JSON")

    def _write_report(self, path: Path) -> None:
        assert self.results is not None
        compared, request = self.results.links.compared, self.request

        def write() -> None:
            refuse_to_overwrite(path, request.a.target, request.b, request.a.inputs)
            report = compared.to_json()
            lines = [f"A: {self._names[0]}", f"B: {self._names[1]}", "", *report_lines(report, None)]
            is_json = path.suffix.lower() == ".json"
            text = json.dumps(strict_json(report), indent=2) if is_json else "\n".join(map(printable, lines))
            with replacing(path) as file:
                file.write(f"{text}\n".encode(errors="backslashreplace"))

        tell = self.statusBar().showMessage
        self.worker.submit(f"report {path}", write, lambda _: tell(f"Saved {path.name}.", _MESSAGE_MS), tell)

    def closeEvent(self, event: QCloseEvent) -> None:
        if not self._closed:
            self._closed = True
            for dialog in self.repairs:
                dialog.reject()
            self.worker.cancel("compare")
            self._comparer.cancel()
            self._session_model.close_in_background(self._release)

    def _compare(self) -> Links:
        try:
            return Links(self._comparer.run(self.progress.report))
        except TensorstepError:
            self._comparer.close()
            raise

    def _release(self) -> None:
        if self.results is not None:
            self.results.shutdown()
        self.worker.close()
        for dialog in self.repairs:
            dialog.released.wait()
        self._comparer.close()
        self.gone.emit(self)

    def _show_failure(self, sentence: str) -> None:
        self.progress.title.setText("{} could not be compared with {}".format(*self._names))
        self.progress.fail(sentence, "Change…")

    def _show_results(self, links: Links) -> None:
        self.results = results = Results(links, self._names, self.worker)
        self._pages.addWidget(results)
        self._pages.setCurrentWidget(results)
        self.change = QPushButton("Change…")
        self.change.setToolTip("Compare again, with other files, inputs or tolerances (Ctrl+D)")
        self.change.clicked.connect(self.change_wanted)
        self.repair = QPushButton("Repair…")
        self.repair.setToolTip("Put the fewest ops of B back to A's precision (Ctrl+R)")
        self.repair.clicked.connect(self._repair)
        for button in (self.repair, self.change):
            results.banner.row.addWidget(button)
        self.repair.setVisible(self._can_repair())
        self.commands.update()
        bar, self.notes = self.statusBar(), ElidedLabel("muted")
        self.notes.setText(" ".join(links.found.notes))
        bar.setContentsMargins(6, 0, 8, 0)
        bar.addWidget(self.notes, 8)
        bar.addWidget(results.viewer.pages.readout, 5)
        results.viewer.fetcher.message.connect(lambda text: bar.showMessage(text, _MESSAGE_MS))
        for graph, target in zip(results.graphs, (self.request.a.target, self.request.b)):
            if target is not None and links.compared.step is None and not self.request.is_export:
                launch = replace(self.request.a, target=target)
                graph.menu_wanted.connect(partial(self._offer_extraction, launch, graph.outline))
        results.show_cause()

    def _offer_extraction(self, launch: Launch, outline: Outline, menu: QMenu, item: Item) -> None:
        nodes = outline.nodes_under(item)
        extract = partial(extract_as_model, self, self._session_model, launch, nodes, title=item.label)
        if any(node.kind == "op" for node in nodes):
            menu.addAction(action(menu, "Extract as a model…", "extract", extract))


def _names(request: Request) -> tuple[str, str]:
    """As much of each path as tells the two apart."""
    a = PurePath(request.a.target)
    if request.is_export:
        return a.name, "its export"
    if request.b is None:
        return a.name, f"{a.name} optimised ({request.level})"
    b = PurePath(request.b)
    depth = 2 if a.name == b.name and a != b else 1
    return str(PurePath(*a.parts[-depth:])), str(PurePath(*b.parts[-depth:]))
