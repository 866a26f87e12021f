"""Rows and rules. A tool bar would fold away the fields that do not fit, so the viewer has plain rows."""

from __future__ import annotations

from PySide6.QtWidgets import QFrame, QHBoxLayout, QWidget

from tensorstep.ui.parts.theme import theme
from tensorstep.ui.parts.widgets import ElidedLabel


class Rule(QFrame):
    def __init__(self) -> None:
        super().__init__()
        self.setFixedHeight(1)
        self._colour()
        theme.changed.connect(self._colour)

    def _colour(self) -> None:
        self.setStyleSheet(f"background: {theme.colors.border}")


def row_of(*parts: QWidget, margins: tuple[int, int, int, int] = (0, 0, 0, 0)) -> QWidget:
    layout = QHBoxLayout(row := QWidget())
    layout.setContentsMargins(*margins)
    layout.setSpacing(4)
    for part in parts:
        layout.addWidget(part, isinstance(part, ElidedLabel))
    return row
