import pytest

from tensorstep.drawing.layout_process import LayoutProcess
from tensorstep.ui.canvas.graph_view import GraphView


@pytest.fixture
def layouts():
    process = LayoutProcess(timeout=60)
    yield process
    process.close()


@pytest.fixture
def view(qtbot, layouts):
    widget = GraphView(layouts)
    qtbot.addWidget(widget)
    widget.resize(700, 500)
    with qtbot.waitExposed(widget):
        widget.show()
    yield widget
    widget.shutdown()


@pytest.fixture
def show(qtbot, view):
    def show(outline, expanded=()):
        with qtbot.waitSignal(view.drawn, timeout=60_000):
            view.show_outline(outline, frozenset(expanded))
        return outline

    return show
