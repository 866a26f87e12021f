import subprocess
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

import onnx_models
from onnx_models import build, normal
from tensorstep.errors import TensorstepError
from tensorstep.graph.model import Frame, TensorSpec
from tensorstep.targets.onnx.protos import PLAIN_DTYPES, to_array
from tensorstep.targets.onnx.target import OnnxTarget
from tensorstep.wire.events import INITIAL_STEP, Place
from tensorstep.wire.launch import Launch


def nodes_of(path):
    return {node.name: node for node in OnnxTarget(Launch(path)).program.nodes}


def test_weights_sit_before_their_first_reader_in_its_scope(tmp_path):
    target = OnnxTarget(Launch(onnx_models.mlp(tmp_path)))
    nodes = target.program.nodes
    assert [node.path for node in nodes[:4]] == ["x", "net/hidden/w1", "net/hidden/MatMul", "net/hidden/b1"]
    assert [node.kind for node in (*nodes[:3], nodes[-1])] == ["input", "weight", "op", "output"]
    assert nodes[0].outputs == (TensorSpec("x", "float32", ("batch", 8)),)
    assert [node.op for node in nodes if node.role == "activation"] == ["Relu", "Softmax"]
    assert target.info.symbols == {"batch": 1}
    np.testing.assert_array_equal(target.value(Place(INITIAL_STEP, 1)), normal(8, 16))
    assert target.value(Place(0, 2)) is None


def test_opening_imports_neither_the_runtime_nor_all_of_onnx(tmp_path):
    script = (
        "import sys; from tensorstep.targets.registry import Launch, open_target;"
        "open_target(Launch(sys.argv[1])); assert not {'onnx', 'onnxruntime'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script, onnx_models.mlp(tmp_path)], check=True)


def test_names_constants_and_plumbing(tmp_path):
    text = """g (float[2, 3] x) => (float[?] y) {
        [twin] shape = Shape(x)
        [twin] count = ReduceProd(shape)
        two = Constant<value_float = 2.0>()
        table = Constant<value = float[300] {%s}>()
        flat = Reshape(x, count)
        y = Mul(flat, two)
    }""".replace("%s", ", ".join(["1"] * 300))
    program = OnnxTarget(Launch(build(tmp_path, text))).program
    assert [node.label for node in program.nodes[1:4]] == ["twin", "twin#2", "Constant_2"]
    assert [node.op for node in program.nodes if node.plumbing] == ["Shape", "ReduceProd"]
    constants = [node.attributes for node in program.nodes if node.kind == "constant"]
    assert constants == [{"value_float": "2"}, {"value": "float32 [300]"}]
    assert program.op_types() == [Counter(Shape=1, ReduceProd=1, Constant=2, Reshape=1, Mul=1)]


def test_scopes_and_source_lines_from_the_pytorch_exporter(tmp_path):
    def annotate(model):
        namespace = ": Net/layers: ModuleList/layers.0: Block/layers.0.act: ReLU/relu: aten.relu.default"
        trace = (
            'File "net.py", line 20, in forward\n    x = block(x)\n'
            '  File "net.py", line 9, in forward\n    return self.act(x)\n'
            '  File "/env/site-packages/torch/nn/modules/activation.py", line 144, in forward'
        )
        model.graph.node[0].metadata_props.add(key="namespace", value=namespace)
        model.graph.node[0].metadata_props.add(key="pkg.torch.onnx.stack_trace", value=trace)

    node = nodes_of(build(tmp_path, "g (float x) => (float y) {[n] y = Relu(x)}", edit=annotate))["n"]
    assert node.scope == ("layers", "0", "act")
    assert node.stack == (
        Frame("net.py", 9, "forward", "return self.act(x)"),
        Frame("net.py", 20, "forward", "x = block(x)"),
    )


def test_ops_stored_out_of_order_are_put_off_no_longer_than_needed(tmp_path):
    text = "g (float x) => (float y) {[c] y = Add(a, b) [a] a = Neg(x) [b] b = Abs(x) [d] d = Exp(x)}"
    assert list(nodes_of(build(tmp_path, text))) == ["x", "a", "b", "c", "d", "y"]


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("[after] y = Neg(a) [one] a = Neg(b) [other] b = Neg(a)", "cycle through one"),
        ("[n] y = Add(x, ghost)", "n reads 'ghost', which nothing defines"),
        ("y = Neg(x) [again] y = Abs(x)", "'y' is defined twice, the second time by again"),
        ("z = Neg(x)", "nothing defines its output 'y'"),
    ],
)
def test_invalid_graphs_are_refused(tmp_path, body, message):
    with pytest.raises(TensorstepError, match=message):
        nodes_of(build(tmp_path, f"g (float x) => (float y) {{{body}}}"))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "does not exist"),
        (b"", "is empty"),
        (b"Dear reader,\n", "is not an ONNX model"),
    ],
)
def test_files_that_are_no_model(tmp_path, content, message):
    if content is not None:
        (tmp_path / "m.onnx").write_bytes(content)
    with pytest.raises(TensorstepError, match=message):
        nodes_of(str(tmp_path / "m.onnx"))


def test_a_model_cut_anywhere_is_refused(tmp_path):
    path = Path(build(tmp_path, "g (float x) => (float y) {y = Neg(x)}", edit=lambda m: m.opset_import.pop()))
    data = path.read_bytes()
    for size in range(1, len(data)):
        path.write_bytes(data[:size])
        with pytest.raises(TensorstepError, match="truncated"):
            nodes_of(str(path))


@pytest.mark.parametrize("raw", [True, False])
@pytest.mark.parametrize("code", PLAIN_DTYPES)
def test_stored_tensors_read_as_onnx_reads_them(code, raw):
    array = np.array([[0, 1, -1], [100, -3, 2]]).astype(PLAIN_DTYPES[code])
    tensor = numpy_helper.from_array(array) if raw else onnx.helper.make_tensor("", code, (2, 3), array)
    np.testing.assert_array_equal(to_array(tensor), array, strict=True)


def external_weight(folder, location):
    def point_outside(model):
        weight = model.graph.initializer[0]
        onnx.external_data_helper.set_external_data(weight, location)
        weight.ClearField("raw_data")

    folder.mkdir(exist_ok=True)
    text = "g (float[4] x) => (float[4] y) {y = Add(x, w)}"
    return build(folder, text, {"w": normal(4)}, edit=point_outside)


def test_external_data_behind_the_links_of_a_cache(tmp_path):
    blob = external_weight(tmp_path / "blobs", "w.bin")
    normal(4).tofile(tmp_path / "blobs/1234")
    (tmp_path / "snapshot").mkdir()
    (tmp_path / "snapshot/model.onnx").symlink_to(blob)
    (tmp_path / "snapshot/w.bin").symlink_to("../blobs/1234")
    target = OnnxTarget(Launch(str(tmp_path / "snapshot/model.onnx")))
    np.testing.assert_array_equal(target.value(Place(0, 1)), normal(4))


@pytest.mark.parametrize(
    ("location", "message"),
    [
        ("../w.bin", "outside"),
        ("link.bin", "outside"),
        ("gone.bin", "gone.bin of w is missing"),
        ("short.bin", "damaged"),
    ],
)
def test_bad_external_data_still_lets_the_graph_open(tmp_path, location, message):
    path = external_weight(tmp_path / "model", location)
    normal(4).tofile(tmp_path / "w.bin")
    normal(3).tofile(tmp_path / "model/short.bin")
    (tmp_path / "model/link.bin").symlink_to("../w.bin")
    target = OnnxTarget(Launch(path))
    with pytest.raises(TensorstepError, match=message):
        target.value(Place(0, 1))
