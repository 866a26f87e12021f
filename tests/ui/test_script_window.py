"""A PyTorch script in the window, by clicks."""

import json
import shlex
import sys
from pathlib import Path

import pytest
from PySide6.QtWidgets import QPlainTextEdit

from accessibility import barriers
from support import EXAMPLE
from tensorstep.graph.model import Frame
from tensorstep.ui.run.output_panel import LINES_KEPT, settle_lines
from tensorstep.ui.source.highlighting import listing_of

GROWS_THEN_FAILS = """\
import torch
from torch import nn

model = nn.Sequential(nn.Linear(4, 3), nn.Linear(3, 1))
model[0].bias.requires_grad_(False)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for step in range(3):
    y = model(torch.ones(2, 4))
    if step == 1:
        y = y.tanh() + torch.nan_to_num(torch.zeros(1) / 0)
    if step == 2:
        y = y @ torch.ones(5, 7)
    y.sum().backward()
    optimizer.step()
"""


def marked_line(window):
    marks = window.source.code.text.extraSelections()
    return marks and marks[0].cursor.selectedText().strip()


def follow_link(user, section):
    rows = user.window.node.rows
    sections = {rows.topLevelItem(n).text(0): rows.topLevelItem(n) for n in range(rows.topLevelItemCount())}
    link = sections[section].child(0)
    rows.scrollToItem(link)
    user.click(rows.viewport(), rows.visualItemRect(link).center())
    user.settle()


def test_the_example_leads_to_the_guilty_line_and_its_zero(user, tmp_path):
    pytest.importorskip("torch")
    window, lines = user.window, Path(EXAMPLE).read_text().splitlines()
    window.start_page.ensureWidgetVisible(window.start_page.cards[EXAMPLE])
    user.click(window.start_page.cards[EXAMPLE])
    user.answer("Open")
    user.press("continue")
    guilty = next(number for number, line in enumerate(lines, 1) if "/ std" in line)
    user.until(lambda: window.source.where.text() == f"train_nan.py:{guilty}")
    assert window.source.isVisible() and marked_line(window) == lines[guilty - 1].strip()
    user.until(lambda: "step 1: loss" in window.output.text.toPlainText())
    assert barriers(window) == []

    divisor = window.banner.button_row.inputs[1]
    assert divisor.text() == "std: 1 zero"
    user.click(divisor)
    user.until(lambda: window.tabs.tensor.pages.readout.text() == f"[{19 % 8}, 0] = 0.0")

    user.click_row(window.source.calls, 1)
    assert "self.standardise(x)" in marked_line(window)
    editor, heard = tmp_path / "an editor.py", tmp_path / "heard.json"
    editor.write_text(
        "import json, os, sys\nwith open(sys.argv[1] + '~', 'w') as file: json.dump(sys.argv[2:], file)\n"
        "os.rename(sys.argv[1] + '~', sys.argv[1])\n"
    )
    user.press("editor", settle=False)
    user.dialog().setTextValue(shlex.join([sys.executable, str(editor), str(heard)]) + " {file}:{line}")
    user.answer("OK")
    user.click(window.source.edit)
    user.until(heard.exists)
    called = next(number for number, line in enumerate(lines, 1) if "self.standardise(x)" in line)
    assert json.loads(heard.read_text()) == [f"{EXAMPLE}:{called}"]


def test_a_growing_graph_keeps_the_place_and_an_exception_stops_at_its_op(user, tmp_path):
    pytest.importorskip("torch")
    window, cursor, script = user.window, user.window.shared_cursor, tmp_path / "train.py"
    script.write_text(GROWS_THEN_FAILS)
    user.open(script)
    user.answer("Open")
    user.press("next op")
    assert cursor.node.id == user.session.status.current
    user.press("step")
    nodes = user.session.program.nodes
    cursor.select_node(next(node.id for node in nodes if node.name.endswith("0.bias")))
    user.settle()
    assert "frozen weight" in window.node.subtitle.text()
    forward = next(node for node in nodes if node.op == "aten.addmm.default")
    cursor.select_node(forward.id)
    user.settle()
    follow_link(user, "Backward")
    assert cursor.node.phase == "backward"
    follow_link(user, "Gradient of")
    assert cursor.node.id == forward.id

    expanded, known = cursor.expanded, len(cursor.outline.leaves)
    user.press("step")
    assert len(cursor.outline.leaves) == len(nodes) > known
    assert (cursor.expanded, cursor.node.id) == (expanded, forward.id)
    assert window.tree.model.item(window.tree.view.currentIndex()) is cursor.selected
    assert [each.kind for each in window.findings.model.rows] == ["absorbed"]

    user.press("continue")
    user.until(lambda: marked_line(window) == "y = y @ torch.ones(5, 7)")
    assert "[2×1]" in window.banner.text.text() and "[5×7]" in window.banner.text.text()
    user.click(window.banner.button_row.traceback)
    assert 'train.py", line 12' in user.dialog().findChild(QPlainTextEdit).toPlainText()
    user.answer("Close")


def test_the_launch_dialog_says_how_the_script_runs_and_nothing_runs_before_continue(user, tmp_path):
    pytest.importorskip("torch")
    window, script = user.window, tmp_path / "Train.PY"
    script.write_text("import sys\nopen('ran', 'w').close()\nprint('<b>', sys.argv[1:], file=sys.stderr)\n")
    user.open(script)
    dialog = user.dialog()
    for field, bad, why in (
        (dialog.python, "no-such-python", "does not exist"),
        (dialog.arguments, "'a", "quot"),
    ):
        user.type_into(field, bad)
        user.answer("Open")
        assert why in dialog.problem.text() and user.session is None
        field.clear()
    user.type_into(dialog.python, sys.executable)
    user.type_into(dialog.arguments, "--name 'a b'")
    user.answer("Open")
    assert not (tmp_path / "ran").exists()
    user.press("continue")
    assert (tmp_path / "ran").exists()
    user.until(lambda: window.output.text.toPlainText() == "<b> ['--name', 'a b']\n")
    user.until(lambda: window.banner.isVisible() and "no PyTorch op" in window.banner.details.text())
    assert not window.notices.isVisible()  # it would only repeat the banner

    user.press("launch", settle=False)
    assert shlex.split(user.dialog().arguments.text()) == ["--name", "a b"]
    script.write_text("def (")
    user.answer("Open")
    assert "not valid Python" in user.dialog().problem.text()
    user.answer("Cancel")
    user.open(script)
    assert user.dialog().python.text() == sys.executable
    user.answer("Cancel")


def test_output_is_plain_and_bounded_and_a_progress_bar_takes_one_line():
    lines, unfinished = settle_lines("\x1b[31mred\x1b[0m\r\n10%\r20%\r")
    assert lines == ["red", "20%"]
    assert settle_lines(unfinished + "\nnext")[0] == ["20%", "next"]
    assert settle_lines(unfinished + "30%")[0] == ["30%"]
    lines, _ = settle_lines("line\n" * 20_000 + "x" * 100_000)
    assert len(lines) == LINES_KEPT and len(lines[-1]) < 2000


def test_a_listing_never_marks_another_line_than_the_one_that_ran(tmp_path):
    path = tmp_path / "model.py"
    frame = Frame(str(path), 3, "forward", "x = 'é' / y")
    assert "cannot be read" in listing_of(frame).remark
    path.write_bytes("\ufeff\r\n\x0c\r\nx = 'é' / y\r\n".encode())
    listing = listing_of(frame)
    assert not listing.remark and "".join(text for text, _ in listing.lines[2]) == frame.code
    path.write_text("\n\n\nx = 1\n")
    assert listing_of(frame)[:2] == (3, [[(frame.code, "text")]]) and "changed" in listing_of(frame).remark
