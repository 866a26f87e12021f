"""Finding one's way in the window, by its keys and buttons."""

from collections import Counter

import pytest
from PySide6.QtCore import Qt
from PySide6.QtGui import QKeySequence
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QToolButton

from onnx_models import mlp
from tensorstep.drawing.look import Look
from window_user import User


@pytest.fixture
def press(user):
    with user.qtbot.waitActive(user.window):
        user.window.activateWindow()

    def press(keys):
        QTest.keySequence(user.window.focusWidget() or user.window, QKeySequence(keys))
        user.settle()

    return press


def drawn(user):
    view = user.window.graph.view
    return view.zoom, {box.key: view.viewport_point(box.key) for box in view.picture.boxes}


def follow(user, text):
    rows = user.window.node.rows
    (row,) = rows.findItems(text, Qt.MatchFlag.MatchRecursive | Qt.MatchFlag.MatchFixedString, 1)
    rows.scrollToItem(row)
    user.click(rows.viewport(), rows.visualItemRect(row).center())
    user.settle()


def test_search_follow_a_tensor_trace_and_go_back(user, press, tmp_path):
    window, cursor, view = user.window, user.window.shared_cursor, user.window.graph.view
    user.open(mlp(tmp_path))
    assert not window.commands["back"].isEnabled()
    press("Ctrl+F")
    user.type_into(window.tree.search, "(matmul")
    user.settle()
    assert window.tree.search.property("invalid") and "missing )" in window.highlights.search.problem
    user.type_into(window.tree.search, "^(matmul|relu)$")
    visited = []
    for keys in ("Return", "F3", "F3", "F3", "Shift+F3", "Shift+Return"):
        press(keys)
        visited.append((window.tree.search_bar.count.text(), cursor.node.op))
    ops = {1: "MatMul", 2: "Relu", 3: "MatMul"}
    assert visited == [(f"{number} of 3", ops[number]) for number in (1, 2, 3, 1, 3, 2)]
    assert len(window.highlights.marks.matches) == 3
    press("Esc")
    assert not window.highlights.marks.matches

    press("Ctrl+Shift+O")
    assert {cursor.outline.nodes[node].op for node in window.highlights.marks.traced} == {
        "Relu", "MatMul", "Softmax", "Output",
    }  # fmt: skip
    assert window.graph.note.text.text() == "Outputs of Relu: 3 nodes"
    press("Esc")
    assert window.highlights.marks.traced is None and not window.graph.note.isVisible()

    press("Ctrl++")
    before = drawn(user)
    follow(user, "/net/head/MatMul")
    crumbs = window.graph.bar.breadcrumb.buttons
    assert [each.accessibleName() for each in crumbs] == ["mlp.onnx", "net", "head", "MatMul"]
    user.click(crumbs[2])
    assert cursor.selected.label == "head"
    press("Ctrl+Shift+C")
    collapsed = drawn(user)
    assert not view.picture.is_open.any()
    press("Alt+Left")
    press("Alt+Left")
    user.qtbot.mouseClick(view.viewport(), Qt.MouseButton.BackButton)
    user.settle()
    assert cursor.node.op == "Relu" and drawn(user) == before
    for _ in range(3):
        user.press("forward", settle=False)
    user.settle()
    assert drawn(user) == collapsed and not window.commands["forward"].isEnabled()


def test_depths_graphs_and_colours_over_steps(user, press):
    window, cursor, view = user.window, user.window.shared_cursor, user.window.graph.view
    user.open("demo")
    press("Ctrl+1")
    assert view.picture.depths.max() == 2
    cursor.select(window.tree.model.item(user.tree_index("train", "network")))
    press("Ctrl+Shift+Down")
    assert window.tree.model.item(user.tree_index("train", "network", "conv1")).key in cursor.expanded
    before = drawn(user)
    cursor.show_graph(user.session.program.main_graphs[1])
    user.settle()
    press("Alt+Left")
    assert cursor.graph is None and drawn(user) == before

    press("Alt+3")
    assert view.legend.accessibleDescription() == "Gradient size, step 0: no value"
    window.controls.count.setValue(2)
    user.press("step")
    rects, image = view.picture.rects, view.grab().toImage()
    assert view.legend.accessibleDescription().startswith("Gradient size, step 1: ")
    user.press("step back")
    assert view.legend.accessibleDescription().startswith("Gradient size, step 0: ")
    assert (view.picture.rects == rects).all() and view.grab().toImage() != image
    press("Alt+0")
    assert not view.legend.isVisible()


def test_the_bar_fits_a_small_screen_and_its_choices_are_remembered(user, press, qtbot, tmp_path):
    window = user.window
    user.open(mlp(tmp_path))
    window.resize(1366, 700)
    user.settle()
    buttons = [
        each for each in window.graph.bar.findChildren(QToolButton) if each.defaultAction() or each.menu()
    ]
    assert sum(each.isVisible() for each in buttons) >= 11 and window.width() == 1366
    keys = Counter(entry.shortcut for entry in window.commands.entries if entry.shortcut)
    assert max(keys.values()) == 1
    for command in ("ports", "full view", "left to right", "minimap"):
        user.press(command)
    assert window.graph.view.picture.sideways

    press("Ctrl+Shift+F")
    assert window.isFullScreen() and not window.tree.isVisible()
    press("Esc")
    assert not window.isFullScreen() and window.tree.isVisible()

    window.settings.save()
    again = User(qtbot)
    view = again.window.graph.view
    assert (view.look, view.minimap.wanted) == (Look(True, "ports", "right"), False)
    again.leave()
