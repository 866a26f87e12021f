import pytest
from PySide6.QtCore import QEvent, QPoint, QPointF, Qt
from PySide6.QtGui import QColor, QContextMenuEvent, QHelpEvent, QWheelEvent
from PySide6.QtWidgets import QApplication, QToolTip

from drawing.sample_graphs import Builder, all_open, blocks, tangle
from tensorstep.ui.canvas.marks import BoxMarks, Marks
from tensorstep.ui.canvas.viewpoint import READABLE_ZOOM
from tensorstep.ui.canvas.zoom_view import MAX_ZOOM
from tensorstep.ui.widgets.theme import DARK, theme
from window_user import in_view

LEFT = Qt.MouseButton.LeftButton


def wheel(view, position, notches):
    none = (Qt.MouseButton.NoButton, Qt.KeyboardModifier.NoModifier, Qt.ScrollPhase.NoScrollPhase, False)
    event = QWheelEvent(QPointF(position), QPointF(position), QPoint(), QPoint(0, 120 * notches), *none)
    QApplication.sendEvent(view.viewport(), event)


def test_clicks_name_the_item(qtbot, view, show):
    show(blocks())
    for key, point in (("0:x", view.viewport_point("0:x")), ("", QPoint(2, 2))):
        with qtbot.waitSignal(view.clicked) as signal:
            qtbot.mouseClick(view.viewport(), LEFT, pos=point)
        assert signal.args == [key]
    event = QContextMenuEvent(QContextMenuEvent.Reason.Mouse, view.viewport_point("0:net/"), QPoint(7, 9))
    with qtbot.waitSignal(view.context_requested) as signal:
        QApplication.sendEvent(view.viewport(), event)
    assert signal.args == ["0:net/", QPoint(7, 9)]


def test_a_toggled_scope_stays_under_the_pointer(qtbot, view, show):
    outline, expanded, toggled = show(blocks(6)), set(), []

    def toggle(key):
        toggled.append(key)
        expanded.symmetric_difference_update({key})
        view.show_outline(outline, frozenset(expanded))
        view.reveal(key)

    view.toggled.connect(toggle)
    point = view.viewport_point("0:net/") + QPoint(30, 10)
    for _ in range(3):
        with qtbot.waitSignal(view.drawn, timeout=60_000):
            qtbot.mouseDClick(view.viewport(), LEFT, pos=point)
        assert abs(view.viewport_point("0:net/").y() - point.y()) <= 1
    assert toggled == ["0:net/"] * 3


def test_a_tall_graph_starts_at_its_top_and_reveal_waits_for_the_layout(qtbot, view, show):
    outline = blocks(8)
    show(outline, all_open(outline))
    assert view.zoom >= READABLE_ZOOM and in_view(view, "0:x") and not in_view(view, "0:y")
    view.fit()
    assert in_view(view, "0:x") and in_view(view, "0:y")
    view.show_outline(outline, frozenset())
    view.show_outline(outline, all_open(outline) - {"0:net/block0/"})
    view.reveal("0:net/block7/Identity")
    qtbot.waitUntil(lambda: view.settled, timeout=60_000)
    assert "0:net/block7/Identity" in view.picture.box_of_key
    assert view.zoom >= READABLE_ZOOM and in_view(view, "0:net/block7/Identity")


def test_a_selection_in_view_stays_so_when_a_banner_takes_room(qtbot, view, show):
    outline = blocks(8)
    show(outline, all_open(outline))
    key = "0:net/block3/Identity"
    view.set_selected(key)
    view.reveal(key)
    qtbot.waitUntil(lambda: view.settled, timeout=60_000)
    assert view.viewport_point(key).y() > 200
    view.resize(700, 200)
    assert in_view(view, key)


def test_zoom_keeps_the_pointer_and_its_limits(qtbot, view, show):
    show(blocks())
    point = view.viewport_point("0:x")
    wheel(view, point, 3)
    assert view.zoom > 1.5 and (view.viewport_point("0:x") - point).manhattanLength() <= 3
    wheel(view, point, 50)
    assert view.zoom == MAX_ZOOM
    for key, zoom in ((Qt.Key.Key_0, 1), (Qt.Key.Key_Minus, 0.8), (Qt.Key.Key_Plus, 1)):
        qtbot.keyClick(view, key)
        assert view.zoom == pytest.approx(zoom)


def test_dragging_pans_without_clicking_or_losing_the_graph(qtbot, view, show):
    def drag(start, end):
        qtbot.mousePress(view.viewport(), LEFT, pos=start)
        qtbot.mouseMove(view.viewport(), end)
        qtbot.mouseRelease(view.viewport(), LEFT, pos=end)

    show(blocks())
    point = view.viewport_point("0:x")
    with qtbot.assertNotEmitted(view.clicked):
        drag(point, point + QPoint(40, 30))
    assert view.viewport_point("0:x") == point + QPoint(40, 30)
    for _ in range(3):
        drag(QPoint(5, 5), QPoint(690, 490))
    assert in_view(view, "0:x")


def test_marks_repaint_at_any_zoom_and_move_nothing(view, show):
    outline = tangle()
    show(outline, all_open(outline))
    for notches in (0, -8, 14):
        wheel(view, view.viewport_point("0:a/First"), notches)
        view.set_marks(Marks())
        before, point = view.grab().toImage(), view.viewport_point("0:x")
        view.set_marks(Marks(1, frozenset([2, 10**6]), 1, (1, 2, 3), frozenset([0])))
        assert view.grab().toImage() != before and view.viewport_point("0:x") == point and view.settled


def test_a_closed_scope_takes_its_members_marks(view, show):
    outline = show(blocks())
    highlights, box = BoxMarks(view.picture), view.picture.box_of_key
    highlights.mark(Marks(origin=2, path=(2, 3, 4, 5, outline.by_key["0:y"].node)))
    assert highlights.origin.tolist() == [box["0:net/"]]
    assert highlights.path_edges.tolist() == view.picture.routes[box["0:net/"], box["0:y"]]


def test_it_follows_the_theme(view, show, monkeypatch):
    show(blocks())
    monkeypatch.setattr(theme, "colors", DARK)
    view._restyle()
    assert view.grab().toImage().pixelColor(1, 1) == QColor(DARK.base)


@pytest.mark.qt_log_ignore("This plugin does not support", extend=True)
def test_tooltips_escape_markup(view, show):
    build = Builder()
    build.add("<img src=x>")
    show(build.outline())
    point = view.viewport_point("0:<img src=x>")
    QApplication.sendEvent(view.viewport(), QHelpEvent(QEvent.Type.ToolTip, point, point))
    assert "&lt;img src=x&gt;" in QToolTip.text()
    QToolTip.hideText()


def test_empty_and_cleared_views_paint_and_shut_down_in_mid_layout(view, show):
    show(Builder().outline())
    view.fit()
    view.grab()
    view.show_outline(None, frozenset())
    view.reveal("0:x")
    assert view.settled and view.picture is None
    outline = blocks(50)
    view.show_outline(outline, all_open(outline))
    view.grab()
    view.shutdown()
