import numpy as np
import onnx
from PySide6.QtCore import Qt
from PySide6.QtGui import QContextMenuEvent
from PySide6.QtWidgets import QApplication, QMenu

import onnx_models
from onnx_models import build, normal, save_inputs
from tensorstep.ui.extract.command import extract_as_model
from tensorstep.wire.launch import Launch
from window_user import LEFT


def open_with(user, model, inputs):
    user.window.session_model.open(Launch(model, inputs))
    user.settle()


def saved_as(user, path):
    """What the dialog says at the end."""
    user.pick_file(path)
    dialog = user.dialog()
    said = f"{dialog.headline.text.text()} {dialog.remarks.text()}"
    user.answer("Close")
    return said


def test_several_rows_of_the_tree_are_extracted_with_the_inputs_of_the_step_shown(user, tmp_path):
    window, first = user.window, normal(2, 8)
    open_with(user, onnx_models.mlp(tmp_path), save_inputs(tmp_path, x=first))
    user.press("step")
    user.press("inputs")
    user.dialog().path.setText(save_inputs(tmp_path, "later.npz", x=normal(5, 8)))
    user.answer("OK")
    user.press("next op")
    user.press("step back")
    user.select("/net/hidden/MatMul")
    status, view = user.session.status, window.tree.view
    spot = view.visualRect(user.tree_index("net", "head")).center()
    user.qtbot.mouseClick(view.viewport(), LEFT, Qt.KeyboardModifier.ControlModifier, spot)
    assert window.commands["extract"] in view.actions()
    user.press("extract")
    said = saved_as(user, tmp_path / "part.onnx")
    assert "Extracted 5 ops as part.onnx" in said and "/net/hidden/Add, /net/hidden/Relu" in said
    np.testing.assert_array_equal(np.load(tmp_path / "part.inputs.npz")["x"], first)
    assert user.session.status is status


def test_the_banner_extracts_a_finding_in_its_pass(user, tmp_path):
    open_with(user, onnx_models.countdown(tmp_path), save_inputs(tmp_path, x=np.float32([5, -7])))
    user.press("continue")
    user.click_row(user.window.findings.view, 0)
    assert user.window.extracts.for_finding.isEnabled()
    user.click(user.window.extracts.button)
    assert "Extracted log as part.onnx, with the values of pass 2." in saved_as(user, tmp_path / "part.onnx")
    assert np.load(tmp_path / "part.inputs.npz")["less"].tolist() == [-5, -7]


def test_the_graphs_menu_asks_for_inputs_before_any_run(user, tmp_path):
    user.open(onnx_models.mlp(tmp_path))
    view = user.window.graph.view
    spot = view.viewport_point(user.window.tree.model.item(user.tree_index("net", "head")).key)
    event = QContextMenuEvent(QContextMenuEvent.Reason.Mouse, spot, view.viewport().mapToGlobal(spot))
    QApplication.sendEvent(view.viewport(), event)
    menu = QApplication.activePopupWidget()
    assert isinstance(menu, QMenu)
    user.click(menu, menu.actionGeometry(user.window.commands["extract"]).center())
    user.dialog().sizes["batch"].setValue(7)
    user.answer("OK")
    saved_as(user, tmp_path / "part.onnx")
    assert len(onnx.load(tmp_path / "part.onnx").graph.node) == 2
    assert np.load(tmp_path / "part.outputs.npz")["y"].shape == (7, 4)
    assert not user.session.status.begun


def test_cancel_ends_a_loop_that_never_would_and_leaves_no_file(user, tmp_path):
    text = """g (float[2] x) => (float[2] y) {
        [loop] y = Loop("", "", x) <body = pass (int64 i, bool go, float[2] v) => (bool on, float[2] w) {
            on = Identity(go)  w = Neg(v) }> }"""
    extract_as_model(user.window, user.window.session_model, Launch(build(tmp_path, text)), ["loop"])
    user.dialog().selectFile(str(tmp_path / "part.onnx"))
    user.dialog().accept()
    user.until(lambda: any(tmp_path.glob(".*")))
    user.click(user.dialog().progress.cancel)
    user.until(lambda: QApplication.activeModalWidget() is None)
    assert [each.name for each in tmp_path.iterdir()] == ["model.onnx"]
