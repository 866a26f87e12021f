"""Close the window, open another, and see what came back."""

import hashlib
import os
import random
from dataclasses import replace
from pathlib import Path

import numpy as np
import psutil
import pytest
from PySide6.QtCore import Qt
from PySide6.QtWidgets import QDockWidget

import onnx_models
import pipeline_files
from support import EXAMPLE
from tensorstep.system.paths import own_folder
from tensorstep.ui.state.settings import Settings
from tensorstep.ui.widgets.theme import theme
from tensorstep.watch.watchpoint import Watchpoint
from tensorstep.wire.events import Place
from tensorstep.wire.launch import Launch
from window_user import User

SAMPLE = Path(__file__).with_name("settings-0.1.ini")
RIGHT = Qt.DockWidgetArea.RightDockWidgetArea


@pytest.fixture
def start(qtbot):
    """Closes the window before. Watchpoints are as on the command line."""
    users = []

    def start(target=None, *watch, **launch):
        if users:
            users.pop().leave()
        users.append(user := User(qtbot))
        if target:
            given = [replace(Watchpoint.parse(text), id=number) for number, text in enumerate(watch, 1)]
            user.window.session_model.open(Launch(target, **launch), given)
        user.settle()
        return user

    yield start
    users.pop().leave()
    theme.apply("system")


def places(user):
    user.qtbot.wait(1)  # the layout is done by an event
    docks = user.window.findChildren(QDockWidget)
    return {each.objectName(): each.geometry() for each in docks if each.isVisible() and each.x() >= 0}


def watched(user):
    return [(each.summary, each.where_text, each.enabled) for each in user.session.watchpoints]


def write_settings(data):
    own_folder("config").mkdir(exist_ok=True)
    (own_folder("config") / "settings.ini").write_bytes(data)


def test_the_layout_comes_back_from_wherever_the_window_was_closed_until_it_is_reset(start, tmp_path):
    user = start()
    user.window.resize(780, 740)  # the offscreen platform's screen is small
    user.open("demo")
    window, standard = user.window, places(user)
    window.docks[window.node].close()
    window.addDockWidget(RIGHT, window.docks[window.tree])
    window.resizeDocks([window.docks[window.history]], [260], Qt.Orientation.Vertical)
    user.press("theme dark")
    own = places(user)
    assert own["Nodes"].x() > 400 and "Node" not in own
    user.open(pipeline_files.write(tmp_path))
    assert places(user) == {}
    theme.apply("light")

    user = start()
    assert places(user) == {} and theme.colors.dark and user.window.size().toTuple() == (780, 740)
    user = start("demo")
    assert places(user) == own
    user.press("full screen")
    user = start("demo")
    assert places(user) == own and not user.window.isFullScreen()
    user.press("reset layout")
    assert places(user).keys() == standard.keys()
    for name, place in places(user).items():
        assert (place.bottomRight() - standard[name].bottomRight()).manhattanLength() < 20


def test_watchpoints_come_back_and_join_those_of_the_command_line_once(start, tmp_path):
    model = onnx_models.mlp(tmp_path)
    user = start(model, "tensor_too_large:max_gt=5@net/head/*", dims={"batch": 1})
    user.add_watchpoint("tensor", "tensor_overflow")
    user.select("/net/hidden/Relu")
    user.press("toggle breakpoint")
    listed = list(user.session.watchpoints)
    user.session.watchpoints.update(replace(listed[1], enabled=False))
    before = watched(user)

    user = start(
        os.path.relpath(model), "tensor_too_large:max_gt=5@net/head/*", "tensor_too_small:min_lt=-99"
    )
    assert [each for each in watched(user) if "-99" not in each[0]] == before and len(watched(user)) == 4
    user.press("restart")
    assert len(watched(user)) == 4
    user.press("continue")
    assert user.session.program.nodes[user.session.status.current].name == "/net/hidden/Relu"
    user.press("clear watchpoints")
    user.answer("Delete all")
    assert watched(start(model)) == []


@pytest.mark.cold
def test_inputs_and_threads_come_back_and_a_vanished_file_is_asked_for(start, tmp_path):
    model, x = onnx_models.mlp(tmp_path), onnx_models.normal(3, 8)
    user = start(model, threads=23)
    user.press("inputs")
    user.dialog().from_file.setChecked(True)
    user.dialog().path.setText(inputs := onnx_models.save_inputs(tmp_path, x=x))
    user.answer("OK")

    user = start(model)
    assert user.window.statusBar().currentMessage() == "As last time: inputs.npz, 23 threads, CPU."
    user.press("step")
    fed = next(node for node in user.session.program.nodes if node.kind == "input")
    np.testing.assert_array_equal(user.session.value(Place(0, fed.id, 0)), x)
    assert max(each.num_threads() for each in psutil.Process().children(recursive=True)) > 23

    os.remove(inputs)
    user = start(model)
    assert "inputs.npz" in user.window.statusBar().currentMessage() and user.session.launch.threads == 23
    user.press("step")
    assert user.dialog().made_up.isChecked()
    user.answer("OK")
    assert user.session.status.completed == 1


def test_the_settings_of_the_first_release_open(start, tmp_path):
    model, inputs = (
        onnx_models.mlp(tmp_path),
        Path(onnx_models.save_inputs(tmp_path, x=onnx_models.normal(3, 8))),
    )
    moved = {
        "db73235231f47760": hashlib.sha256(model.encode()).hexdigest()[:16],
        "/models/inputs.npz": inputs.as_posix(),
        '\\"/work with spaces/train.py\\":': f'\\"{Path(EXAMPLE).as_posix()}\\":',
    }
    text = SAMPLE.read_text()
    for old, new in moved.items():
        text = text.replace(old, new)
    write_settings(text.encode())
    user = start()
    window = user.window
    assert theme.colors.dark and window.size().toTuple() == (780, 740)
    assert {"/models/mlp.onnx", "/work with spaces/train.py"} <= window.start_page.cards.keys()
    user.open(model)
    assert window.dockWidgetArea(window.docks[window.tree]) == RIGHT and not window.node.isVisible()
    assert watched(user) == [
        ("Tensor too large: max > 5", "net/head/*", True),
        ("Tensor all zero: % of zeros ≥ 90", "", False),
    ]
    launch = user.session.launch
    assert (Path(launch.inputs), launch.threads, launch.budget) == (inputs, 2, 64 << 20)
    assert window.commands["ports"].isChecked() and not window.commands["minimap"].isChecked()
    if os.name == "posix":
        window.files.open(EXAMPLE)
        assert user.dialog().arguments.text() == "--lr 0.1"
        user.answer("Cancel")


@pytest.mark.parametrize("damage", ["noise", "wrong values", "cannot be written"])
def test_damaged_settings_stop_nothing(start, tmp_path, damage):
    model = onnx_models.mlp(tmp_path)
    if damage == "noise":
        write_settings(SAMPLE.read_bytes().replace(b"eJxtUEs", b"eJxtUFs") + random.Random(0).randbytes(2000))
    elif damage == "wrong values":
        settings = Settings()
        for key, value in {"theme": "mauve", "layout": "é", "geometry": 3, "recent": [1, None]}.items():
            settings.set(key, value)
        launch = {"threads": -4, "provider": "Abacus", "dims": {"gone": 2}, "inputs": 7}
        settings.note_for_target(model, watchpoints="[[watchpoint]]\ncondition = 3", launch=launch)
        settings.save()
    else:
        own_folder("config").write_text("")  # permissions would not stop root
    user = start(model)
    assert {"Nodes", "Node", "Watchpoints", "Tensor history"} == places(user).keys()
    user.add_watchpoint("tensor", "tensor_overflow")
    user.press("theme light")
    user.press("step")
    user.answer("OK")
    assert user.session.status.completed == 1
    if damage != "cannot be written":
        user.window.shutdown()
        assert "tensor_overflow" in (own_folder("config") / "settings.ini").read_text(errors="replace")


def test_only_the_latest_fifty_targets_are_kept():
    settings = Settings()
    for number in [*range(50), 0, 50]:
        settings.note_for_target(f"/{number}.onnx", watchpoints="")
    assert [number for number in range(51) if not settings.of_target(f"/{number}.onnx")] == [1]
