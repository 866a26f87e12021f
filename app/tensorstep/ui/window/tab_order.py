"""Where Tab goes in the main window: through what is in sight, a column of panels at a time.

Qt's own order is that of creation, which scatters panels built at first use, and it enters docks that are
behind another's tab.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import cmp_to_key

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QWidget


def move_focus(window: QWidget, forward: bool) -> bool:
    in_sight = [each for each in _shown_children(window) if each.geometry().intersects(window.rect())]
    panels = sorted(in_sight, key=lambda panel: (panel.x(), panel.y()))
    widgets = [each for panel in panels for each in _in_reading_order(panel)][:: 1 if forward else -1]
    after = widgets.index(current) + 1 if (current := window.focusWidget()) in widgets else 0
    for each in widgets[after:] + widgets[:after]:
        if each.isEnabled() and each.focusPolicy() & Qt.FocusPolicy.TabFocus and each.focusProxy() is None:
            each.setFocus(Qt.FocusReason.TabFocusReason if forward else Qt.FocusReason.BacktabFocusReason)
            return True
    return False


def _shown_children(parent: QWidget) -> list[QWidget]:
    return [
        each
        for each in parent.children()
        if isinstance(each, QWidget) and each.isVisible() and not each.isWindow()
    ]


def _in_reading_order(widget: QWidget) -> Iterator[QWidget]:
    yield widget
    for child in sorted(_shown_children(widget), key=cmp_to_key(_compare)):
        yield from _in_reading_order(child)


def _compare(one: QWidget, other: QWidget) -> int:
    side_by_side = one.y() < other.geometry().bottom() and other.y() < one.geometry().bottom()
    return one.x() - other.x() if side_by_side else one.y() - other.y()
