"""Types, opsets and ops beyond the usual."""

import ml_dtypes
import numpy as np
import onnx
import psutil
import pytest
from onnx import TensorProto, helper

from onnx_models import build, mlp, normal, save_inputs
from onnx_runs import assert_matches_plain, node_named, origins, ran
from support import refusal, report
from tensorstep.session.state import State
from tensorstep.wire.events import Place


def value(session, name):
    return session.value(Place(0, node_named(session, name).id))


def opsets(**versions):
    def edit(model):
        del model.opset_import[:]
        model.opset_import.extend(
            helper.make_opsetid({"onnx": "", "ms": "com.microsoft"}.get(k, k), v) for k, v in versions.items()
        )

    return edit


def test_a_nan_is_followed_through_a_sequence(tmp_path):
    text = """g (seq(float[2]) rows, optional(float[2]) extra) => (float[?] y, bool has) {
        zero = Constant<value = int64 {0}>()
        first = SequenceAt(rows, zero)
        [root] roots = Sqrt(first)
        [grow] more = SequenceInsert(rows, roots)
        y = ConcatFromSequence<axis = 0>(more)
        [has] has = OptionalHasElement(extra)
    }"""
    with ran(build(tmp_path, text), save_inputs(tmp_path, rows=np.float32([[4, -1], [1, 1]]))) as session:
        assert origins(session) == ["root"]
        np.testing.assert_equal(value(session, "grow"), [[4, -1], [1, 1], [2, np.nan]])


def test_narrow_types_and_the_label_of_the_reference(tmp_path):
    text = """g (float[4] x) => (float[4] y) {
        [widen] w = DequantizeLinear(q, scale)
        [narrow] b = Cast<to = 16>(x)
        [exp] e = Cosh(b)
        [eight] f = Cast<to = 17>(w)
        y = Cast<to = 1>(e)
    }"""
    weights = {"q": np.array([-8, 7, 1, 0], ml_dtypes.int4), "scale": np.float32(0.5)}
    x = np.float32([0.3, 1, 2, 3])
    with ran(build(tmp_path, text, weights, edit=opsets(onnx=22)), save_inputs(tmp_path, x=x)) as session:
        assert value(session, "widen").tolist() == value(session, "eight").tolist() == [-4, 3.5, 0.5, 0]
        np.testing.assert_allclose(value(session, "exp"), np.cosh(x), rtol=2**-7)
        assert [node.name for node in session.program.nodes if "runs on" in node.attributes] == ["exp"]
        assert "exp (Cosh) runs on onnx.reference" in session.recording.findings("notice")[0].explanation


def test_an_old_opset_with_its_own_way_to_broadcast(tmp_path):
    text = """g (float[2, 3, 2] x) => (float[2, 3, 2] y) {
        [add] s = Add<broadcast = 1, axis = 1>(x, bias)
        [clip] y = Clip<min = 0.0, max = 1.0>(s)
    }"""
    x, bias = normal(2, 3, 2), normal(3, seed=1)
    with ran(
        build(tmp_path, text, {"bias": bias}, edit=opsets(onnx=6)), save_inputs(tmp_path, x=x)
    ) as session:
        np.testing.assert_allclose(value(session, "clip"), np.clip(x + bias[:, None], 0, 1))


def test_a_contrib_op_runs_and_an_unknown_one_stops_the_run_at_its_node(tmp_path):
    text = "g (float[2, 4] x) => (float[2, 4] y) { [gelu] g = com.microsoft.BiasGelu(x, b) [last] y = %s(g) }"
    x, edit = normal(2, 4), opsets(onnx=18, ms=1, acme=1)
    path = build(tmp_path, text % "Neg", {"b": normal(4)}, edit=edit)
    with ran(path, inputs := save_inputs(tmp_path, x=x)) as session:
        assert_matches_plain(session, path, {"x": x})
    with ran(build(tmp_path, text % "acme.Magic", {"b": normal(4)}, edit=edit), inputs) as session:
        assert (
            session.status.state is State.FAILED and session.status.current == node_named(session, "last").id
        )
        assert "neither ONNX Runtime nor onnx.reference knows the op acme.Magic" in session.status.message
        assert value(session, "gelu").shape == (2, 4)


def test_mismatched_types_do_not_slip_through_the_reference(tmp_path):
    path = build(tmp_path, "g (float[2] x, double[2] d) => (float[2] y) { [add] y = Add(x, d) }")
    code, found = report("check", path)
    assert (code, found["error"]["node"]) == (3, "add") and "different types" in found["error"]["message"]


@pytest.mark.cold
def test_external_data_is_mapped_and_may_pass_2_gb(tmp_path):
    rows, width = 2**19 + 1, 1024
    with (tmp_path / "table.bin").open("wb") as file:
        file.seek((rows - 1) * width * 4)
        file.write(np.arange(width, dtype=np.float32).tobytes())

    def edit(model):
        table = model.graph.initializer.add(name="table", dims=[rows, width], data_type=TensorProto.FLOAT)
        table.data_location = onnx.TensorProto.EXTERNAL
        table.external_data.add(key="location", value="table.bin")

    path = build(tmp_path, "g (int64[1] at) => (float[1, ?] y) { [pick] y = Gather(table, at) }", edit=edit)
    with ran(path, save_inputs(tmp_path, at=[-1]), full_stats=False) as session:
        assert value(session, "pick").tolist() == [list(range(width))]
        memory = psutil.Process(session.process.pid).memory_info()
        assert memory.rss - memory.shared < 2**29


def test_a_provider_is_chosen_among_those_installed(tmp_path):
    assert report("check", mlp(tmp_path), "--provider", "cpu")[0] == 0
    assert "ONNX Runtime has CPUExecutionProvider" in refusal("check", mlp(tmp_path), "--provider", "abacus")
