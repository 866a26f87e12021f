from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from drawing.sample_graphs import HOSTILE_NAMES, Builder, all_open, blocks, tangle
from tensorstep.drawing.captions import WIDEST_TEXT
from tensorstep.drawing.compose import compose
from tensorstep.drawing.layout_process import LayoutProcess
from tensorstep.drawing.look import Look
from tensorstep.drawing.picture import touching


class Recorder:
    """Passes requests on to Graphviz, or fails them all like a layout that timed out."""

    def __init__(self, layouts=None):
        self.layouts, self.texts, self.failures = layouts, [], 0

    def run(self, dot):
        self.texts.append(dot)
        answer = self.layouts and self.layouts.run(dot)
        self.failures += answer is None
        return answer


@pytest.fixture(scope="module")
def layouts():
    process = LayoutProcess(timeout=60)
    yield process
    process.close()


def draw(outline, expanded, layouts, **options):
    return compose(outline, frozenset(expanded), lambda text, face: 7.0 * len(text), layouts, **options)


def links(picture):
    return {(picture.boxes[a].key, picture.boxes[b].key) for a, b in picture.routes}


def on_border(point, rect):
    (x, y), (left, top, right, bottom) = point, rect
    return abs(max(left - x, x - right, top - y, y - bottom)) < 0.1


def check_geometry(picture, outline):
    items = [outline.by_key[box.key] for box in picture.boxes]
    for (a, outer), (b, inner) in combinations(zip(items, picture.rects), 2):
        if a in b.ancestors():
            assert (outer[:2] < inner[:2]).all() and (inner[2:] < outer[2:]).all()
        else:
            assert not touching(outer[None], tuple(inner))[0], (a.key, b.key)
    for rect in picture.label_rects:
        assert not touching(picture.rects[~picture.is_open], tuple(rect)).any()
    for (source, target), edges in picture.routes.items():
        pieces = [picture.segments[picture.segment_edge == edge] for edge in edges]
        starts, ends = [piece[0, 0] for piece in pieces], [piece[-1, 3] for piece in pieces]
        for points, box, others in ((starts, source, ends), (ends, target, starts)):
            assert any(on_border(point, picture.rects[box]) for point in points)
            for point in points:
                joined = any(np.allclose(point, other, rtol=0, atol=0.1) for other in others)
                assert joined or on_border(point, picture.rects[box])
        assert any(on_border(tip, picture.rects[target]) for tip in picture.arrows[:, 0])


@pytest.mark.parametrize("graphviz", [True, False])
@pytest.mark.parametrize("opened", [True, False])
@pytest.mark.parametrize("make", [blocks, tangle])
def test_nothing_overlaps_and_no_edge_ends_in_mid_air(layouts, make, opened, graphviz):
    outline, engine = make(), Recorder(layouts if graphviz else None)
    check_geometry(draw(outline, all_open(outline) if opened else (), engine), outline)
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
    check_geometry(draw(outline, all_open(outline) - closed, engine), outline)
    assert not engine.failures


def test_an_edge_reaches_the_op_it_feeds_through_hidden_plumbing(layouts):
    outline = blocks(1)
    product, same, relu = (f"0:net/block0/{name}" for name in ("dense/MatMul", "Identity", "Relu"))
    picture = draw(outline, all_open(outline), layouts)
    assert {("0:x", product), (product, relu)} <= links(picture)
    assert picture.boxes[picture.box_of_node[outline.by_key[same].node]].key == "0:net/block0/"
    assert "float32 2×8" in picture.labels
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
    picture = draw(build.outline(), {"0:long/"}, engine)
    assert picture.bounds[3] > 65535 and not engine.failures
    inner, outer = picture.routes[picture.box_of_key["0:x"], picture.box_of_key["0:long/n0"]]
    end = picture.segments[picture.segment_edge == outer][-1, 3]
    assert picture.segments[picture.segment_edge == inner][0, 0] == pytest.approx(end, abs=0.1)


def test_an_empty_graph_is_an_empty_picture(layouts):
    picture = draw(Builder().outline(), (), layouts)
    assert picture.boxes == [] and picture.box_at(0, 0) is None
