"""What the heat map and the histogram share: a picture that is asked for when seen, and a cursor on it."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from PySide6.QtCore import Qt, Signal
from PySide6.QtGui import QColor, QPainter, QPaintEvent, QShowEvent
from PySide6.QtWidgets import QWidget

from tensorstep.ui.tensor.source import Fetcher, Source
from tensorstep.ui.widgets.basic import EmptyState
from tensorstep.ui.widgets.theme import theme
from tensorstep.watch.views import Answer

LEFT = Qt.AlignmentFlag.AlignLeft | Qt.AlignmentFlag.AlignVCenter
RIGHT = Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter
CENTRE = Qt.AlignmentFlag.AlignCenter


class Chart(QWidget):
    pointed = Signal(str)
    """Words for what is under the cursor."""

    def __init__(self, fetcher: Fetcher, name: str) -> None:
        super().__init__()
        self._fetcher, self._tag = fetcher, f"tensor-{name}"
        self._question: Callable[[Source], Answer] | None = None
        self.about: dict[str, Any] = {}
        self.data: np.ndarray | None = None
        self.notice = EmptyState(self)
        self.setAccessibleName(name)
        self.setMouseTracking(True)
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        theme.changed.connect(self.update)

    def ask(self, question: Callable[[Source], Answer] | None, notice: str = "Reading the values…") -> None:
        self._fetcher.target_worker.cancel(self._tag)
        self._question, self.data = question, None
        self.notice.setText(notice)
        self.update()
        if self.isVisible():
            self._send()

    def take(self, answer: Answer) -> None:
        self.about, self.data = answer
        self.notice.setText("")
        self.update()

    def draw(self, painter: QPainter, data: np.ndarray) -> None:
        raise NotImplementedError

    def _send(self) -> None:
        question, self._question = self._question, None
        if question is not None:
            self._fetcher.pull(self._tag, question, self.take, self.notice.setText)

    def showEvent(self, event: QShowEvent) -> None:
        self._send()

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            painter.fillRect(self.rect(), QColor(theme.colors.base))
            if self.data is not None and self.data.size:
                self.draw(painter, self.data)
