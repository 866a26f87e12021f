"""`tensorstep compare` on models."""

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from onnx_models import build, countdown, mlp, normal, save_inputs
from onnx_runs import plain_tensors
from support import case, real_model, refusal, report, tensorstep
from tensorstep.analysis.compare.comparer import Comparer, Request
from tensorstep.wire.launch import Launch


def edited(path, folder, edit):
    model = onnx.load(path)
    edit(model.graph)
    onnx.save(model, folder / "edited.onnx")
    return str(folder / "edited.onnx")


def nudge(name, by):
    def edit(graph):
        tensor = next(each for each in graph.initializer if each.name == name)
        values = numpy_helper.to_array(tensor).copy()
        values.flat[1] += by
        tensor.CopyFrom(numpy_helper.from_array(values, name))

    return edit


def number_everything(graph):
    names = {}
    for each in (*graph.input, *graph.initializer, *graph.output):
        each.name = names.setdefault(each.name, str(len(names)))
    for node in graph.node:
        for listed in (node.input, node.output):
            listed[:] = [names.setdefault(name, str(len(names))) for name in listed]


@pytest.mark.parametrize(
    ("a", "b", "cause", "words"),
    [("rms32", "rms16", "n_sq", "8 of 32 values are Inf"), ("det32", "det8", "y_QuantizeLinear", "8–15")],
)
def test_cases_with_known_answers(a, b, cause, words):
    code, found = report(
        "compare", case(f"onnx/{a}.onnx"), case(f"onnx/{b}.onnx"), "--inputs", case("onnx/x.npy")
    )
    assert (code, found["cause"]["node"]) == (1, cause) and words in found["cause"]["explanation"]
    assert [each["node"] for each in found["ranking"] if each["beyond_tolerance"]] == [cause]


@pytest.mark.parametrize(
    ("name", "origin", "cause", "words"),
    [("norm", "var", "norm", "became Inf"), ("padded", "cast_mask", "cast_mask", "on a CPU hides this")],
)
def test_overflows_with_known_answers(name, origin, cause, words):
    a, b, inputs = (case(f"onnx/{name}{end}") for end in ("32.onnx", "16.onnx", "32.npz"))
    assert report("check", b, "--inputs", inputs)[1]["origin"]["node"] == origin
    code, found = report("compare", a, b, "--inputs", inputs)
    assert (code, found["cause"]["node"]) == (1, cause) and words in found["cause"]["explanation"]


@pytest.mark.parametrize("masks_a_row", [False, True])
def test_a_mask_that_overflows_is_the_cause_only_if_it_becomes_nan(tmp_path, masks_a_row):
    text = """attention (float[3, 3] x, float[3, 3] mask) => (float[3, 3] y) {{
        [narrow_mask] m = Cast<to = {0}>(mask)
        [narrow] scores = Cast<to = {0}>(x)
        [add] masked = Add(scores, m)
        [attend] shares = Softmax(masked)
        [widen] y = Cast<to = 1>(shares)
    }}"""
    a, b = (build(tmp_path, text.format(code), name=f"{code}.onnx") for code in (1, 10))
    mask = np.triu(np.full((3, 3), np.finfo(np.float32).min), 0 if masks_a_row else 1)
    inputs = save_inputs(tmp_path, x=normal(3, 3), mask=mask)
    code, found = report("compare", a, b, "--inputs", inputs, "--rtol", "0.01", "--atol", "0.01")
    assert (code, found["cause"] and found["cause"]["node"]) == (
        (1, "narrow_mask") if masks_a_row else (0, None)
    )
    if masks_a_row:
        assert report("check", b, "--inputs", inputs)[1]["origin"]["index"] == [0, 0]


def test_a_variance_that_became_inf_is_harm_and_is_named(tmp_path):
    text = """norm (float[4, 2] x) => (float[4, 2] y) {{
        [narrow] h = Cast<to = {}>(x)
        [norm] n = BatchNormalization(h, gain, shift, shift, variance)
        [widen] y = Cast<to = 1>(n)
    }}"""
    a, b = (
        build(
            tmp_path,
            text.format(code),
            {"gain": np.ones(2, dtype), "shift": np.zeros(2, dtype), "variance": np.full(2, variance, dtype)},
            f"{code}.onnx",
        )
        for code, dtype, variance in ((1, np.float32, 1e6), (10, np.float16, np.inf))
    )
    inputs = save_inputs(tmp_path, x=normal(4, 2) * 1000)
    assert report("check", b, "--inputs", inputs)[1]["origin"]["node"] == "variance"
    assert (
        "2 of 2 values became Inf" in report("compare", a, b, "--inputs", inputs)[1]["cause"]["explanation"]
    )


def test_a_changed_weight_is_the_only_own_error_and_the_figures_are_numpys(tmp_path):
    a, x = mlp(tmp_path), normal(3, 8)
    b, inputs = edited(a, tmp_path, nudge("w1", 0.5)), save_inputs(tmp_path, x=x)
    code, found = report("compare", a, b, "--inputs", inputs)
    assert (code, [each["node"] for each in found["ranking"]]) == (1, ["/net/hidden/MatMul"])
    assert [each["kind"] for each in found["differences"]] == ["weight"]
    ours, theirs = plain_tensors(a, {"x": x}), plain_tensors(b, {"x": x})
    assert [each["name"] for each in found["tensors"]] == list(theirs)
    for each in found["tensors"]:
        left, right = ours[each["name"]].ravel(), theirs[each["name"]].ravel()
        assert each["max_abs"] == pytest.approx(np.abs(left - right).max(), rel=1e-4)
        assert each["cosine"] == pytest.approx(
            left @ right / np.linalg.norm(left) / np.linalg.norm(right), abs=1e-5
        )
    assert report("compare", a, b, "--inputs", inputs, "--atol", "100")[1]["cause"] is None


def test_structure_pairs_what_has_other_names(tmp_path):
    def edit(graph):
        graph.node[-1].attribute[0].i = 0
        number_everything(graph)

    a = mlp(tmp_path)
    found = report("compare", a, edited(a, tmp_path, edit), "--dim", "batch=3")[1]
    assert found["cause"]["op"] == "Softmax" and "axis" in found["verdict"]
    assert [each["name_in_a"] for each in found["tensors"]] == ["product", "sum", "hidden", "logits", "y"]


def test_equal_names_do_not_pair_unrelated_tensors(tmp_path):
    head = "g (float[4, 8] x) => (float[4, 8] y) "
    a = build(tmp_path, head + "{ t = Tanh(x) u = Exp(x) y = Add(t, u) }", name="a.onnx")
    b = build(tmp_path, head + "{ t = Exp(x) u = Tanh(x) y = Add(t, u) }", name="b.onnx")
    code, found = report("compare", a, b)
    assert code == 0 and {each["name"]: each["name_in_a"] for each in found["tensors"]} == {
        "t": "u",
        "u": "t",
        "y": "y",
    }


def test_small_channels_that_quantizing_wipes_out_beside_a_folded_relu(tmp_path):
    head = "g (float[16, 8] x) => (float[16, 8] y) { [dense] %s = MatMul(x, w) "
    weights = {"w": normal(8, 8), "gain": np.float32([900] * 6 + [1] * 2)}
    a = build(tmp_path, head % "f" + "r = Relu(f) y = Mul(r, gain) }", weights, "a.onnx")
    quantized = """q = QuantizeLinear(r, fine, zero) d = DequantizeLinear(q, fine, zero) m = Mul(d, gain)
        [coarse] p = QuantizeLinear(m, coarse, zero) y = DequantizeLinear(p, coarse, zero) }"""
    codes = {"fine": np.float32(0.05), "coarse": np.float32(50), "zero": np.uint8(0)}
    found = report("compare", a, build(tmp_path, head % "r" + quantized, weights | codes, "b.onnx"))[1]
    assert [each["node"] for each in found["ranking"] if each["beyond_tolerance"]] == ["coarse"]
    assert (
        found["cause"]["node"] == "coarse"
        and "channels 6–7 of the last axis collapse to 0" in found["verdict"]
    )


def test_a_model_with_random_ops_equals_itself_and_its_optimised_self(tmp_path):
    text = """g (float[4, 8] x) => (float[4, 8] y) {
        noise = RandomNormalLike(x) noisy = Add(x, noise) p = MatMul(noisy, w) s = Add(p, b) y = Relu(s) }"""
    path = build(tmp_path, text, {"w": normal(8, 8), "b": normal(8)})
    for arguments in ([path, path], [path]):
        code, found = report("compare", *arguments)
        assert (code, found["cause"]) == (0, None) and found["tensors"][-1]["max_abs"] < 1e-5
    assert any("FusedGemm" in each["text"] for each in found["differences"])


def test_rounding_that_both_models_do_is_no_error(tmp_path):
    text = """g (float[4, 8] x) => (float[4, 8] y) { h = Cast<to = 10>(x) f = Cast<to = 1>(h)
        [narrow] q = QuantizeLinear(f, scale, zero) d = DequantizeLinear(q, scale, zero) y = Neg(d) }"""
    a, b = (
        build(tmp_path, text, {"scale": np.float32(scale), "zero": np.uint8(0)}, f"{scale}.onnx")
        for scale in (0.02, 0.5)
    )
    code, found = report("compare", a, a)
    assert (code, found["ranking"]) == (0, [])
    assert report("compare", a, b)[1]["cause"]["node"] == "narrow"


def test_an_op_that_b_leaves_out_is_named(tmp_path):
    head = "g (float[4, 8] x) => (float[4, 8] y) { e = Exp(x) "
    a = build(tmp_path, head + "[squash] t = Tanh(e) [last] y = Neg(t) }", name="a.onnx")
    found = report("compare", a, build(tmp_path, head + "[last] y = Neg(e) }"))[1]
    assert found["cause"]["node"] == "last" and "A runs squash (Tanh), which B leaves out" in found["verdict"]


def test_the_op_that_magnifies_a_rounding_is_named(tmp_path):
    text = "g (float[4, 8] x) => (float[4, 8] y) { s = Mul(x, gain) [floor] f = Floor(s) y = Neg(f) }"
    a, b = (build(tmp_path, text, {"gain": np.float32(gain)}, f"{gain}.onnx") for gain in (1, 0.9999999))
    inputs = save_inputs(tmp_path, x=np.arange(32, dtype=np.float32).reshape(4, 8))
    assert (
        "floor (Floor) is the first to magnify" in report("compare", a, b, "--inputs", inputs)[1]["verdict"]
    )


def test_a_change_inside_a_body_is_named(tmp_path):
    def edit(graph):
        graph.node[3].attribute[0].g.node[1].op_type = "Mul"

    a = countdown(tmp_path)
    found = report("compare", a, edited(a, tmp_path, edit))[1]
    assert found["cause"]["node"] == "lower"


def test_values_of_a_pair_are_made_again(tmp_path):
    a, x = mlp(tmp_path), normal(3, 8)
    b = edited(a, tmp_path, nudge("b1", 1))
    with Comparer(Request(Launch(a, save_inputs(tmp_path, x=x)), b)) as comparer:
        compared = comparer.run()
        values = compared.values(compared.found.pairs[compared.found.cause])
    np.testing.assert_allclose(values, [plain_tensors(each, {"x": x})["sum"] for each in (a, b)], rtol=1e-5)


def test_bad_pairs_of_files(tmp_path):
    a = mlp(tmp_path)
    wide = build(tmp_path, "g (float[2, 9] x) => (float[2, 9] y) { y = Neg(x) }", name="wide.onnx")
    assert "wide.onnx takes [2×9]" in refusal("compare", a, wide)
    assert "does not exist" in refusal("compare", a, tmp_path / "none.onnx")
    broken = edited(a, tmp_path, lambda graph: setattr(graph.node[-1].attribute[0], "i", 7))
    done = tensorstep("compare", a, broken)
    assert done.returncode == 3 and "In B, /net/head/Softmax (Softmax) failed" in done.stdout


def test_minilm_with_one_weight_changed_and_quantized(tmp_path):
    a = real_model("MiniLM")
    b = edited(a, tmp_path, nudge("encoder.layer.3.attention.self.key.bias", 0.01))
    assert report("compare", a, b)[1]["cause"]["node"] == "/encoder/layer.3/attention/self/key/Add"
    ranking = report("compare", a, real_model("MiniLM int8"))[1]["ranking"]
    assert {each["op"] for each in ranking[:3]} == {"MatMulInteger"}
