import json

import pytest

from tensorstep.errors import TensorstepError
from tensorstep.graph.model import Graph, Node, Port, Program, TensorSpec
from tensorstep.graph.outline import Outline
from tensorstep.graph.search import Query, find_tensor, search
from tensorstep.recording.program_json import extend_program


def chain(*names):
    program = Program()
    program.add_graph(Graph("main"))
    for number, name in enumerate(names):
        *scope, last = name.split("/")
        inputs = (Port(number - 1),) if number else ()
        outputs = (TensorSpec(f"t{number}"),)
        program.add(Node(name, last.rstrip("0123456789"), scope=tuple(scope), inputs=inputs, outputs=outputs))
    return program


def labels(item):
    return [child.label for child in item.children]


def test_five_siblings_of_a_type_are_bundled_and_four_are_not():
    outline = Outline(chain(*(f"a/Add{n}" for n in range(5)), *(f"a/Mul{n}" for n in range(4))))
    assert labels(outline.root.children[0]) == ["Add[5]_0", "Mul0", "Mul1", "Mul2", "Mul3"]


def test_a_leaf_named_like_a_scope_is_put_in_brackets():
    assert labels(Outline(chain("block", "block/Relu")).root) == ["(block)", "block"]


def test_repeated_names_get_distinct_paths():
    assert len({node.path for node in chain("x", "x", "x#2", "x").nodes}) == 4


def test_breadth_first_visits_both_branches_before_going_deeper():
    program = chain("in", "left", "deep")
    program.add(Node("right", "Relu", inputs=(Port(0),), outputs=(TensorSpec(),)))
    assert [program.nodes[n].name for n in Outline(program).breadth_first] == ["in", "left", "right", "deep"]


def test_a_program_survives_json():
    program, copy = chain("a/b/Add", "a/Mul"), Program()
    extend_program(copy, json.loads(json.dumps(program.to_json())))
    assert (copy.nodes, copy.graphs) == (program.nodes, program.graphs)


def test_tensors_are_found_by_name_or_slot():
    program = chain("a/Add", "a/Mul")
    assert {find_tensor(program, name) for name in ("t1", "a/Mul", "a/Mul:0")} == {Port(1)}
    with pytest.raises(TensorstepError, match="did you mean 'a/Mul'"):
        find_tensor(program, "a/Mull")


def test_search_ignores_case():
    assert search(chain("Enc/Add", "dec/Add").nodes, Query("enc")) == [0]


def test_blocks_that_are_built_alike_are_numbered():
    blocks = {"a": "Mul Add Relu", "b": "Mul Add Tanh", "c": "Mul Add Relu"}
    outline = Outline(chain(*(f"{name}/{op}" for name, ops in blocks.items() for op in ops.split())))
    assert outline.repeats == {"0:a/": (0, 2), "0:c/": (1, 2)}


def test_wrappers_open_by_themselves():
    layers = [f"model/encoder/{n}/{op}" for n in range(4) for op in ("Mul", "Add")]
    outline = Outline(chain("model/embed/Gather", *layers, "model/head/Gemm"))
    assert outline.first_expansion() == {"0:model/", "0:model/encoder/"}
