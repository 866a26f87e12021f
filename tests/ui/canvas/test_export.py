import re
from concurrent.futures import ThreadPoolExecutor
from xml.etree import ElementTree

import numpy as np
import pygraphviz
import pytest
from PySide6.QtCore import QPointF, QSize
from PySide6.QtGui import QColor, QImage, QPainter
from PySide6.QtSvg import QSvgRenderer
from PySide6.QtWidgets import QComboBox

from drawing.geometry import LOOKS
from drawing.sample_graphs import HOSTILE_NAMES, Builder, all_open, blocks
from tensorstep.errors import TensorstepError
from tensorstep.queries.colour_scale import Scale, Shading
from tensorstep.ui.canvas.export import MOST_PIXELS, export_graph, save_picture
from tensorstep.ui.canvas.marks import Marks
from tensorstep.ui.canvas.style import BOX_KINDS, HEAT_STEPS, Style
from tensorstep.ui.widgets.theme import DARK, LIGHT, theme


def texts(path):
    return {text.text for text in ElementTree.parse(path).iter("{http://www.w3.org/2000/svg}text")}


def test_a_worker_thread_writes_real_text_and_marks(qtbot, layouts, tmp_path):
    outline, path = blocks(), tmp_path / "graph.svg"
    with ThreadPoolExecutor(1) as pool:
        pool.submit(export_graph, outline, all_open(outline), Marks(origin=3), path, layouts).result()
    assert {"MatMul", "block1", "Identity", "float32", "2×8"} <= texts(path)
    assert theme.colors.origin in path.read_text(encoding="utf-8")
    assert "<image" not in path.read_text(encoding="utf-8")


def test_hostile_names_give_valid_xml(qtbot, layouts, tmp_path):
    build = Builder()
    for name in HOSTILE_NAMES:
        build.add(name.replace("/", ""))
    export_graph(build.outline(), frozenset(), Marks(), tmp_path / "graph.svg", layouts)
    assert {"<b>&amp;<b>", "back\\slash:n"} <= texts(tmp_path / "graph.svg")


def test_an_unwritable_path_is_one_sentence(qtbot, layouts, tmp_path):
    with pytest.raises(TensorstepError, match=r"Cannot write .*graph\.svg: No such file or directory\.$"):
        export_graph(blocks(), frozenset(), Marks(), tmp_path / "missing" / "graph.svg", layouts)


def pixels(image):
    image = image.convertToFormat(QImage.Format.Format_Grayscale8)
    return np.array(image.constBits()).reshape(image.height(), -1)[:, : image.width()].astype(int)


@pytest.mark.parametrize("look", [LOOKS[0], LOOKS[-1]])
def test_svg_and_png_show_the_same_picture(qtbot, layouts, tmp_path, look):
    outline = blocks(1)
    for name in ("graph.svg", "graph.PNG"):
        assert (
            export_graph(outline, all_open(outline), Marks(origin=2), tmp_path / name, layouts, look=look)
            == ""
        )
    png = QImage(str(tmp_path / "graph.PNG"))
    svg = QImage(png.size(), png.format())
    with QPainter(svg) as painter:
        QSvgRenderer(str(tmp_path / "graph.svg")).render(painter)
    differing, inked = (np.abs(pixels(png) - other) > 60 for other in (pixels(svg), pixels(png)[0, 0]))
    assert differing.sum() < 0.3 * inked.sum()
    assert ({"I0", "I1", "O0"} <= texts(tmp_path / "graph.svg")) == (look.style == "ports")


def test_a_huge_png_is_scaled_down_or_refused(qtbot, tmp_path):
    path = tmp_path / "huge.png"
    assert "scaled down to 31%" in save_picture(path, QSize(100, 100_000), lambda painter: None, "")
    assert 0 < QImage(str(path)).sizeInBytes() <= 4 * MOST_PIXELS
    with pytest.raises(TensorstepError, match="too large for PNG"):
        save_picture(path, QSize(900_000, 900_000), lambda painter: None, "")


@pytest.mark.parametrize("name", ["graph.svg", "graph.dot"])
def test_exports_show_heat_and_dimming(qtbot, layouts, tmp_path, name):
    outline, style = blocks(1), Style(theme.colors if name.endswith("svg") else LIGHT)
    values = np.array([np.nan, np.nan, 1.0, np.nan, 0.0, np.nan, np.nan])
    marks = Marks(shading=Shading("Heat", values, Scale(0, 1, log=False)), traced=frozenset({0, 2}))
    export_graph(outline, all_open(outline), marks, tmp_path / name, layouts)
    written = (tmp_path / name).read_text(encoding="utf-8")
    fills = set(re.findall(r'fill(?:color)?="(#\w+)"', written))
    assert style.heat(1).name() in fills and style.heat(0).name() not in fills
    assert style.dimmed.edge.name() in written


@pytest.mark.parametrize("colors", [LIGHT, DARK])
def test_text_is_legible_on_every_fill(qtbot, colors):
    def luminance(color: QColor):
        channels = np.array(color.getRgbF()[:3])
        linear = np.where(channels <= 0.04045, channels / 12.92, ((channels + 0.055) / 1.055) ** 2.4)
        return linear @ [0.2126, 0.7152, 0.0722] + 0.05

    for box_colors in map(Style(colors).box_colors, range(len(BOX_KINDS) + HEAT_STEPS)):
        darker, lighter = sorted([luminance(box_colors.fill), luminance(box_colors.text)])
        assert lighter / darker >= 4.5


def test_one_dialog_exports_what_is_on_screen_in_each_type(user, tmp_path):
    user.open("demo")
    user.window.graph.set_look(LOOKS[-1])
    user.window.graph.expand_to(9)
    user.press("export", settle=False)
    types = user.dialog().findChild(QComboBox, "fileTypeCombo")
    assert [types.itemText(row)[-7:] for row in range(types.count())] == ["(*.svg)", "(*.png)", "(*.dot)"]
    user.qtbot.keyClicks(types, "G")
    user.pick_file(tmp_path / "seen")
    written = (tmp_path / "seen.dot").read_text(encoding="utf-8")
    assert "rankdir=LR" in written and 'PORT="I0"' in written


@pytest.mark.parametrize("name", ["graph.svg", "graph.dot"])
def test_a_coloured_export_has_its_legend_once_and_clear_of_the_graph(qtbot, layouts, tmp_path, name, capfd):
    outline, path, title = blocks(1), tmp_path / name, 'Heat <b>&"'
    values = np.array([np.nan, np.nan, 50, np.nan, 0.02, np.nan, np.nan])
    shading = Shading(title, values, Scale(0.01, 100), faults=np.zeros(7, int))
    export_graph(outline, all_open(outline), Marks(shading=shading), path, layouts)
    if name.endswith("dot"):
        path.write_bytes(pygraphviz.AGraph(string=path.read_text("utf-8")).draw(format="svg", prog="dot"))
        assert not re.search("Warning|Error", capfd.readouterr().err)
    root, legend = ElementTree.parse(path).getroot(), {title, "0.01", "1", "100", "no value", "NaN or Inf"}
    written = list(root.iter("{http://www.w3.org/2000/svg}text"))
    for number, each in enumerate(written):
        each.set("id", f"text{number}")
    ElementTree.register_namespace("", "http://www.w3.org/2000/svg")
    svg, heights = QSvgRenderer(ElementTree.tostring(root)), []
    for each in written:
        place = svg.transformForElement(each.get("id")).map(QPointF(0, float(each.get("y"))))
        heights.append((place.y(), each.text))
    from_the_top = [text for _, text in sorted(heights)]
    assert legend <= set(from_the_top[:9]) and from_the_top.count(title) == 1
    assert "MatMul" in from_the_top[8:]
