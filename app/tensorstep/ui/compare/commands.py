"""What File > Compare does. There is one comparison at a time, in a window of its own."""

from __future__ import annotations

from typing import TYPE_CHECKING

from PySide6.QtCore import QObject, Qt, Slot
from PySide6.QtWidgets import QDialog, QWidget

from tensorstep.session.state import State
from tensorstep.ui.state.session_model import SessionModel
from tensorstep.wire.launch import Capability, Launch, is_script

if TYPE_CHECKING:
    from tensorstep.analysis.compare.comparer import Request
    from tensorstep.ui.compare.window import CompareWindow


class CompareCommands(QObject):
    """The rest of the package is imported at first use, as the main window must not wait for it."""

    def __init__(self, main: QWidget, session_model: SessionModel) -> None:
        super().__init__(main)
        self._main, self._session_model = main, session_model
        self.windows: list[CompareWindow] = []
        """The last is the one that is open, if any is. The others are still ending their processes."""
        session_model.shutting_down.connect(self._close)

    def choose(self) -> None:
        from tensorstep.analysis.compare.comparer import Request

        session, launch, symbols = self._session_model.session, Launch(""), {}
        if session is not None and (
            self._session_model.status.state is State.RECORDED or session.info.stored_steps
        ):
            launch = Launch(session.launch.target)
        elif session is not None and session.info.can(Capability.COMPARE_MODELS):
            launch, symbols = session.launch, session.info.symbols
        elif (running := self._session_model.launch) is not None and is_script(running.target):
            launch = Launch(
                running.target, python=running.python, arguments=running.arguments, folder=running.folder
            )
        self._ask(self._main, Request(launch, ""), symbols)

    def compare(self, request: Request) -> None:
        from tensorstep.ui.compare.window import CompareWindow

        self._close()
        self.windows.append(window := CompareWindow(request, self._session_model))
        window.change_wanted.connect(lambda: self._ask(window, request, {}))
        window.other_wanted.connect(self.compare, Qt.ConnectionType.QueuedConnection)
        window.gone.connect(self._forget, Qt.ConnectionType.QueuedConnection)
        window.resize(self._main.size())
        window.show()

    def _ask(self, parent: QWidget, request: Request, symbols: dict[str, int]) -> None:
        from tensorstep.ui.compare.dialog import CompareDialog

        CompareDialog(parent, request, symbols, self.compare).open()

    def _close(self) -> None:
        for window in self.windows:
            # An extraction ends in its own time, and its dialog must last until then.
            for dialog in window.findChildren(QDialog):
                dialog.reject()
                if dialog not in window.repairs:
                    dialog.setParent(self._main, dialog.windowFlags())
            window.close()

    @Slot(object)
    def _forget(self, window: CompareWindow) -> None:
        self.windows.remove(window)
        window.deleteLater()
