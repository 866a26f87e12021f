import os
import signal
from xml.etree import ElementTree

import pytest
from PySide6.QtCore import QMimeData, QPointF, Qt, QUrl
from PySide6.QtGui import QDropEvent

import onnx_models
from support import case
from tensorstep.session.state import State
from tensorstep.ui.history.history_panel import HEADERS, VALUE_COLUMN

CHECK = Qt.ItemDataRole.CheckStateRole


def enabled(user):
    return {
        name
        for name in ("continue", "pause", "step", "terminate", "restart")
        if user.window.commands[name].isEnabled()
    }


def cell(user, row, header):
    return user.window.history.model.index(row, HEADERS.index(header)).data()


def test_the_nan_demo_from_start_page_to_cause(user, tmp_path):
    window = user.window
    user.click(window.start_page.cards["demo:nan"])
    user.settle()
    user.press("continue")
    assert window.banner.text.text().startswith("NaN in data/standardise/Div")
    assert window.shared_cursor.node.op == "Div"
    assert window.tree.view.currentIndex().data() == "Div"
    assert window.highlights.marks.origin == window.highlights.marks.path[0] == window.shared_cursor.node.id
    assert [cell(user, row, "") for row in range(3)] == ["out 0", "in 0", "in 1"]
    assert (cell(user, 0, "NaN"), cell(user, 2, "Min")) == ("144", "0")
    user.until(lambda: window.history.plot and window.history.plot.curves)
    assert [each.nan_steps.tolist() for each in window.history.plot.curves.values()] == [
        [window.shared_cursor.step]
    ]
    user.click_row(window.history.table, 2, VALUE_COLUMN)
    assert window.tabs.tensor.isVisible()
    user.press("export", settle=False)
    user.pick_file(tmp_path / "graph.svg")
    assert "standardise" in "".join(ElementTree.parse(tmp_path / "graph.svg").getroot().itertext())


def test_one_state_machine_enables_the_controls(user):
    assert enabled(user) == set()
    user.open("demo")
    assert enabled(user) == {"continue", "step", "terminate", "restart"}
    user.press("continue", settle=False)
    assert enabled(user) == {"pause", "terminate", "restart"}
    user.until(lambda: user.window.session_model.status.step > 1)
    user.press("pause")
    assert user.window.shared_cursor.node.name in user.window.controls.state.text()
    user.press("terminate", settle=False)
    user.answer("Cancel")
    assert user.session.status.state is State.PAUSED
    user.press("terminate", settle=False)
    user.answer("Terminate")
    user.until(lambda: enabled(user) == {"restart"})
    user.press("restart")
    user.type_into(user.window.controls.count.lineEdit(), "3")
    user.press("step")
    assert user.session.status.completed == 3


def test_ticking_a_scope_decides_what_hits(user):
    window = user.window
    user.open("demo")
    user.add_watchpoint("tensor", "tensor_too_large", "max_gt", "1e-9")
    user.click(window.tree.all, window.tree.all.rect().topLeft() + QPointF(8, 8).toPoint())
    user.settle()
    assert user.tree_index("train").data(CHECK) == Qt.CheckState.Unchecked
    assert len(window.tree.model.loaded) == 1 + len(window.shared_cursor.expanded)
    user.tick("train", "network", "fc2")
    assert user.tree_index("train").data(CHECK) == Qt.CheckState.PartiallyChecked
    user.press("step")
    assert window.shared_cursor.node.scope == ("network", "fc2")
    hit = window.shared_cursor.node
    window.shared_cursor.select(None)
    user.click_row(window.hits.cards.view, 0)
    assert window.shared_cursor.node is hit
    assert window.history.model.rows[0].hit
    assert window.highlights.marks.hits == {hit.id}


def test_ticking_under_a_search_takes_only_the_matches(user):
    user.open("demo")
    user.add_watchpoint("tensor", "tensor_overflow")
    user.type_into(user.window.tree.search, "relu")
    user.window.tree.kind.setCurrentText("Activations")
    user.settle()
    user.tick("train", "network")
    user.window.tree.search.clear()
    user.window.tree.kind.setCurrentText("All")
    user.settle()
    assert user.tree_index("train", "network", "conv1", "Relu").data(CHECK) == Qt.CheckState.Unchecked
    assert user.tree_index("train", "network", "conv1", "Conv2D").data(CHECK) == Qt.CheckState.Checked


def test_tree_and_graph_follow_each_other(user, qtbot, qtmodeltester):
    window = user.window
    user.open("demo")
    user.press("depth 1")
    view, index = window.graph.view, user.tree_index("train", "network")
    key = window.tree.model.item(index).key
    qtbot.mouseDClick(view.viewport(), Qt.MouseButton.LeftButton, pos=view.viewport_point(key))
    user.settle()
    assert window.tree.view.isExpanded(index)
    window.tree.view.collapse(index)
    user.settle()
    assert not view.picture.is_open[view.picture.box_of_key[key]]
    user.click(view.viewport(), view.viewport_point(key))
    assert window.tree.view.currentIndex() == index
    qtmodeltester.check(window.tree.model)


def test_walking_the_nodes_says_where_it_ends(user, tmp_path):
    user.open(onnx_models.mlp(tmp_path))
    user.press("next node")
    assert user.window.shared_cursor.node.name == "x"
    user.press("previous node")
    assert user.window.statusBar().currentMessage() == "This is the first node."


def test_a_dropped_model_asks_for_inputs_only_when_it_first_runs(user, tmp_path):
    window, data = user.window, QMimeData()
    data.setUrls([QUrl.fromLocalFile(onnx_models.mlp(tmp_path))])
    window.dropEvent(
        QDropEvent(
            QPointF(), Qt.DropAction.CopyAction, data, Qt.MouseButton.NoButton, Qt.KeyboardModifier.NoModifier
        )
    )
    user.settle()
    user.select("/net/hidden/Relu")
    user.press("run to", settle=False)
    dialog = user.dialog()
    user.type_into(dialog.path, str(tmp_path / "none.npz"))
    user.answer("OK")
    assert "none.npz" in dialog.problem.text()
    dialog.made_up.setChecked(True)
    dialog.sizes["batch"].setValue(5)
    user.answer("OK")
    assert (window.session_model.status.current, cell(user, 0, "Shape")) == (
        user.node("/net/hidden/Relu").id,
        "5×16",
    )
    user.press("continue")
    assert window.banner.text.text() == "Nothing found in 1 step."
    user.press("close")
    assert str(tmp_path / "mlp.onnx") in window.start_page.cards


@pytest.mark.parametrize(
    ("model", "news"), [("healthy", "Nothing found"), ("nan", "NaN in n_root"), ("rms16", "Inf in n_sq")]
)
def test_shared_cases(user, model, news):
    user.open(case(f"onnx/{model}.onnx"))
    user.press("continue", settle=False)
    user.type_into(user.dialog().path, case("onnx/x.npy"))
    user.answer("OK")
    assert news in user.window.banner.text.text()


def test_a_bad_file_is_explained_on_the_start_page(user, tmp_path):
    (tmp_path / "<b>empty.onnx").touch()
    user.open(tmp_path / "<b>empty.onnx")
    assert user.window.start_page.isVisible()
    assert "<b>empty.onnx is empty" in user.window.start_page.problem.text()


def test_a_dead_target_leaves_its_record_and_offers_restart(user):
    window = user.window
    user.open("demo")
    user.add_watchpoint("weight", "weight_overflow")
    user.press("step")
    os.kill(user.session.process.pid, signal.SIGKILL)
    user.until(lambda: "SIGKILL" in window.banner.text.text())
    user.select("network/conv1/Relu")
    assert cell(user, 0, "Min") == "0"
    user.click(window.banner.button)
    user.answer("Discard")
    assert (user.session.status.state, len(user.session.watchpoints)) == (State.PAUSED, 1)


def test_closing_the_window_mid_run_leaves_nothing(user):
    user.open("demo")
    user.press("continue", settle=False)
    session = user.session
    user.window.close()
    assert session.status.state is State.TERMINATED
    assert not session.recording.path.exists()


def test_enter_walks_through_the_matches_of_a_search(user):
    user.open("demo")
    search, cursor = user.window.tree.search, user.window.shared_cursor
    user.type_into(search, "standardise/Sqrt")
    user.settle()
    visited = []
    for _ in range(3):
        user.qtbot.keyClick(search, "\r")
        user.settle()
        visited.append(cursor.node)
    assert [node.op for node in visited] == ["Sqrt"] * 3
    assert visited[0] is visited[2] is not visited[1]


def test_all_follows_the_run_into_the_evaluation_graph(user):
    window = user.window
    user.open("demo")
    program = user.session.program
    training, evaluation = program.main_graphs
    last = [node for node in program.nodes if node.graph == training and node.kind == "op"][-1]
    window.controls.count.setValue(4)
    user.press("step")
    window.shared_cursor.select_node(last.id)
    user.press("run to")
    user.press("next op")
    assert window.shared_cursor.node.graph == evaluation
    assert window.controls.graphs.currentText() == "All"
