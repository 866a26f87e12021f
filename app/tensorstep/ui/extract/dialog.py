"""Shows an extraction's progress, then what it wrote and added."""

from __future__ import annotations

from pathlib import Path

from PySide6.QtCore import Qt, QUrl
from PySide6.QtGui import QDesktopServices
from PySide6.QtWidgets import QDialog, QDialogButtonBox, QLayout, QWidget

from tensorstep.analysis.extract import Extracted, Extractor, Request
from tensorstep.ui.state.session_model import SessionModel
from tensorstep.ui.widgets.banner_frame import BannerFrame
from tensorstep.ui.widgets.basic import label, shortened, stack
from tensorstep.ui.widgets.progress import ProgressPanel

_WIDTH = 540


class ExtractDialog(QDialog):
    def __init__(self, parent: QWidget, session_model: SessionModel, request: Request) -> None:
        super().__init__(parent)
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.setWindowTitle("Extract as a model")
        self._extractor, self._folder = Extractor(request), request.output.absolute().parent
        self._working, self._unwanted = True, False
        self.progress, self.headline, self._result = ProgressPanel(), BannerFrame(), QWidget()
        self.remarks = label(wrap=True)
        self.remarks.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        buttons = QDialogButtonBox(QDialogButtonBox.StandardButton.Close)
        buttons.rejected.connect(self.reject)
        buttons.addButton("Show the folder", QDialogButtonBox.ButtonRole.ActionRole).clicked.connect(
            self._reveal
        )
        self._close = buttons.button(QDialogButtonBox.StandardButton.Close)
        stack(self._result, self.remarks, buttons, margin=14, spacing=14)
        parts = (self.progress, self.headline, self._result)
        stack(self, *parts).setSizeConstraint(QLayout.SizeConstraint.SetFixedSize)
        for part in parts:
            part.setFixedWidth(_WIDTH)
            part.setVisible(part is self.progress)
        self.progress.begin(f"Extracting {request.output.name}")
        self.progress.cancelled.connect(self.reject)
        session_model.shutting_down.connect(self._cancel)
        session_model.file_worker.submit(tag := f"extract {id(self)}", self._work, self._show, self._fail)
        self.finished.connect(lambda: session_model.file_worker.cancel(tag))

    def reject(self) -> None:
        """The dialog outlives the work that reports to it, which ends with its process."""
        if self._working:
            self._cancel()
        else:
            super().reject()

    def _work(self) -> Extracted:
        try:
            return self._extractor.run(self.progress.report)
        finally:
            self._working = False

    def _cancel(self) -> None:
        self._unwanted = True
        self._extractor.cancel()

    def _show(self, extracted: Extracted) -> None:
        files = [f"{Path(path).name}: {holds}" for path, holds in extracted.companions]
        tone = "good" if extracted.valid and extracted.reproduced else "info"
        self.headline.say(tone, extracted.headline, "\n".join(files))
        self.remarks.setText("\n\n".join(shortened(each, 500) for each in extracted.remarks))
        for part in (self.progress, self.headline, self._result):
            part.setVisible(part is not self.progress)
        self._close.setDefault(True)
        self._close.setFocus()

    def _fail(self, sentence: str) -> None:
        if self._unwanted:
            self.reject()
        else:
            self.progress.title.setText("Nothing was extracted")
            self.progress.fail(sentence)

    def _reveal(self) -> None:
        QDesktopServices.openUrl(QUrl.fromLocalFile(self._folder))
