"""Opening .mindir and .pb files."""

import json
from collections import Counter
from pathlib import Path
from xml.etree import ElementTree

import ml_dtypes
import numpy as np
import pygraphviz
import pytest

import onnx_models
from mindspore_views import WEIGHT, encoded, graph, graph_file, mindir, opened, stored, written
from support import case, find_node, refusal, report, tensorstep
from tensorstep.errors import TensorstepError
from tensorstep.graph.model import Port


def calls(program):
    """By name: (graph, op, the graph that it calls)."""
    return {
        (program.graphs[node.graph].name, node.op, program.graphs[called].name)
        for node in program.nodes
        for called in node.calls
    }


def sources(program, name):
    return [program.nodes[port.node].name for port in find_node(program, name).inputs]


@pytest.mark.parametrize(
    ("file", "ops", "parameters", "constants"),
    [("lenet.pb", 104, 20, 37), ("ms_output_optimize.pb", 19, 6, 5)],
)
def test_real_graph_files(file, ops, parameters, constants):
    target = opened(case(f"mindspore/{file}"))
    kinds = Counter(node.kind for node in target.program.nodes)
    assert (kinds["op"], kinds["weight"] + kinds["input"], kinds["constant"]) == (ops, parameters, constants)
    assert target.info.notes == []


def test_lenet_has_the_roles_that_mindinsight_finds():
    roles = Counter(node.role for node in opened(case("mindspore/lenet.pb")).program.nodes)
    assert (roles["weight"], roles["gradient"], roles["activation"]) == (8, 26, 4)


def test_a_real_mindir_has_the_weights_that_its_script_drew():
    code, found = report("info", path := case("mindspore/tiny.mindir"))
    (main,) = found["graphs"]
    assert (code, main["ops"], main["op_types"]["Constant"], found["notes"]) == (0, 24, 5, [])
    assert main["inputs"] == [{"name": "x", "dtype": "float32", "shape": [2, 1, 8, 8]}]
    target, random = opened(path), np.random.RandomState(0)
    for name, shape in {"conv.weight": (2, 1, 3, 3), "fc1.weight": (4, 18), "fc2.weight": (3, 4)}.items():
        drawn = (random.randn(*shape) * 0.3).astype(np.float32)
        np.testing.assert_array_equal(stored(target, name), drawn, strict=True)


def test_a_real_while_and_if():
    target = opened(case("mindspore/flow.mindir"))
    assert [each.total() for each in target.program.op_types()] == [3, 5, 9, 1, 1, 10]
    pairs = {(caller, called) for caller, _, called in calls(target.program)}
    assert (len(pairs), sum(pair[::-1] in pairs for pair in pairs), target.info.notes) == (6, 2, [])


@pytest.mark.parametrize("data", [graph_file(), encoded(graph())], ids=["in a model", "bare"])
def test_slots_control_edges_and_source_lines_of_a_graph_file(tmp_path, data):
    target = opened(written(tmp_path / "GRAPH.PB", data))
    program = target.program
    names = ("Split-op1", "TupleGetItem-op2", "Print-op3", "fc-Dense/MatMul-op4", "fc.weight")
    split, pick, show, product, weight = (find_node(program, name) for name in names)
    assert [each.shape for each in split.outputs] == [(None, 1), (None, 2)]
    assert (split.attributes, split.stack[0][:2]) == ({"axis": "-1"}, ("/home/图/net.py", 20))
    assert (pick.inputs[0], pick.plumbing) == (Port(split.id, 1), True)
    assert (product.inputs, product.control) == ((Port(pick.id), Port(weight.id)), (show.id,))
    assert (find_node(program, "x").kind, weight.kind, weight.scope) == ("input", "weight", ("fc-Dense",))
    np.testing.assert_array_equal(stored(target, "cst2"), WEIGHT, strict=True)
    with pytest.raises(TensorstepError, match="holds no values"):
        stored(target, "fc.weight")


@pytest.mark.parametrize("name", ["NET.MINDIR", "renamed.pb", "no suffix"])
def test_functions_are_called_by_name_by_partial_and_through_a_switch(tmp_path, name):
    program = opened(written(tmp_path / name, mindir())).program
    assert calls(program) == {
        ("main", "Call", "↻loop"),
        ("↻loop", "Partial", "↻loop"),
        ("↻loop", "Partial", "✗done"),
    }
    assert sources(program, "Switch-op0") == [
        f"Default/{each}" for each in ("Less-op0", "Partial-op0", "Partial-op1")
    ]
    assert sources(program, "Call-op7") == ["Default/Switch-op0"]
    assert sources(program, "Less-op0") == ["x", "fc.weight"]


def test_a_recursive_function_is_exported_once_with_dashed_calls(tmp_path):
    path = written(tmp_path / "net.mindir", mindir())
    for suffix in ("dot", "svg"):
        done = tensorstep("export", path, "--expand", "all", "-o", tmp_path / f"net.{suffix}")
        assert (done.returncode, done.stderr) == (0, "")
    drawn = json.loads(
        pygraphviz.AGraph(string=(tmp_path / "net.dot").read_text("utf-8")).draw(format="json", prog="dot")
    )
    assert sum(edge.get("style") == "dashed" for edge in drawn["edges"]) == 3
    words = [each.strip() for each in ElementTree.parse(tmp_path / "net.svg").getroot().itertext()]
    assert [words.count(each) for each in ("↻loop", "✗done", "Switch-op0", "function (x)")] == [1, 1, 1, 2]


def test_tensor_saves_a_weight_and_check_says_why_nothing_runs(tmp_path):
    path = written(tmp_path / "net.mindir", mindir())
    assert tensorstep("tensor", path, "fc.weight", "-o", tmp_path / "w.npy").returncode == 0
    np.testing.assert_array_equal(np.load(tmp_path / "w.npy"), WEIGHT, strict=True)
    assert "open its dump folder" in refusal("check", path)


@pytest.mark.parametrize("dtype", ["float16", ml_dtypes.bfloat16, "float64", "int8", "int64", "bool"])
@pytest.mark.parametrize("little_endian", [True, False])
def test_weights_of_each_type_and_byte_order(tmp_path, dtype, little_endian):
    weight = (WEIGHT * 5).astype(dtype)
    data = mindir(weight if little_endian else weight.byteswap(), little_endian=little_endian)
    read = stored(opened(written(tmp_path / "net.mindir", data)), "fc.weight")
    np.testing.assert_array_equal(read, weight, strict=True)


def test_weights_in_a_variables_folder(tmp_path):
    written(tmp_path / "net_variables/data_0", b"\x01" + bytes(63) + WEIGHT.tobytes() + bytes(40))
    path = written(
        tmp_path / "net_graph.mindir", mindir(external=("net_variables/data_0", 64, WEIGHT.nbytes))
    )
    np.testing.assert_array_equal(stored(opened(path), "fc.weight"), WEIGHT, strict=True)


@pytest.mark.parametrize(
    ("location", "cause"),
    [("gone", "missing"), ("../data", "outside"), ("short", "truncated"), ("lfs", "LFS")],
)
def test_the_graph_opens_without_its_weights(tmp_path, location, cause):
    written(tmp_path / "data", WEIGHT.tobytes())
    written(tmp_path / "model/short", bytes(5))
    written(tmp_path / "model/lfs", b"version https://git-lfs.github.com/spec/v1\n")
    target = opened(written(tmp_path / "model/net.mindir", mindir(external=(location, 0, WEIGHT.nbytes))))
    assert len(target.program.graphs) == 3 and cause in target.info.notes[0]
    with pytest.raises(TensorstepError, match=f"{location} of fc.weight .*{cause}"):
        stored(target, "fc.weight")


NOISE = np.random.default_rng(0).bytes(500)
REFUSED = {
    "empty.mindir": (b"", "is empty"),
    "empty.pb": (b"", "is empty"),
    "gcm.mindir": ((0x7F3A5ED8).to_bytes(4, "little") + NOISE, "is encrypted: export it again"),
    "sm4.mindir": ((0x7F3A5EDA).to_bytes(4, "little") + NOISE, "is encrypted: export it again"),
    "own_cipher.mindir": (NOISE, "is not a MindIR model.*encrypted"),
    "noise.pb": (NOISE, "is not a MindSpore graph"),
    "cut.mindir": (mindir()[:100], "is not a MindIR model, or is cut short"),
    "cut.pb": (graph_file()[:-9], "is not a MindSpore graph, or is cut short"),
    "frozen.pb": (
        encoded({1: [{1: "x", 2: "Placeholder"}, {1: "y", 2: "Relu", 3: "x"}]}),
        "is a TensorFlow graph",
    ),
    "graph.ir": (b"# IR entry: @net\n", "is MindSpore's IR as text.*.pb or .mindir"),
    "notes.txt": (b"Dear reader,\n", "is not something that Tensorstep opens"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_what_does_not_open_is_named_with_the_cause(tmp_path, name):
    data, message = REFUSED[name]
    with pytest.raises(TensorstepError, match=f"^{name} {message}"):
        opened(written(tmp_path / name, data))


@pytest.mark.parametrize("name", ["model.pb", "model.mindir"])
def test_an_onnx_model_under_another_suffix(tmp_path, name):
    with pytest.raises(TensorstepError, match="is an ONNX model"):
        opened(Path(onnx_models.mlp(tmp_path)).rename(tmp_path / name))


@pytest.mark.parametrize(
    ("name", "data"), [("net.mindir", mindir()), ("net.pb", graph_file())], ids=["mindir", "pb"]
)
def test_a_file_cut_anywhere_never_passes_for_whole(tmp_path, name, data):
    for size in range(len(data)):
        try:
            said = " ".join(opened(written(tmp_path / name, data[:size])).info.notes)
        except TensorstepError as error:
            said = str(error)
        assert said.startswith(name), size
