"""Exports, repairs and decoders in the window, by clicks."""

import json

import numpy as np
import onnxruntime as ort
import pytest
from PySide6.QtCore import Qt
from PySide6.QtWidgets import QApplication, QPlainTextEdit

from accessibility import barriers
from analysis.test_repair import X, dynamic, error, original  # noqa: F401
from language_models import decode, decoder
from onnx_models import build, save_inputs
from support import case
from tensorstep.graph.model import Port
from tensorstep.session.state import State
from ui.compare.test_compare_window import Comparing


@pytest.fixture
def comparing(user):
    return Comparing(user)


def test_the_frozen_length_of_an_export_is_shown_with_its_source(user, comparing, tmp_path):
    user.press("compare")
    user.type_into(user.dialog().a, case("export/keyword_spotter.py"))
    comparing.confirm()
    results = comparing.settle()
    assert "40 in the file, 41 here" in results.banner.details.text()
    assert (results.source.isVisible(), results.source.frame.line) == (True, 12)
    assert [graph.selected.label for graph in results.graphs] == ["div", "Div"]
    ours, theirs, _ = results.viewer.fetcher.values.tensors
    assert theirs.stats.max / ours.stats.max == pytest.approx(41 / 40)
    comparing.window.commands["report"].trigger()
    user.pick_file(path := tmp_path / "report.json")
    comparing.settle()
    assert json.loads(path.read_text())["cause"]["module"] == "pool"


def test_a_repair_is_searched_changed_by_hand_and_saved(user, comparing, tmp_path, original):  # noqa: F811
    dynamic(original, b := str(tmp_path / "b.onnx"))
    results = comparing.start(original, b, save_inputs(tmp_path, x=X))
    assert results.figure.text() == f"{error(original, b):.0%} off"
    user.click(comparing.window.repair)
    dialog = user.dialog()
    user.click(dialog.start)
    user.click(dialog.start)
    assert "cancelled" in dialog.banner.text.text() and not dialog.save.isEnabled()
    user.type_into(dialog.goal, "6")
    user.click(dialog.start)
    user.until(lambda: dialog.chosen is not None)
    assert dialog.chosen.restored == ["second"] and barriers(dialog) == []
    dialog.ops.setCurrentItem(dialog.ops.findItems("last", Qt.MatchFlag.MatchExactly)[0])
    user.qtbot.keyClick(dialog.ops, Qt.Key.Key_Space)
    user.until(lambda: dialog.chosen.restored == ["second", "last"])
    user.click(dialog.copy)
    assert QApplication.clipboard().text() == "['second', 'last']"
    user.click(dialog.save)
    user.pick_file(fixed := tmp_path / "fixed.onnx")
    user.until(lambda: "Saved fixed.onnx" in dialog.banner.details.text())
    assert 0.06 > error(original, fixed) == pytest.approx(dialog.chosen.error, rel=1e-3)
    assert ort.InferenceSession(fixed).get_inputs()[0].name == "x"
    user.answer("Close")
    comparing.window.commands["swap"].trigger()
    user.until(lambda: comparing.window.request.b == original)
    comparing.settle()


def test_ten_tokens_are_decoded_and_a_layer_is_plotted_over_them(user, tmp_path):
    user.open(decoder(tmp_path, 14))
    window = user.window
    titles = [box.title for box in window.graph.view.picture.boxes]
    assert {"input_ids", "past_key_values.*", "layers.0", "layers.1 … layers.13"} <= set(titles) and len(
        titles
    ) < 14
    assert window.node.rows.findItems("<b>maker 1.2", Qt.MatchFlag.MatchRecursive, 1)
    user.until(lambda: window.highlights.values.real)
    assert window.highlights.values.real[Port(user.node("/embed/Add").id)].shape[-1] == 8
    user.select("/layers.13/Tanh")
    user.click(window.node.document)
    user.settle()
    assert "hyperbolic tangent" in user.dialog().findChild(QPlainTextEdit).toPlainText()
    user.answer("Close")
    window.controls.count.setValue(10)
    user.press("step")
    user.type_into(user.dialog().text, "w3 w4")
    user.answer("OK")
    user.until(lambda: user.session.status.completed == 10)
    user.settle()
    expected = decode([3, 4], 10, 14)
    assert window.banner.details.text() == "Decoded so far: " + " ".join(f"w{token}" for _, token in expected)
    history = user.session.recording.history(Port(user.node("/layers.13/Tanh").id))
    np.testing.assert_allclose(history["max"], [each.max() for each, _ in expected], atol=1e-3)


def test_inputs_can_be_changed_after_they_failed_a_run(user, tmp_path):
    user.open(decoder(tmp_path))
    for typed, state in (("input_ids=999", State.FAILED), ("input_ids=9", State.PAUSED)):
        user.press("inputs")
        user.type_into(user.dialog().typed, typed)
        user.answer("OK")
        user.until(lambda: user.session.status.state is State.PAUSED)
        user.press("continue")
        assert user.session.status.state is state
    assert user.session.info.decoded == str(decode([9], 1)[0][1])


def test_a_file_that_the_runtime_refuses_is_pointed_out(user, tmp_path):
    user.open(build(tmp_path, "g (float[2] x, int64[2] i) => (float[2] y) { y = Add(x, i) }"))
    user.until(lambda: "ONNX Runtime would refuse this file" in user.window.banner.text.text())
