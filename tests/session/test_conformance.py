"""What every target must do, through a real process."""

import os
import signal

import numpy as np
import pytest

import mindspore_dumps
import onnx_models
from support import mindspore_python, run
from tensorstep.errors import TensorstepError
from tensorstep.graph.model import Port
from tensorstep.session.session import Session
from tensorstep.session.state import Command, State
from tensorstep.watch.watchpoint import Watchpoint
from tensorstep.wire.events import Place
from tensorstep.wire.launch import Launch

TRAINING = """
import torch
model = torch.nn.Sequential(torch.nn.Linear(4, 8), torch.nn.ReLU(), torch.nn.Linear(8, 1))
optimizer = torch.optim.SGD(model.parameters(), 0.01)
while True:
    model(torch.randn(16, 4)).square().mean().backward()
    optimizer.step()
    optimizer.zero_grad()
"""


JAX_TRAINING = """
import jax, numpy as np
loss = lambda w, x: (jax.nn.relu(x @ w["first"]) @ w["last"]).var()
train = jax.jit(lambda w, x: jax.tree.map(lambda w, g: w - 0.01 * g, w, jax.grad(loss)(w, x)))
random = lambda *shape: np.random.randn(*shape).astype("f4")
weights = {"first": random(4, 8), "last": random(8, 1)}
while True:
    weights = train(weights, random(16, 4))
"""
MINDSPORE_TRAINING = """
import mindspore as ms, numpy as np
model = ms.nn.SequentialCell(ms.nn.Dense(4, 8), ms.nn.ReLU(), ms.nn.Dense(8, 1))
optimizer = ms.nn.SGD(model.trainable_params(), 0.01)
gradients = ms.grad(lambda x: model(x).square().mean(), None, optimizer.parameters)
while True:
    optimizer(gradients(ms.Tensor(np.random.randn(16, 4).astype("f4"))))
"""


def script(folder, text, **options):
    (folder / "train.py").write_text(text)
    return Launch(str(folder / "train.py"), **options)


def long_dump(folder):
    mindspore_dumps.dump(folder, steps=1)
    first = folder / "rank_0/Net/0/0"
    for step in range(1, 2000):
        first.with_name(str(step)).symlink_to(first, target_is_directory=True)
    return str(folder)


TARGETS = {
    "mock": lambda folder: Launch("demo"),
    "onnx": lambda folder: Launch(onnx_models.mlp(folder)),
    "dump": lambda folder: Launch(long_dump(folder)),
    "pytorch": lambda folder: script(folder, TRAINING),
    "jax": lambda folder: script(folder, JAX_TRAINING, trace=True),
    "mindspore": lambda folder: script(folder, MINDSPORE_TRAINING, python=mindspore_python()),
}


@pytest.fixture(params=TARGETS)
def session(request, tmp_path):
    with Session(TARGETS[request.param](tmp_path)) as session:
        assert session.wait().state is State.PAUSED
        yield session


def activation(session):
    return next(node for node in session.program.nodes if node.role == "activation")


def test_stepping_by_step_by_op_and_to_a_node(session):
    assert (run(session, steps=2).completed, session.status.step) == (2, 1)
    first, second = run(session, ops=1).current, run(session, ops=1).current
    assert (first != second, session.status.step, session.status.reason) == (True, 2, "op")
    assert run(session, steps=1).completed == 3
    node = activation(session)
    assert (run(session, node=node.id).current, session.status.step) == (node.id, 3)
    values, reading = session.value(Place(3, node.id)), session.recording.reading(Port(node.id), 3)
    assert (reading.shape, reading.stats.max) == (values.shape, values.max())
    assert reading.stats.mean == pytest.approx(np.mean(values), rel=1e-5)
    assert session.recording.history(Port(node.id))["step"].tolist() == [0, 1, 2, 3]
    assert not session.recording.findings("origin", "error")


def test_a_hit_pauses_and_its_value_outlives_the_target(session):
    session.watch(Watchpoint.parse("activation_range:max_min_gt=0"))
    assert run(session, steps=3).reason == "hit"
    (hit,) = session.recording.hits()
    assert (hit.place, session.status.focus) == (Place(0, activation(session).id),) * 2
    session.terminate()
    assert hit.actual == pytest.approx(np.ptp(session.value(hit.place)))


def test_pause_stops_a_long_run(session):
    session.run(steps=2**31 - 1)
    assert not session.can(Command.RUN)
    session.pause()
    assert (session.wait().state, session.status.reason) == (State.PAUSED, "pause")


def test_a_killed_target_is_reported_and_the_record_stays(session):
    run(session, steps=2)
    session.run()
    os.kill(session.process.pid, signal.SIGKILL)
    assert session.wait().state is State.DIED
    assert "SIGKILL" in session.status.message
    assert len(session.recording.history(Port(activation(session).id))) >= 2
    with pytest.raises(TensorstepError):
        session.run()


@pytest.mark.cold
def test_closing_does_not_wait_for_a_stuck_target(session):
    os.kill(session.process.pid, signal.SIGSTOP)
    session.run()
    session.close()
    assert session.status.state is State.TERMINATED


def test_closing_at_once_leaves_nothing_behind():
    session = Session(Launch("demo"))
    session.close()
    assert session.status.state is State.TERMINATED
