"""The viewer in a run: following the cursor, comparing steps, and values that are not there."""

import numpy as np
import pytest
from PySide6.QtCore import Qt

from tensorstep.ui.tensor.pages import NEIGHBOURS
from tensorstep.ui.tensor.panel import NOTHING_SELECTED
from tensorstep.wire.events import INITIAL_STEP, Place

CONV, WEIGHT = "network/conv1/Conv2D", "fc1.weight"


@pytest.mark.parametrize("full_stats", [True, False])
def test_it_follows_the_cursor_unless_pinned(viewer, full_stats):
    panel = viewer.panel
    viewer.open("demo:healthy", full_stats=full_stats)
    assert panel.notice.isVisible() and panel.notice.text() == NOTHING_SELECTED
    viewer.select(WEIGHT)
    assert panel.shown_tensor.place.step == INITIAL_STEP and viewer.grid.values_at(0, 0)
    viewer.select(CONV)
    assert "has not run" in viewer.grid.notice.text()
    viewer.run(steps=3)
    conv = viewer.node(CONV)
    assert panel.shown_tensor.place == Place(2, conv)
    viewer.shared_cursor.set_step(1)
    viewer.settle()
    assert viewer.grid.values_at(1, 2) == [viewer.session.value(Place(1, conv))[0, 0, 1, 2]]
    panel.pin.trigger()
    viewer.shared_cursor.set_step(0)
    viewer.select(WEIGHT)
    assert panel.shown_tensor.place == Place(1, conv)
    panel.pin.trigger()
    viewer.settle()
    assert panel.shown_tensor.place == Place(0, viewer.node(WEIGHT))

    panel.hide()
    viewer.select(CONV)
    assert panel.shown_tensor.name == WEIGHT
    panel.show_place(Place(2, conv))
    panel.show()
    viewer.settle()
    assert panel.shown_tensor.place == Place(2, conv)


def test_comparing_with_the_references_tolerance(viewer):
    viewer.open("demo:healthy")
    viewer.run(steps=3)
    viewer.select(WEIGHT)
    panel, bar, node = viewer.panel, viewer.panel.compare, viewer.node(WEIGHT)
    now = viewer.session.value(Place(2, node))
    bar.tolerance.setValue(20)
    for step in (1, 0):
        viewer.press(bar.mode, Qt.Key.Key_Down)
        before = viewer.session.value(Place(step, node))
        change = now.astype(float) - before
        change[np.abs(change) <= 0.2 * np.abs(change).max()] = 0
        shown = [[viewer.grid.values_at(row, column) for column in range(16)] for row in range(64)]
        np.testing.assert_array_equal(shown, np.stack([before, now, change], axis=-1)[:64])
        assert panel.shown_tensor.comparison.difference.zeros == np.sum(change == 0)
        assert [row[0] for row in panel.summary.texts] == [f"Step {step}", "Step 2", "Difference"]
    viewer.select(CONV)
    viewer.press(bar.step, Qt.Key.Key_Down)
    assert panel.remark.isVisible() and len(viewer.grid.values_at(0, 0)) == 1


def test_a_recorded_value_compares_with_a_live_one_and_outlives_the_target(viewer):
    viewer.open("demo:nan")
    viewer.run()
    session, panel = viewer.session, viewer.panel
    origin = session.status.focus
    earlier = origin._replace(step=origin.step - 1)
    assert session.recording.value(origin) is not None and session.recording.value(earlier) is None
    viewer.press(panel.compare.mode, Qt.Key.Key_Down)
    expected = session.value(origin).astype(float) - session.value(earlier)
    assert panel.shown_tensor.comparison.difference.nan == np.isnan(expected).sum()
    assert panel.shown_tensor.comparison.difference.max == np.nanmax(expected)

    viewer.turn_to(NEIGHBOURS)
    neighbours, node = viewer.panel.neighbours, session.program.nodes[origin.node]
    producers = [row for row in neighbours.model.rows if row.relation == "Producer"]
    assert [row.place.port for row in producers] == list(node.inputs)
    forward, backward = (row for row in neighbours.model.rows if row.relation == "Consumer")
    assert forward.reading.stats.nan and backward.reading is None
    table = neighbours.table
    viewer.click(table.viewport(), table.visualRect(neighbours.model.index(0, 1)).center())
    assert panel.shown_tensor.place == producers[0].place and viewer.shared_cursor.port == node.inputs[0]

    with viewer.qtbot.waitSignal(viewer.session_model.stopped):
        session.terminate()
    for place, missing in ((origin._replace(step=0), True), (origin, False)):
        panel.show_place(place)
        viewer.settle()
        assert ("was not kept" in viewer.grid.notice.text()) == missing
        assert panel.summary.isVisible()
