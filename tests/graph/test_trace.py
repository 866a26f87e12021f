import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from drawing.sample_graphs import Builder
from tensorstep.graph.model import Graph
from tensorstep.graph.trace import trace


@given(st.lists(st.lists(st.integers(0, 99), max_size=3), min_size=1, max_size=12), st.integers(0, 99))
def test_a_trace_is_the_transitive_closure(sources, start):
    build, count = Builder(), len(sources)
    feeds = np.eye(count, dtype=bool)
    for node, wanted in enumerate(sources):
        earlier = [each % node for each in wanted if node]
        build.add(f"n{node}", *earlier[:2], control=tuple(earlier[2:]), plumbing=node % 2 == 0)
        feeds[earlier, node] = True
    feeds, start = np.linalg.matrix_power(feeds, count), start % count
    assert trace(build.program.nodes, [start], "outputs") == set(np.flatnonzero(feeds[start]))
    assert trace(build.program.nodes, [start], "inputs") == set(np.flatnonzero(feeds[:, start]))


def test_a_trace_enters_and_leaves_a_function_without_straying_to_its_other_caller():
    build = Builder()
    inside = {"graph": build.program.add_graph(Graph("f", "function", 0))}
    inner = build.add("inner", build.add("p", kind="input", **inside), **inside)
    build.add("r", inner, kind="output", **inside)
    for name in "12":
        call = build.add(f"call{name}", build.add(f"x{name}", kind="input"), calls=(inside["graph"],))
        build.add(f"y{name}", call, kind="output")
    nodes = build.program.nodes

    def names(start, towards):
        found = trace(nodes, [node.id for node in nodes if node.name == start], towards)
        return " ".join(sorted(nodes[node].name for node in found))

    assert names("y1", "inputs") == names("x1", "outputs") == "call1 inner p r x1 y1"
    assert names("inner", "inputs") == "call1 call2 inner p x1 x2"
    assert names("inner", "outputs") == "call1 call2 inner r y1 y2"
