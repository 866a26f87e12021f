"""The Help menu."""

import platform

import numpy
from PySide6.QtCore import Qt, qVersion
from PySide6.QtGui import QAction, QGuiApplication

from tensorstep import __version__
from tensorstep.system.paths import own_folder


def test_the_list_of_shortcuts_has_every_key_and_can_be_searched(user, qtbot):
    with qtbot.waitActive(user.window):
        user.window.activateWindow()
    qtbot.keyClick(user.window, Qt.Key.Key_F1)
    dialog = user.dialog()
    bound = {each.shortcut() for each in user.window.findChildren(QAction) if not each.shortcut().isEmpty()}
    assert {each.toString(each.SequenceFormat.NativeText) for each in bound} <= {
        row.keys for row in dialog.rows.rows
    }
    user.type_into(dialog.search, "f11 PREVIOUS")
    assert [(row.does, row.where) for row in dialog.rows.rows] == [("Previous op", "Run menu")]
    user.type_into(dialog.search, "tensor copy")
    assert [row.does for row in dialog.rows.rows] == ["Copy the selection"]
    user.answer("Close")


def test_about_copies_the_versions_and_the_place_of_the_log(user):
    user.press("about")
    user.click(user.dialog().copy)
    copied = dict(line.split(None, 1) for line in QGuiApplication.clipboard().text().splitlines())
    assert (copied["Tensorstep"], copied["numpy"]) == (__version__, numpy.__version__)
    assert copied["Python"] == platform.python_version() and copied["Qt"].startswith(qVersion())
    assert copied["Log"] == str(own_folder("state") / "tensorstep.log")
    user.answer("Close")
