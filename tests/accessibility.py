"""What keeps a window from someone with a keyboard, a screen reader or a small screen."""

from collections import Counter, defaultdict

from PySide6.QtCore import QEvent, Qt
from PySide6.QtGui import QAccessible, QAction, QKeySequence
from PySide6.QtTest import QTest
from PySide6.QtWidgets import (
    QAbstractButton,
    QAbstractSpinBox,
    QApplication,
    QComboBox,
    QLabel,
    QLineEdit,
    QMenu,
    QMenuBar,
    QTabBar,
    QToolButton,
    QWidget,
)
from shiboken6 import isValid

ROOM = (1366, 768 - 70)
"""A title bar and a task bar take the rest."""
# Qt's own buttons, which repeat a menu entry or a key.
_REPEATS = ("QDockWidgetTitleButton", "QLineEditIconButton", "QTableCornerButton", "QToolBarExtension")


def barriers(window):
    QApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)
    window.activateWindow()
    assert QTest.qWaitForWindowActive(window)
    shown = [
        each
        for each in window.findChildren(QWidget)
        if each.window() is window and each.isVisible() and not _is_behind_a_tab(each, window)
    ]
    found = [*_unnamed(shown), *_clashes(window, shown), *_too_large(window), *_out_of_reach(window, shown)]
    return [f"{window.windowTitle()}: {each}" for each in found]


def _describe(widget):
    path = [type(widget).__name__]
    while (widget := widget.parentWidget()) is not None:
        path += [type(widget).__name__] * type(widget).__module__.startswith("tensorstep")
    return " in ".join(path[:3])


def _takes_focus(widget):
    inner = isinstance(widget, QLineEdit) and isinstance(widget.parentWidget(), QAbstractSpinBox | QComboBox)
    return widget.focusPolicy() != Qt.FocusPolicy.NoFocus and widget.focusProxy() is None and not inner


def _name(widget):
    if isinstance(widget, QComboBox):  # on some systems Qt gives the chosen item as its name
        return widget.accessibleName()
    return QAccessible.queryAccessibleInterface(widget).text(QAccessible.Text.Name)


def _unnamed(shown):
    return [f"{_describe(each)} has no name" for each in shown if _takes_focus(each) and not _name(each)]


def _out_of_reach(window, shown):
    reached = Counter()
    while max(reached.values(), default=0) < 3:  # twice round, or caught by a control that keeps the key
        QTest.keyClick(QApplication.focusWidget() or window, Qt.Key.Key_Tab)
        reached[QApplication.focusWidget()] += 1
    for each in reached:
        if each is not None and isValid(each) and each.isVisible() and _is_behind_a_tab(each, window):
            yield f"Tab goes out of sight, to {_describe(each)}"
    # Some buttons are made anew whenever an answer comes in.
    for each in [each for each in shown if isValid(each) and each.isVisible()]:
        is_control = _takes_focus(each) or isinstance(each, QAbstractButton)
        if is_control and each.isEnabled() and each not in reached and not _has_another_way(each, reached):
            yield f"Tab does not reach {_describe(each)} '{_name(each)}'"


def _is_behind_a_tab(widget, window):
    """Qt does not hide such a dock: it moves it off the window."""
    return widget.mapTo(window, widget.rect().bottomRight()).x() < 0


def _has_another_way(widget, reached):
    if any(map(widget.inherits, _REPEATS)) or isinstance(widget.parentWidget(), QTabBar):
        return True
    if isinstance(widget, QLabel):  # text that can be selected, with nothing to press
        return "href" not in widget.text()
    if isinstance(widget, QToolButton) and (action := widget.defaultAction()):
        holders = [each for each in action.associatedObjects() if isinstance(each, QMenu)]
        if holders or not action.shortcut().isEmpty():
            return True
    if isinstance(widget, QAbstractButton):  # arrow keys move within a set of choices
        if widget.group() is not None:
            return any(each in reached for each in widget.group().buttons())
        if widget.autoExclusive():
            return any(each in reached for each in widget.parentWidget().children())
    return False


def _clashes(window, shown):
    keys = [(each.shortcut(), each.text()) for each in shown if isinstance(each, QAbstractButton)]
    keys += [_mnemonic(each) for each in shown if isinstance(each, QLabel) and each.buddy()]
    for each in shown:
        if isinstance(each, QMenuBar):
            keys += map(_mnemonic, each.actions())
        elif isinstance(each, QTabBar):
            keys += [(QKeySequence.mnemonic(text), text) for text in map(each.tabText, range(each.count()))]
    holders = {window, *shown, *window.findChildren(QMenu)}
    actions = [each for each in window.findChildren(QAction) if holders & set(each.associatedObjects())]
    keys += [(shortcut, each.text()) for each in actions for shortcut in each.shortcuts()]
    yield from _repeated(keys)
    for menu in window.findChildren(QMenu):
        yield from _repeated(map(_mnemonic, menu.actions()))


def _mnemonic(owner):
    return QKeySequence.mnemonic(owner.text()), owner.text()


def _repeated(pairs):
    owners = defaultdict(list)
    for keys, text in pairs:
        owners[keys.toString()].append(text)
    return [f"{keys} means each of {texts}" for keys, texts in owners.items() if keys and len(texts) > 1]


def _too_large(window):
    least = window.minimumSizeHint().expandedTo(window.minimumSize())
    if least.width() > ROOM[0] or least.height() > ROOM[1]:
        yield f"it needs {least.width()} × {least.height()}"
