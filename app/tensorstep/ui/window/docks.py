"""The panels around the middle of the window: their places, and when they make way."""

from __future__ import annotations

from typing import TYPE_CHECKING

from PySide6.QtCore import QByteArray, QObject, Qt
from PySide6.QtWidgets import QDockWidget, QMenu, QTabWidget, QWidget

if TYPE_CHECKING:
    from tensorstep.ui.window.main_window import MainWindow

Area = Qt.DockWidgetArea
Feature = QDockWidget.DockWidgetFeature
_ACROSS, _DOWN = Qt.Orientation.Horizontal, Qt.Orientation.Vertical
_NODE_WIDTH, _SEPARATOR = 280, 1


class Docks(QObject):
    """Stored layouts know a dock by its title without the &, so a title must keep its words."""

    def __init__(self, window: MainWindow) -> None:
        super().__init__(window)
        self._window = window
        self._docks: dict[QWidget, QDockWidget] = {}
        self._kept: QByteArray | None = None
        """The layout to come back to, while the docks are put away."""
        self._lent: tuple[int, int] | None = None
        """The bottom panels' height before a tool asked for more, and after."""
        self._stacks: list[tuple[Area, dict[str, QWidget]]] = [
            (Area.LeftDockWidgetArea, {"&Nodes": window.tree}),
            (
                Area.LeftDockWidgetArea,
                {"&Watchpoints": window.watchpoints, "&Hits": window.hits, "&Findings": window.findings},
            ),
            (Area.RightDockWidgetArea, {"No&de": window.node}),
            (Area.RightDockWidgetArea, {"&Source": window.source}),
            (Area.BottomDockWidgetArea, {"&Tensor history": window.history, "&Output": window.output}),
        ]
        window.setCorner(Qt.Corner.BottomLeftCorner, Area.LeftDockWidgetArea)
        window.setTabPosition(Area.AllDockWidgetAreas, QTabWidget.TabPosition.North)
        self._menu = QMenu("P&anels", window)
        window.commands.menus["&View"].insertMenu(window.commands["reset layout"], self._menu)
        for _, panels in self._stacks:
            for title, panel in panels.items():
                self._add(title, panel, tabbed=len(panels) > 1)
        self._arrange()
        self._standard = window.saveState()
        window.session_model.shutting_down.connect(self.take_height_back)

    def __getitem__(self, panel: QWidget) -> QDockWidget:
        return self._docks[panel]

    @property
    def away(self) -> bool:
        return self._kept is not None

    @property
    def layout(self) -> QByteArray:
        """As the user left it, even while the docks are put away."""
        return self._window.saveState() if self._kept is None else self._kept

    def take_layout(self, layout: QByteArray) -> None:
        if self.away:
            self._kept = layout
            return
        window = self._window
        # A tool's own dock shows only while the tool is in use, and the toolbar with a target.
        guests = [each for each in window.findChildren(QDockWidget) if each not in self._docks.values()]
        hidden = {each: each.isHidden() for each in (*guests, window.toolbar)}
        if not window.restoreState(layout):
            window.restoreState(self._standard)
        for each, was_hidden in hidden.items():
            each.setHidden(was_hidden)

    def reset(self) -> None:
        window = self._window
        window.full_screen.leave()
        self.take_layout(self._standard)
        if not self.away:
            self.show_source(
                window.session_model.session is not None and window.session_model.session.info.grows
            )

    def put_away(self) -> None:
        if not self.away:
            self._window.full_screen.leave()
            self.take_height_back()
            self._kept = self.layout
            self._menu.setEnabled(False)
            for dock in self._docks.values():
                dock.hide()

    def bring_back(self) -> None:
        if self._kept is not None:
            self._window.full_screen.leave()
            layout, self._kept = self._kept, None
            self._menu.setEnabled(True)
            self.take_layout(layout)

    def show_source(self, wanted: bool) -> None:
        """Code needs a wider column than a node's details."""
        window = self._window
        source, node, wide = self[window.source], self[window.node], window.width() * 3 // 10
        if wanted and source.isHidden():
            source.show()
            window.resizeDocks([source], [wide], _ACROSS)
            window.resizeDocks([node, source], [2000, 3000], _DOWN)
        elif not wanted and not source.isHidden():
            source.hide()
            if node.width() == wide:
                window.resizeDocks([node], [_NODE_WIDTH], _ACROSS)

    def lend_height(self, guest: QDockWidget, height: int) -> None:
        """Shows a tool's dock, which is a tab among the bottom panels."""
        before = self._bottom_height()
        guest.show()
        if before < height:
            self._lent = before, height
            self._window.resizeDocks([guest], [height], _DOWN)

    def take_height_back(self) -> None:
        """Unless the user has chosen another since."""
        if self._lent is not None:
            (before, lent), self._lent = self._lent, None
            if self._bottom_height() == lent:
                self._window.resizeDocks([self[self._window.history]], [before], _DOWN)

    def _bottom_height(self) -> int:
        """With the row of tabs, as resizeDocks counts it."""
        middle = self._window.pages
        return self._window.statusBar().y() - middle.y() - middle.height() - _SEPARATOR

    def _add(self, title: str, panel: QWidget, tabbed: bool) -> None:
        self._docks[panel] = dock = QDockWidget(title.replace("&", ""), self._window)
        dock.setObjectName(dock.windowTitle())
        dock.setWidget(panel)
        dock.setFeatures(Feature.DockWidgetMovable | Feature.DockWidgetClosable)
        if tabbed:
            dock.setTitleBarWidget(QWidget())  # its tab already names it
        dock.toggleViewAction().setText(title)
        self._menu.addAction(dock.toggleViewAction())

    def _arrange(self) -> None:
        window = self._window
        for area, panels in self._stacks:
            first, *others = (self[panel] for panel in panels.values())
            window.addDockWidget(area, first)
            for dock in others:
                window.tabifyDockWidget(first, dock)
            first.raise_()
        tree, node = self[window.tree], self[window.node]
        window.resizeDocks([tree, node], [290, _NODE_WIDTH], _ACROSS)
        window.resizeDocks([tree, self[window.watchpoints], self[window.history]], [420, 260, 210], _DOWN)
        self[window.source].hide()
