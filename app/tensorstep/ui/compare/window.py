"""The window of one comparison. It runs it, shows the results, and owns its processes until it is closed."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from pathlib import PurePath

from PySide6.QtCore import Signal
from PySide6.QtGui import QCloseEvent, QKeySequence
from PySide6.QtWidgets import QMainWindow, QMenu, QPushButton, QStackedWidget

from tensorstep.analysis.compare.comparer import Comparer, Request
from tensorstep.errors import TensorstepError
from tensorstep.graph.outline import Item, Outline
from tensorstep.ui.compare.links import Links
from tensorstep.ui.compare.results import Results
from tensorstep.ui.extract.command import extract_as_model
from tensorstep.ui.state.session_model import SessionModel
from tensorstep.ui.widgets.basic import ElidedLabel, action
from tensorstep.ui.widgets.progress import ProgressPanel
from tensorstep.ui.worker import Worker
from tensorstep.wire.launch import Launch

_MESSAGE_MS = 6000


class CompareWindow(QMainWindow):
    """Runs one comparison and shows its results.

    It lives on the GUI thread; the comparison runs on a worker of its own.
    """

    change_wanted = Signal()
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
        self.addAction(closing := action(self, "Close", "", self.close))
        closing.setShortcut(QKeySequence("Ctrl+W"))
        self.worker.submit("compare", self._compare, self._show_results, self._show_failure)

    def closeEvent(self, event: QCloseEvent) -> None:
        if not self._closed:
            self._closed = True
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
        self.change.setShortcut("Ctrl+D")
        self.change.setToolTip("Compare again, with other files, inputs or tolerances (Ctrl+D)")
        self.change.clicked.connect(self.change_wanted)
        results.banner.row.addWidget(self.change)
        bar, self.notes = self.statusBar(), ElidedLabel("muted")
        self.notes.setText(" ".join(links.found.notes))
        bar.setContentsMargins(6, 0, 8, 0)
        bar.addWidget(self.notes, 8)
        bar.addWidget(results.viewer.pages.readout, 5)
        results.viewer.fetcher.message.connect(lambda text: bar.showMessage(text, _MESSAGE_MS))
        for graph, target in zip(results.graphs, (self.request.a.target, self.request.b)):
            if target is not None and links.compared.step is None:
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
    if request.b is None:
        return a.name, f"{a.name} optimised ({request.level})"
    b = PurePath(request.b)
    depth = 2 if a.name == b.name and a != b else 1
    return str(PurePath(*a.parts[-depth:])), str(PurePath(*b.parts[-depth:]))
