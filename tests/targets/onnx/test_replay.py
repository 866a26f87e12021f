"""Tensors that were not kept are made again, with plain ONNX Runtime as the oracle."""

import numpy as np
import onnx
import onnxruntime as ort
import pytest

from onnx_models import build, mlp, normal, save_inputs
from support import find_node, run
from tensorstep.errors import TensorstepError
from tensorstep.session.session import Session
from tensorstep.wire.events import Place
from tensorstep.wire.launch import Launch

RANDOM = """g (float[2, 4] x) => (float[2, 4] y) {
    [calm] calm = Dropout(x, half, no)
    [noise] noise = RandomNormalLike<seed = 3.0>(x)
    [called] called = local.Shake(x)
    [dropped] dropped = Dropout<seed = 5>(x, half, yes)
    [mixed] mixed = Add(calm, noise)
    [sum] y = Sum(mixed, called, dropped)
}
<domain: "local", opset_import: ["": 18]> Shake (a) => (b) { b = RandomUniformLike<seed = 1.0>(a) }"""


def plain(path, inputs):
    model = onnx.load(path)
    names = [name for node in model.graph.node for name in node.output]
    del model.graph.output[:]
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    return dict(zip(names, ort.InferenceSession(model.SerializeToString()).run(names, inputs))) | inputs


def test_each_step_is_recomputed_from_its_own_inputs(tmp_path):
    path, given = mlp(tmp_path), {"x": normal(3, 8)}
    with Session(Launch(path, budget=1)) as session:
        run(session, steps=1)
        made_up = {"x": session.value(Place(0, find_node(session.program, "x").id))}
        run(session, steps=1)
        session.call("set_inputs", inputs=save_inputs(tmp_path, **given), dims={})
        run(session, steps=1)
        run(session, ops=2)
        for step, inputs in ((0, made_up), (2, given)):
            expected = plain(path, inputs)
            for node in session.program.nodes:
                if node.kind != "weight":
                    actual = session.value(Place(step, node.id))
                    np.testing.assert_allclose(actual, expected[node.outputs[0].name], 1e-4, 1e-6)
        run(session, steps=1)
        live = session.value(Place(3, session.program.nodes[-1].id))
        np.testing.assert_allclose(live, expected["y"], 1e-4, 1e-6)


def test_random_ops_are_never_run_again(tmp_path):
    path = build(tmp_path, RANDOM, {"half": np.float32(0.5), "yes": True, "no": False})
    results = []
    for look_back in (False, True):
        with Session(Launch(path, budget=1)) as session:
            run(session, steps=2)
            place = {node.name: Place(0, node.id) for node in session.program.nodes}
            if look_back:
                np.testing.assert_array_equal(session.value(place["calm"]), session.value(place["x"]))
                for name, cause in (("mixed", "noise"), ("called", "called"), ("dropped", "dropped")):
                    with pytest.raises(TensorstepError, match=f"cannot be recomputed: {cause} .* is random"):
                        session.value(place[name])
            run(session, steps=1)
            results.append(session.value(place["y"]._replace(step=2)))
    np.testing.assert_array_equal(*results)
