from concurrent.futures import ThreadPoolExecutor
from xml.etree import ElementTree

import pytest

from drawing.sample_graphs import HOSTILE_NAMES, Builder, all_open, blocks
from tensorstep.errors import TensorstepError
from tensorstep.ui.canvas.export import export_graph
from tensorstep.ui.canvas.marks import Marks
from tensorstep.ui.theme import theme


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
