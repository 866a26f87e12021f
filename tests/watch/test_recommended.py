"""Which nodes the recommended set watches. The demo's scenarios run under it in test_scenarios.py."""

import numpy as np
import pytest

from support import case, real_model, run
from tensorstep.graph.model import Graph, Node, Program, TensorSpec
from tensorstep.session.session import Session
from tensorstep.watch.recommended import recommended
from tensorstep.watch.rules import covers
from tensorstep.wire.launch import Launch

WEIGHT = {"kind": "weight", "role": "weight", "trainable": True}
GRADIENT = {"role": "gradient", "phase": "backward"}
OVERFLOW = {"tensor_overflow"}


@pytest.mark.parametrize(
    ("name", "op", "shape", "about", "expected"),
    [
        ("fc.weight", "Parameter", (4, 4), WEIGHT,
         OVERFLOW | {"weight_initialization", "weight_change_too_large", "weight_not_changed"}),
        ("fc.bias", "Parameter", (4,), WEIGHT, OVERFLOW),
        ("norm.weight", "Parameter", (4,), WEIGHT, OVERFLOW | {"weight_not_changed"}),
        ("exp_avg", "Buffer", (4, 4), {"kind": "weight", "role": "buffer"}, set()),
        ("relu", "aten.relu_.default", (4, 4), {"role": "activation"},
         OVERFLOW | {"tensor_all_zero", "activation_range"}),
        ("mask", "aten.masked_fill.Scalar", (4, 4), {}, set()),
        ("mm", "aten.mm.default", (4, 4), GRADIENT, OVERFLOW | {"gradient_vanishing"}),
        ("zeros", "aten.zeros_like.default", (4, 4), GRADIENT, OVERFLOW),
    ],
)  # fmt: skip
def test_a_set_made_before_the_graph_fits_the_nodes_that_come_later(name, op, shape, about, expected):
    program = Program()
    watchpoints = recommended(program)
    program.add_graph(Graph("main"))
    node = program.add(Node(name, op, outputs=(TensorSpec("", "float32", shape),), **about))
    watching = {each.condition.id for each in watchpoints if covers(each.rules, node, program)}
    assert watching == expected | {"operator_overflow"}
    assert {each.condition.id for each in recommended(program)} == watching


def hits_under_recommended(launch):
    with Session(launch) as session:
        session.wait()
        assert session.watchpoints.add_missing(recommended(session.program))
        assert run(session, steps=1).completed == 1
        return session.recording.hits()


def test_a_healthy_model_sets_off_nothing():
    assert hits_under_recommended(Launch(case("onnx/healthy.onnx"))) == []


def test_minilm_sets_off_nothing(tmp_path):
    ids = np.array([[101, 7592, 2088, 102]])
    inputs = tmp_path / "inputs.npz"
    np.savez(inputs, input_ids=ids, attention_mask=np.ones_like(ids), token_type_ids=np.zeros_like(ids))
    assert hits_under_recommended(Launch(real_model("MiniLM"), str(inputs), full_stats=False)) == []
