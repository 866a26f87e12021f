"""Watchpoints and hits, by clicks and keys."""

from PySide6.QtCore import QLocale, Qt
from PySide6.QtWidgets import QDialogButtonBox, QLabel

from tensorstep.watch.watchpoint import Watchpoint
from tensorstep.wire.events import Hit, Place


def run_steps(user, steps):
    user.session.run(steps=steps, keep_going=True)
    user.settle()


def test_the_recommended_set_is_offered_once_and_finds_the_fault(user):
    window, offer = user.window, user.window.watchpoints.recommendation
    user.open("demo:dead-relu")
    user.click(offer.button)
    user.settle()
    count = len(user.session.watchpoints)
    user.press("recommended watchpoints")
    assert len(user.session.watchpoints) == count > 5
    user.press("continue")
    assert window.shared_cursor.node.name == "network/conv2/Relu"
    user.press("clear watchpoints", settle=False)
    user.answer("Delete all")
    assert offer.isHidden()
    window.session_model.restart()
    user.settle()
    assert not offer.isHidden()


def test_f9_sets_and_clears_a_breakpoint(user):
    window = user.window
    user.open("demo")
    user.select("network/conv2/Relu")
    row = window.tree.view.currentIndex()
    window.activateWindow()
    user.until(window.isActiveWindow)
    user.qtbot.keyClick(window.tree.view, Qt.Key.Key_F9)
    assert "Breakpoint" in row.data(Qt.ItemDataRole.ToolTipRole)
    user.press("continue")
    assert user.session.status.current == user.node("network/conv2/Relu").id
    user.qtbot.keyClick(window.tree.view, Qt.Key.Key_F9)
    assert "Breakpoint" not in row.data(Qt.ItemDataRole.ToolTipRole)
    user.press("step")
    assert user.session.status.reason == "step"


def test_the_dialog_checks_numbers_as_they_are_typed(user):
    user.open("demo")
    user.press("add watchpoint", settle=False)
    dialog = user.dialog()
    dialog.setLocale(QLocale("de_DE"))
    dialog.condition.setCurrentIndex(dialog.condition.findData("tensor_too_small"))
    ok = dialog.buttons.button(QDialogButtonBox.StandardButton.Ok)
    for text, valid in [("1e", False), ("1e-9", True), ("-1", False), ("nan", False), ("2,5e-3", True)]:
        user.type_into(dialog.fields[0], text)
        assert (ok.isEnabled(), not dialog.problem.text()) == (valid, valid), text
    user.answer("OK")
    assert [each.threshold for each in user.session.watchpoints] == [0.0025]


def test_an_edit_outdates_the_hits_and_recheck_covers_every_step(user):
    window, hits = user.window, user.window.hits
    user.open("demo:frozen-weight")
    user.add_watchpoint("weight", "weight_change_too_small", threshold="0")
    assert hits.notice.isHidden()
    run_steps(user, 4)
    user.press("edit watchpoint", settle=False)
    user.type_into(user.dialog().fields[0], "1e-9")
    user.answer("OK")
    assert "not checked" in hits.notice.text.text()  # there was no hit before the edit
    user.press("recheck")
    assert hits.notice.text.text() == "Rechecked: 4 hits."
    user.click_row(hits.cards.view, 0)
    assert (window.shared_cursor.node.name, window.shared_cursor.step) == ("conv2.weight", 3)
    assert "learning rate" in hits.advice.text()
    user.qtbot.keyClick(hits.slider, Qt.Key.Key_Home)
    hits.later.trigger()
    user.settle()
    assert (window.shared_cursor.step, hits.position.text()) == (1, "2 of 4")
    assert hits.cards.model.index(0, 0).data().splitlines() == [
        "conv2.weight · 4 hits",
        "step 1 · #1 Weight change too small",
        "update ratio < 1e-09",
        "actual 0",
    ]

    window.watchpoints.list.item(0).setCheckState(Qt.CheckState.Unchecked)
    user.click(hits.notice.button)
    user.settle()
    assert not hits.cards.model.rows
    assert hits.advice.isHidden()


def test_a_hit_in_another_graph_switches_graph_even_among_100_000(user):
    window, hits = user.window, user.window.hits
    user.open("demo")
    watchpoint = user.session.watch(Watchpoint.parse("tensor_too_large:max_gt=0@metrics/accuracy"))
    run_steps(user, 5)
    accuracy, loss = user.node("metrics/accuracy"), user.node("loss/loss")
    with user.session.recording.writing():
        many = (Hit(Place(0, loss.id, 0, each), watchpoint.id, error=1) for each in range(100_000))
        user.session.recording.add_hits(many, user.session.watchpoints.ever)
    for listener in user.session.listeners:
        listener("hits")
    window.shared_cursor.show_graph(loss.graph)
    window.raise_panel(hits)
    user.settle()
    assert "could not be checked:\nit holds NaN" in hits.cards.model.index(1, 0).data()
    user.click_row(hits.cards.view, 1)
    assert hits.position.text() == "100,000 of 100,000"
    assert "not finite" in hits.advice.text()
    user.click_row(hits.cards.view, 0)
    assert window.shared_cursor.graph == accuracy.graph != loss.graph
    assert window.shared_cursor.node is accuracy


def test_a_saved_set_loads_into_another_run(user, tmp_path):
    user.open("demo")
    user.add_watchpoint("gradient", "gradient_vanishing", threshold="1e-9")
    saved = list(user.session.watchpoints)
    user.press("save watchpoints", settle=False)
    user.pick_file(tmp_path / "set.toml")
    user.open("demo:vanishing")
    user.press("load watchpoints", settle=False)
    user.pick_file(tmp_path / "set.toml")
    assert list(user.session.watchpoints) == saved


def test_a_reopened_recording_shows_its_hits(user, tmp_path):
    window = user.window
    user.open("demo")
    user.session.watch(Watchpoint.parse("tensor_too_large:max_gt=0@network/fc1/*"))
    run_steps(user, 1)
    user.session.save(tmp_path / "run.tstep")
    window.raise_panel(window.watchpoints)
    user.until(lambda: window.hits.visibleRegion().isEmpty())
    user.open(str(tmp_path / "run.tstep"))
    user.until(lambda: not window.hits.visibleRegion().isEmpty())


def test_a_loss_spike_names_its_samples_in_the_banner_and_the_hits_panel(user):
    window = user.window
    user.open("demo")
    user.add_watchpoint("loss", "loss_spike", threshold="0.2")
    user.press("continue")
    assert window.shared_cursor.node.is_loss
    (hit,) = user.session.recording.hits()
    named = f"row {hit.spike.samples[0].row} of the batch"
    assert any(named in each.text() for each in window.banner.findChildren(QLabel))
    view = window.hits.cards.view
    assert named in view.model().index(0, 0).data(Qt.ItemDataRole.ToolTipRole)
