import pytest
from PySide6.QtCore import QPoint

import onnx_models
from tensorstep.graph.model import Port
from tensorstep.wire.launch import Launch


def open_times(user, launch):
    user.window.session_model.open(launch)
    user.settle()
    bar = user.window.tabs.tabBar()
    user.click(
        bar, bar.tabRect([bar.tabText(each) for each in range(bar.count())].index("Op times")).center()
    )
    user.settle()
    return user.window.tabs.times


def number_of(times, title):
    return [each.rstrip(" ↓↑") for each in times.model.headers].index(title)


def column(times, title):
    number = number_of(times, title)
    return [times.model.index(row, number).data() for row in range(times.model.rowCount())]


def sort_by(user, times, title):
    left = times.header.sectionViewportPosition(number_of(times, title))
    user.click(times.header.viewport(), QPoint(left + 20, 8))
    user.settle()


def test_ops_in_bodies_count_once_and_the_table_sorts_groups_and_selects(user, tmp_path):
    inputs = onnx_models.save_inputs(tmp_path, x=onnx_models.normal(2))
    times = open_times(user, Launch(onnx_models.countdown(tmp_path), inputs))
    assert "Run a step" in times.empty.text()
    user.press("continue")
    user.press("continue")
    passes = dict(zip(column(times, "Op"), column(times, "Passes")))
    assert (passes["lower"], passes["log"], passes["size"]) == ("4", "2", "1")
    assert not {"loop", "choose"} & passes.keys()
    seconds = [row.seconds for row in times.model.rows]
    outermost = [
        user.session.recording.reading(Port(user.node(name).id), 0) for name in ("size", "loop", "after")
    ]
    assert sum(seconds) == pytest.approx(sum(each.seconds for each in outermost), rel=1e-4)
    assert seconds == sorted(seconds, reverse=True)
    assert sum(float(each.rstrip(" %")) for each in column(times, "Share")) == pytest.approx(100, abs=0.6)
    sort_by(user, times, "Passes")
    assert column(times, "Passes") == ["4", "4", "4", "2", "2", "2", "1", "1"]
    user.click_row(times.view, column(times, "Op").index("lower"))
    assert user.window.shared_cursor.node.name == "lower"
    times.grouping.setCurrentText("By type")
    sort_by(user, times, "Type")
    assert column(times, "Type") == ["Abs", "Greater", "Identity", "Log", "Neg", "Sub"]
    assert (column(times, "Ops")[4], column(times, "Passes")[4]) == ("2", "3")


def test_any_target_is_timed_at_the_step_shown_though_only_models_are_extracted(user):
    times = open_times(user, Launch("demo"))
    user.press("step")
    user.press("step")
    user.press("step back")
    assert times.summary.text().startswith("Step 0: ")
    user.click_row(times.view, 0)
    assert user.window.shared_cursor.node and not user.window.commands["extract"].isEnabled()
