"""The way from the whole graph down to the selection, as buttons."""

from __future__ import annotations

from functools import partial

from PySide6.QtCore import QSize, Qt, Signal
from PySide6.QtGui import QResizeEvent
from PySide6.QtWidgets import QMenu, QSizePolicy, QToolButton, QWidget

from tensorstep.drawing.captions import sanitised
from tensorstep.graph.outline import Item
from tensorstep.ui.widgets.basic import named, tooltip

_WIDEST_CRUMB = 170
_PADDING = 8


class Breadcrumb(QWidget):
    """Outer scopes that have no room go into a menu."""

    chosen = Signal(object)
    """An Item, or None for the whole graph."""

    def __init__(self) -> None:
        super().__init__()
        self.setAccessibleName("Path of the selection")
        self.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Preferred)
        self.buttons: list[QToolButton] = []
        self._crumbs: list[tuple[str, Item | None]] = []
        self._outer = self._button("…  ›", "Outer scopes", "crumb")
        self._outer.setPopupMode(QToolButton.ToolButtonPopupMode.InstantPopup)
        self._outer.setMenu(QMenu(self))
        self._outer.hide()

    def show_path(self, whole: str, item: Item | None) -> None:
        items = [item, *item.ancestors()][::-1] if item else []
        self._crumbs = [(whole, None), *((each.label, each) for each in items)]
        self._arrange()

    def sizeHint(self) -> QSize:
        return QSize(60, self.fontMetrics().height() + 8)

    def minimumSizeHint(self) -> QSize:
        return self.sizeHint()

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._arrange()

    def _arrange(self) -> None:
        for button in self.buttons:
            button.hide()
            button.deleteLater()
        self.buttons = []
        metrics, outer = self.fontMetrics(), self._width(self._outer.text())
        widest = min(_WIDEST_CRUMB, self.width() - outer - _PADDING)
        texts = [
            metrics.elidedText(sanitised(name, 200), Qt.TextElideMode.ElideMiddle, widest)
            for name, _ in self._crumbs
        ]
        texts[:-1] = [f"{text}  ›" for text in texts[:-1]]
        widths = [*map(self._width, texts)]
        first = next(
            (row for row in range(len(texts)) if sum(widths[row:]) + bool(row) * outer <= self.width()),
            max(len(texts) - 1, 0),
        )
        self._outer.setVisible(first > 0)
        self._outer.setGeometry(0, 0, outer, self.height())
        self._outer.menu().clear()
        x = bool(first) * outer
        for row, (name, item) in enumerate(self._crumbs):
            text, choose = texts[row].replace("&", "&&"), partial(self.chosen.emit, item)
            if row < first:
                self._outer.menu().addAction(text.removesuffix("  ›"), choose)
                continue
            button = self._button(text, name, "crumb" if row < len(texts) - 1 else "last crumb")
            button.clicked.connect(lambda _=False, choose=choose: choose())
            button.setGeometry(x, 0, widths[row], self.height())
            button.show()
            self.buttons.append(button)
            x += widths[row]

    def _button(self, text: str, name: str, role: str) -> QToolButton:
        button = named(QToolButton(self), sanitised(name, 200))
        button.setText(text)
        button.setToolTip(tooltip(name))
        button.setProperty("role", role)
        return button

    def _width(self, text: str) -> int:
        return self.fontMetrics().horizontalAdvance(text) + _PADDING
