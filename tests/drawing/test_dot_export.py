"""The DOT export, judged by Graphviz itself."""

import json
from xml.etree import ElementTree

import pygraphviz
import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from drawing.geometry import LOOKS
from drawing.sample_graphs import HOSTILE_NAMES, Builder, all_open, blocks, many_ports, tangle
from tensorstep.drawing.look import Look
from tensorstep.graph.model import Graph, Node, Port, TensorSpec
from tensorstep.ui.canvas.export import export_graph
from tensorstep.ui.canvas.marks import Marks
from tensorstep.ui.widgets.theme import LIGHT

NAMES = st.lists(
    st.sampled_from([*'"<>\\:\n&;[]{}|# \0\x1b', "\\N", "\\l", "&lt;", "]]>", "图", "שם", "😀"])
    | st.characters()
)


@pytest.fixture
def through_graphviz(qapp, tmp_path, capfd):
    def run(outline, expanded=None, marks=None, form="json", **options):
        path, expanded = tmp_path / "graph.dot", all_open(outline) if expanded is None else expanded
        export_graph(outline, expanded, marks or Marks(), path, None, **options)
        drawn = pygraphviz.AGraph(string=path.read_text(encoding="utf-8")).draw(format=form, prog="dot")
        assert [
            line for line in capfd.readouterr().err.splitlines() if not line.startswith("Fontconfig")
        ] == []
        return json.loads(drawn) if form == "json" else ElementTree.fromstring(drawn)

    return run


def texts(drawn):
    return [step["text"] for step in drawn.get("_ldraw_", ()) if step["op"] == "T"]


def find(graph, text):
    return next(each for each in graph["objects"] if text in texts(each))


def test_scopes_are_clusters_kinds_have_shapes_and_marks_show(through_graphviz):
    graph = through_graphviz(
        blocks(1), marks=Marks(origin=2), real={Port(4): TensorSpec("", "float16", (7,))}
    )
    assert [find(graph, name)["shape"] for name in ("x", "y", "w", "Relu")] == [
        "egg",
        "egg",
        "octagon",
        "box",
    ]
    dense = next(each for each in graph["objects"] if each.get("label", "").startswith("dense"))
    assert {texts(graph["objects"][each])[0] for each in dense["nodes"]} == {"w", "MatMul"}
    origin = find(graph, "[origin]")
    assert (texts(origin)[0], origin["color"]) == ("MatMul", LIGHT.origin)
    assert {"float16 7", "float32 2×8"} == {text.strip() for edge in graph["edges"] for text in texts(edge)}


@pytest.mark.parametrize("direction", ["down", "right"])
def test_edges_join_the_ports_of_tables(through_graphviz, direction):
    outline = many_ports()
    graph = through_graphviz(outline, look=Look(style="ports", direction=direction))
    assert texts(find(graph, "Join"))[:6] == ["I0", "I1 absent", "I2", "I3", "I4", "Join"]
    ids = [find(graph, node.label)["_gvid"] for node in outline.nodes]
    assert {(e["tail"], e["tailport"][:-2], e["head"], e["headport"][:-2]) for e in graph["edges"]} == {
        (ids[source.node], f"O{source.slot}", ids[node.id], f"I{port}")
        for node in outline.nodes
        for port, source in enumerate(node.inputs)
        if source
    }


@pytest.mark.parametrize("look", LOOKS)
@pytest.mark.parametrize(("expanded", "dashed"), [(None, 3), (frozenset(), 2)])
def test_calls_recursion_and_control_edges_are_dashed(through_graphviz, look, expanded, dashed):
    graph = through_graphviz(tangle(), expanded, look=look)
    assert sum(edge.get("style") == "dashed" for edge in graph["edges"]) == dashed


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(NAMES.map("".join), st.sampled_from(LOOKS))
@example("".join(HOSTILE_NAMES), LOOKS[0])
@example("".join(HOSTILE_NAMES[::-1]), LOOKS[-1])
@example("\\N&lt;<b>\\", LOOKS[0])
@example("\\N&lt;<b>\\", LOOKS[-1])
def test_any_name_stays_text(through_graphviz, name, look):
    name, build = f"a{name}", Builder()
    function = build.program.add_graph(Graph(name, "function", 0))
    spec = (TensorSpec(name, name, (name,)),)
    build.program.add(Node(name, name, "input", function, label=name, outputs=spec))
    first = build.program.add(Node(name, name, scope=(name,), label=name, outputs=spec, calls=(function,)))
    build.add("Last", first.id)
    svg = through_graphviz(build.outline(), look=look, form="svg")
    kinds = [each.get("class") for each in svg.iter()]
    assert [kinds.count(kind) for kind in ("node", "cluster", "edge")] == [3, 2, 2]
    if name.isprintable() and len(name) <= 60 and " " not in name:
        assert [each.text for each in svg.findall(".//{*}text")].count(name) == 2
