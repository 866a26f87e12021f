"""A guarded run in the window, by clicks."""

import subprocess
import sys

import numpy as np
import pytest
from PySide6.QtCore import QPoint

from accessibility import barriers
from support import tensorstep
from tensorstep.ui.history.history_panel import VALUE_COLUMN
from tensorstep.wire.launch import Launch

SCRIPT = """\
import sys
import torch
from torch import nn

torch.manual_seed(0)
model = nn.Linear(2, 1)
optimizer = torch.optim.SGD(model.parameters(), 0.01)
for step in range(10**9):
    if step == int(sys.argv[1]):
        torch.save(model.state_dict(), __file__ + ".pt")
    optimizer.zero_grad()
    loss = model(torch.ones(2)).square().sum() / (step != int(sys.argv[1]))
    print(step, loss.item()) if step < 20 else None
    loss.backward()
    optimizer.step()
"""


@pytest.fixture
def script(tmp_path):
    pytest.importorskip("torch")
    (tmp_path / "train.py").write_text(SCRIPT)
    return tmp_path / "train.py"


def start(user, script, fault, **options):
    user.window.session_model.open(Launch(str(script), arguments=[str(fault)], **options))
    user.settle()


def click_tab(user, title):
    tabs = user.window.tabs
    index = next(each for each in range(tabs.count()) if tabs.tabText(each) == title)
    user.click(tabs.tabBar(), tabs.tabBar().tabRect(index).center())
    user.settle()


def first_value(window):
    return window.history.model.index(0, VALUE_COLUMN).data()


def plotted(window, name):
    curve = window.curves.plot and window.curves.plot.curves.get(name if name != "loss" else "loss:0")
    return curve.values if curve else []


def assert_rescues(user, script, folder, step):
    folder.mkdir()
    user.click(user.window.banner.button_row.rescue)
    user.pick_file(folder)
    user.until(lambda: str(folder / f"step-{step}") in user.window.notices.text.text())
    same = "import sys, torch; torch.testing.assert_close(*map(torch.load, sys.argv[1:]), rtol=0, atol=0)"
    subprocess.run(
        [sys.executable, "-c", same, f"{script}.pt", folder / f"step-{step}/weights.pt"], check=True
    )


def test_the_loss_grows_live_and_full_speed_is_switched_while_running(user, script):
    window = user.window
    start(user, script, -1, guard=True)
    assert window.commands["full speed"].isChecked()
    user.press("continue", settle=False)
    user.until(lambda: len(plotted(window, "loss")) > 20 and window.curves.plot.isVisible())
    assert window.controls.state.text().startswith("Running at full speed")
    user.until(lambda: "19 " in window.output.text.toPlainText())
    printed = [float(line.split()[1]) for line in window.output.text.toPlainText().splitlines()[:20]]
    assert np.isclose(max(plotted(window, "loss")), max(printed))
    last = window.curves.plot.curves["loss:0"].steps[-1]
    user.until(lambda: window.curves.plot.curves["loss:0"].steps[-1] > last)

    user.press("full speed", settle=False)
    user.until(lambda: window.timeline.slider.traced and "full speed" not in window.controls.state.text())
    user.press("pause")
    assert any(node.op == "aten.addmm.default" for node in user.session.program.nodes)
    assert barriers(window) == []


def test_a_step_that_was_not_traced_says_so_everywhere(user, script):
    window = user.window
    start(user, script, -1)
    for _ in range(3):
        user.press("step"), user.press("step"), user.press("full speed")
    assert window.timeline.slider.traced == [(0, 1), (4, 5)]
    user.press("step")
    click_tab(user, "Curves")
    names = window.curves.names
    for name, expected in {"learning_rate": [0.01] * 3, "bias.norm": None}.items():
        user.type_into(window.curves.filter, name)
        user.click_row(names, next(row for row in range(names.count()) if names.item(row).text() == name))
        user.until(lambda name=name: len(plotted(window, name)) == 3)
        assert expected is None or np.allclose(plotted(window, name), expected)

    click_tab(user, "Graph")
    user.select("addmm")
    window.docks[window.history].raise_()
    user.until(lambda: first_value(window) == "not traced")
    assert "not traced" in window.graph.note.text.text() and "full speed" in window.controls.state.text()
    click_tab(user, "Op times")
    user.until(lambda: window.tabs.times.empty.text().startswith("Step 6 ran at full speed"))
    click_tab(user, "Tensor")
    user.until(lambda: window.tabs.tensor.shown_tensor)
    assert "Step 6 ran at full speed" in window.tabs.tensor.shown_tensor.missing
    slider = window.timeline.slider
    user.click(slider, QPoint(round(slider.x_of(4)), slider.height() // 2))
    user.until(lambda: first_value(window) != "not traced" and not window.graph.note.text.text())

    user.press("restart")
    user.press("step")
    assert window.commands["full speed"].isChecked() and user.session.info.untraced == [[0]]


def test_the_banner_saves_a_rescue(user, script, tmp_path):
    window = user.window
    start(user, script, 30, guard=True)
    user.press("continue")
    user.until(lambda: window.source.where.text() == "train.py:12")
    assert window.tabs.currentWidget() is window.graph and window.timeline.slider.traced == [(30, 30)]
    assert "pass" not in window.controls.state.text()
    assert_rescues(user, script, tmp_path / "out", 30)


@pytest.mark.long
@pytest.mark.timeout(600)
def test_a_compiled_run_lands_on_the_line_of_its_5000th_step(user, script, tmp_path):
    compiled = SCRIPT.replace("nn.Linear(2, 1)", "torch.compile(plain := nn.Linear(2, 1))")
    script.write_text(compiled.replace("model.state_dict()", "plain.state_dict()"))
    window = user.window
    start(user, script, 5000, guard=True)
    user.press("continue", settle=False)
    user.until(lambda: len(plotted(window, "loss")) > 20)
    user.until(lambda: window.source.where.text() == "train.py:12")
    assert window.timeline.slider.traced == [(5000, 5000)]
    assert_rescues(user, script, tmp_path / "out", 5000)


def test_a_recording_shows_which_steps_were_traced(user, script, tmp_path):
    tensorstep("check", script, "--guard", "--record", tmp_path / "run.tstep", "--", 30)
    window = user.window
    user.open(tmp_path / "run.tstep")
    assert window.timeline.slider.traced == [(30, 30)]
    assert not (window.commands["full speed"].isVisible() or window.banner.button_row.rescue.isVisible())
    click_tab(user, "Curves")
    user.until(lambda: len(plotted(window, "loss")) >= 30)


def test_other_targets_have_no_full_speed(user):
    user.open("demo")
    assert (
        not user.window.commands["full speed"].isVisible() and not user.window.commands["rescue"].isEnabled()
    )
    assert not user.window.tabs.isTabVisible(user.window.tabs.indexOf(user.window.curves))
