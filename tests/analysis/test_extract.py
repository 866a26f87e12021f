"""The oracles are onnx.checker, plain ONNX Runtime on the part and on the whole model, and NumPy."""

from functools import partial
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import onnxruntime as ort
import pytest
from onnx import helper, numpy_helper

import onnx_models
from onnx_models import build, normal, save_inputs
from support import report, tensorstep
from tensorstep.analysis.extract import Extractor, Request
from tensorstep.analysis.selection import Selector
from tensorstep.errors import TargetFailed, TensorstepError
from tensorstep.graph.model import Program
from tensorstep.graph.subgraph import Dependencies
from tensorstep.targets.onnx.extract.build import build_part
from tensorstep.targets.onnx.extract.files import store_beside
from tensorstep.targets.onnx.model import Model
from tensorstep.wire.launch import Launch


def extract(folder, model, *nodes, inputs=None, **options):
    inputs = inputs and save_inputs(folder, **inputs)
    return Extractor(Request(Launch(model, inputs), folder / "part.onnx", nodes, **options)).run()


def saved(folder, kind):
    with np.load(folder / f"part.{kind}.npz", allow_pickle=False) as file:
        return dict(file)


def reproduced(folder):
    """The saved outputs, once the part has been seen to give them."""
    onnx.checker.check_model(folder / "part.onnx", full_check=True)
    session, outputs = ort.InferenceSession(folder / "part.onnx"), saved(folder, "outputs")
    assert [each.name for each in session.get_outputs()] == list(outputs)
    for made, expected in zip(session.run(None, saved(folder, "inputs")), outputs.values()):
        if expected.dtype.kind == "U":
            assert made.tolist() == expected.tolist()
        else:
            np.testing.assert_allclose(made, expected, 1e-5, 1e-6, strict=True)
    return outputs


def test_the_command_completes_a_selection_and_saves_real_values(tmp_path):
    model, x = onnx_models.mlp(tmp_path), normal(3, 8)
    names = ["/net/hidden/Add", "net/head"]
    code, said = report(
        "extract", model, *names, "-o", tmp_path / "part.onnx", "--inputs", save_inputs(tmp_path, x=x)
    )
    assert (code, said["added"], said["valid"], said["reproduced"]) == (0, ["/net/hidden/Relu"], True, True)
    assert len(said["nodes"]) == 4
    np.testing.assert_allclose(saved(tmp_path, "inputs")["product"], x @ normal(8, 16), 1e-5, 1e-6)
    whole = ort.InferenceSession(model).run(None, {"x": x})[0]
    np.testing.assert_allclose(reproduced(tmp_path)["y"], whole, 1e-5)
    graph = onnx.load(tmp_path / "part.onnx").graph
    assert [each.dim_value for each in graph.input[0].type.tensor_type.shape.dim] == [3, 16]
    assert {each.name for each in graph.initializer} == {"b1", "w2"}
    assert not list(tmp_path.glob(".*"))


def test_an_origin_in_a_branch_in_a_loop_is_found_again_in_its_part(tmp_path):
    part = tmp_path / "part.onnx"
    done = tensorstep("extract", onnx_models.countdown(tmp_path), "--origin", "-o", part)
    assert done.returncode == 0 and "Extracted log as part.onnx, with the values of pass 2." in done.stdout
    assert np.isnan(reproduced(tmp_path)["logged"]).all()
    code, said = report("check", part, "--inputs", tmp_path / "part.inputs.npz")
    assert (code, said["origin"]["node"]) == (1, "log")


def test_an_overflow_that_a_whole_run_hides_is_saved_and_pointed_out(tmp_path):
    done = extract(tmp_path, onnx_models.half_overflow(tmp_path), "scale", "widen")
    assert not saved(tmp_path, "outputs")["y"].any()
    whole = ort.InferenceSession(tmp_path / "part.onnx").run(None, saved(tmp_path, "inputs"))[0]
    assert done.reproduced == (not whole.any()) and (done.reproduced or "op by op" in done.notes[0])


def test_a_loop_takes_what_its_bodies_read_and_an_inner_op_its_pass(tmp_path):
    model, x = onnx_models.countdown(tmp_path), np.float32([5, -7])
    assert extract(tmp_path, model, "loop", "log", inputs={"x": x}).nodes == ["loop"]
    assert reproduced(tmp_path)["last"].tolist() == [1, 3]
    assert extract(tmp_path, model, "lower", inputs={"x": x}).occurrence == 2
    assert reproduced(tmp_path)["next"].tolist() == [2, 4]
    with pytest.raises(TensorstepError, match="does not step into loop body in a pass 8"):
        extract(tmp_path, model, "lower", occurrence=8)


def test_functions_come_along_and_their_ops_get_their_callers_attributes(tmp_path):
    text = """g (float[3] x) => (float[3] y) {
        [first] a = local.Outer<slope = 0.5>(x)
        [second] y = local.Outer<slope = 0.25>(a)
    }
    <domain: "local", opset_import: ["": 18, "local": 1]>
    Outer <slope> (v, low) => (w) {
        [leak] u = LeakyRelu<alpha: float = @slope>(v)  [clip] c = Clip(u, low)  w = local.Inner(c) }
    <domain: "local", opset_import: ["": 18]>
    Inner (v) => (w) { w = Identity(v) }
    <domain: "local", opset_import: ["": 18]>
    Unused (v) => (w) { w = Neg(v) }"""
    model, inputs = build(tmp_path, text), {"x": np.float32([-8, 0, 8])}
    extract(tmp_path, model, "second", inputs=inputs)
    assert reproduced(tmp_path)["y"].tolist() == [-1, 0, 8]
    assert [each.name for each in onnx.load(tmp_path / "part.onnx").functions] == ["Outer", "Inner"]
    extract(tmp_path, model, "leak", "clip", inputs=inputs, occurrence=1)
    assert (saved(tmp_path, "inputs")["v"][0], reproduced(tmp_path)["c"][0]) == (-4, -1)


def test_a_failing_op_is_saved_with_its_inputs_and_fails_again(tmp_path):
    model, stale = onnx_models.bad_reshape(tmp_path), tmp_path / "part.outputs.npz"
    stale.write_text("of an earlier part")
    done = extract(tmp_path, model, origin=True)
    assert (done.error["node"], stale.exists()) == ("fold", False) and "no outputs" in done.remarks[0]
    onnx.checker.check_model(tmp_path / "part.onnx", full_check=True)
    with pytest.raises(Exception, match="cannot be reshaped"):
        ort.InferenceSession(tmp_path / "part.onnx").run(None, saved(tmp_path, "inputs"))


def test_only_a_failure_on_the_way_to_the_selection_stops_it(tmp_path):
    text = """g (float[n, 3] x) => (float[?, ?] y, float[?, ?] z) {
        [bad] m = MatMul(x, x)  [after] y = Neg(m)  [aside] z = Abs(x) }"""
    model, inputs = build(tmp_path, text), {"x": normal(2, 3)}
    with pytest.raises(TargetFailed, match=r"bad \(MatMul\) failed"):
        extract(tmp_path, model, "after", inputs=inputs)
    assert {each.name for each in tmp_path.iterdir()} == {"model.onnx", "inputs.npz"}
    assert extract(tmp_path, model, "bad", "aside", inputs=inputs).valid


def test_odd_names_types_and_random_ops_are_reproduced(tmp_path):
    text = """g (float[4] x, string[2] s) => (float[4] y, string[2] t, seq(float[?]) longer, float[4] noisy) {
        file = Sqrt(x)
        allow_pickle = Neg(x)
        "/a/../b:0" = Identity(s)
        pieces = SplitToSequence(x, sizes)
        boxed = Optional(x)
        ["part/same"] y = Add(file, allow_pickle)
        ["part/same"] t = Identity("/a/../b:0")
        ["part/insert"] longer = SequenceInsert(pieces, x)
        ["part/open"] opened = OptionalGetElement(boxed)
        ["part/draw"] noise = RandomNormalLike(opened)
        ["part/mix"] noisy = Add(opened, noise)
    }"""
    x = np.float32([-1, 4, 9, 16])
    model = build(tmp_path, text, {"sizes": np.array([1, 3])})
    done = extract(tmp_path, model, "part", inputs={"x": x, "s": np.array(["é", "two words"])})
    assert done.inputs == ["file", "allow_pickle", "/a/../b:0", "pieces.0", "pieces.1", "x", "boxed.value"]
    outputs = reproduced(tmp_path)
    np.testing.assert_equal(outputs["y"], [np.nan, -2, -6, -12])
    assert outputs["t"].tolist() == ["é", "two words"] and outputs["longer.1"].tolist() == [4, 9, 16]
    assert done.reproduced and "part/draw" in done.notes[0]


def test_bfloat16_keeps_its_type_in_the_part_and_is_saved_exactly(tmp_path):
    text = "g (float[3] x) => (bfloat16[3] y) { narrow = Cast<to = 16>(x)  [turn] y = Transpose(narrow) }"
    done = extract(tmp_path, build(tmp_path, text), "turn", inputs={"x": normal(3)})
    assert done.valid and done.reproduced
    assert onnx.load(tmp_path / "part.onnx").graph.input[0].type.tensor_type.elem_type == 16
    assert saved(tmp_path, "outputs")["y"].tolist() == normal(3).astype(ml_dtypes.bfloat16).tolist()


def external_model(folder, location):
    def add_sparse(model):
        values, indices = (
            numpy_helper.from_array(np.float32([7]), "b"),
            numpy_helper.from_array(np.array([2])),
        )
        model.graph.sparse_initializer.append(helper.make_sparse_tensor(values, indices, [32]))

    text = "g (float[1, 32] x) => (float[1, 32] y) { [mul] p = MatMul(x, w)  [add] y = Add(p, b) }"
    path = build(folder, text, {"w": normal(32, 32)}, edit=add_sparse)
    onnx.save(onnx.load(path), path, save_as_external_data=True, location=location)
    return path


@pytest.mark.parametrize("beside", [False, True])
def test_a_part_is_built_from_inputs_alone_and_needs_none_of_the_models_files(tmp_path, beside):
    model, x = Model(Path(external_model(tmp_path, "w.bin")), Program()), normal(1, 32)
    within = Dependencies(model.program)
    store = partial(store_beside, tmp_path / "part.onnx.data") if beside else numpy_helper.from_array
    part = build_part(model, within.subgraph(within.ops), {"x": x}, store=store)
    (path := tmp_path / "part.onnx").write_bytes(part.model.SerializeToString())
    (tmp_path / "w.bin").unlink()
    onnx.checker.check_model(path, full_check=True)
    assert (path.stat().st_size < normal(32, 32).nbytes) == beside
    expected = x @ normal(32, 32) + 7 * (np.arange(32) == 2)
    np.testing.assert_allclose(ort.InferenceSession(path).run(None, part.inputs)[0], expected, 1e-5, 1e-5)


def test_a_nan_in_a_weight_brings_the_op_that_reads_it(tmp_path):
    text = "g (float[2] x) => (float[2] y) { [add] sum = Add(x, w)  y = Neg(sum) }"
    done = extract(tmp_path, build(tmp_path, text, {"w": np.float32([1, np.nan])}), origin=True)
    assert (done.origin["node"], done.nodes) == ("w", ["add"])


def test_the_model_its_data_and_its_inputs_are_never_overwritten(tmp_path):
    model = external_model(tmp_path, "part.outputs.npz")
    inputs = save_inputs(tmp_path, "other.inputs.npz", x=normal(1, 32))
    before = {each: each.read_bytes() for each in tmp_path.iterdir()}
    for name in ("model.onnx", "other.onnx", "part.onnx"):
        with pytest.raises(TensorstepError, match="left alone"):
            Extractor(Request(Launch(model, inputs), tmp_path / name, ["mul"])).run()
    with pytest.raises(TensorstepError, match="Cannot write"):
        extract(tmp_path / "nowhere", model, "mul")
    assert {each: each.read_bytes() for each in tmp_path.iterdir()} == before


def select(path, *names):
    selector = Selector(program := Model(Path(path), Program()).program)
    selection = selector.select([node for name in names for node in selector.named(name)])
    return [program.nodes[op].name for op in selection.ops.ops], [node.name for node in selection.added]


def test_nodes_go_by_name_path_scope_or_tensor(tmp_path):
    model = onnx_models.mlp(tmp_path)
    for name in ("/net/hidden/Relu", "net/hidden/Relu", "hidden"):
        assert select(model, name) == (["/net/hidden/Relu"], [])
    assert select(model, "/net/head/", "w1") == (["/net/head/MatMul", "/net/head/Softmax"], [])
    assert select(onnx_models.countdown(tmp_path), "log", "after") == (["loop", "after"], ["loop"])
    with pytest.raises(TensorstepError, match=r"did you mean '/net/head/Softmax'\?"):
        select(model, "/net/head/Softmox")
    with pytest.raises(TensorstepError, match="w2 is not an op: select an op, such as '/net/head/MatMul'"):
        select(model, "w2")
