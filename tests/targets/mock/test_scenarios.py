"""Each scenario in a real process, under the watchpoints that are recommended for training."""

from contextlib import contextmanager

import numpy as np
import pytest

from tensorstep.graph.model import Port, Program
from tensorstep.session.session import Session
from tensorstep.watch.recommended import recommended
from tensorstep.watch.watchpoint import Watchpoint
from tensorstep.wire.events import INITIAL_STEP, Place
from tensorstep.wire.launch import Launch

WATCHPOINTS = recommended(Program())


@contextmanager
def ran(target, steps=20, watchpoints=(), keep_going=False):
    with Session(Launch(target)) as session:
        session.wait()
        for watchpoint in watchpoints:
            session.watch(watchpoint)
        session.run(steps=steps, keep_going=keep_going)
        session.wait()
        yield session


def node_id(session, name):
    return next(node.id for node in session.program.nodes if node.name == name)


def history(session, name):
    return session.recording.history(Port(node_id(session, name)))


def test_healthy_learns_and_sets_off_nothing():
    with ran("demo", 200, WATCHPOINTS) as session:
        assert session.status.completed == 200
        assert session.recording.hits() == []
        assert session.recording.findings("origin", "absorbed") == []
        loss, accuracy = history(session, "loss/loss")["mean"], history(session, "metrics/accuracy")
        assert loss[15:20].mean() < 0.8 * loss[:5].mean()
        assert list(accuracy["step"]) == list(range(4, 200, 5))
        assert accuracy["mean"][-4:].mean() > 0.75


def test_every_tensor_is_as_declared_and_the_same_in_each_run():
    with ran("demo", 5) as session, ran("demo:healthy", 5) as again:
        for node in session.program.nodes:
            for slot, spec in enumerate(node.outputs):
                reading = session.recording.reading(Port(node.id, slot), 4)
                assert (reading.dtype, reading.shape) == (spec.dtype, spec.shape), node.name
        place = Place(4, node_id(session, "conv1.weight"))
        np.testing.assert_array_equal(session.value(place), again.value(place))


def test_weights_can_be_read_though_nothing_is_kept():
    with Session(Launch("demo", keep_recent=False)) as session:
        session.wait()
        weight = node_id(session, "fc1.weight")
        before = session.value(Place(INITIAL_STEP, weight))
        session.run(steps=1)
        session.wait()
        assert not np.array_equal(before, session.value(Place(0, weight)))


@pytest.mark.parametrize(
    ("scenario", "name"),
    [
        ("nan", "data/standardise/Div"),
        ("exploding", "fc2.weight"),
        ("vanishing", "fc1.weight"),
        ("dead-relu", "network/conv2/Relu"),
        ("frozen-weight", "conv2.weight"),
    ],
)
def test_the_first_hit_is_at_the_faulty_layer(scenario, name):
    with ran(f"demo:{scenario}", watchpoints=WATCHPOINTS) as session:
        assert session.program.nodes[session.recording.hits()[0].place.node].name == name


def test_a_blank_image_makes_a_nan_that_reaches_the_loss():
    with ran("demo:nan") as session:
        [origin] = session.recording.findings("origin")
        assert session.status.reason == "origin"
        assert origin.node == node_id(session, "data/standardise/Div")
        assert 2 <= origin.step <= 8
        assert "0 ÷ 0" in origin.explanation
        assert origin.outcome == "it reached the loss"
        assert not session.value(Place(origin.step, node_id(session, "data/images")))[origin.index[0]].any()


def test_exploding_weights_grow_until_they_overflow():
    with ran("demo:exploding") as session:
        [origin] = session.recording.findings("origin")
        assert "float32" in origin.explanation
        assert history(session, "fc2.weight")["abs_mean"][-1] > 1e12
        assert history(session, "Gradients/network/fc3/MatMulGradWeight")["abs_mean"][-1] > 1e12


def test_gradients_vanish_before_the_tanh_but_not_after_it():
    with ran("demo:vanishing") as session:
        early = history(session, "Gradients/network/conv1/Conv2DBackpropFilter")["abs_mean"]
        last = history(session, "Gradients/network/fc3/MatMulGradWeight")["abs_mean"]
        assert early[:2].min() > 1e-4
        assert 0 < early[10:].min() <= early[10:].max() < 1e-9
        assert last.min() > 1e-4


def test_a_dead_relu_stays_dead():
    with ran("demo:dead-relu") as session:
        assert not history(session, "network/conv2/Relu")["max"].any()
        assert history(session, "network/conv1/Relu")["max"].all()


def test_only_the_frozen_weight_never_changes():
    with ran("demo:frozen-weight", 20, [Watchpoint.parse("weight_not_changed")], keep_going=True) as session:
        frozen = node_id(session, "conv2.weight")
        assert [hit.place for hit in session.recording.hits()] == [Place(step, frozen) for step in range(20)]
