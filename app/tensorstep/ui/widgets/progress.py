"""What is shown in place of a result while long work runs: how far it is, and Cancel."""

from __future__ import annotations

from PySide6.QtCore import Qt, Signal, Slot
from PySide6.QtWidgets import QHBoxLayout, QProgressBar, QPushButton, QWidget

from tensorstep.ui.widgets.basic import ElidedLabel, label, named, shortened, stack

_WIDTH, _STOPS = 520, 1000


class ProgressPanel(QWidget):
    cancelled = Signal()
    retry_wanted = Signal()
    _reported = Signal(float, str)

    def __init__(self) -> None:
        super().__init__()
        self.title, self.doing = ElidedLabel("heading"), ElidedLabel("muted")
        self.bar = named(QProgressBar(textVisible=False), "Progress")
        self.problem = label(role="error", wrap=True)
        self.problem.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        self.cancel, self.retry = QPushButton(), QPushButton()
        self.cancel.clicked.connect(self.cancelled)
        self.retry.clicked.connect(self.retry_wanted)
        self._reported.connect(self._advance, Qt.ConnectionType.QueuedConnection)
        buttons, column = QHBoxLayout(), QWidget(maximumWidth=_WIDTH)
        buttons.addStretch()
        buttons.addWidget(self.retry)
        buttons.addWidget(self.cancel)
        layout = stack(column, self.title, self.bar, self.doing, self.problem, margin=12, spacing=8)
        layout.addLayout(buttons)
        layout.insertStretch(0, 2)
        layout.addStretch(3)
        QHBoxLayout(self).addWidget(column)

    def begin(self, title: str, doing: str = "Starting") -> None:
        """The bar only shows that there is work, until the first report."""
        self.title.setText(title)
        self.doing.setText(f"{doing}…")
        self.bar.setRange(0, 0)
        self.fail("")

    def report(self, share: float, doing: str) -> None:
        """An `analysis.jobs.Progress`. Any thread may call it."""
        self._reported.emit(share, doing)

    def fail(self, sentence: str, retry: str = "") -> None:
        """An empty sentence brings the bar back. `retry` is the text of a button that emits `retry_wanted`."""
        self.problem.setText(shortened(sentence))
        self.retry.setText(retry)
        self.cancel.setText("Close" if sentence else "Cancel")
        self.cancel.setShortcut("Esc")  # a new text drops the shortcut
        for part, wanted in (
            (self.bar, not sentence),
            (self.doing, not sentence),
            (self.problem, sentence),
            (self.retry, retry),
        ):
            part.setVisible(bool(wanted))

    @Slot(float, str)
    def _advance(self, share: float, doing: str) -> None:
        self.bar.setRange(0, _STOPS)
        self.bar.setValue(round(share * _STOPS))
        self.doing.setText(f"{doing}…")
