"""Give the whole screen to the tab that is showing, or the whole window to one panel."""

from __future__ import annotations

from PySide6.QtCore import QByteArray, QEvent, QObject, Qt, Signal
from PySide6.QtGui import QKeyEvent
from PySide6.QtWidgets import QDockWidget, QMainWindow


class FullScreen(QObject):
    """The menus stay, since they carry the keys. Esc leaves, where nothing else wants it."""

    beginning = Signal()
    changed = Signal()

    def __init__(self, window: QMainWindow) -> None:
        super().__init__(window)
        self._window = window
        self._before: tuple[Qt.WindowState, QByteArray] | None = None
        self._fills_screen = False
        window.installEventFilter(self)

    @property
    def on(self) -> bool:
        return self._before is not None

    def toggle(self) -> None:
        if self.on:
            self.leave()
        else:
            self._begin(None, fills_screen=True)

    def toggle_panel(self) -> None:
        """The panel that has the focus, or else the middle of the window."""
        focus = self._window.focusWidget()
        if self.on:
            self.leave()
        else:
            docks = self._window.findChildren(QDockWidget)
            self._begin(
                next((each for each in docks if focus and each.isAncestorOf(focus)), None), fills_screen=False
            )

    def _begin(self, kept: QDockWidget | None, fills_screen: bool) -> None:
        self.beginning.emit()
        window, self._fills_screen = self._window, fills_screen
        self._before = window.windowState() & ~Qt.WindowState.WindowFullScreen, window.saveState()
        for dock in window.findChildren(QDockWidget):
            dock.setVisible(dock is kept)
        self._show_middle(kept is None)
        if fills_screen:
            window.showFullScreen()
        self.changed.emit()

    def leave(self) -> None:
        if self._before is not None:
            (state, docks), self._before = self._before, None
            self._show_middle(True)
            self._window.setWindowState(state)
            self._window.restoreState(docks)
            self.changed.emit()

    def _show_middle(self, shown: bool) -> None:
        if (middle := self._window.centralWidget()) is not None:
            middle.setVisible(shown)

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() == QEvent.Type.KeyPress:
            if isinstance(event, QKeyEvent) and event.key() == Qt.Key.Key_Escape:
                self.leave()
        elif (
            event.type() == QEvent.Type.WindowStateChange
            and self._fills_screen
            and not self._window.isFullScreen()
        ):
            self.leave()
        return False
