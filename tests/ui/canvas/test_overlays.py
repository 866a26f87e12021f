import numpy as np
import pytest
from PySide6.QtCore import QEvent, QPoint, QPointF, Qt
from PySide6.QtGui import QHelpEvent, QNativeGestureEvent, QPointingDevice
from PySide6.QtWidgets import QApplication, QToolTip

from drawing.sample_graphs import all_open, blocks
from tensorstep.drawing.look import Look
from tensorstep.graph.model import Port, TensorSpec
from tensorstep.queries.colour_scale import HOLDS_NAN, Scale, Shading
from tensorstep.ui.canvas.marks import BoxMarks, Marks
from window_user import LEFT, in_view


def test_the_minimap_moves_the_view_and_hides_when_all_fits(qtbot, view, show):
    outline = blocks(8)
    show(outline, all_open(outline))
    minimap, zoom = view.minimap, view.zoom
    assert minimap.isVisible() and view.rect().contains(minimap.geometry()) and not in_view(view, "0:y")
    middle = minimap.rect().center()
    qtbot.mousePress(minimap, LEFT, pos=middle)
    qtbot.mouseMove(minimap, QPoint(middle.x(), minimap.height() - 8))
    qtbot.mouseRelease(minimap, LEFT)
    assert in_view(view, "0:y") and view.zoom == zoom
    view.fit()
    assert not minimap.isVisible()


@pytest.mark.qt_log_ignore("This plugin does not support", extend=True)
def test_any_numbers_colour_the_graph_and_a_closed_scope_shows_its_worst(view, show):
    outline = show(blocks(3), {"0:net/"})
    values, faults = np.full(len(outline.nodes), np.nan), np.zeros(len(outline.nodes), np.uint8)
    for key, value in {"block0/Relu": 1e-3, "block0/Add": 1e-1, "block1/Add": 1e9}.items():
        values[outline.by_key[f"0:net/{key}"].node] = value
    faults[outline.by_key["0:net/block2/Relu"].node] = HOLDS_NAN
    marks, picture = Marks(shading=Shading("Error", values, Scale(1e-4, 1), faults=faults)), view.picture
    before = view.viewport_point("0:x")
    view.set_marks(marks)
    assert view.settled and view.viewport_point("0:x") == before and view.legend.isVisible()
    assert view.legend.accessibleDescription() == "Error: 0.0001, 0.001, 0.01, 0.1, ≥ 1"
    highlights = BoxMarks(picture)
    highlights.mark(marks)
    boxes = [
        picture.box_of_key[f"0:{key}"] for key in ("net/block0/", "net/block1/", "net/block2/", "net/", "x")
    ]
    assert highlights.heat[boxes] == pytest.approx([0.75, 1, 1, np.nan, np.nan], nan_ok=True)
    assert highlights.faulty.tolist() == [boxes[2]]
    for key, words in (("0:net/block0/", "Error: 0.1<br>Worst member: net/block0/Add"), ("0:x", "no value")):
        point = view.viewport_point(key)
        QApplication.sendEvent(view.viewport(), QHelpEvent(QEvent.Type.ToolTip, point, point))
        assert words in QToolTip.text()
    QToolTip.hideText()
    view.grab()
    view.set_marks(Marks())
    assert not view.legend.isVisible()


def test_a_trace_lights_its_nodes_their_scopes_and_the_edges_between(view, show):
    outline = blocks()
    show(outline, all_open(outline))
    picture, highlights = view.picture, BoxMarks(view.picture)
    keys = ("0:x", "0:net/block0/dense/MatMul")
    highlights.mark(Marks(traced=frozenset(outline.by_key[key].node for key in keys)))
    lit = {box.key for box, dim in zip(picture.boxes, highlights.dim_boxes) if not dim}
    assert lit == {*keys, "0:net/", "0:net/block0/", "0:net/block0/dense/"}
    route = picture.routes[tuple(picture.box_of_key[key] for key in keys)]
    assert set(np.flatnonzero(~highlights.dim_edges)) == set(route)


def test_real_shapes_move_nothing(qtbot, view, show):
    outline = blocks()
    show(outline, all_open(outline))
    view.zoom_in()
    before = [view.viewport_point(box.key) for box in view.picture.boxes]
    with qtbot.waitSignal(view.drawn, timeout=60_000):
        view.set_real({Port(node.id): TensorSpec("", "float16", (64, 8)) for node in outline.nodes})
    assert any("64×8" in label for label in view.picture.labels)
    assert [view.viewport_point(box.key) for box in view.picture.boxes] == before


@pytest.mark.parametrize("look", [Look(), Look(True, "ports", "down"), Look(False, "ports", "right")])
def test_a_scope_opens_under_the_pointer_by_its_plus_and_by_a_key(qtbot, view, show, look):
    view.set_look(look)
    outline, expanded, key = show(blocks(6)), set(), "0:net/"
    view.toggled.connect(lambda key: expanded.symmetric_difference_update({key}))
    view.toggled.connect(lambda: view.show_outline(outline, frozenset(expanded)))
    _, top, right, _ = view.picture.handle(view.picture.box_of_key[key])
    plus = view.mapFromScene(QPointF(right - 16, top + 23))
    with qtbot.waitSignal(view.drawn, timeout=60_000):
        qtbot.mouseClick(view.viewport(), LEFT, pos=plus)
    point = view.mapToScene(plus)
    left, top, right, bottom = view.picture.handle(view.picture.box_of_key[key])
    assert expanded and left < point.x() < right and top < point.y() < bottom
    view.set_selected(key)
    with qtbot.waitSignal(view.drawn, timeout=60_000):
        qtbot.keyClick(view, Qt.Key.Key_Return)
    assert not expanded and in_view(view, key)


def test_pinching_zooms_and_no_key_loses_the_graph(qtbot, view, show):
    show(blocks())
    point, zoom = QPointF(view.viewport_point("0:x")), view.zoom
    kind, device = Qt.NativeGestureType.ZoomNativeGesture, QPointingDevice.primaryPointingDevice()
    QApplication.sendEvent(
        view.viewport(), QNativeGestureEvent(kind, device, 2, point, point, point, 2.0, QPointF())
    )
    assert view.zoom == pytest.approx(3 * zoom)
    for key in (Qt.Key.Key_Left, Qt.Key.Key_PageUp, Qt.Key.Key_Right, Qt.Key.Key_PageDown):
        for _ in range(30):
            qtbot.keyClick(view, key)
        image = view.viewport().grab().toImage()
        assert len({image.pixel(x, y) for x in range(0, 700, 9) for y in range(0, 500, 9)}) > 1
