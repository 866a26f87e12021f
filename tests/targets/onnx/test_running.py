"""Runs in a real target process, with plain ONNX Runtime as the oracle."""

from pathlib import Path

import numpy as np
import onnx
import psutil
import pytest

import onnx_models
from onnx_models import build, normal, save_inputs
from onnx_runs import assert_matches_plain, node_named, origins, ran
from support import real_model
from tensorstep.errors import TensorstepError
from tensorstep.session.session import Session
from tensorstep.session.state import State
from tensorstep.wire.events import Place
from tensorstep.wire.launch import Launch

CASES = Path(__file__).parents[4] / "shared/cases/onnx"
LIGHT = {"full_stats": False, "keep_recent": False}
MODES = pytest.mark.parametrize("mode", [{}, LIGHT], ids=["full", "light"])


@pytest.mark.skipif(not CASES.is_dir(), reason="the shared cases are absent")
@pytest.mark.parametrize(
    ("name", "expected"),
    [("healthy", []), ("nan", ["n_root"]), ("rms16", ["n_sq"]), ("loop", ["n_inner_log"])],
)
def test_cases_with_known_answers(name, expected):
    with ran(CASES / f"{name}.onnx", CASES / "x.npy", **LIGHT) as session:
        assert origins(session) == expected


@MODES
@pytest.mark.parametrize(
    ("make", "expected"),
    [
        (onnx_models.root_of_negatives, ["/norm/Sqrt"]),
        (onnx_models.half_overflow, ["square"]),
        (onnx_models.masked_attention, []),
        (lambda folder: onnx_models.masked_attention(folder, mask_a_whole_row=True), ["softmax"]),
    ],
)
def test_kinds_of_fault(tmp_path, make, expected, mode):
    with ran(make(tmp_path), steps=2, **mode) as session:
        assert origins(session) == expected
        assert session.status.reason == ("origin" if expected else "step")


def test_nan_in_an_input_is_blamed_on_the_input(tmp_path):
    inputs = save_inputs(tmp_path, x=np.full((1, 8), np.nan, np.float32))
    with ran(onnx_models.mlp(tmp_path), inputs, **LIGHT) as session:
        assert origins(session) == ["x"]


def test_a_failing_op_stops_the_run_with_its_real_shapes(tmp_path):
    with ran(onnx_models.bad_reshape(tmp_path), **LIGHT) as session:
        status = session.status
        assert (status.state, status.current) == (State.FAILED, node_named(session, "fold").id)
        assert status.message.startswith(
            "fold (Reshape) failed in step 0: The input tensor cannot be reshaped"
        )
        assert "float32 [1×24], int64 [2]" in status.message
        assert session.value(Place(0, node_named(session, "relu").id)).shape == (1, 24)


def test_stepping_shows_the_tensors_made_so_far(tmp_path):
    with Session(Launch(onnx_models.mlp(tmp_path), **LIGHT)) as session:
        session.wait()
        with pytest.raises(TensorstepError, match="no symbolic dimension"):
            session.call("set_inputs", inputs=None, dims={"time": 2})
        session.call("set_inputs", inputs=None, dims={"batch": 5})
        first = Place(0, node_named(session, "/net/hidden/MatMul").id)
        for op in ("MatMul", "Add", "Relu"):
            session.run(ops=1)
            assert session.program.nodes[session.wait().current].op == op
            assert session.value(Place(0, session.status.current)).shape == (5, 16)
        assert session.value(first).shape == (5, 16)
        with pytest.raises(TensorstepError, match="not captured"):
            session.value(Place(0, node_named(session, "/net/head/MatMul").id))
        assert ["x float32 [5×8]" in each.explanation for each in session.recording.findings("notice")] == [
            True
        ]


def test_bodies_functions_gaps_sequences_and_a_future_ir_version(tmp_path):
    text = """g (float[2, 4] x) => (float[2, 4] y, float[2, 4] x) {
        yes = Constant<value = bool {1}>()
        branch = If(yes) <
            then_branch = a () => (float[2, 4] t) { t = local.Twice(x) },
            else_branch = b () => (float[2, 4] e) { e = Add(x, w) }>
        called = local.Twice(branch)
        top = Constant<value_float = 1.0>()
        clipped = Clip(called, "", top)
        left, right = Split<axis = 1, num_outputs = 2>(clipped)
        parts = SequenceConstruct(right, left)
        joined = ConcatFromSequence<axis = 1>(parts)
        y, , spread = LayerNormalization(joined, w)
    }
    <domain: "local", opset_import: ["": 18]> Twice (a) => (b) { b = Add(a, a) }"""
    path = build(tmp_path, text, {"w": normal(4)}, edit=lambda model: setattr(model, "ir_version", 99))
    inputs = {"x": normal(2, 4)}
    with ran(path, save_inputs(tmp_path, **inputs)) as session:
        assert_matches_plain(session, path, inputs)


def test_an_opset_newer_than_the_runtime(tmp_path):
    def renew(model):
        model.opset_import[0].version = onnx.defs.onnx_opset_version() + 5

    with ran(build(tmp_path, "g (float[2] x) => (float[2] y) {y = Relu(x)}", edit=renew)) as session:
        assert session.status.reason == "step", session.status


def test_shape_arithmetic_follows_a_change_of_inputs(tmp_path):
    text = """g (float[n, 2, 3] x) => (float[?, ?] y) {
        shape = Shape(x)
        tail = Shape<start = -2>(x)
        rows = Gather(shape, zero)
        count = Unsqueeze(rows, last)
        target = Concat<axis = 0>(count, last)
        flat = Reshape(x, target)
        same = Reshape(x, keep)
        wide = Unsqueeze(same, both)
        y = Identity(flat)
    }"""
    path = build(tmp_path, text, {"zero": 0, "last": [-1], "keep": [0, -1], "both": [-1, 0]})
    with ran(path, steps=2) as session:
        inputs = {"x": normal(4, 2, 3)}
        session.call("set_inputs", inputs=save_inputs(tmp_path, **inputs), dims={})
        session.run(steps=1)
        session.wait()
        assert_matches_plain(session, path, inputs, step=2)


@pytest.mark.cold
def test_every_tensor_of_minilm(tmp_path):
    path = real_model("MiniLM")
    with ran(path, dims={"batch_size": 2}, threads=2) as session:
        inputs = {node.name: session.value(Place(0, node.id)) for node in session.program.nodes[:3]}
        assert_matches_plain(session, path, inputs)
        assert session.recording.findings("origin", "absorbed") == []
        assert psutil.Process(session.process.pid).num_threads() < 8 + psutil.cpu_count()


def test_piper_runs_healthy_on_made_up_inputs():
    path = real_model("Piper")
    with ran(path, steps=2, **LIGHT) as session:
        assert (session.status.reason, origins(session)) == ("step", [])
