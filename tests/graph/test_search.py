import pytest

from tensorstep.graph.model import Frame, Node
from tensorstep.graph.search import Query, search

CALLER = Frame("/home/run/train.py", 40)
NODES = [
    Node("a", "div", stack=(Frame("/home/run/net/Model.py", 17), CALLER), id=0),
    Node("b", "add", stack=(Frame("/home/run/net/Model.py", 170), CALLER), id=1),
    Node("c", "add", stack=(Frame("C:\\run\\my_model.py", 17),), id=2),
    Node("from model.py", "add", id=3),
]


@pytest.mark.parametrize(
    ("text", "found"),
    [
        ("model.py:17", [0]),
        ("model.py", [0, 1, 3]),
        ("model.py:", [0, 1]),
        ("./net/model.py:170", [1]),
        ("/home/run/net/Model.py:17", [0]),
        ("run\\my_model.py:17", [2]),
        ("train.py:40", [0, 1]),
        ("train.py:17", []),
        ("run", []),
    ],
)
def test_nodes_are_found_by_file_and_line(text, found):
    assert search(NODES, Query(text)) == found
