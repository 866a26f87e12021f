import numpy as np
import onnx
import psutil
import pytest
from PySide6.QtCore import QPoint, QPointF, Qt
from PySide6.QtGui import QColor, QContextMenuEvent
from PySide6.QtWidgets import QApplication

import onnx_models
from onnx_models import build, normal
from tensorstep.analysis.fusion import planner
from tensorstep.ui.widgets.theme import theme
from tensorstep.wire.launch import Launch
from window_user import LEFT, in_view

NORM = "ReduceMean Sub Pow ReduceMean Add Sqrt Div Mul Add"
LAYER = """
    ["/layer.#/norm/Mean"] mean# = ReduceMean(x#, last)
    ["/layer.#/norm/Sub"] centred# = Sub(x#, mean#)
    ["/layer.#/norm/Pow"] square# = Pow(centred#, two)
    ["/layer.#/norm/Variance"] variance# = ReduceMean(square#, last)
    ["/layer.#/norm/Pad"] padded# = Add(variance#, tiny)
    ["/layer.#/norm/Sqrt"] deviation# = Sqrt(padded#)
    ["/layer.#/norm/Div"] unit# = Div(centred#, deviation#)
    ["/layer.#/norm/Scale"] scaled# = Mul(unit#, gamma)
    [make_beta#] beta# = Neg(minus_beta)
    ["/layer.#/norm/Shift"] normed# = Add(scaled#, beta#)
    ["/layer.#/Det"] det# = Det(square)
    ["/layer.#/gelu/Div"] narrow# = Div(normed#, root)
    ["/layer.#/gelu/Erf"] erf# = Erf(narrow#)
    ["/layer.#/gelu/Add"] raised# = Add(erf#, one)
    ["/layer.#/gelu/Mul"] gated# = Mul(normed#, raised#)
    ["/layer.#/gelu/Half"] x@ = Mul(gated#, half)
"""


def model(folder):
    """Two layers alike, weights that ops compute, a chain that no runtime fuses, and an unknown op."""
    layers = "".join(LAYER.replace("#", str(each)).replace("@", str(each + 1)) for each in range(2))
    text = f"""g (float[batch, 256] x0, float[2, 2] square) => (float[batch, 256] y, float det0, float det1) {{
        [make_gamma] gamma = Neg(minus_gamma) {layers}
        ["/tail/Abs"] size = Abs(x2)  ["/tail/Neg"] y = Neg(size) }}"""
    scalars = {"two": 2, "tiny": 1e-5, "root": 2**0.5, "one": 1, "half": 0.5}
    weights = {"last": np.int64([-1]), "minus_gamma": normal(256), "minus_beta": normal(256, seed=1)}
    return build(folder, text, weights | {name: np.float32(value) for name, value in scalars.items()})


@pytest.fixture
def opened(user, tmp_path, monkeypatch):
    monkeypatch.setattr(planner, "SHORT_SECONDS", 1.0)
    user.window.resize(1366, 728)
    user.window.session_model.open(Launch(model(tmp_path), dims={"batch": 128}, threads=1))
    user.settle()


def finished(user):
    user.until(lambda: not user.window.fusion.working)
    user.settle()
    return user.window.fusion.controller.panel


def pick_from(user, menu, action):
    user.click(menu, menu.actionGeometry(action).center())


def use_tools(user, command):
    bar, menu = user.window.menuBar(), user.window.commands.menus["&Tools"]
    pick_from(user, bar, menu.menuAction())
    pick_from(user, menu, user.window.commands[command])


def context_menu(widget, spot):
    QApplication.sendEvent(
        widget, QContextMenuEvent(QContextMenuEvent.Reason.Mouse, spot, widget.mapToGlobal(spot))
    )
    return QApplication.activePopupWidget()


def column(listing, title):
    model = listing.model
    return [model.index(row, model.headers.index(title)).data() for row in range(model.rowCount())]


def figures(listing, title):
    return [
        float(each.split()[0].replace(",", "").rstrip("×")) for each in column(listing, title) if each != "–"
    ]


def turn_to(user, panel, listing):
    tab = next(each for each in range(4) if panel.tabs.tabText(each).startswith(listing.name))
    user.click(panel.tabs, panel.tabs.tabRect(tab).center())


def key_of(user, name):
    return user.window.shared_cursor.outline.item_of[user.node(name).id].key


def colour_beside(user, name):
    """How far the pixels just left of an op's box go from the canvas's colour towards that of groups."""
    view = user.window.graph.view
    left, top, _, bottom = view.picture.handle(view.picture.box_of_key[key_of(user, name)])
    spot, image = view.mapFromScene(QPointF(left, (top + bottom) / 2)), view.viewport().grab().toImage()
    base, group = (QColor(each).green() for each in (theme.colors.base, theme.colors.group))
    return max(
        (image.pixelColor(spot - QPoint(gap, 0)).green() - base) / (group - base) for gap in range(2, 12)
    )


def children():
    return set(psutil.Process().children())


def test_a_plan_is_listed_sorted_outlined_and_extracted(user, opened, tmp_path):
    window, view = user.window, user.window.graph.view
    use_tools(user, "plan fusion")
    panel = finished(user)
    groups, plans = panel.groups, panel.outcome.plans
    assert window.width() == 1366 and window.height() == 728
    assert panel.notes.text().startswith("batch=128, CPU, 1 thread.")
    assert sum(NORM in each for each in column(groups, "Op types")) == 2
    assert panel.plans.count() == len(plans) > 1
    left = float(panel.plans.currentText().split()[2].replace(",", ""))
    gains = [each.predicted_gain for each in plans[0] if each.already_fused != "yes"]
    assert left == pytest.approx(sum(gains), abs=0.1) and left < sum(figures(groups, "Predicted gain"))

    # The scopes are closed, and tell how many groups they hide.
    layer = view.picture.box_of_node[user.node("/layer.1/norm/Sub").id]
    inside = sum(
        any(name.startswith("/layer.1/") for name in panel.outcome.names(each.ops)) for each in plans[0]
    )
    assert view._prepared.box_marks.bands.held[layer] == inside

    header = groups.table.horizontalHeader()
    for title in ("Ops", "Measured gain", "Speed-up"):
        user.click(
            header.viewport(),
            QPoint(header.sectionViewportPosition(groups.model.headers.index(title)) + 15, 8),
        )
        assert figures(groups, title) == sorted(figures(groups, title))
    row = next(
        row
        for row, index in enumerate(groups.model.rows)
        if user.node("/layer.1/norm/Sub").id in plans[0][index].ops
    )
    user.click_row(groups.table, row)
    assert in_view(view, key_of(user, "/layer.1/norm/Sub"))
    assert colour_beside(user, "/layer.1/norm/Sub") > 0.9

    user.click(panel.buttons[panel.extract])
    user.pick_file(tmp_path / "group.onnx")
    user.answer("Close")
    part = onnx.load(tmp_path / "group.onnx").graph
    # Its own weight comes along, and the one that both layers read is an input.
    names = panel.outcome.names(groups.chosen_ops)
    betas = [f"make_beta{each}" for each in range(2) if f"/layer.{each}/norm/Shift" in names]
    assert {each.name for each in part.node} == {*names, *betas}
    assert {each.shape for each in np.load(tmp_path / "group.inputs.npz").values()} == {(128, 256), (256,)}

    user.select("/layer.0/norm/Sqrt")
    (index,) = groups.table.selectionModel().selectedRows()
    assert user.node("/layer.0/norm/Sqrt").id in plans[0][groups.model.rows[index.row()]].ops
    user.select("/layer.0/Det")
    assert not groups.table.selectionModel().hasSelection() and not panel.extract.isEnabled()

    user.qtbot.keyClick(panel.plans, Qt.Key.Key_Down)
    assert (
        set(window.highlights.marks.groups)
        == {each.ops for each in plans[1]}
        != {each.ops for each in plans[0]}
    )
    turn_to(user, panel, panel.chains)
    assert "Abs Neg" in column(panel.chains, "Op types")
    # One tensor is neither written nor read again.
    assert "≈ 256.0 KiB" in column(panel.chains, "Memory traffic saved (estimate)")
    turn_to(user, panel, panel.left_out)
    assert "the op type Det is unknown to the planner" in column(panel.left_out, "Reason")

    panel.beam.selectAll()
    user.qtbot.keyClicks(panel.beam, "1")
    user.click(panel.buttons[panel.plan])
    assert finished(user).plans.count() == 1
    user.select("/layer.1/norm/Sub")
    user.click(panel.buttons[panel.closing])
    window.shared_cursor.select(None)
    assert colour_beside(user, "/layer.1/norm/Sub") < 0.3
    use_tools(user, "plan fusion")
    assert not window.fusion.working and colour_beside(user, "/layer.1/norm/Sub") > 0.4


def test_a_scope_or_several_ops_are_scored_or_refused_until_the_inputs_change(user, opened):
    window, view, before = user.window, user.window.graph.view, children()
    user.select("/layer.0/norm/Sub")
    window.shared_cursor.select(window.shared_cursor.selected.parent)
    menu = context_menu(view.viewport(), view.viewport_point(window.shared_cursor.selected.key))
    pick_from(user, menu, window.commands["score selection"])
    panel = finished(user)
    assert panel.front is panel.scored and column(panel.scored, "Op types") == [NORM]
    assert (
        column(panel.scored, "Already fused") == ["yes"] and "±" in column(panel.scored, "Measured gain")[0]
    )

    def control_click(name):
        spot = view.viewport_point(key_of(user, name))
        user.qtbot.mouseClick(view.viewport(), LEFT, Qt.KeyboardModifier.ControlModifier, spot)
        return spot

    user.select("/layer.0/norm/Pow")
    view.fit()
    spot = control_click("/layer.0/norm/Pad")
    pick_from(user, context_menu(view.viewport(), spot), window.commands["score selection"])
    assert "a path leaves it through /layer.0/norm/Variance and comes back" in finished(user).problem.text()
    assert panel.problem.isVisible() and len(panel.scored.rows) == 1
    view.fit()
    control_click("/layer.0/norm/Variance")
    control_click("/layer.0/norm/Pow")
    (process,) = children() - before
    user.click(panel.buttons[window.commands["score selection"]])
    assert column(finished(user).scored, "Op types") == ["ReduceMean Add", NORM]
    assert column(panel.scored, "Proof")[0] == "within noise" and not panel.problem.isVisible()
    assert children() - before == {process}

    # From the keyboard: every control has a name and a place in the Tab order, and the table sorts.
    reached, widget = [], panel.beam
    while panel.isAncestorOf(widget):
        if widget.focusPolicy() & Qt.FocusPolicy.TabFocus and widget.isVisible() and not widget.focusProxy():
            reached.append(widget)
        widget = widget.nextInFocusChain()
    assert reached == [panel.beam, *panel.buttons.values(), panel.tabs, panel.scored.table]
    assert all(each.accessibleName() for each in reached)
    panel.scored.sorting.actions()[0].trigger()
    assert column(panel.scored, "Ops") == ["9", "2"]
    user.qtbot.keyClick(panel.scored.table, Qt.Key.Key_Up)
    assert len(window.highlights.marks.chosen_group) == 9

    user.press("inputs")
    user.answer("OK")
    assert len(panel.scored.rows) == 2
    user.press("inputs")
    user.dialog().sizes["batch"].setValue(4)
    user.answer("OK")
    assert not panel.scored.rows and not window.highlights.marks.groups
    user.until(lambda: children() == before)


def test_cancel_another_target_and_closing_end_the_work(user, opened, tmp_path):
    window, before, launch = user.window, children(), user.session.launch
    height = window.history.height()
    use_tools(user, "plan fusion")
    panel = window.fusion.controller.panel
    user.until(lambda: children() - before)
    user.click(panel.progress.cancel)
    user.until(lambda: children() == before)
    assert not window.fusion.working and not panel.problem.isVisible()

    user.click(panel.buttons[panel.calibrate])
    user.until(lambda: panel.progress.doing.text() == "Calibrating…")
    (process,) = children() - before
    user.open("demo")
    user.until(lambda: not process.is_running())
    command = window.commands["plan fusion"]
    assert not panel.isVisible() and not command.isEnabled() and "only for ONNX models" in command.text()
    assert window.history.height() == height

    window.session_model.open(launch)
    user.settle()
    use_tools(user, "plan fusion")
    user.qtbot.keyClick(panel.progress.cancel, Qt.Key.Key_Escape)
    assert not window.fusion.working
    user.click(panel.buttons[panel.plan])  # the window closes on it, and must leave no process


def test_a_model_that_changed_on_disk_is_not_planned_on_the_old_graph(user, opened, tmp_path, monkeypatch):
    monkeypatch.setattr(planner, "SHORT_SECONDS", 0.3)
    (tmp_path / "other").mkdir()
    onnx.save(onnx.load(onnx_models.mlp(tmp_path / "other")), tmp_path / "new.onnx")
    (tmp_path / "new.onnx").replace(user.session.launch.target)
    use_tools(user, "plan fusion")
    assert "has changed since it was opened" in finished(user).problem.text()
