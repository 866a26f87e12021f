"""Going back through a run: the slider, Previous op and the Layers map."""

import numpy as np
from PySide6.QtCore import QPoint

from onnx_models import mlp
from tensorstep.session.state import State


def run_steps(user, count):
    user.window.controls.count.setValue(count)
    user.press("step")


def test_the_map_finds_the_layer_and_a_reopened_run_slides_back(user, tmp_path):
    window, path = user.window, tmp_path / "run.tstep"
    user.open("demo:vanishing")
    run_steps(user, 20)
    user.session.recording.save_as(path)
    user.open(path)
    assert user.session.status.state is State.RECORDED
    window.tabs.setCurrentIndex(3)
    window.tabs.layers.measure.setCurrentText("Update ratio")
    user.until(lambda: window.tabs.layers.chart.shading)
    user.settle()
    chart, cursor = window.tabs.layers.chart, window.shared_cursor
    assert chart.shading.labels == ["conv1", "conv2", "fc1", "fc2", "fc3"]
    row, step = np.unravel_index(chart.shading.picture.values.argmax(), (5, 20))
    point = chart.cell_rect(row, step).center()
    assert chart.words_at(point).startswith("network/fc1\n")
    user.click(chart, point.toPoint())
    assert (cursor.step, cursor.node.scope) == (step, ("network", "fc1"))

    slider = window.timeline.slider
    for step in (7, 0):
        user.click(slider, QPoint(round(slider.x_of(step)), 10))
        user.settle()
        assert window.history.model.rows[0].place.step == window.timeline.number.value() == step
    assert window.controls.past.isVisible() and not window.commands["step back"].isEnabled()
    user.press("step forward")
    assert cursor.step == 1
    user.press("latest step")
    assert cursor.step == 19 and not window.controls.past.isVisible()

    user.select("network/fc1/MatMul")
    user.until(lambda: window.history.plot)
    window.history.table.selectAll()
    window.history.plot.log.trigger()
    user.settle()
    assert len(window.history.plot.curves) == 3 and window.history.plot.canvas.getAxis("left").logMode


def test_walking_back_and_forth_by_op_runs_nothing(user, tmp_path):
    cursor, seen = user.window.shared_cursor, []
    user.open(mlp(tmp_path))
    user.window.controls._inputs_settled_for = user.session.launch.target
    for _ in range(7):
        user.press("next op")
        seen.append((cursor.step, cursor.node.name))
    status = user.session.status
    for command, expected in (("previous op", seen[-2::-1] + seen[:1]), ("next op", seen[1:])):
        for each in expected:
            user.press(command)
            assert (cursor.step, cursor.node.name) == each
    assert user.session.status is status and not user.window.controls.past.isVisible()
    user.press("next op")
    assert user.session.status.current == cursor.node.id == user.node("/net/hidden/Relu").id


def test_an_origin_is_marked_along_the_slider(user):
    user.open("demo:nan")
    user.press("continue")
    assert user.window.timeline.slider.origins == [user.session.status.focus.step]
