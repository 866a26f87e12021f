"""Running a model in a real target process, and plain ONNX Runtime as the oracle."""

from contextlib import contextmanager

import numpy as np
import onnx
import onnxruntime as ort

from tensorstep.session.session import Session
from tensorstep.wire.events import Place
from tensorstep.wire.launch import Launch


@contextmanager
def ran(path, inputs=None, steps=1, **options):
    with Session(Launch(str(path), inputs and str(inputs), **options)) as session:
        session.wait()
        session.run(steps=steps)
        session.wait()
        yield session


def node_named(session, name):
    return next(node for node in session.program.nodes if node.name == name)


def origins(session):
    return [session.program.nodes[each.node].name for each in session.recording.findings("origin")]


def plain_tensors(path, inputs):
    model = onnx.load(path)
    model.ir_version = min(model.ir_version, 10)
    names = [name for node in model.graph.node for name in node.output if name]
    del model.graph.output[:]
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    return dict(zip(names, ort.InferenceSession(model.SerializeToString(), options).run(names, inputs)))


def assert_matches_plain(session, path, inputs, step=0):
    assert session.status.reason == "step", session.status
    expected = plain_tensors(path, inputs)
    for node in (each for each in session.program.nodes if not each.graph):
        for slot, spec in enumerate(node.outputs):
            if isinstance(wanted := expected.get(spec.name), np.ndarray):
                actual = session.value(Place(step, node.id, slot))
                assert (actual.dtype, actual.shape) == (wanted.dtype, wanted.shape), spec.name
                np.testing.assert_allclose(actual, wanted, rtol=1e-4, atol=1e-5, err_msg=spec.name)
