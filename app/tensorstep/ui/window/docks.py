"""The panels around the middle of the window: their places, and when they make way."""

from __future__ import annotations

from collections.abc import Sequence

from PySide6.QtCore import QByteArray, QObject, Qt
from PySide6.QtWidgets import QDockWidget, QMainWindow, QMenu, QTabWidget, QToolBar, QWidget

from tensorstep.ui.window.full_screen import FullScreen

Area = Qt.DockWidgetArea
Feature = QDockWidget.DockWidgetFeature
_ACROSS, _DOWN = Qt.Orientation.Horizontal, Qt.Orientation.Vertical
_NODE_WIDTH, _SEPARATOR = 280, 1
_SOURCE_SHARE = 37
"""Percent of the window's width."""
_LOW_WINDOW, _LEAST_HEIGHT = 900, 110


class Docks(QObject):
    """Puts panels into docks, and keeps their layout while they are hidden. GUI thread.

    Stored layouts know a dock by its title without the &, so a title must keep its words.
    """

    def __init__(
        self, window: QMainWindow, stacks: Sequence[tuple[Area, dict[str, QWidget]]], full_screen: FullScreen
    ) -> None:
        """Each stack is one place in the window, with the panels that are tabs there, by title."""
        super().__init__(window)
        self._window, self._stacks, self._full_screen = window, stacks, full_screen
        self._docks: dict[QWidget, QDockWidget] = {}
        self._kept: QByteArray | None = None
        """The layout to come back to, while the docks are put away."""
        self._lent: tuple[int, int] | None = None
        """The bottom panels' height before a tool asked for more, and after."""
        window.setCorner(Qt.Corner.BottomLeftCorner, Area.LeftDockWidgetArea)
        window.setTabPosition(Area.AllDockWidgetAreas, QTabWidget.TabPosition.North)
        self.menu = QMenu("P&anels", window)
        for _, panels in self._stacks:
            for title, panel in panels.items():
                self._add(title, panel, tabbed=len(panels) > 1)
        self._arrange()
        self._standard = window.saveState()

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
        tools = [each for each in window.findChildren(QDockWidget) if each not in self._docks.values()]
        toolbars = [each for each in window.children() if isinstance(each, QToolBar)]
        hidden = {each: each.isHidden() for each in (*tools, *toolbars)}
        if not window.restoreState(layout):
            window.restoreState(self._standard)
        for each, was_hidden in hidden.items():
            each.setHidden(was_hidden)

    def reset(self, with_source: bool) -> None:
        self._full_screen.leave()
        self.take_layout(self._standard)
        if not self.away:
            self.show_source(with_source)

    def put_away(self) -> None:
        if not self.away:
            self._full_screen.leave()
            self.take_height_back()
            self._kept = self.layout
            self.menu.setEnabled(False)
            for dock in self._docks.values():
                dock.hide()

    def bring_back(self) -> None:
        if self._kept is not None:
            self._full_screen.leave()
            layout, self._kept = self._kept, None
            self.menu.setEnabled(True)
            self.take_layout(layout)

    def show_source(self, wanted: bool) -> None:
        """Code needs a wider column than a node's details."""
        window = self._window
        source, node, wide = (
            self._titled("Source"),
            self._titled("Node"),
            window.width() * _SOURCE_SHARE // 100,
        )
        if wanted and source.isHidden():
            source.show()
            window.resizeDocks([self._titled("Nodes"), source], [window.width() * 18 // 100, wide], _ACROSS)
            window.resizeDocks([node, source], [1000, 3000], _DOWN)
        elif not wanted and not source.isHidden():
            source.hide()
            if node.width() == wide:
                window.resizeDocks([node], [_NODE_WIDTH], _ACROSS)

    def show_console(self, wanted: bool) -> None:
        """Beside the bottom panels, under the source."""
        console, variables = self._titled("Console"), self._titled("Variables")
        if not self.away and wanted == console.isHidden():
            for dock in (variables, console):
                dock.setVisible(wanted)
            if wanted:
                console.raise_()
                self._window.resizeDocks([self._titled("Tensor history"), console], [5600, 4400], _ACROSS)

    def give_way(self, wanted: bool) -> None:
        """In a low window, the bottom panels shrink while the tensor viewer is in front."""
        before = self._bottom_height()
        if not wanted:
            self.take_height_back()
        elif (
            self._window.height() < _LOW_WINDOW
            and before > _LEAST_HEIGHT
            and self._lent is None
            and not self.away
        ):
            self._window.resizeDocks([self._titled("Tensor history")], [_LEAST_HEIGHT], _DOWN)
            layout = self._window.layout()
            if layout is not None:
                layout.activate()
            self._lent = before, self._bottom_height()

    def add_tool(self, dock: QDockWidget) -> None:
        """A tool's dock is a tab among the bottom panels."""
        self._window.addDockWidget(Area.BottomDockWidgetArea, dock)
        self._window.tabifyDockWidget(self._titled("Output"), dock)

    def lend_height(self, dock: QDockWidget, height: int) -> None:
        """Shows a tool's dock, and makes the bottom panels at least this high for it."""
        before = self._bottom_height()
        dock.show()
        if before < height:
            self._lent = before, height
            self._window.resizeDocks([dock], [height], _DOWN)

    def take_height_back(self) -> None:
        """Unless the user has chosen another since."""
        if self._lent is not None:
            (before, lent), self._lent = self._lent, None
            if self._bottom_height() == lent:
                self._window.resizeDocks([self._titled("Tensor history")], [before], _DOWN)

    def _titled(self, title: str) -> QDockWidget:
        return next(dock for dock in self._docks.values() if dock.objectName() == title)

    def _bottom_height(self) -> int:
        """With the row of tabs, as resizeDocks counts it."""
        middle = self._window.centralWidget()
        assert middle is not None
        return self._window.statusBar().y() - middle.y() - middle.height() - _SEPARATOR

    def _add(self, title: str, panel: QWidget, tabbed: bool) -> None:
        self._docks[panel] = dock = QDockWidget(title.replace("&", ""), self._window)
        dock.setObjectName(dock.windowTitle())
        dock.setWidget(panel)
        dock.setFeatures(Feature.DockWidgetMovable | Feature.DockWidgetClosable)
        if tabbed:
            dock.setTitleBarWidget(QWidget())  # its tab already names it
        dock.toggleViewAction().setText(title)
        self.menu.addAction(dock.toggleViewAction())

    def _arrange(self) -> None:
        window = self._window
        for area, panels in self._stacks:
            first, *others = (self[panel] for panel in panels.values())
            window.addDockWidget(area, first)
            for dock in others:
                window.tabifyDockWidget(first, dock)
            first.raise_()
        tree, node = self._titled("Nodes"), self._titled("Node")
        window.resizeDocks([tree, node], [290, _NODE_WIDTH], _ACROSS)
        window.resizeDocks(
            [tree, self._titled("Watchpoints"), self._titled("Tensor history")], [420, 260, 190], _DOWN
        )
        for title in ("Source", "Console", "Variables"):
            self._titled(title).hide()
