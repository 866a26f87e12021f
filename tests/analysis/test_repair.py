"""`repair`, on what ONNX Runtime's own converters make. Plain ONNX Runtime judges the saved file."""

import itertools
import logging

import numpy as np
import onnx
import onnxruntime as ort
import pytest
from onnxruntime import quantization
from onnxruntime.transformers.float16 import convert_float_to_float16

from onnx_models import build, normal, save_inputs
from support import refusal, report
from tensorstep.analysis.repair.search import Search

NET = """net (float[n, 32] x) => (float[n, 32] y) {
    ["first"] a = MatMul(x, w1)
    ["relu"] b = Relu(a)
    ["second"] c = MatMul(b, w2)
    ["tanh"] d = Tanh(c)
    ["third"] e = Gemm(d, w3, bias)
    ["skip"] f = Add(e, d)
    ["last"] y = MatMul(f, w4)
}"""
X = normal(64, 32)


@pytest.fixture
def original(tmp_path):
    """One huge weight leaves int8 no steps for the others of its matrix."""
    logging.disable(logging.WARNING)
    weights = {f"w{number}": normal(32, 32, seed=number) / 6 for number in (1, 2, 3, 4)}
    weights["w2"][0, 0] = 60
    yield build(tmp_path, NET, weights | {"bias": normal(32)}, "a.onnx")
    logging.disable(logging.NOTSET)


def error(a, b, x=X):
    expected, found = (ort.InferenceSession(each).run(None, {"x": x})[0] for each in (a, b))
    return np.linalg.norm(found - expected) / np.linalg.norm(expected)


def dynamic(a, b, exclude=()):
    quantization.quantize_dynamic(
        a, b, weight_type=quantization.QuantType.QUInt8, nodes_to_exclude=list(exclude)
    )


def static(a, b, exclude=(), form=quantization.QuantFormat.QDQ):
    class Reader(quantization.CalibrationDataReader):
        batches = iter([{"x": X}])

        def get_next(self):
            return next(self.batches, None)

    kind = quantization.QuantType.QUInt8
    quantization.quantize_static(
        a, b, Reader(), form, activation_type=kind, weight_type=kind, nodes_to_exclude=list(exclude)
    )


def operators(a, b, exclude=()):
    static(a, b, exclude, quantization.QuantFormat.QOperator)


def halves(a, b, exclude=()):
    onnx.save(convert_float_to_float16(onnx.load(a), keep_io_types=True, node_block_list=list(exclude)), b)


def repair(folder, a, b, goal, *inputs):
    options = itertools.chain(*(("--inputs", each) for each in inputs or [save_inputs(folder, x=X)]))
    return report("repair", a, b, "-o", folder / "fixed.onnx", "--max-error", goal, *options)


@pytest.mark.parametrize(("convert", "most"), [(dynamic, 1), (static, 3), (operators, 3)])
def test_int8_is_repaired_and_the_names_work_in_the_quantizer(tmp_path, original, convert, most):
    convert(original, b := tmp_path / "b.onnx")
    code, found = repair(tmp_path, original, b, 0.06)
    assert code == 0 and "second" in found["restored"] and len(found["restored"]) <= most
    assert (
        found["error_before"] == pytest.approx(error(original, b), rel=1e-3) and found["error_before"] > 0.2
    )
    assert 0.06 >= error(original, tmp_path / "fixed.onnx") == pytest.approx(found["error_after"], rel=1e-3)
    onnx.checker.check_model(tmp_path / "fixed.onnx", full_check=True)
    convert(original, again := tmp_path / "again.onnx", found["exclude"])
    assert error(original, again) < 0.08


@pytest.mark.parametrize("convert", [dynamic, static, halves])
def test_with_everything_restored_it_is_the_original(tmp_path, original, convert):
    convert(original, b := tmp_path / "b.onnx")
    code, found = repair(tmp_path, original, b, 1e-6)
    assert code == 0 and error(original, tmp_path / "fixed.onnx") <= 1e-6
    convert(original, again := tmp_path / "again.onnx", found["exclude"])
    assert error(original, again) < 1e-3


def test_a_float16_overflow_that_the_cpu_hides_on_one_of_several_inputs(tmp_path):
    text = """g (float[n, 32] x) => (float[n, 32] y) <int64[1] last = {-1}> {
        ["mix"] h = MatMul(x, w)  ["square"] s = Mul(h, h)  ["mean"] m = ReduceMean(s, last)
        ["root"] r = Sqrt(m)  ["scale"] n = Div(h, r)  ["out"] y = MatMul(n, w) }"""
    halves(a := build(tmp_path, text, {"w": normal(32, 32) / 6}, "a.onnx"), b := tmp_path / "b.onnx")
    small, large = save_inputs(tmp_path, "small.npz", x=X), save_inputs(tmp_path, "large.npz", x=X * 500)
    code, found = repair(tmp_path, a, b, 0.01, small)
    assert (code, found["restored"]) == (0, []) and error(a, tmp_path / "fixed.onnx") < 0.01
    code, found = repair(tmp_path, a, b, 0.01, small, large)
    assert (code, found["restored"]) == (0, ["square", "mean", "root"]) and found["worst_error_before"] > 0.9
    assert report("compare", a, tmp_path / "fixed.onnx", "--inputs", large)[0] == 0


def test_a_goal_out_of_reach_exits_with_1(tmp_path, original):
    other = onnx.load(original)
    other.graph.node[3].op_type = "Sigmoid"
    onnx.save(other, b := tmp_path / "b.onnx")
    code, found = repair(tmp_path, original, b, 0.01)
    assert (code, found["restored"]) == (1, []) and "out of reach" in found["verdict"]


def test_bad_requests_are_refused_and_nothing_is_overwritten(tmp_path, original):
    dynamic(original, b := tmp_path / "b.onnx")
    assert "is one of the inputs" in refusal("repair", original, b, "-o", b)
    assert "from 0 up" in refusal("repair", original, b, "-o", tmp_path / "c.onnx", "--max-error", "nan")
    assert "folder does not exist" in refusal("repair", original, b, "-o", tmp_path / "no" / "c.onnx")
    assert "does not exist" in refusal("repair", original, tmp_path / "gone.onnx", "-o", tmp_path / "c.onnx")


def test_a_constant_that_became_zero_is_named(tmp_path):
    text = 'g ({0}[2] x) => ({0}[2] y) {{ ["guard"] safe = Add(x, epsilon) ["root"] y = Log(safe) }}'
    a, b = (
        build(tmp_path, text.format(kind), {"epsilon": np.array(1e-12).astype(dtype)}, f"{kind}.onnx")
        for kind, dtype in (("float", np.float32), ("float16", np.float16))
    )
    found = report("compare", a, b, "--input", "x=0")[1]
    assert "its 1e-12 became 0" in found["verdict"]


def test_the_search_finds_ops_that_help_only_together_in_few_measurements():
    asked = []

    def error_with(restored):
        asked.append(restored)
        return 0.001 if {17, 400} <= restored else np.inf

    assert Search(600, error_with).run(0.01) == {17, 400} and len(asked) < 50
