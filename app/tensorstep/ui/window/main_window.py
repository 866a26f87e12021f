"""The main window: it puts the panels in their places."""

from __future__ import annotations

import os
from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtCore import QSize, Qt
from PySide6.QtGui import QCloseEvent, QDragEnterEvent, QDropEvent
from PySide6.QtWidgets import (
    QMainWindow,
    QMenu,
    QStackedWidget,
    QTabWidget,
    QToolBar,
    QToolButton,
    QWidget,
)

from tensorstep.drawing.layout_process import LayoutProcess
from tensorstep.session.state import State
from tensorstep.session.temporary import interrupted_runs
from tensorstep.ui.compare.commands import CompareCommands
from tensorstep.ui.extract.command import ExtractCommands
from tensorstep.ui.fusion.commands import FusionCommands
from tensorstep.ui.history.history_panel import HistoryPanel
from tensorstep.ui.nodes.graph_panel import GraphPanel
from tensorstep.ui.nodes.node_panel import NodePanel
from tensorstep.ui.nodes.node_tree import NodeTree
from tensorstep.ui.run.banner import Banner
from tensorstep.ui.run.notices import Notices
from tensorstep.ui.run.output_panel import OutputPanel
from tensorstep.ui.run.rank_selector import RankSelector
from tensorstep.ui.run.run_controls import RunControls
from tensorstep.ui.run.timeline import Timeline
from tensorstep.ui.source.editor import Editor
from tensorstep.ui.source.panel import SourcePanel
from tensorstep.ui.state.cursor import Navigator
from tensorstep.ui.state.highlights import Marker
from tensorstep.ui.state.session_model import Runner
from tensorstep.ui.state.settings import Settings
from tensorstep.ui.watching.findings_panel import FindingsPanel
from tensorstep.ui.watching.hits_panel import HitsPanel
from tensorstep.ui.watching.watch_commands import WatchCommands
from tensorstep.ui.watching.watchpoints_panel import WatchpointsPanel
from tensorstep.ui.widgets.basic import ask, label, stack
from tensorstep.ui.widgets.theme import theme
from tensorstep.ui.window.actions import Actions
from tensorstep.ui.window.docks import Docks
from tensorstep.ui.window.file_commands import FileCommands
from tensorstep.ui.window.full_screen import FullScreen
from tensorstep.ui.window.saved_state import LayoutMemory, TargetMemory
from tensorstep.ui.window.start_page import StartPage
from tensorstep.ui.window.tab_order import move_focus
from tensorstep.wire.events import Place, StopReason

if TYPE_CHECKING:
    from tensorstep.recording.recording import StoredHit
    from tensorstep.ui.history.layers_panel import LayersPanel
    from tensorstep.ui.history.times_panel import TimesPanel
    from tensorstep.ui.pipeline.panel import PipelinePanel
    from tensorstep.ui.run.input_buttons import Exhibit
    from tensorstep.ui.tensor.panel import TensorPanel

_MESSAGE_MS = 6000
_FRAME = QSize(8, 40)
"""Room for the title bar and borders, which would push the status bar off a small screen."""


class MainWindow(QMainWindow):
    def __init__(self, layouts: LayoutProcess | None = None, remembers: bool = True) -> None:
        super().__init__()
        self.setAcceptDrops(True)
        self.settings = Settings()
        theme.apply(self.settings.theme)
        self.runner = runner = Runner(self)
        self.navigator = navigator = Navigator(runner)
        self.marker = marker = Marker(runner, navigator)
        self.controls = RunControls(self, runner, navigator)
        self.start_page = StartPage()
        self.ranks = RankSelector(runner)
        self.banner = Banner(runner, navigator, marker)
        self.ranks.ranks_stopped.connect(self.banner.read)
        self.graph = GraphPanel(runner, navigator, marker, layouts or LayoutProcess(), self.settings)
        self.full_screen = FullScreen(self)
        self.tree = NodeTree(runner, navigator, marker)
        self.watch_commands = WatchCommands(self, runner, navigator)
        self.watchpoints = WatchpointsPanel(runner, navigator, self.watch_commands)
        self.hits = HitsPanel(runner, navigator, self.watch_commands)
        self.findings = FindingsPanel(marker)
        self.node = NodePanel(navigator, marker.values)
        self.history = HistoryPanel(runner, navigator)
        self.notices = Notices(runner, marker, self.banner)
        self.editor = Editor(self, runner, self.settings)
        self.source = SourcePanel(runner, navigator, marker, self.editor)
        self.output = OutputPanel(runner)
        self.files = FileCommands(self, runner, self.graph, self.settings)
        self.comparisons = CompareCommands(self, runner)
        self.extracts = ExtractCommands(self)
        self.fusion = FusionCommands(self)
        self.commands = Actions(self)
        moves = self.commands.some("step back", "step forward", "latest step")
        self.timeline = Timeline(runner, navigator, marker, self.controls.travel, moves)
        self.tensor: TensorPanel | None = None
        self.layers: LayersPanel | None = None
        self.times: TimesPanel | None = None
        self.pipeline: PipelinePanel | None = None
        self._closed = self._arranged = False
        self._build_pages()
        self._build_toolbar()
        self.docks = Docks(self)
        self.statusBar().addWidget(self.controls.state, 1)
        self.statusBar().addPermanentWidget(self.controls.past)
        self.statusBar().addPermanentWidget(self.controls.device)
        self.statusBar().setContentsMargins(6, 0, 8, 0)
        self._connect()
        room = self.screen().availableSize() - _FRAME
        self.resize(QSize(1440, 900).boundedTo(room.expandedTo(QSize(1366, 700))))
        self._show_page()
        if remembers:
            LayoutMemory(self)
            TargetMemory(self)

    def set_theme(self, mode: str) -> None:
        self.settings.set("theme", mode)
        theme.apply(mode)

    def focus_search(self) -> None:
        self.raise_panel(self.tree)
        self.tree.search.setFocus()
        self.tree.search.selectAll()

    def raise_panel(self, panel: QWidget) -> None:
        if not self.docks.away:
            self.docks[panel].show()
            self.docks[panel].raise_()

    def show_tensor(self, place: Place, index: tuple[int, ...] = ()) -> None:
        self.tabs.setCurrentWidget(self._tensor_host)
        assert self.tensor is not None
        self.tensor.show_place(place, index)

    def closeEvent(self, event: QCloseEvent) -> None:
        if self.files.unsaved:
            event.ignore()
            self.files.after_asking(self._quit)
        else:
            self.shutdown()

    def shutdown(self) -> None:
        if not self._closed:
            self._closed = True
            self.graph.shutdown()
            self.runner.shutdown()
            self.settings.save()

    def focusNextPrevChild(self, forward: bool) -> bool:
        return move_focus(self, forward)

    def dragEnterEvent(self, event: QDragEnterEvent) -> None:
        if any(url.isLocalFile() for url in event.mimeData().urls()):
            event.acceptProposedAction()

    def dropEvent(self, event: QDropEvent) -> None:
        for url in [url for url in event.mimeData().urls() if url.isLocalFile()][:1]:
            self.files.open(url.toLocalFile())

    def _quit(self) -> None:
        self.shutdown()
        self.close()

    def _build_pages(self) -> None:
        self.tabs, self._tensor_host, self._work = QTabWidget(documentMode=True), QWidget(), QWidget()
        self.tabs.addTab(self.graph, "Graph")
        self.tabs.addTab(self._tensor_host, "Tensor")
        self._layers_host, self._times_host, self.pipeline_host = QWidget(), QWidget(), QWidget()
        self.tabs.addTab(self._layers_host, "Layers")
        self.tabs.addTab(self._times_host, "Op times")
        self.tabs.insertTab(1, self.pipeline_host, "Data pipeline")
        self.tabs.currentChanged.connect(self._fill_tab)
        stack(self._work, self.banner, self.notices, self.tabs, self.timeline).setStretchFactor(self.tabs, 1)
        self.pages = QStackedWidget()
        self.pages.addWidget(self.start_page)
        self.pages.addWidget(self._work)
        self.setCentralWidget(self.pages)

    def _fill_tab(self) -> None:
        if self.tabs.currentWidget() is self._tensor_host and self.tensor is None:
            from tensorstep.ui.tensor.panel import TensorPanel

            self.tensor = TensorPanel(self.runner, self.navigator)
            stack(self._tensor_host, self.tensor)
        if self.tabs.currentWidget() is self._layers_host and self.layers is None:
            from tensorstep.ui.history.layers_panel import LayersPanel

            self.layers = LayersPanel(self.runner, self.navigator)
            stack(self._layers_host, self.layers)
        if self.tabs.currentWidget() is self._times_host and self.times is None:
            from tensorstep.ui.history.times_panel import TimesPanel

            self.times = TimesPanel(self.runner, self.navigator)
            stack(self._times_host, self.times)
        if self.tabs.currentWidget() is self.pipeline_host and self.pipeline is None:
            from tensorstep.ui.pipeline.panel import PipelinePanel

            self.pipeline = PipelinePanel(self.runner, self.commands["full screen"])
            stack(self.pipeline_host, self.pipeline)
            self.pipeline_host.setFocusProxy(self.pipeline)

    def _build_toolbar(self) -> None:
        self.toolbar = bar = QToolBar("Run", movable=False, iconSize=QSize(18, 18))
        bar.setObjectName("Run")
        bar.toggleViewAction().setVisible(False)
        commands = self.commands
        bar.addActions(commands.some("continue", "pause"))
        bar.addSeparator()
        bar.addAction(commands["step"])
        bar.addWidget(self.controls.count)
        bar.addActions(commands.some("next op", "run to", "go to current"))
        bar.addSeparator()
        bar.addActions(commands.some("step back", "previous op"))
        bar.addSeparator()
        bar.addActions(commands.some("restart", "terminate"))
        self.ranks.add_to(bar)
        bar.addSeparator()
        bar.addWidget(label("Graph ", "muted"))
        bar.addWidget(self.controls.graphs)
        bar.addActions(commands.some("previous node", "next node"))
        for action in commands.some("continue", "pause", "step", "next op"):
            if isinstance(button := bar.widgetForAction(action), QToolButton):
                button.setToolButtonStyle(Qt.ToolButtonStyle.ToolButtonTextBesideIcon)
        self.addToolBar(bar)
        self.graph.offer(commands, self.tree)
        self.tree.search_bar.offer(commands.some("previous match", "next match"))
        self.tree.view.addActions(commands.some("run to", "toggle breakpoint", "extract", "score selection"))
        self.watchpoints.offer(
            commands.some("add watchpoint", "edit watchpoint", "delete watchpoint", "clear watchpoints")
            + commands.some("recommended watchpoints", "recheck")
        )

    def _connect(self) -> None:
        runner, navigator = self.runner, self.navigator
        for signal in (
            runner.status_changed,
            runner.watchpoints_changed,
            navigator.selection_changed,
            navigator.outline_changed,
            self.controls.travel.moved,
            navigator.watchpoint_selected,
            self.watch_commands.recheck_changed,
            self.graph.trail.changed,
            self.marker.finder.answered,
            self.marker.trace_changed,
            self.full_screen.changed,
        ):
            signal.connect(self.commands.update)
        runner.session_changed.connect(self._show_page)
        runner.nodes_changed.connect(self._suit_the_target)
        runner.stopped.connect(self._stopped)
        runner.status_changed.connect(self._uncover_state)
        runner.message.connect(lambda text: self.statusBar().showMessage(text, _MESSAGE_MS))
        runner.problem.connect(lambda text: ask(self, "Tensorstep", text))
        navigator.tensor_requested.connect(self.show_tensor)
        self.watchpoints.created.connect(lambda: self.raise_panel(self.watchpoints))
        self.watch_commands.recheck_begun.connect(lambda: self.raise_panel(self.hits))
        self.start_page.chosen.connect(self.files.open)
        self.start_page.browse.connect(self.files.browse)
        self.start_page.browse_folder.connect(self.files.browse_folder)
        self.banner.restart_wanted.connect(self.files.restart)
        self.banner.findings_wanted.connect(lambda: self.raise_panel(self.findings))
        self.banner.evidence.chosen.connect(self._show_exhibit)
        self.graph.menu_wanted.connect(self._fill_context_menu)
        self.graph.trail.listen_to(self.graph.view, self.tree.view, self.node.rows)

    def _show_exhibit(self, exhibit: Exhibit) -> None:
        self.show_tensor(exhibit.place, exhibit.element)

    def _suit_the_target(self) -> None:
        """Once for each session, so that the source stays away if the user closes it."""
        session = self.runner.session
        if session is None or not self.runner.ready or self._arranged:
            return
        self._arranged = True
        wanted = session.info.grows or any(each.stack for each in session.program.nodes)
        self.docks.show_source(wanted)
        pipeline_alone = not (wanted or session.program.nodes)
        self.timeline.setVisible(not pipeline_alone)
        if pipeline_alone:
            self.docks.put_away()
            self.tabs.setCurrentWidget(self.pipeline_host)
            self.pipeline_host.setFocus()

    def _fill_context_menu(self, menu: QMenu) -> None:
        menu.addActions(self.commands.some("run to", "toggle breakpoint", "go to current", "fit", "extract"))

    def _show_page(self) -> None:
        session, self._arranged = self.runner.session, False
        if session is None:
            self.full_screen.leave()
        self.setWindowTitle(
            f"{os.path.basename(session.launch.target.rstrip('/'))} – Tensorstep" if session else "Tensorstep"
        )
        self.pages.setCurrentWidget(self._work if session else self.start_page)
        self.toolbar.setVisible(session is not None)
        self.tabs.setCurrentWidget(self.graph)
        self.start_page.show_problem("")
        if session is None:
            self._list_recent([])
            self.runner.chores.submit("interrupted runs", interrupted_runs, self._list_recent)
            self.docks.put_away()
        else:
            self.docks.bring_back()

    def _list_recent(self, interrupted: list[Path]) -> None:
        files = dict.fromkeys(map(str, interrupted), "Recovered from a window that was killed")
        self.start_page.show_recent(
            [(path, files.get(path, "")) for path in dict.fromkeys([*files, *self.settings.recent])]
        )

    def _uncover_state(self) -> None:
        """A message lies over the run's state, which matters more once the run moves."""
        if self.runner.status.state is State.RUNNING:
            self.statusBar().clearMessage()

    def _stopped(self) -> None:
        status, session = self.runner.status, self.runner.session
        if session is not None and status.reason is StopReason.OPENED:
            self.docks[self.output if session.info.grows and not status.begun else self.history].raise_()
        elif status.reason.is_finding:
            self.docks[self.history].raise_()
        if status.state is State.REFUSED:
            self.runner.adopt(None)
            self.start_page.show_problem(status.message)
        elif status.reason.is_finding:
            self.raise_panel(self.hits if status.reason is StopReason.HIT else self.findings)
        elif status.reason is StopReason.OPENED and status.begun:
            self.runner.read("any hit", lambda session: session.recording.hits(1), self._show_recorded_hits)

    def _show_recorded_hits(self, hits: list[StoredHit]) -> None:
        if hits:
            self.raise_panel(self.hits)
