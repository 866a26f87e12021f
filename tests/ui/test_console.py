"""The console, the variables and line breakpoints, by clicks and keys."""

import threading

import numpy as np
import pytest
from PySide6.QtCore import Qt
from PySide6.QtGui import QHelpEvent
from PySide6.QtWidgets import QApplication, QLineEdit, QToolTip

import onnx_models
from accessibility import barriers
from tensorstep.wire.events import Place

Key = Qt.Key
SCRIPT = """\
import time, torch
torch.manual_seed(0)
model = torch.nn.Linear(3, 2)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
def distance(u, v):
    diff = u - v
    squared = (diff * diff).sum(-1)
    return squared.sqrt()
for step in range(3):
    batch = {"a": torch.randn(4, 3), "b": torch.randn(4, 3)}
    if step == 1:
        batch["b"][2] = batch["a"][2]
    loss = distance(model(batch["a"]), model(batch["b"])).mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
print("finite", bool(model.weight.isfinite().all()))
"""


@pytest.fixture
def window(user, tmp_path):
    pytest.importorskip("torch")
    (script := tmp_path / "pairs.py").write_text(SCRIPT)
    user.window.files.open(str(script))
    user.answer("Open")
    user.until(lambda: user.window.source.where.text() == "pairs.py")
    return user.window


def type_line(user, text, key=Key.Key_Return):
    user.qtbot.keyClicks(user.window.console.prompt, text)
    user.qtbot.keyClick(user.window.console.prompt, key)


def evaluate(user, text):
    type_line(user, text)
    user.settle()
    return user.window.console.log.toPlainText().rpartition(f"{text}\n")[2]


def click_gutter(user, line, button=Qt.MouseButton.LeftButton):
    code = user.window.source.code
    user.qtbot.mouseClick(code.gutter, button, pos=code.point_of(line))


def paused_at(user, line):
    user.until(lambda: [each.line for each in user.window.context.frames.frames[:1]] == [line])
    user.until(lambda: user.window.source.where.text() == f"pairs.py:{line}")


@pytest.mark.parametrize("at_full_speed", [False, True])
def test_a_fault_is_inspected_and_mended_in_the_next_run(user, window, at_full_speed):
    if at_full_speed:
        user.press("full speed")
    user.press("continue")
    user.until(lambda: "distance() has returned" in window.console.log.toPlainText())
    assert window.console.isVisible() and barriers(window) == []
    assert "float32 4 · 0 to" in evaluate(user, "squared")
    log = window.console.log
    for _ in range(3):
        log.moveCursor(log.textCursor().MoveOperation.Left)
    user.click(log.viewport(), log.cursorRect().center())
    user.until(lambda: window.tabs.tensor and window.tabs.tensor.title.text().endswith("squared"))
    assert user.session.value(window.tabs.tensor.shown_tensor.place)[2] == 0

    user.until(lambda: window.source.lines.can_break)
    click_gutter(user, 8, Qt.MouseButton.RightButton)
    user.type_into(user.dialog().findChild(QLineEdit), "(squared == 0).any()")
    user.answer("OK")
    window.session_model.restart()
    user.settle()
    user.press("continue")
    paused_at(user, 8)
    assert user.session.status.step == 1
    assert user.session.launch.guard == at_full_speed
    evaluate(user, "model(u.new_full((1, 3), torch.nan))")
    evaluate(user, "squared = squared + 1e-12")
    user.press("continue")
    user.until(lambda: "finite True" in window.output.text.toPlainText())
    assert (
        window.banner.text.text() == "Nothing found in 3 steps." and "edited" in window.controls.state.text()
    )


@pytest.mark.parametrize("selects_first", [False, True])
def test_a_graph_that_comes_late_leaves_the_paused_line_shown(user, window, selects_first):
    click_gutter(user, 8)
    user.settle()
    shown = threading.Event()
    window.session_model.recording_worker.submit("slow", shown.wait)
    try:
        user.press("continue", settle=False)
        paused_at(user, 8)
        if selects_first:
            window.shared_cursor.select_node(user.node("weight").id)
            window.context.frames.choose(0)
    finally:
        shown.set()
    user.settle()
    assert (window.source.where.text(), bool(window.shared_cursor.node)) == ("pairs.py:8", selects_first)
    user.select("bias")
    assert window.source.where.text() == "pairs.py:3"


def test_stepping_by_line_with_variables_and_values(user, window):
    code, tree = window.source.code, window.variables.tree
    click_gutter(user, 13)
    user.settle()
    user.press("continue")
    paused_at(user, 13)
    for move, line in (("into", 6), ("over", 7), ("over", 8)):
        user.press(f"line {move}")
        paused_at(user, line)
    user.until(lambda: 6 in code.values and code.values[6].text.startswith("4×2 ["))

    window.raise_panel(window.variables)
    user.until(
        lambda: (
            [tree.topLevelItem(n).text(0) for n in range(tree.topLevelItemCount())]
            == ["diff", "squared", "u", "v"]
        )
    )
    point = code.text.cursorRect(code.text.document().find("diff =")).center() - type(code.point_of(6))(25, 0)
    QApplication.sendEvent(
        code.text.viewport(), QHelpEvent(QHelpEvent.Type.ToolTip, point, code.mapToGlobal(point))
    )
    user.until(lambda: "diff: float32 4×2" in QToolTip.text())
    user.click(tree.viewport(), tree.visualItemRect(tree.topLevelItem(0)).center())
    user.until(lambda: window.shared_cursor.node and window.shared_cursor.node.op == "aten.sub.Tensor")
    user.click(code.text.viewport(), code.point_of(7))
    user.until(
        lambda: (
            window.shared_cursor.node.op.startswith("aten.sum") and len(window.highlights.marks.matches) == 2
        )
    )

    user.press("line out")
    paused_at(user, 14)
    user.until(lambda: tree.findItems("batch", Qt.MatchFlag.MatchExactly))
    tree.findItems("model", Qt.MatchFlag.MatchExactly)[0].setExpanded(True)
    user.until(lambda: tree.findItems("weight", Qt.MatchFlag.MatchRecursive))
    code.text.setFocus()
    click_gutter(user, 13)
    assert window.context.breakpoints.conditions == {}


def test_the_prompt_completes_recalls_continues_and_is_interrupted(user, window):
    console = window.console
    user.press("step")
    user.until(lambda: window.context.frames.frames)
    type_line(user, "optimizer.param_g", Key.Key_Tab)
    user.until(lambda: console.prompt.toPlainText() == "optimizer.param_groups")
    type_line(user, '[0]["lr"]')
    user.until(lambda: console.log.toPlainText().endswith("\n0.1"))
    type_line(user, "", Key.Key_Up)
    assert console.prompt.toPlainText() == 'optimizer.param_groups[0]["lr"]'
    console.prompt.clear()
    assert "<b>" in evaluate(user, "raise ValueError('<b>')")
    for text in ("while True:", "pass", ""):
        type_line(user, text)
    user.until(console.stop.isVisible)
    user.until(lambda: user.click(console.stop) or "KeyboardInterrupt" in console.log.toPlainText())
    assert evaluate(user, "step") == "0"


def test_the_result_of_the_paused_op_is_replaced(user, window):
    click_gutter(user, 6)
    user.settle()
    user.press("continue")
    user.press("next op")
    user.until(lambda: "Assign to op_output" in window.console.log.toPlainText())
    evaluate(user, "op_output = torch.full((4, 2), 3.0)")
    user.press("line over")
    paused_at(user, 7)
    assert evaluate(user, "diff.sum().item()") == "24.0"


def test_an_element_of_a_model_is_changed_in_the_viewer(user, tmp_path):
    window = user.window
    user.open(onnx_models.build(tmp_path, "g (float[3] x) => (float[3] y) { [a] h = Abs(x) [b] y = Neg(h) }"))
    user.press("next op", settle=False)
    user.answer("OK")
    window.tabs.show_tensor(Place(0, user.node("a").id), (1,))
    user.until(
        lambda: (
            window.tabs.tensor.edit.isEnabled() and window.tabs.tensor.pages.readout.text().startswith("[1]")
        )
    )
    before = user.session.value(Place(0, user.node("a").id))
    user.click(window.tabs.tensor.edit_button)
    user.type_into(user.dialog().findChild(QLineEdit), "42")
    user.answer("OK")
    user.until(lambda: window.tabs.tensor.pages.readout.text() == "[1] = 42.0")
    user.press("continue")
    assert np.array_equal(user.session.value(Place(0, user.node("b").id)), [-before[0], -42, -before[2]])
    assert user.session.info.edited == [0]


def test_a_panel_is_maximised_and_a_tick_offers_a_watchpoint(user):
    window = user.window
    user.open("demo")
    window.tree.view.setFocus()
    user.press("maximise")
    assert window.tree.isVisible() and not (window.graph.isVisible() or window.node.isVisible())
    user.press("maximise")
    assert window.graph.isVisible() and window.node.isVisible() and not window.console.isVisible()

    first = window.shared_cursor.outline.root.children[0]
    user.tick(first.label)
    user.answer("OK")
    user.until(lambda: window.tree.model.ticks.state(first) == Qt.CheckState.Checked)
    assert len(user.session.watchpoints) == 1
