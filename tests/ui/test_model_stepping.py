"""Stepping into a model's bodies, and choosing what it runs on."""

import onnx
import onnxruntime
from PySide6.QtCore import Qt

from onnx_models import countdown, half_overflow, mlp, normal, save_inputs
from tensorstep.wire.launch import Launch

CTRL, SHIFT = Qt.KeyboardModifier.ControlModifier, Qt.KeyboardModifier.ShiftModifier
INTO, OVER, OUT = Qt.KeyboardModifier.NoModifier, CTRL, CTRL | SHIFT


def test_the_keys_step_into_over_and_out_of_a_loop_and_the_pass_is_shown(user, tmp_path):
    window, model = user.window, onnx.load(path := countdown(tmp_path))
    model.graph.node[3].attribute[0].g.node[-1].attribute[0].g.node[
        1
    ].op_type = "Exp"  # or a NaN stops the run
    onnx.save(model, path)
    window.session_model.open(Launch(path, save_inputs(tmp_path, x=normal(2))))
    user.settle()
    window.activateWindow()
    user.until(window.isActiveWindow)

    def step(modifiers):
        user.qtbot.keyClick(window, Qt.Key.Key_F11, modifiers)
        user.settle()
        return window.shared_cursor.node.name

    assert step(INTO) == "size" and not window.commands["step out"].isEnabled()
    assert [step(INTO), step(INTO)] == ["Identity_0", "lower"]
    assert [step(OVER) for _ in range(4)][1:] == ["choose", "Identity_0", "lower"]
    assert "pass 1" in window.controls.state.text()
    assert step(OUT) == "loop" and not window.commands["step out"].isEnabled()


def test_the_provider_is_chosen_among_those_that_run_here(user, tmp_path):
    user.open(mlp(tmp_path))
    assert not user.window.commands["step over"].isEnabled()
    user.press("continue")
    box = user.dialog().provider
    offered = {box.itemData(each) for each in range(box.count())}
    assert offered == {*onnxruntime.get_available_providers()} - {"AzureExecutionProvider"}
    assert box.currentText() == "CPU"
    user.answer("OK")
    assert (user.session.launch.provider, user.session.status.completed) == ("CPUExecutionProvider", 1)
    assert user.window.controls.device.text().lower().endswith("cpu")


def test_a_tensor_that_goes_in_twice_is_offered_once(user, tmp_path):
    user.open(half_overflow(tmp_path))
    user.press("continue")
    user.answer("OK")
    assert [each.isVisible() for each in user.window.banner.button_row.inputs] == [True, False, False]
