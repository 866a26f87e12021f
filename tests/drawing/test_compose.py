from contextlib import closing
from pathlib import Path
from random import Random

import numpy as np
import onnx
import pytest
from hypothesis import given
from hypothesis import strategies as st

from drawing.geometry import LOOKS, Recorder, check_geometry, draw, on_border
from drawing.sample_graphs import HOSTILE_NAMES, Builder, all_open, blocks, many_ports, tangle
from language_models import decoder
from support import real_model
from tensorstep.cli.opening import opened
from tensorstep.drawing.captions import WIDEST_TEXT
from tensorstep.drawing.layout_process import LayoutProcess
from tensorstep.drawing.look import Look
from tensorstep.graph.model import Graph, Port, Program, TensorSpec
from tensorstep.graph.outline import Outline
from tensorstep.targets.onnx.model import Model
from tensorstep.wire.launch import Launch


@pytest.fixture(scope="module")
def layouts():
    process = LayoutProcess(timeout=60)
    process.run("digraph {}")  # its child must be up before a test looks for leaks
    yield process
    process.close()


def links(picture):
    return {(picture.boxes[a].key, picture.boxes[b].key) for a, b in picture.routes}


@pytest.mark.parametrize("look", LOOKS)
@pytest.mark.parametrize("graphviz", [True, False])
@pytest.mark.parametrize("opened", [True, False])
@pytest.mark.parametrize("make", [blocks, tangle, many_ports])
def test_nothing_overlaps_and_no_edge_ends_in_mid_air(layouts, make, opened, graphviz, look):
    outline, engine = make(), Recorder(layouts if graphviz else None)
    check_geometry(draw(outline, all_open(outline) if opened else (), engine, look=look), outline)
    assert bool(engine.failures) != graphviz


@given(st.data())
def test_random_graphs_keep_the_invariants(layouts, data):
    build = Builder()
    for index in range(data.draw(st.integers(1, 14))):
        scope = data.draw(st.sampled_from(["", "a/", "b/", "a/c/", "a/d/", "b/e/f/"]))
        sources = data.draw(st.lists(st.integers(0, index - 1), max_size=3)) if index else []
        op = data.draw(st.sampled_from(["Add", "Mul"]))
        build.add(f"{scope}n{index}", *sources, op=op, plumbing=data.draw(st.integers(0, 5)) == 5)
    outline, engine = build.outline(), Recorder(layouts)
    closed = data.draw(st.sets(st.sampled_from(sorted(all_open(outline))), max_size=2))
    look = data.draw(st.sampled_from(LOOKS))
    check_geometry(draw(outline, all_open(outline) - closed, engine, look=look), outline)
    assert not engine.failures


def test_an_edge_reaches_the_op_it_feeds_through_hidden_plumbing(layouts):
    outline = blocks(1)
    product, same, relu = (f"0:net/block0/{name}" for name in ("dense/MatMul", "Identity", "Relu"))
    picture = draw(outline, all_open(outline), layouts)
    assert {("0:x", product), (product, relu)} <= links(picture)
    assert picture.boxes[picture.box_of_node[outline.by_key[same].node]].key == "0:net/block0/"
    assert {"float32", "2×8"} == set(picture.labels)
    for options in ({"look": Look(full=True)}, {"pinned": frozenset([outline.by_key[same].node])}):
        assert {(product, same), (same, relu)} <= links(draw(outline, all_open(outline), layouts, **options))


def test_repeated_blocks_share_one_layout(layouts):
    counts = []
    for outline in (blocks(2), blocks(9)):
        engine = Recorder(layouts)
        draw(outline, all_open(outline), engine)
        counts.append(len(engine.texts))
    assert counts[0] == counts[1]


def test_calls_and_control_edges_are_dashed(layouts):
    picture = draw(tangle(), (), layouts)
    box = picture.box_of_key
    dashed = {ends for ends, edges in picture.routes.items() if picture.dashed[edges].all()}
    assert dashed == {(box["0:Call"], box["1:/"]), (box["0:b/"], box["0:Call"])}


@pytest.mark.parametrize(
    ("chained", "kind", "boxes"), [(False, "op", 1), (True, "op", 5), (False, "weight", 5)]
)
def test_only_independent_ops_are_stacked(layouts, chained, kind, boxes):
    build = Builder()
    for index in range(5):
        build.add(f"n{index}", *([index - 1] if chained and index else []), op="Mul", kind=kind)
    assert len(draw(build.outline(), (), layouts).boxes) == boxes


def test_hostile_names_are_elided_and_never_reach_graphviz(layouts):
    build, engine = Builder(), Recorder(layouts)
    for index, name in enumerate(HOSTILE_NAMES):
        build.add(f"secret{name}/{name}", *range(index))
    outline = build.outline()
    picture = draw(outline, all_open(outline), engine)
    check_geometry(picture, outline)
    assert all(box.title.isprintable() and box.title_width <= WIDEST_TEXT for box in picture.boxes)
    assert not engine.failures and "secret" not in "".join(engine.texts)


def test_a_scope_beyond_the_size_of_an_html_label_keeps_its_edges(layouts):
    build, engine = Builder(), Recorder(layouts)
    last = build.add("x", kind="input")
    for index in range(1000):
        last = build.add(f"long/n{index}", last, op="Relu")
    build.add("y", last, kind="output")
    outline = build.outline()
    picture = draw(outline, all_open(outline), engine)
    assert picture.bounds[3] > 65535 and not engine.failures
    check_geometry(picture, outline)


def test_an_empty_graph_is_an_empty_picture(layouts):
    picture = draw(Builder().outline(), (), layouts)
    assert picture.boxes == [] and picture.box_at(0, 0) is None


@pytest.mark.parametrize("look", LOOKS)
def test_real_shapes_change_labels_and_move_nothing(layouts, look):
    build = Builder()
    x = build.add("x", kind="input", outputs=(TensorSpec("x", "int64", ("batch", 4)),))
    unknown = build.add("net/Gather", x, outputs=(TensorSpec("g"),))
    build.add("y", build.add("net/Relu", unknown), kind="output")
    outline = build.outline()
    real = {
        Port(x): TensorSpec("", "int64", (3, 4)),
        Port(unknown): TensorSpec("", "float16", (3, 4, 384)),
        Port(2): TensorSpec("", "float32", (12345,) * 30),
    }
    before, after = (draw(outline, all_open(outline), layouts, look=look, real=seen) for seen in ({}, real))
    assert set(before.labels) == {"float32", "2×8"}
    assert {"3×4", "float16", "3×4×384"} < set(after.labels) and "2×8" not in after.labels
    assert np.array_equal(before.rects, after.rects) and np.array_equal(before.segments, after.segments)
    check_geometry(after, outline)


@pytest.mark.parametrize("direction", ["down", "right"])
@pytest.mark.parametrize("graphviz", [True, False])
def test_edges_attach_to_their_ports_through_open_scopes(layouts, direction, graphviz):
    outline = many_ports()
    engine = Recorder(layouts if graphviz else None)
    picture = draw(outline, all_open(outline), engine, look=Look(style="ports", direction=direction))
    along = 1 if direction == "right" else 0

    def port_at(point, node, count, leaving):
        rect = picture.rects[picture.box_of_node[node.id]]
        if abs(point[1 - along] - rect[1 - along + 2 * leaving]) < 0.1 and on_border(point, rect):
            return (point[along] - rect[along]) / (rect[along + 2] - rect[along]) * count - 0.5
        return None

    def ends_from(point):
        """Follow the drawn curves alone, whatever the picture says about routes."""
        onward = picture.segments[np.abs(picture.segments[:, 0] - point).max(axis=1) < 0.1, 3]
        return [end for each in onward for end in ends_from(each)] or [point]

    drawn = set()
    for start in picture.segments[:, 0]:
        for source in outline.nodes:
            slot = port_at(start, source, len(source.outputs), leaving=True)
            for end in [] if slot is None else ends_from(start):
                for target in outline.nodes:
                    port = port_at(end, target, len(target.inputs), leaving=False)
                    if port is not None:
                        drawn.add((source.id, round(slot, 2), target.id, round(port, 2)))
    assert drawn == {
        (*source, node.id, port)
        for node in outline.nodes
        for port, source in enumerate(node.inputs)
        if source
    }
    join = picture.boxes[picture.box_of_key["0:b/c/Join"]]
    assert (join.form, join.inputs, join.outputs) == ("table", (True, False, True, True, True), 0)


def test_a_function_lists_its_parameters(layouts):
    build = Builder()
    function = build.program.add_graph(Graph("f", "function", 0))
    build.add("Call", calls=(function,))
    build.add("Add", *(build.add(name, kind="input", graph=function) for name in "ab"), graph=function)
    closed, opened = (draw(build.outline(), keys, layouts) for keys in ((), {"1:/"}))
    assert closed.boxes[closed.box_of_key["1:/"]].parameters == ("a  float32 2×8", "b  float32 2×8")
    assert opened.boxes[opened.box_of_key["1:/"]].detail == "function (a, b)"


def test_a_recursive_call_points_at_the_box_that_it_lies_in(layouts):
    picture = draw(tangle(), {"1:/"}, layouts)
    assert picture.dashed[picture.routes[picture.box_of_key["1:Again"], picture.box_of_key["1:/"]]].all()


def test_repeated_blocks_wear_a_badge(layouts):
    picture = draw(blocks(3), {"0:net/"}, layouts)
    assert [box.badge for box in picture.boxes if box.badge] == ["×3"] * 3


@pytest.mark.parametrize("look", LOOKS[-2:])
def test_a_layout_that_overruns_is_killed_and_replaced_by_the_cheap_one(look):
    build, random = Builder(), Random(0)
    for index in range(70):
        build.add(f"n{index}", *random.choices(range(index), k=30 if index else 0), op=f"Op{index}")
    outline = build.outline()
    with closing(LayoutProcess(timeout=0.1)) as layouts:
        engine = Recorder(layouts)
        picture = draw(outline, all_open(outline), engine, look=look)
    assert engine.failures and (picture.box_of_node >= 0).all()
    check_geometry(picture, outline)


@pytest.mark.parametrize("name", ["demo", "DenseNet", "MiniLM"])
def test_real_models_are_drawn_cleanly(layouts, name):
    densenet = Path(onnx.__file__).parent / "backend/test/data/light/light_densenet121.onnx"
    target = {"demo": "demo", "DenseNet": densenet}.get(name) or real_model(name)
    with opened(Launch(str(target))) as session:
        outline, engine = Outline(session.program), Recorder(layouts)
    for look in (LOOKS[1], LOOKS[2]):
        check_geometry(draw(outline, all_open(outline), engine, look=look), outline)
    assert not engine.failures


@pytest.mark.parametrize("look", LOOKS)
@pytest.mark.parametrize("graphviz", [True, False])
def test_a_decoders_layers_stand_in_a_column_with_stubs(layouts, tmp_path, graphviz, look):
    Model(Path(decoder(tmp_path, 20)), program := Program())
    outline = Outline(program)
    (folded,) = [item for item in outline.items if item.blocks]
    assert [each.label for each in folded.children] == [f"layers.{n}" for n in range(1, 20)]
    picture = draw(outline, {folded.key}, layouts if graphviz else None, look=look)
    check_geometry(picture, outline)
    assert [each[:9] for each in sorted(picture.stubs)] == ["from past"] * 18 + ["to presen"] * 18
    rects = picture.rects[[picture.box_of_key[each.key] for each in folded.children]]
    assert np.ptp(rects[:, int(picture.sideways)]) < 200 or not graphviz
