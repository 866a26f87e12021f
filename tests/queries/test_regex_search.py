import re

import pytest

from drawing.sample_graphs import HOSTILE_NAMES
from tensorstep.errors import TensorstepError
from tensorstep.graph.model import Node
from tensorstep.graph.search import Query
from tensorstep.queries.regex_search import find_matches

NAMES = [
    "layer.1/MatMul",
    "layer_1/MatMul_2",
    "layer.12/Relu",
    "batch[0]",
    "Größe/Add",
    "a" * 60 + "!",
    *HOSTILE_NAMES,
]
NODES = [
    Node(name, "Op", label=name, role="weight" * (index == 1), id=index) for index, name in enumerate(NAMES)
]


@pytest.mark.parametrize(
    "pattern", [r"layer\.\d+/", "matmul$", "^layer.1/|relu", r"\d{2}", "GRÖ.e", "x{1000}"]
)
def test_patterns_find_what_pythons_own_do(pattern):
    expected = [node.id for node in NODES if re.search(pattern, node.name, re.IGNORECASE)]
    assert find_matches(NODES, Query(pattern)) == expected != []


@pytest.mark.parametrize(("text", "found"), [("layer.1", [0, 2]), ("batch[0]", [3]), ("batch[", [3])])
def test_text_that_a_name_holds_is_no_pattern(text, found):
    assert find_matches(NODES, Query(text)) == found


def test_a_pattern_keeps_to_the_kind_of_node():
    assert find_matches(NODES, Query("mat.*", "weight")) == [1]


@pytest.mark.parametrize("pattern", ["^(a+)+$", "(x|xx)*y$z", "(.*){40}#"])
def test_patterns_that_make_other_engines_backtrack_for_ever_are_answered(pattern):
    assert find_matches(NODES, Query(pattern)) == []


@pytest.mark.parametrize("pattern", ["(conv", "*q", "(?=q)", "((q{1000}){1000}){1000}", "(" * 5000])
def test_a_bad_pattern_is_refused_in_a_sentence(pattern, capfd):
    with pytest.raises(TensorstepError, match=r"^Not a regular expression: "):
        find_matches(NODES, Query(pattern))
    assert capfd.readouterr().err == ""
