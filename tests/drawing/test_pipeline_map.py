"""The layout of the pipeline map, and its DOT text."""

from collections import defaultdict
from itertools import combinations
from xml.etree import ElementTree

import pygraphviz
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline_files import BRANCHED, WITH_NASTY_NAMES
from tensorstep.drawing.pipeline import lay_out
from tensorstep.drawing.pipeline_dot import pipeline_dot
from tensorstep.graph.pipeline import describe_stage, read_pipelines, setting_rows, side_by_side
from tensorstep.targets.mindspore.pipeline import pipeline_from_tree

NAMES = st.text("ab", min_size=1, max_size=60)


def stages(inputs):
    operations = st.lists(st.fixed_dictionaries({"type": NAMES}), max_size=4)
    return st.builds(
        describe_stage, NAMES, st.fixed_dictionaries({"count": st.booleans()}), inputs, operations
    )


TREES = st.recursive(stages(st.just([])), lambda inner: stages(st.lists(inner, max_size=4)), max_leaves=8)


def apart(a, b):
    return a.x + a.width < b.x or b.x + b.width < a.x or a.y + a.height < b.y or b.y + b.height < a.y


@given(st.lists(TREES, min_size=1, max_size=2))
def test_boxes_never_overlap_and_every_arrow_joins_two_of_them(trees):
    chart = lay_out(read_pipelines(side_by_side(trees)), lambda text, face: 7 * len(text))
    for a, b in combinations(chart.cards, 2):
        inside = a.holds(b.x, b.y) and a.holds(b.x + b.width, b.y + b.height)
        assert inside if b.holder is a else apart(a, b)
    for card in chart.cards:
        assert 0 <= card.x <= chart.width - card.width and 0 <= card.y <= chart.height - card.height
        assert 7 * len(card.title) < card.width
        assert all(each.x + each.width < card.x for each in card.inputs)
    joined = [(chart.card_at(*start), chart.card_at(*end)) for start, end in chart.arrows]
    assert set(joined) == {(each, card) for card in chart.cards for each in card.inputs} | {
        pair for card in chart.cards for pair in zip(card.operators, card.operators[1:])
    }


def test_settings_read_as_text():
    settings = {"size": [8, 9], "usage": None, "spans": [[0, 4], []], "sampler": {"seed": 1}}
    assert list(setting_rows(settings)) == [
        (0, "size", "8, 9"),
        (0, "usage", "None"),
        (0, "spans", "[0, 4], []"),
        (0, "sampler", ""),
        (1, "seed", "1"),
    ]


@pytest.mark.parametrize(
    "damaged", [3, {"inputs": 1}, {"type": 1, "inputs": [2], "settings": [], "operations": 1}]
)
def test_a_damaged_description_gives_what_can_be_read(damaged):
    assert len(lay_out(read_pipelines(damaged), lambda *_: 1).cards) <= 1


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("tree", "edges", "text"), [(BRANCHED, 7, "HwcToChw"), (WITH_NASTY_NAMES, 1, '<b>"a"</b> \\N &amp;')]
)
def test_graphviz_draws_the_dot_text_without_a_warning(tree, edges, text, capfd):
    tints = defaultdict(lambda: ("#ffffff", "#000000"))
    graph = pygraphviz.AGraph(string=pipeline_dot(read_pipelines(pipeline_from_tree(tree, "")), tints))
    drawn = "".join(ElementTree.fromstring(graph.draw(format="svg", prog="dot")).itertext())
    assert graph.number_of_edges() == edges and text in drawn
    assert "Warning:" not in capfd.readouterr().err
