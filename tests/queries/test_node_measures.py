"""The oracle is NumPy, on the values themselves."""

from contextlib import closing

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from onnx_models import build, normal, root_of_negatives, save_inputs
from support import find_node, run
from tensorstep.graph.model import Port
from tensorstep.queries.colour_scale import Scale
from tensorstep.queries.node_measures import MEASURES, real_specs, shading_at
from tensorstep.session.session import Session
from tensorstep.wire.launch import Launch


def recorded(target, steps=1, **options):
    with closing(Session(Launch(target, **options))) as session:
        run(session, steps=steps)
        shadings = {name: shading_at(session.recording, name, steps - 1) for name in MEASURES}
        history = {node.id: session.recording.history(Port(node.id)) for node in session.program.nodes}
        return session.program, shadings, real_specs(session.recording, steps - 1), history


def test_measures_and_real_shapes_of_a_model(tmp_path):
    x, w = normal(3, 8), normal(8, 16, seed=1) * 2e4
    text = """m (float[batch, 8] x) => (float[batch, 16] y, int64[2] size) {
        ["dot"] product = MatMul(x, w)
        ["relu"] y = Relu(product)
        ["shape"] size = Shape(y)
    }"""
    model = build(tmp_path, text, {"w": w})
    program, shadings, real, _ = recorded(model, inputs=save_inputs(tmp_path, x=x))
    for name, value in {"x": x, "w": w, "dot": x @ w, "relu": np.maximum(x @ w, 0)}.items():
        node, largest = find_node(program, name).id, np.abs(value).max()
        expected = {"magnitude": largest, "zeros": 100 * np.mean(value == 0), "headroom": 65504 / largest}
        assert {each: shadings[each].values[node] for each in expected} == pytest.approx(expected, rel=1e-5)
        assert (shadings["time"].values[node] > 0) == (name in ("dot", "relu"))
        assert shadings["gradient"].figure(node) == "no value"
    dot = find_node(program, "dot").id
    assert shadings["headroom"].figure(dot).endswith("×, so it overflows")
    assert shadings["magnitude"].figure(find_node(program, "shape").id) == "no value"
    assert real[Port(dot)][1:] == ("float32", (3, 16))
    assert Port(find_node(program, "w").id) not in real


def test_nan_outranks_every_number(tmp_path):
    program, shadings, _, _ = recorded(root_of_negatives(tmp_path))
    root, shading = find_node(program, "/norm/Sqrt").id, shadings["magnitude"]
    assert shading.figure(root) == "holds NaN" and np.nanargmax(shading.severity) == root


def test_an_op_and_its_weight_take_their_gradients_size():
    program, shadings, _, history = recorded("demo", steps=2)
    values = shadings["gradient"].values
    weights = [node for node in program.nodes if node.trainable]
    for weight in weights:
        reader = next(node for node in program.nodes if Port(weight.id) in node.inputs)
        update = next(n for n in program.nodes if n.phase == "optimizer" and Port(weight.id) in n.inputs)
        (gradient,) = [port.node for port in update.inputs if program.nodes[port.node].role == "gradient"]
        assert values[reader.id] >= values[weight.id] == values[gradient] == history[gradient]["abs_mean"][1]
    assert weights and all(np.isnan(values[node.id]) for node in program.nodes if node.phase == "data")


@given(st.lists(st.floats(min_value=0) | st.just(np.nan), max_size=20))
def test_a_fitted_scale_has_few_ticks_and_all_on_powers_of_ten(values):
    scale = Scale.spanning(np.array(values))
    powers = np.log10(scale.ticks())
    assert 2 <= len(powers) <= 5 and scale.mild < scale.worst and powers == pytest.approx(powers.round())


def test_a_mask_does_not_stretch_the_scale():
    assert Scale.spanning(np.array([*np.linspace(0.2, 80, 30), 3e38, 0])) == (0.1, 100, True)
