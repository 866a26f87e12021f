"""A MindSpore dump in the window."""

import numpy as np
import pytest
from PySide6.QtCore import QPoint, Qt

from mindspore_dumps import LOAD, LOG, MATMUL, dump, real_dump


def test_continue_lands_on_the_nan(user, tmp_path):
    window = user.window
    folder = real_dump("dump_nan", tmp_path)
    user.click(window.start_page.folder_button)
    user.pick_file(folder)
    user.press("continue")
    assert (window.shared_cursor.node.label, window.shared_cursor.step) == ("Log-op0", 1)
    assert "tiny.py:20" in window.banner.text.text()
    assert window.banner.button_row.inputs[0].text() == "Add-op0: 1 negative"
    user.click_row(window.history.table, 0, window.history.model.columnCount() - 1)
    user.until(lambda: window.tabs.tensor and window.tabs.tensor.shown_tensor)
    user.settle()
    user.click(window.tabs.tensor.pages.go_to_buttons["nan"])
    user.until(lambda: window.tabs.tensor.pages.readout.text() == "[0, 0, 3, 3] = nan")


def test_the_slider_jumps_ahead_and_back(user, tmp_path):
    window, timeline = user.window, user.window.timeline
    (steps,) = dump(tmp_path, steps=41, only_steps=[0, 10, 19, 20, 30, 40])
    user.open(tmp_path)
    user.select(MATMUL)

    def shows(step):
        user.until(lambda: window.shared_cursor.step == step)
        user.settle()
        result = window.history.model.rows[0].reading
        assert (result.place.step, timeline.number.value()) == (step, step)
        assert result.stats.max == steps[step][MATMUL].max()

    user.click(timeline.slider, QPoint(round(timeline.slider.x_of(27)), 10))
    shows(30)
    for step in (20, 19):
        user.press("step back")
        shows(step)
    user.press("step forward")
    shows(20)
    assert window.history.model.rows[2].reading.stats.mean == pytest.approx(np.mean(steps[20][LOAD]))
    timeline.number.selectAll()
    user.qtbot.keyClicks(timeline.number, "0")
    user.qtbot.keyClick(timeline.number, Qt.Key.Key_Return)
    shows(0)
    user.press("step")
    shows(40)


def test_continue_runs_every_rank_and_lands_on_the_guilty_one(user, tmp_path):
    window = user.window
    dump(tmp_path, ranks=2, bad_rank=1, nan_at=1)
    user.open(tmp_path)
    user.until(
        lambda: (
            len(user.window.session_model.group) > 1
            and not any(each.status.busy for each in user.window.session_model.group)
        )
    )
    user.press("continue")
    user.until(lambda: window.ranks.currentText() == "Rank 1 · finding" and window.shared_cursor.node)
    user.settle()
    assert (window.shared_cursor.node.name, window.shared_cursor.step) == (LOG, 1)
