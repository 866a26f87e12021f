"""A strip at the top of a narrow panel: a sentence, and one thing to do about it."""

from __future__ import annotations

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QFrame, QGridLayout, QPushButton, QToolButton

from tensorstep.ui.widgets.basic import label, named, restyle
from tensorstep.ui.widgets.icons import icon


class Notice(QFrame):
    dismissed = Signal()

    def __init__(self, button: str, beside: bool = False) -> None:
        """The button goes under the text, or `beside` it where height is scarce."""
        super().__init__()
        self.text, self.button = label(wrap=True), QPushButton(button)
        self.dismiss = named(QToolButton(), "Dismiss")
        self.dismiss.setIcon(icon("close", "muted"))
        self.dismiss.clicked.connect(self.dismissed)
        grid = QGridLayout(self)
        grid.setContentsMargins(10, 6, 4, 6)
        grid.addWidget(self.text, 0, 0)
        grid.addWidget(self.dismiss, 0, 2, Qt.AlignmentFlag.AlignTop)
        grid.addWidget(self.button, *((0, 1) if beside else (1, 0)), Qt.AlignmentFlag.AlignLeft)
        grid.setColumnStretch(0, 1)
        self.hide()

    def tell(self, text: str, tone: str = "info", button: bool = True, dismissable: bool = True) -> None:
        """Empty text hides it."""
        self.text.setText(text)
        self.button.setVisible(button)
        self.dismiss.setVisible(dismissable)
        if tone != self.property("tone"):
            restyle(self, "tone", tone)
        self.setVisible(bool(text))
