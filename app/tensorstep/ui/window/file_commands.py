"""What the File menu does: open, save, close and export."""

from __future__ import annotations

import os
from collections.abc import Callable
from pathlib import Path

from PySide6.QtCore import QObject, Qt
from PySide6.QtWidgets import QInputDialog, QWidget

from tensorstep.drawing.formats import FORMATS
from tensorstep.recording.schema import SUFFIX
from tensorstep.session.session import Session
from tensorstep.ui.nodes.graph_panel import GraphPanel
from tensorstep.ui.run.attach_dialog import wait_for_job
from tensorstep.ui.run.script_commands import ScriptCommands
from tensorstep.ui.state.session_model import SessionModel
from tensorstep.ui.state.settings import Settings
from tensorstep.ui.widgets.basic import ask
from tensorstep.ui.widgets.file_dialogs import choose_destination, choose_file, choose_folder
from tensorstep.wire.events import StopReason
from tensorstep.wire.launch import DEFAULT_BUDGET, MAX_BUDGET, Launch, is_demo, is_script

_FILTERS = [
    "Scripts, models, recordings and MindSpore's files (*.py *.ipynb *.onnx *.tstep *.mindir *.pb *.json *_MS *_lineage)"
]


class FileCommands(QObject):
    """Opens, saves, exports and closes, and asks before findings would be lost.

    It lives on the GUI thread, and writes on the file worker.
    """

    def __init__(
        self, window: QWidget, session_model: SessionModel, graph: GraphPanel, settings: Settings
    ) -> None:
        super().__init__(window)
        self._window, self._session_model = window, session_model
        self._graph, self._settings = graph, settings
        self.scripts = ScriptCommands(window, session_model, settings, self.after_asking)
        session_model.stopped.connect(self._opened)

    @property
    def _stem(self) -> str:
        session = self._session_model.session
        return session.launch.stem if session else "tensorstep"

    @property
    def unsaved(self) -> bool:
        return any(session.unsaved_findings for session in self._session_model.group)

    def browse(self) -> None:
        choose_file(self._window, "Open", _FILTERS, lambda path: self.open(str(path)))

    def open(self, target: str) -> None:
        if is_script(target):
            self.scripts.open(target)
        else:
            self.after_asking(lambda: self._session_model.open(Launch(target)))

    def browse_folder(self) -> None:
        choose_folder(
            self._window, "Open a dump, a summary or a folder of ranks", lambda path: self.open(str(path))
        )

    def attach(self) -> None:
        budget = self._settings.get("budget", DEFAULT_BUDGET)
        self.after_asking(lambda: wait_for_job(self._window, self._session_model, budget))

    def restart(self) -> None:
        self.after_asking(self._session_model.restart)

    def close_target(self) -> None:
        self.after_asking(lambda: self._session_model.adopt(None))

    def after_asking(self, leave: Callable[[], object]) -> None:
        """Leave the run, but first offer to save it if it has findings."""
        self._offer_to_save([each for each in self._session_model.group if each.unsaved_findings], leave)

    def _offer_to_save(self, sessions: list[Session], leave: Callable[[], object]) -> None:
        if not sessions:
            leave()
            return

        def save() -> None:
            self._session_model.show_rank(sessions[0])
            self.save(lambda: self._offer_to_save(sessions[1:], leave))

        whose = f"Rank {sessions[0].rank}" if len(self._session_model.group) > 1 else "This run"
        question = f"{whose} has findings that are not saved. Save it as a recording?"
        ask(self._window, "Unsaved run", question, Save=save, Discard=leave)

    def save(self, then: Callable[[], object] = lambda: None) -> None:
        session = self._session_model.session
        if session is None:
            return

        def write(path: Path) -> None:
            def written(_: None) -> None:
                self._session_model.message.emit(f"Saved {path.name}.")
                self._settings.remember(os.path.abspath(path))
                then()

            self._session_model.message.emit(f"Saving {path.name}…")
            self._session_model.file_worker.submit(f"save {path}", lambda: session.save(path), written)

        rank = f"-rank-{session.rank}" if len(self._session_model.group) > 1 else ""
        name = f"{self._stem}{rank}{SUFFIX}"
        choose_destination(self._window, "Save the recording", "Tensorstep recording", name, write)

    def choose_budget(self) -> None:
        session, dialog = self._session_model.session, QInputDialog(self._window)
        dialog.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        dialog.setWindowTitle("Value budget")
        dialog.setLabelText(
            "MiB of tensor values to keep: those of origins and hits first, then the latest.\n"
            "Statistics are kept for every step, whatever the budget."
        )
        dialog.setIntRange(0, MAX_BUDGET >> 20)
        dialog.setIntValue(
            (session.launch.budget if session else self._settings.get("budget", DEFAULT_BUDGET)) >> 20
        )
        dialog.intValueSelected.connect(self._set_budget)
        dialog.open()

    def export(self, pipeline: bool) -> None:
        """The data pipeline's map, or else the graph as it is on screen."""
        title, name = (
            ("data pipeline", f"{self._stem}-pipeline.svg") if pipeline else ("graph", f"{self._stem}.svg")
        )
        write = self._export_pipeline if pipeline else self._graph.export
        choose_destination(self._window, f"Export the {title}", FORMATS["svg"], name, write, **FORMATS)

    def _export_pipeline(self, path: Path) -> None:
        from tensorstep.ui.pipeline.export import export_pipeline

        pipeline = self._session_model.session.info.pipeline if self._session_model.session else None
        self._session_model.file_worker.submit(
            f"export {path}",
            lambda: export_pipeline(pipeline, path),
            lambda _: self._session_model.message.emit(f"Saved {path.name}."),
        )

    def _set_budget(self, mebibytes: int) -> None:
        self._settings.set("budget", mebibytes << 20)
        self._session_model.group.set_budget(mebibytes << 20)

    def _opened(self) -> None:
        session = self._session_model.session
        if session is None or self._session_model.status.reason is not StopReason.OPENED:
            return
        if session.launch.budget == DEFAULT_BUDGET:
            self._session_model.group.set_budget(self._settings.get("budget", DEFAULT_BUDGET))
        if not (is_demo(session.launch.target) or session.attached or session.launch.command):
            self._settings.remember(os.path.abspath(session.launch.target))
