"""File > Compare, by clicks, against NumPy's own arithmetic."""

import tempfile
import threading

import numpy as np
import psutil
import pytest
from PySide6.QtCore import QPointF, Qt
from PySide6.QtGui import QContextMenuEvent
from PySide6.QtWidgets import QApplication, QDialogButtonBox

from onnx_models import build, normal, save_inputs
from support import case
from tensorstep.analysis.compare.comparer import Request
from tensorstep.ui.compare.links import OWN, TOTAL, A, B
from tensorstep.ui.compare.pair_viewer import NO_PAIR
from tensorstep.ui.tensor.pages import HEAT_MAP, HISTOGRAM
from tensorstep.wire.launch import Launch

NET = """net (float[batch, 8] x) => (float[batch, 4] y) {
    ["/hidden/MatMul"] product = MatMul(x, w1)
    ["/hidden/Relu"] hidden = Relu(product)
    ["/head/MatMul"] logits = MatMul(hidden, w2)
    ["/head/<b>Tanh"] y = Tanh(logits)
    %s
}"""
X, W1, W2 = normal(3, 8, seed=1), normal(8, 6, seed=2), normal(6, 4, seed=3) / 8
CHANGED = W2 + np.eye(6, 4, dtype=np.float32)


@pytest.fixture
def models(tmp_path):
    """B has another w2, and an op that A lacks."""
    spare = '["/spare/Shape"] size = Shape(x)'
    return (
        build(tmp_path, NET % "", {"w1": W1, "w2": W2}, "a.onnx"),
        build(tmp_path, NET % spare, {"w1": W1, "w2": CHANGED}, "b.onnx"),
        save_inputs(tmp_path, x=X),
    )


class Comparing:
    def __init__(self, user):
        self.user, self.commands = user, user.window.comparisons

    @property
    def window(self):
        return self.commands.windows[-1]

    @property
    def results(self):
        return self.window.results

    def start(self, a, b, inputs=None):
        self.commands.compare(Request(Launch(a, inputs), b))
        return self.settle()

    def settle(self):
        for _ in range(2):  # showing an answer may ask the next question
            self.user.until(
                lambda: (
                    self.window.worker.idle
                    and all(graph.view.settled for graph in (self.results.graphs if self.results else ()))
                )
            )
            QApplication.processEvents()
        return self.results

    def click(self, widget, position=None):
        self.user.click(widget, position)
        self.settle()

    def confirm(self):
        buttons = self.user.dialog().findChild(QDialogButtonBox).buttons()
        self.user.click(next(each for each in buttons if each.text() == "Compare"))

    def key_of(self, side, name):
        outline = self.results.graphs[side].outline
        return next(item.key for node, item in outline.item_of.items() if outline.nodes[node].name == name)

    def click_node(self, side, name):
        view = self.results.graphs[side].view
        view.fit()
        self.click(view.viewport(), view.viewport_point(self.key_of(side, name)))

    def click_row(self, listing, row):
        tabs, table = self.results.lists.tabBar(), listing.table
        self.click(tabs, tabs.tabRect(self.results.lists.indexOf(listing)).center())
        self.click(table.viewport(), table.visualRect(table.model().index(row, 1)).center())

    def turn_to(self, page):
        tabs = self.results.viewer.pages.tabs
        self.click(tabs, tabs.tabRect(page).center())

    @property
    def selected(self):
        return [
            graph.selected and graph.outline.nodes[graph.selected.node].name for graph in self.results.graphs
        ]


@pytest.fixture
def comparing(user):
    return Comparing(user)


def column(listing, title):
    model = listing.model
    return [model.index(row, model.headers.index(title)).data() for row in range(model.rowCount())]


def test_the_dialog_leads_to_the_cause_and_its_values(user, comparing, models):
    a, b, inputs = models
    user.window.session_model.open(Launch(a, inputs))
    user.settle()
    user.press("compare", settle=False)
    dialog = user.dialog()
    assert (dialog.a.text(), dialog.inputs.text()) == (a, inputs)
    for field, text, complaint in (
        (dialog.b, "", "as B"),
        (dialog.b, b, None),
        (dialog.rtol, "nan", "from 0 up"),
        (dialog.rtol, "1e-3", None),
    ):
        user.type_into(field, text)
        if complaint:
            comparing.confirm()
            assert complaint in dialog.problem.text()
    comparing.confirm()
    results = comparing.settle()
    assert comparing.window.request.rtol == 1e-3
    assert "/head/MatMul" in results.banner.text.text()
    assert comparing.selected == ["/head/MatMul"] * 2

    hidden, pages = np.maximum(X @ W1, 0), results.viewer.pages
    ours, theirs = hidden @ W2, hidden @ CHANGED
    assert pages.grid.values_at(2, 1) == pytest.approx(
        [ours[2, 1], theirs[2, 1], (theirs - ours)[2, 1]], abs=1e-5
    )
    comparing.turn_to(HEAT_MAP)
    for button, expected in zip(results.viewer.shown.buttons(), (ours, theirs, theirs - ours)):
        comparing.click(button)
        np.testing.assert_allclose(pages.heat_map.data, expected, atol=1e-5)
    comparing.turn_to(HISTOGRAM)
    assert pages.histogram.data.sum() == ours.size


def test_graphs_lists_and_plot_share_one_selection(user, comparing, models):
    results = comparing.start(*models)
    lists, viewer, tanh = results.lists, results.viewer, "/head/<b>Tanh"
    for side, name, tensor in ((A, tanh, "y"), (B, "/head/MatMul", "logits")):
        comparing.click_node(side, name)
        assert (comparing.selected, viewer.title.text()) == ([name] * 2, tensor)
        assert column(lists.pairs, "Tensor in B")[lists.pairs.table.currentIndex().row()] == tensor

    first = results.plot.getPlotItem().vb.mapViewToScene(QPointF(0, results.plot.heights[TOTAL][0]))
    comparing.click(results.plot.viewport(), results.plot.mapFromScene(first))
    assert comparing.selected == ["/hidden/MatMul"] * 2
    user.qtbot.keyClick(results.plot, Qt.Key.Key_Right)
    assert viewer.title.text() == "hidden"

    comparing.click_row(lists.pairs, 3)
    assert comparing.selected == [tanh] * 2
    header = lists.pairs.table.horizontalHeader()
    spot = header.rect().center()
    spot.setX(header.sectionViewportPosition(lists.pairs.model.headers.index(OWN)) + 20)
    for first in ("product", "logits"):
        comparing.click(header.viewport(), spot)
        assert column(lists.pairs, "Tensor in B")[0] == first
    assert column(lists.pairs, "Tensor in B")[lists.pairs.table.currentIndex().row()] == "y"

    comparing.click_row(lists.differences, column(lists.differences, "Kind").index("weight"))
    assert comparing.selected == ["w2", "w2"]
    comparing.click_row(lists.unpaired, column(lists.unpaired, "Tensor").index("size"))
    assert (comparing.selected, viewer.notice.text()) == ([None, "/spare/Shape"], NO_PAIR)
    comparing.click(results.banner.button)
    assert comparing.selected == ["/head/MatMul"] * 2

    def heat(side, name):
        view = results.graphs[side].view
        return view._prepared.box_marks.heat[view.picture.box_of_key[comparing.key_of(side, name)]]

    assert [heat(side, tanh) < 0.1 < heat(side, "/head/MatMul") for side in (A, B)] == [True, True]
    user.qtbot.keyClick(results.colouring, Qt.Key.Key_Down)
    assert heat(A, tanh) == heat(B, tanh) > 0.5

    view, head = results.graphs[A].view, results.graphs[A].selected.parent.key
    view.fit()
    user.qtbot.mouseDClick(view.viewport(), Qt.MouseButton.LeftButton, pos=view.viewport_point(head))
    assert [head in graph.expanded for graph in results.graphs] == [False, False]


def test_a_node_of_b_is_extracted_from_its_menu(user, comparing, models, tmp_path):
    view = comparing.start(*models).graphs[B].view
    spot = view.viewport_point(comparing.key_of(B, "/head/MatMul"))
    event = QContextMenuEvent(QContextMenuEvent.Reason.Mouse, spot, view.mapToGlobal(spot))
    QApplication.sendEvent(view.viewport(), event)
    menu = QApplication.activePopupWidget()
    user.click(menu, menu.actionGeometry(menu.actions()[0]).center())
    user.pick_file(tmp_path / "part.onnx")
    user.answer("Close")
    with np.load(tmp_path / "part.outputs.npz") as outputs:
        np.testing.assert_allclose(outputs["logits"], np.maximum(X @ W1, 0) @ CHANGED, atol=1e-5)


def test_shapes_that_differ_get_a_sentence_and_each_side_can_be_seen(comparing, tmp_path):
    text = "net (float[3, 8] x) => (float[n, m] y) { [total] y = ReduceSum(x, axis) }"
    a, b = (build(tmp_path, text, {"axis": [axis]}, f"{axis}.onnx") for axis in (0, 1))
    viewer = comparing.start(a, b, save_inputs(tmp_path, x=X)).viewer
    assert "[1×8] in A and [3×1] in B" in viewer.pages.grid.notice.text()
    comparing.click(viewer.shown.button(B))
    assert viewer.pages.grid.values_at(2, 0) == pytest.approx([X[2].sum()], abs=1e-5)


def test_two_runs_open_at_the_weight_that_one_of_them_freezes(comparing):
    comparing.commands.compare(Request(Launch("demo:healthy"), "demo:frozen-weight", steps=2))
    viewer = comparing.settle().viewer
    assert comparing.selected == ["conv2.weight"] * 2
    assert viewer.about.text().endswith("step 0")
    ours, theirs, change = viewer.pages.grid.values_at(0, 0)
    assert change == pytest.approx(theirs - ours) != 0


def test_a_failure_is_a_sentence_and_the_choice_can_be_changed(user, comparing, models, tmp_path):
    (tmp_path / "broken.onnx").write_bytes(b"no model")
    assert comparing.start(models[0], str(tmp_path / "broken.onnx")) is None
    assert "broken.onnx" in comparing.window.progress.problem.text()
    user.click(comparing.window.progress.retry)
    dialog = user.dialog()
    dialog.optimised.click()
    user.type_into(dialog.sizes, "batch=5")
    comparing.confirm()
    results = comparing.settle()
    assert (results.banner.property("tone"), results.banner.button.isVisible()) == ("good", False)
    assert (results.viewer.title.text(), results.viewer.about.text()) == ("y", "5×4")
    user.until(lambda: len(comparing.commands.windows) == 1)


def test_cancelling_closing_and_quitting_leave_nothing(user, comparing, models, tmp_path, monkeypatch):
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    endless = """net (float[1] x) => (float[1] y) {
        y = Loop<body = body (int64 i, bool go, float[1] v) => (bool on, float[1] w) {
            on = Identity(go)
            w = Neg(v)
        }>(passes, yes, x)
    }"""
    endless = build(tmp_path, endless, {"passes": 2**60, "yes": True}, "endless.onnx")

    def running():
        threads = {each for each in threading.enumerate() if each.name != "tensorstep-closing"}
        return threads, set(psutil.Process().children(recursive=True)), list(scratch.iterdir())

    user.settle()
    before = running()
    comparing.commands.compare(Request(Launch(endless), endless))
    user.until(lambda: any(each.status.reason == "opened" for each in comparing.window._comparer._sessions))
    user.click(comparing.window.progress.cancel)
    user.until(lambda: not comparing.commands.windows)
    assert running() == before
    comparing.start(*models)
    comparing.window.close()
    user.until(lambda: not comparing.commands.windows)
    assert running() == before
    comparing.commands.compare(Request(Launch(endless), endless))
    user.window.close()
    assert (comparing.window.isVisible(), list(scratch.iterdir())) == (False, [])


@pytest.mark.parametrize(
    ("a", "b", "cause"), [("rms32", "rms16", "n_sq"), ("det32", "det8", "y_QuantizeLinear")]
)
def test_known_causes(comparing, a, b, cause):
    results = comparing.start(case(f"onnx/{a}.onnx"), case(f"onnx/{b}.onnx"), case("onnx/x.npy"))
    assert comparing.selected[B] == column(results.lists.ranking, "Op in B")[0] == cause
    for graph in results.graphs:
        assert graph.view.viewport().rect().contains(graph.view.viewport_point(graph.selected.key))
    assert not results.grab().isNull()
