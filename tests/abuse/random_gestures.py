"""Clicks, drags and keys on whatever is showing.

They enter at the window, as the system's do, so Qt decides who gets them and what a dialog blocks.
"""

from PySide6 import QtWidgets as widgets
from PySide6.QtCore import QEvent, QPoint, QPointF, Qt
from PySide6.QtGui import QHelpEvent
from PySide6.QtTest import QTest

Key, Button, Modifier = Qt.Key, Qt.MouseButton, Qt.KeyboardModifier
# No digits and no slash: sizes stay small, and a typed path stays in the working folder.
KEYS = "Up Down Left Right Home End PageUp PageDown Return Space Escape Tab Delete Backspace Plus Minus"
MODIFIERS = [Modifier.NoModifier] * 4 + [Modifier.ControlModifier, Modifier.ShiftModifier]
NUMBERS = ["0", "1", "2", "3", "7", "40", "-1", ""]
TEXTS = [
    *NUMBERS,
    *["1e-9", "1e400", "nan", "0.5", ":", "0, :", "..., 0", "::-1", "0:0", "1, 2, 3, 4, 5", "::2, 1:"],
    *["Mul", "conv", "e", "*", "(", "[a-", "net/*", "<b>&amp;", '"', "图 é", "batch=3", "batch=0", "z" * 300],
]
_KINDS = {
    widgets.QAbstractButton: 6,
    widgets.QTabBar: 4,
    widgets.QHeaderView: 0.5,
    widgets.QAbstractItemView: 6,
    widgets.QComboBox: 2,
    widgets.QAbstractSpinBox: 1,
    widgets.QLineEdit: 2,
    widgets.QScrollBar: 0.3,
    widgets.QAbstractSlider: 2,
    widgets.QAbstractScrollArea: 6,
    widgets.QSplitterHandle: 0.2,
    widgets.QWidget: 2,
}
"""With how often each is picked. The first that fits counts; the last stands for our own painted widgets."""


def title(widget):
    text = widget.text() if isinstance(widget, widgets.QAbstractButton) else ""
    return f"{type(widget).__name__} {widget.accessibleName() or text or widget.windowTitle()!r}"


def showing(panel, kind=widgets.QWidget):
    window = panel.window()
    return [
        each
        for each in panel.findChildren(kind)
        if each.isVisible() and each.isEnabled() and each.window() is window and _area(each).isValid()
    ]


def _area(widget):
    inner = widget.viewport() if isinstance(widget, widgets.QAbstractScrollArea) else widget
    # A dock behind another's tab counts as visible, but lies outside the window.
    seen = inner.visibleRegion().boundingRect().translated(inner.mapTo(widget.window(), QPoint()))
    return seen & widget.window().rect()


def _kind(widget):
    kind = next(each for each in _KINDS if isinstance(widget, each))
    own = any(name in vars(type(widget)) for name in ("mousePressEvent", "mouseReleaseEvent"))
    if kind is widgets.QWidget and not (
        own and type(widget).__module__.startswith(("tensorstep", "superqt"))
    ):
        return None
    return None if isinstance(widget.parent(), widgets.QAbstractSpinBox) else kind


class Hands:
    """Each method tells `note` what it is about to do."""

    def __init__(self, random, note):
        self._random, self._note = random, note

    def use_something(self, panel, paths=()):
        """`paths` may be typed into fields, besides the usual texts."""
        by_kind = {}
        for each in showing(panel):
            if kind := _kind(each):
                by_kind.setdefault(kind, []).append(each)
        if not by_kind:
            self.press_key(panel.window())
            return
        (kind,) = self._random.choices(list(by_kind), [_KINDS[each] for each in by_kind])
        widget = self._random.choice(by_kind[kind])
        if kind in (widgets.QAbstractButton, widgets.QTabBar, widgets.QComboBox):
            self.click(widget)
        elif kind is widgets.QAbstractSpinBox:
            self.fill(widget, self._random.choice(NUMBERS), enter=True)
        elif kind is widgets.QLineEdit:
            self.fill(widget, self._random.choice([*TEXTS, *paths]), enter=self._random.random() < 0.6)
        else:
            gestures = [self.click] * 4 + [self._double_click, self._right_click, self._drag, self._wheel]
            self._random.choice([*gestures, self._hover, self._focus_and_press])(widget)

    def click(self, widget):
        modifier, point = self._random.choice(MODIFIERS), self._point(widget)
        self._note(f"click {title(widget)} at {point.toTuple()} with {modifier.name}")
        QTest.mouseClick(widget.window().windowHandle(), Button.LeftButton, modifier, point)

    def fill(self, field, text, enter=False):
        self._note(f"fill {title(field)} with {text!r:.200}{' and press Return' * enter}")
        line = field if isinstance(field, widgets.QLineEdit) else field.findChild(widgets.QLineEdit)
        field.setFocus()
        field.selectAll()
        if not line.isReadOnly():
            line.insert(text)
        if enter:
            QTest.keyClick(field.window().windowHandle(), Key.Key_Return)

    def press_key(self, window):
        modifier = self._random.choice(MODIFIERS)
        name, focus = self._random.choice(KEYS.split()), window.focusWidget()
        self._note(f"press {name} with {modifier.name} in {title(focus or window)}")
        QTest.keyClick(window.windowHandle(), Key[f"Key_{name}"], modifier)

    def answer_popup(self, popup):
        views = showing(popup, widgets.QAbstractItemView)
        actions = [each for each in popup.actions() if each.isVisible() and not each.isSeparator()]
        if self._random.random() < 0.15 or not (views or actions):
            self._note(f"dismiss {title(popup)}")
            popup.close()
        elif views:
            # A list ignores a release that comes right after it opened, unless the pointer has moved.
            QTest.mouseMove(popup.windowHandle(), self._point(views[0]))
            self.click(views[0])
        else:
            action = self._random.choice(actions)
            self._note(f"choose {action.text()!r} from a menu")
            popup.setActiveAction(action)
            QTest.keyClick(popup.windowHandle(), Key.Key_Return)

    def _double_click(self, widget):
        point = self._point(widget)
        self._note(f"double-click {title(widget)} at {point.toTuple()}")
        QTest.mouseDClick(widget.window().windowHandle(), Button.LeftButton, Modifier.NoModifier, point)

    def _right_click(self, widget):
        point = self._point(widget)
        self._note(f"right-click {title(widget)} at {point.toTuple()}")
        QTest.mouseClick(widget.window().windowHandle(), Button.RightButton, Modifier.NoModifier, point)

    def _drag(self, widget):
        start, window = self._point(widget), widget.window().windowHandle()
        end = start + QPoint(self._random.randint(-300, 300), self._random.randint(-200, 200))
        self._note(f"drag {title(widget)} from {start.toTuple()} to {end.toTuple()}")
        QTest.mousePress(window, Button.LeftButton, Modifier.NoModifier, start)
        end = QPoint(min(max(end.x(), 1), window.width() - 1), min(max(end.y(), 1), window.height() - 1))
        for point in ((start + end) / 2, end):
            QTest.mouseMove(window, point)
        QTest.mouseRelease(window, Button.LeftButton, Modifier.NoModifier, end)

    def _wheel(self, widget):
        point, turn = self._point(widget), QPoint(0, 120 * self._random.choice([-30, -3, -1, 1, 3, 30]))
        self._note(f"turn the wheel by {turn.y()} over {title(widget)} at {point.toTuple()}")
        window = widget.window().windowHandle()
        QTest.wheelEvent(window, QPointF(point), turn, QPoint(), self._random.choice(MODIFIERS))

    def _hover(self, widget):
        point, window = self._point(widget), widget.window()
        self._note(f"rest over {title(widget)} at {point.toTuple()}")
        QTest.mouseMove(window.windowHandle(), point)
        if under := window.childAt(point):
            tip = QHelpEvent(QEvent.Type.ToolTip, under.mapFrom(window, point), window.mapToGlobal(point))
            widgets.QApplication.sendEvent(under, tip)

    def _focus_and_press(self, widget):
        widget.setFocus()
        self.press_key(widget.window())

    def _point(self, widget):
        """In the window's coordinates, and mostly on a row, tab or box if the widget has any."""
        area, window = _area(widget), widget.window()
        for _ in range(self._random.choice([1, 40, 40, 40])):
            point = QPoint(
                self._random.randint(area.left(), area.right()),
                self._random.randint(area.top(), area.bottom()),
            )
            if _holds_something(widget, window, point):
                break
        return area.center() if isinstance(widget, widgets.QAbstractButton) else point


def _holds_something(widget, window, point):
    if isinstance(widget, widgets.QAbstractItemView):
        return widget.indexAt(widget.viewport().mapFrom(window, point)).isValid()
    if isinstance(widget, widgets.QTabBar):
        return widget.tabAt(widget.mapFrom(window, point)) not in (-1, widget.currentIndex())
    if hasattr(widget, "_item_at"):
        return widget._item_at(widget.viewport().mapFrom(window, point)) is not None
    return True
