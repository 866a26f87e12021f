"""A coloured strip with a picture, a sentence in bold, its details and one button."""

from __future__ import annotations

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QFrame, QHBoxLayout, QPushButton, QWidget

from tensorstep.ui.widgets.basic import label, restyle, shortened, stack
from tensorstep.ui.widgets.icons import icon
from tensorstep.ui.widgets.theme import theme

_PICTURES = {
    "origin": ("warning", "origin"),
    "hit": ("hit", "hit"),
    "good": ("check", "current"),
    "info": ("info", "accent"),
}


class BannerFrame(QFrame):
    """More can go under the words, in `column`, and after the button, in `row`."""

    def __init__(self) -> None:
        super().__init__()
        self._picture, self._tone = label(), "info"
        self.text, self.details = label(role="heading", wrap=True), label(wrap=True)
        for each in (self.text, self.details):
            each.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        words, self.button = QWidget(), QPushButton()
        self.column = stack(words, self.text, self.details, spacing=2)
        self.row = QHBoxLayout(self)
        self.row.setContentsMargins(12, 8, 8, 8)
        self.row.setSpacing(10)
        for part, stretch in ((self._picture, 0), (words, 1), (self.button, 0)):
            self.row.addWidget(part, stretch)
        theme.changed.connect(self._draw_picture)

    def say(self, tone: str, text: str, details: str = "", button: str = "") -> None:
        restyle(self, "tone", tone)
        self._tone = tone
        self._draw_picture()
        self.text.setText(shortened(text, 500))
        self.details.setText(shortened(details, 400))
        self.details.setVisible(bool(details))
        self.button.setText(button)
        self.button.setVisible(bool(button))

    def _draw_picture(self) -> None:
        self._picture.setPixmap(icon(*_PICTURES[self._tone]).pixmap(22))
