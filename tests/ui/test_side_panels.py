"""The Watchpoints panel and the history plot can be read at their default sizes."""

from xml.etree import ElementTree

from PySide6.QtGui import QPainter
from PySide6.QtSvg import QSvgGenerator

from tensorstep.watch.watchpoint import Watchpoint


def drawn_texts(widget, path):
    generator = QSvgGenerator()
    generator.setFileName(str(path))
    generator.setSize(widget.size())
    generator.setResolution(widget.logicalDpiX())
    with QPainter(generator) as painter:
        widget.render(painter, *([] if widget.inherits("QGraphicsView") else [widget.rect().topLeft()]))
    return [each.text or "" for each in ElementTree.parse(path).iter("{http://www.w3.org/2000/svg}text")]


def test_no_watchpoint_is_cut_short(user, tmp_path):
    panel = user.window.watchpoints
    user.open("demo")
    user.session.watch(
        Watchpoint.parse("weight_change_too_small:abs_mean_update_ratio_lt=1e-9@network/conv2/*")
    )
    user.click(panel.recommendation.button)
    user.settle()
    drawn = []
    for row in range(panel.list.count()):
        panel.list.scrollToItem(panel.list.item(row))
        drawn += drawn_texts(panel.list.viewport(), tmp_path / "rows.svg")
    text = " ".join(" ".join(drawn).split())
    assert "…" not in text
    assert "% of Tanh not saturated < 0.1" in text and "update ratio < 1e-09" in text


def test_a_weights_first_value_is_plotted_as_initial(user, tmp_path):
    history = user.window.history
    user.open("demo")
    user.press("step")
    user.select("conv2.weight")
    user.until(lambda: history.plot and history.plot.curves)
    user.settle()
    texts = drawn_texts(history.plot.canvas, tmp_path / "plot.svg")
    assert {"initial", "0", "1"} <= set(texts) and "-1" not in texts
