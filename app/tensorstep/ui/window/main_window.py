"""The main window: it puts the panels in their places."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtCore import QSize
from PySide6.QtGui import QCloseEvent, QDragEnterEvent, QDropEvent
from PySide6.QtWidgets import (
    QMainWindow,
    QMenu,
    QStackedWidget,
    QWidget,
)

from tensorstep.drawing.layout_process import LayoutProcess
from tensorstep.queries.curves import is_loss
from tensorstep.session.state import State
from tensorstep.session.temporary import interrupted_runs
from tensorstep.ui.compare.commands import CompareCommands
from tensorstep.ui.console.console_panel import ConsolePanel
from tensorstep.ui.console.variables_panel import VariablesPanel
from tensorstep.ui.extract.command import ExtractCommands
from tensorstep.ui.fusion.commands import FusionCommands
from tensorstep.ui.history.curves_panel import CurvesPanel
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
from tensorstep.ui.state.breakpoints import Breakpoints
from tensorstep.ui.state.context import Context
from tensorstep.ui.state.cursor import Cursor
from tensorstep.ui.state.highlights import Highlights
from tensorstep.ui.state.paused_frames import PausedFrames
from tensorstep.ui.state.session_model import SessionModel
from tensorstep.ui.state.settings import Settings
from tensorstep.ui.watching.findings_panel import FindingsPanel
from tensorstep.ui.watching.hits_panel import HitsPanel
from tensorstep.ui.watching.watch_commands import WatchCommands
from tensorstep.ui.watching.watchpoints_panel import WatchpointsPanel
from tensorstep.ui.watching.why_panel import WhyPanel
from tensorstep.ui.widgets.actions import Actions
from tensorstep.ui.widgets.basic import ask, shortened, stack
from tensorstep.ui.widgets.theme import theme
from tensorstep.ui.window.docks import Area, Docks
from tensorstep.ui.window.file_commands import FileCommands
from tensorstep.ui.window.full_screen import FullScreen
from tensorstep.ui.window.menus import file, help, run, view, watch
from tensorstep.ui.window.saved_state import SavedLayout, SavedTargetState
from tensorstep.ui.window.start_page import StartPage
from tensorstep.ui.window.tab_order import move_focus
from tensorstep.ui.window.toolbar import run_toolbar
from tensorstep.ui.window.work_tabs import WorkTabs
from tensorstep.wire.events import Finding, StopReason
from tensorstep.wire.launch import Capability

if TYPE_CHECKING:
    from tensorstep.recording.recording import StoredHit
    from tensorstep.ui.fusion.controller import FusionController
    from tensorstep.ui.run.input_buttons import InputButton

_MESSAGE_MS = 6000
_FUSION_HEIGHT_SHARE = 0.36
_FRAME = QSize(8, 40)
"""Room for the title bar and borders, which would push the status bar off a small screen."""


class MainWindow(QMainWindow):
    """Makes the shared state and the panels, places them, and connects those that know nothing of each other.

    It lives on the GUI thread. No panel, menu or tool imports it: each is given the objects that it uses.
    """

    def __init__(self, layouts: LayoutProcess | None = None, remembers: bool = True) -> None:
        super().__init__()
        self.setAcceptDrops(True)
        self.settings = Settings()
        theme.apply(self.settings.theme)
        self.session_model = session_model = SessionModel(self)
        self.shared_cursor = cursor = Cursor(session_model)
        self.highlights = highlights = Highlights(session_model, cursor, self.settings)
        self.controls = RunControls(self, session_model, cursor)
        self.start_page = StartPage()
        self.ranks = RankSelector(session_model)
        self.banner = Banner(session_model, cursor, highlights)
        self.ranks.ranks_stopped.connect(self.banner.read)
        self.graph = GraphPanel(session_model, cursor, highlights, layouts or LayoutProcess(), self.settings)
        self.full_screen = FullScreen(self)
        self.tree = NodeTree(session_model, cursor, highlights)
        self.watch_commands = WatchCommands(self, session_model, cursor)
        self.watchpoints = WatchpointsPanel(session_model, cursor, self.watch_commands)
        self.hits = HitsPanel(session_model, cursor, self.watch_commands)
        self.findings = FindingsPanel(highlights)
        self.why = WhyPanel(session_model, cursor, highlights)
        self.node = NodePanel(self.session_model, cursor, highlights.values)
        self.history = HistoryPanel(session_model, cursor)
        self.curves = CurvesPanel(session_model, cursor)
        self.notices = Notices(session_model, highlights, self.banner)
        self.editor = Editor(self, session_model, self.settings)
        self.output = OutputPanel(session_model)
        self.files = FileCommands(self, session_model, self.graph, self.settings)
        self.comparisons = CompareCommands(self, session_model)
        self.context = context = Context(
            session_model,
            cursor,
            highlights,
            self.settings,
            Breakpoints(session_model, self.settings),
            PausedFrames(session_model, cursor),
            lambda: self.tree.picked,
            self.controls.with_inputs,
        )
        self.source = SourcePanel(context, self.editor)
        self.console, self.variables = (
            ConsolePanel(session_model, context.frames),
            VariablesPanel(context.frames, cursor),
        )
        self.extracts = ExtractCommands(self, context, self.banner, self.findings)
        self.fusion = FusionCommands(self, context, self.graph.view)
        self.tabs = WorkTabs(context, self.graph, self.curves, lambda: self.commands["full screen"])
        self.commands = self._build_menus()
        moves = self.commands.some("step back", "step forward", "latest step")
        self.timeline = Timeline(session_model, cursor, highlights, self.controls.navigation, moves)
        self._closed = self._arranged = self._showed_curves = False
        self._build_pages()
        self.toolbar = run_toolbar(self.commands, self.controls, self.ranks)
        self.addToolBar(self.toolbar)
        self._offer_commands()
        self.docks = self._build_docks()
        self.statusBar().addWidget(self.controls.state, 1)
        self.statusBar().addPermanentWidget(self.controls.past)
        self.statusBar().addPermanentWidget(self.controls.device)
        self.statusBar().setContentsMargins(6, 0, 8, 0)
        self._connect()
        room = self.screen().availableSize() - _FRAME
        self.resize(QSize(1440, 900).boundedTo(room.expandedTo(QSize(1366, 700))))
        self._show_page()
        if remembers:
            layout = SavedLayout(self, self.docks, self.full_screen, self.settings)
            session_model.shutting_down.connect(layout.save)
            SavedTargetState(session_model, self.settings)

    def focus_search(self) -> None:
        self.raise_panel(self.tree)
        self.tree.search.setFocus()
        self.tree.search.selectAll()

    def raise_panel(self, panel: QWidget) -> None:
        if not self.docks.away:
            self.docks[panel].show()
            self.docks[panel].raise_()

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
            self.session_model.shutdown()
            self.console.worker.close()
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

    def _build_menus(self) -> Actions:
        context, session_model = self.context, self.session_model

        def shows_pipeline() -> bool:
            return self.tabs.currentWidget() is self.tabs.pipeline_host

        menus = {
            "&File": file.entries(
                context, self.files, self.comparisons, self.editor, self.extracts, shows_pipeline, self.close
            ),
            "&Run": run.entries(context, self.controls, self.files),
            "&Watch": watch.entries(context, self.watchpoints, self.watch_commands, self.source),
            "&View": view.entries(
                context, self.graph, self.tabs, self.full_screen, self.focus_search, self._reset_layout
            ),
            "&Tools": self.fusion.entries(),
            "&Help": help.entries(self, lambda: self.commands, session_model.file_worker),
        }
        return Actions(self.menuBar(), menus)

    def _build_docks(self) -> Docks:
        stacks: list[tuple[Area, dict[str, QWidget]]] = [
            (Area.LeftDockWidgetArea, {"&Nodes": self.tree}),
            (
                Area.LeftDockWidgetArea,
                {"&Watchpoints": self.watchpoints, "&Hits": self.hits, "&Findings": self.findings},
            ),
            (Area.RightDockWidgetArea, {"No&de": self.node}),
            (Area.RightDockWidgetArea, {"&Source": self.source}),
            (
                Area.BottomDockWidgetArea,
                {"&Tensor history": self.history, "Wh&y": self.why, "&Output": self.output},
            ),
            (Area.BottomDockWidgetArea, {"&Console": self.console, "&Variables": self.variables}),
        ]
        docks = Docks(self, stacks, self.full_screen)
        self.commands.menus["&View"].insertMenu(self.commands["reset layout"], docks.menu)
        self.session_model.shutting_down.connect(docks.take_height_back)
        return docks

    def _reset_layout(self) -> None:
        session = self.session_model.session
        self.docks.reset(with_source=session is not None and session.info.grows)
        self.docks.show_console(self.session_model.offers(Capability.CONSOLE))

    def _place_fusion(self, fusion: FusionController) -> None:
        self.docks.add_tool(fusion.dock)
        fusion.docks_wanted.connect(self.full_screen.leave)
        fusion.graph_wanted.connect(lambda: self.tabs.setCurrentWidget(self.graph))
        fusion.opened.connect(
            lambda: self.docks.lend_height(fusion.dock, round(self.height() * _FUSION_HEIGHT_SHARE))
        )
        fusion.closed.connect(self.docks.take_height_back)
        fusion.working_changed.connect(self.commands.update)

    def _build_pages(self) -> None:
        self._work = QWidget()
        stack(self._work, self.banner, self.notices, self.tabs, self.timeline).setStretchFactor(self.tabs, 1)
        self.pages = QStackedWidget()
        self.pages.addWidget(self.start_page)
        self.pages.addWidget(self._work)
        self.setCentralWidget(self.pages)

    def _offer_commands(self) -> None:
        commands = self.commands
        self.source.bar.insertActions(
            self.source.bar.actions()[1], commands.some("line over", "line into", "line out")
        )
        self.graph.offer(commands, self.tree)
        self.fusion.offer(commands["score selection"])
        self.tree.search_bar.offer(commands.some("previous match", "next match"))
        self.tree.view.addActions(commands.some("run to", "toggle breakpoint", "extract", "score selection"))
        self.watchpoints.offer(
            commands.some("add watchpoint", "edit watchpoint", "delete watchpoint", "clear watchpoints")
            + commands.some("recommended watchpoints", "recheck")
        )

    def _connect(self) -> None:
        session_model, cursor = self.session_model, self.shared_cursor
        for signal in (
            session_model.status_changed,
            session_model.ranks_changed,
            session_model.watchpoints_changed,
            cursor.selection_changed,
            cursor.outline_changed,
            self.controls.navigation.moved,
            cursor.watchpoint_selected,
            self.watch_commands.recheck_changed,
            self.graph.back_forward.changed,
            self.highlights.search.answered,
            self.highlights.trace_changed,
            self.full_screen.changed,
            self.context.breakpoints.changed,
            self.source.lines.file_changed,
        ):
            signal.connect(self.commands.update)
        session_model.session_changed.connect(self._show_page)
        session_model.nodes_changed.connect(self._suit_the_target)
        for signal in (session_model.status_changed, session_model.nodes_changed):
            signal.connect(self._offer_full_speed)
        session_model.stopped.connect(self._stopped)
        session_model.status_changed.connect(self._uncover_state)
        session_model.message.connect(lambda text: self.statusBar().showMessage(text, _MESSAGE_MS))
        session_model.problem.connect(lambda text: ask(self, "Tensorstep", text))
        cursor.tensor_requested.connect(self.tabs.show_tensor)
        self.tabs.currentChanged.connect(
            lambda: self.docks.give_way(self.tabs.currentWidget() is self.tabs.tensor_host)
        )
        self.why.tensor_wanted.connect(self.tabs.show_tensor)
        self.banner.told.connect(self._raise_why)
        self.findings.chosen.connect(lambda _: self.raise_panel(self.why))
        self.watchpoints.created.connect(lambda: self.raise_panel(self.watchpoints))
        self.watch_commands.recheck_begun.connect(lambda: self.raise_panel(self.hits))
        self.start_page.chosen.connect(self.files.open)
        self.tree.watchpoint_wanted.connect(self.watchpoints.create_for)
        self.start_page.compare_button.clicked.connect(self.comparisons.choose)
        self.start_page.browse.connect(self.files.browse)
        self.start_page.browse_folder.connect(self.files.browse_folder)
        self.start_page.command_chosen.connect(self.files.scripts.open_command)
        self.banner.relaunch_wanted.connect(self.files.scripts.relaunch)
        self.banner.restart_wanted.connect(self.files.restart)
        self.banner.findings_wanted.connect(lambda: self.raise_panel(self.findings))
        self.banner.button_row.chosen.connect(self._show_input)
        self.banner.button_row.rescue.clicked.connect(self.controls.rescue.ask)
        self.fusion.controller_made.connect(self._place_fusion)
        self.graph.menu_wanted.connect(self._fill_context_menu)
        self.graph.back_forward.listen_to(self.graph.view, self.tree.view, self.node.rows)

    def _raise_why(self) -> None:
        if isinstance(about := self.banner.about, Finding) and (about.why or about.diagnosis):
            self.docks[self.why].raise_()

    def _show_input(self, input_button: InputButton) -> None:
        self.tabs.show_tensor(input_button.place, input_button.element)

    def _suit_the_target(self) -> None:
        """Once for each session, so that the source stays away if the user closes it."""
        session = self.session_model.session
        if session is None or not self.session_model.ready or self._arranged:
            return
        self._arranged = True
        wanted = session.info.grows or any(each.stack for each in session.program.nodes)
        self.docks.show_source(wanted)
        self.docks.show_console(session.info.can(Capability.CONSOLE))
        for action in self.commands.some("line over", "line into", "line out"):
            action.setVisible(session.info.can(Capability.CONSOLE))
        pipeline_alone = not (wanted or session.program.nodes)
        self.timeline.setVisible(not pipeline_alone)
        if pipeline_alone:
            self.docks.put_away()
            self.tabs.setCurrentWidget(self.tabs.pipeline_host)
            self.tabs.pipeline_host.setFocus()

    def _offer_full_speed(self) -> None:
        """A run at full speed has no ops to draw, so its loss comes to the front, once."""
        session, status = self.session_model.session, self.session_model.status
        self.commands["full speed"].setVisible(self.session_model.offers(Capability.FULL_SPEED))
        has_curves, tab = session is not None and bool(session.info.untraced), self.tabs.indexOf(self.curves)
        if self.tabs.isTabVisible(tab) != has_curves:
            self.tabs.setTabVisible(tab, has_curves)
        if session is None or self._showed_curves or session.info.is_traced(status.step):
            return
        if not (status.focus or status.reason.is_finding) and any(map(is_loss, session.program.nodes)):
            self._showed_curves = True
            if self.tabs.currentWidget() is self.graph:
                self.tabs.setCurrentWidget(self.curves)

    def _fill_context_menu(self, menu: QMenu) -> None:
        menu.addActions(self.commands.some("run to", "toggle breakpoint", "go to current", "fit", "extract"))

    def _show_page(self) -> None:
        session, self._arranged = self.session_model.session, False
        self._showed_curves = False
        self._offer_full_speed()
        if session is None:
            self.full_screen.leave()
        self.setWindowTitle(f"{shortened(session.launch.name, 80)} – Tensorstep" if session else "Tensorstep")
        self.commands["launch"].setText(
            "Edit comm&and…" if session and session.launch.command else "Interpreter and &arguments…"
        )
        self.pages.setCurrentWidget(self._work if session else self.start_page)
        self.toolbar.setVisible(session is not None)
        self.tabs.setCurrentWidget(self.graph)
        self.start_page.show_problem("")
        if session is None:
            self._list_recent([])
            self.session_model.file_worker.submit("interrupted runs", interrupted_runs, self._list_recent)
            self.docks.put_away()
        else:
            self.docks.bring_back()

    def _list_recent(self, interrupted: list[Path]) -> None:
        files = dict.fromkeys(map(str, interrupted), "Recovered from a window that was killed")
        self.start_page.show_recent(
            [(path, files.get(path, "")) for path in dict.fromkeys([*files, *self.settings.recent])],
            self.settings.commands,
        )

    def _uncover_state(self) -> None:
        """A message lies over the run's state, which matters more once the run moves."""
        if self.session_model.status.state is State.RUNNING:
            self.statusBar().clearMessage()

    def _stopped(self) -> None:
        status, session = self.session_model.status, self.session_model.session
        if self.tabs.currentWidget() is self.curves and (status.focus or status.reason is StopReason.OP):
            self.tabs.setCurrentWidget(self.graph)
        if session is not None and status.reason is StopReason.OPENED:
            self.docks[self.output if session.info.grows and not status.begun else self.history].raise_()
        elif status.reason.is_finding:
            self.docks[self.history].raise_()
        if status.reason is StopReason.LINE:
            self.raise_panel(self.source)
        if session is not None and session.launch.command and status.state in (State.REFUSED, State.DIED):
            self.raise_panel(self.output)
        elif status.state is State.REFUSED:
            self.session_model.adopt(None)
            self.start_page.show_problem(status.message)
        elif status.reason.is_finding:
            self.raise_panel(self.hits if status.reason is StopReason.HIT else self.findings)
        elif status.reason is StopReason.OPENED and status.begun:
            self.session_model.read(
                "any hit", lambda session: session.recording.hits(1), self._show_recorded_hits
            )

    def _show_recorded_hits(self, hits: list[StoredHit]) -> None:
        if hits:
            self.raise_panel(self.hits)
