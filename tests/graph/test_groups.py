import random
from graphlib import TopologicalSorter
from pathlib import Path

import onnx
import pytest
from onnx import TensorProto, helper

from tensorstep.graph.groups import MOST_MEMBERS
from tensorstep.graph.model import Graph, Node, Port, Program, TensorSpec
from tensorstep.graph.outline import Outline
from tensorstep.session.session import Session
from tensorstep.watch.rules import covers, ticked
from tensorstep.wire.launch import Launch

LIGHT = Path(onnx.__file__).parent / "backend/test/data/light"


class Builder:
    def __init__(self):
        self.program = Program()
        self.program.add_graph(Graph("main"))

    def __call__(self, op, *inputs, **more):
        ports = tuple(map(Port, inputs))
        return self.program.add(Node("", op, inputs=ports, outputs=(TensorSpec(),), **more)).id

    def residual(self, x):
        inner = self("Relu", self("Conv", x, self("Initializer", kind="weight")))
        return self("Relu", self("Add", x, self("Conv", inner, self("Initializer", kind="weight"))))


def opened(path):
    with Session(Launch(str(path))) as session:
        session.wait()
        return Outline(session.program)


def ops_in(outline, item):
    return [node.op for node in outline.nodes_under(item) if node.kind == "op" and not node.plumbing]


def check(outline):
    """Each node is there once, no folder is crowded, and the members of none form a cycle."""
    assert sorted(outline.leaves) == list(range(len(outline.nodes)))
    assert len(outline.by_key) == len(outline.items)
    for folder in outline.items:
        assert len(folder.children) <= MOST_MEMBERS + 8
        members = [each for c in folder.children for each in (c.children if c.kind == "aggregate" else [c])]
        member_of = {node.id: member for member in members for node in outline.nodes_under(member)}
        order = TopologicalSorter()
        for node, member in member_of.items():
            order.add(member, *{member_of.get(p.node, member) for p in outline.nodes[node].inputs} - {member})
        order.prepare()


def test_resnet_falls_into_its_stages_and_bottlenecks():
    outline = opened(LIGHT / "light_resnet50.onnx")
    check(outline)
    stages = [item for item in outline.root.children if item.label in ("res2", "res3", "res4", "res5")]
    assert [len(stage.children) for stage in stages] == [3, 4, 6, 3]
    for block in (block for stage in stages for block in stage.children):
        assert ops_in(outline, block)[-2:] == ["Sum", "Relu"]
        # Its weights, which this file makes with ConstantOfShape, are in it.
        stored = [node.name for node in outline.nodes_under(block) if node.op == "Initializer"]
        assert stored and all(name.startswith(f"gpu_0/{block.label}_") for name in stored)


def test_densenet_falls_into_its_dense_blocks():
    outline = opened(LIGHT / "light_densenet121.onnx")
    check(outline)
    layers = {item.label: ops_in(outline, item).count("Concat") for item in outline.root.children}
    assert [layers[f"conv{n}"] for n in (2, 3, 4, 5)] == [6, 12, 24, 16]


def test_a_nameless_chain_is_cut_between_its_blocks_and_keeps_its_keys_as_it_grows():
    add, before = Builder(), {}
    x = add("Input", kind="input")
    for _ in range(4):
        for _ in range(40):
            x = add.residual(x)
        outline = Outline(add.program)
        check(outline)
        blocks = {leaf.parent for leaf in outline.item_of.values()} - {outline.root}
        assert {tuple(ops_in(outline, block)) for block in blocks} == {
            ("Conv", "Relu", "Conv", "Add", "Relu")
        }
        assert before.keys() <= outline.by_key.keys()
        before = outline.by_key


@pytest.mark.parametrize("seed", range(12))
def test_any_flat_graph_gives_small_folders_without_cycles(seed):
    chance, add = random.Random(seed), Builder()
    reach, plumbing = chance.choice([2, 10, 2000]), chance.choice([0, 0.5, 0.99])
    add("Input", kind="input")
    for count in range(1, 1500):
        if chance.random() < 0.2:
            add("Initializer", kind=chance.choice(["weight", "constant"]))
        else:
            inputs = chance.choices(range(max(0, count - reach), count), k=chance.choice([1, 1, 2, 3]))
            add(chance.choice(["Add", "Mul", "Conv"]), *inputs, plumbing=chance.random() < plumbing)
    check(Outline(add.program))


def test_a_bundle_of_thousands_is_cut_and_so_are_thousands_of_weights_and_scopes():
    add = Builder()
    x = add("Input", kind="input")
    add("Sum", *(add("Relu", x, scope=("wide",)) for _ in range(3000)), scope=("wide",))
    add(
        "Concat",
        *(add("Initializer", kind="weight", scope=("heavy",)) for _ in range(3000)),
        scope=("heavy",),
    )
    for number in range(2000):
        x = add("Neg", x, scope=("long", f"layer.{number}"))
    outline = Outline(add.program)
    check(outline)
    assert [item.label for item in outline.by_key["0:wide/"].children] == ["Relu[3000]_0", "Sum"]
    assert outline.by_key["0:long/"].children[0].label.startswith("layer.0 … layer.")


def test_a_few_scopes_stay_in_sight_among_many_loose_ops():
    add = Builder()
    x = add("Input", kind="input")
    for scope in ("first", "second"):
        for _ in range(30):
            x = add.residual(x)
        x = add("Neg", x, scope=(scope,))
    outline = Outline(add.program)
    check(outline)
    assert [item.kind for item in outline.root.children] == ["leaf", "group", "scope", "group", "scope"]


def test_ticking_a_group_watches_exactly_its_nodes():
    add = Builder()
    x = add("Input", kind="input")
    for _ in range(30):
        x = add.residual(x)
    outline = Outline(add.program)
    group = outline.item_of[x].parent
    rules = ticked((), outline, group, True)
    assert [node for node in outline.nodes if covers(rules, node, add.program)] == outline.nodes_under(group)


def test_unnamed_onnx_ops_adopt_the_scope_that_their_neighbours_share(tmp_path):
    names = ["/a/b/Abs", "stray", "/a/c/Abs", "/Abs", "/d/Abs", "between", "/e/Abs"]
    nodes = [helper.make_node("Add", [f"t{n}", f"w{n}"], [f"t{n + 1}"], name) for n, name in enumerate(names)]
    ends = [[helper.make_tensor_value_info(name, TensorProto.FLOAT, [1])] for name in ("t0", "t7")]
    weights = [helper.make_tensor(f"w{n}", TensorProto.FLOAT, [1], [1]) for n in range(7)]
    onnx.save(helper.make_model(helper.make_graph(nodes, "g", *ends, weights)), tmp_path / "m.onnx")
    scopes = {node.name: node.scope for node in opened(tmp_path / "m.onnx").nodes}
    assert [scopes[name] for name in ("stray", "w1", "/Abs", "between")] == [("a",), ("a",), (), ()]
