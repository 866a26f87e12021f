"""Give the whole screen to the tab that is showing."""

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
        window.installEventFilter(self)

    @property
    def on(self) -> bool:
        return self._before is not None

    def toggle(self) -> None:
        if self.on:
            self.leave()
            return
        self.beginning.emit()
        window = self._window
        self._before = window.windowState() & ~Qt.WindowState.WindowFullScreen, window.saveState()
        for dock in window.findChildren(QDockWidget):
            dock.hide()
        window.showFullScreen()
        self.changed.emit()

    def leave(self) -> None:
        if self._before is not None:
            (state, docks), self._before = self._before, None
            self._window.setWindowState(state)
            self._window.restoreState(docks)
            self.changed.emit()

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() == QEvent.Type.KeyPress:
            if isinstance(event, QKeyEvent) and event.key() == Qt.Key.Key_Escape:
                self.leave()
        elif event.type() == QEvent.Type.WindowStateChange and not self._window.isFullScreen():
            self.leave()
        return False
