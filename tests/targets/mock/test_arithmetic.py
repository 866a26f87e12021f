"""The kernels, and the backward ops that are derived from them, against finite differences."""

import numpy as np
import pytest

from tensorstep.graph.model import Port, Program
from tensorstep.targets.mock.backward import RULES
from tensorstep.targets.mock.kernels import compute
from tensorstep.targets.mock.network import training_graph
from tensorstep.targets.mock.pipeline import training_pipeline
from tensorstep.targets.mock.scenarios import Settings

OPS = {
    "BiasAdd": ([(2, 3, 2, 2), (3,)], {}),
    "Conv2D": ([(2, 2, 4, 5), (3, 2, 3, 3)], {"kernel_size": 3, "pad": 1}),
    "Flatten": ([(2, 3, 2)], {}),
    "LeakyRelu": ([(4, 5)], {"alpha": 0.2}),
    "LogSoftmax": ([(4, 5)], {"axis": 1}),
    "MatMul": ([(3, 4), (4, 2)], {}),
    "MaxPool": ([(2, 2, 4, 6)], {"kernel_size": 2}),
    "Relu": ([(4, 5)], {}),
    "Tanh": ([(4, 5)], {}),
}


def slope(function, x, index, step=1e-6):
    nudge = np.zeros_like(x)
    nudge[index] = step
    return (function(x + nudge) - function(x - nudge)) / (2 * step)


@pytest.mark.parametrize("op", sorted(RULES.keys() - {"NLLLoss"}))
def test_each_rule_agrees_with_finite_differences(op):
    shapes, attributes = OPS[op]
    random = np.random.default_rng(0)
    inputs = [random.normal(size=shape) for shape in shapes]
    [y] = compute(op, inputs, attributes)
    dy = random.normal(size=y.shape)
    known = {"y": y, "dy": dy, **dict(zip("xw", inputs))}
    for port, rule in enumerate(RULES[op]):

        def total(x, port=port):
            return (compute(op, [*inputs[:port], x, *inputs[port + 1 :]], attributes)[0] * dy).sum()

        reads = [known[name] for name in rule.reads.split()]
        [derived] = compute(rule.op, reads, attributes | (rule.attributes or {})) if rule.op else reads
        expected = [slope(total, inputs[port], index) for index in np.ndindex(shapes[port])]
        np.testing.assert_allclose(derived, np.reshape(expected, shapes[port]), atol=1e-6)


def test_the_optimizer_gets_the_true_gradient_of_the_loss():
    settings, random = Settings(batch_size=4), np.random.default_rng(0)
    plan = training_graph(Program(), settings)
    images, labels = next(training_pipeline(settings).records(random))
    named = {node.name: Port(node.id) for node in plan.nodes}
    given = {port: value.astype(np.float64) for port, value in plan.initial.items()}
    given |= {named["data/images"]: images.astype(np.float64), named["data/labels"]: labels}

    def evaluate(values, phases):
        for node in plan.nodes:
            if node.kind == "op" and node.phase in phases:
                inputs = [values[port] for port in node.inputs]
                values[Port(node.id)] = compute(node.op, inputs, plan.attributes[node.id])[0]
        return values

    derived = evaluate(dict(given), ("data", "forward", "backward"))
    updates = [node for node in plan.nodes if node.op == "ApplyMomentum"]
    assert len(updates) == sum(node.trainable for node in plan.nodes)
    for update in updates:
        weight, _, gradient, *_ = update.inputs

        def loss(value, weight=weight):
            return evaluate(given | {weight: value}, ("data", "forward"))[named["loss/NLLLoss"]]

        for index in zip(*(random.integers(size, size=4) for size in plan.shape(weight))):
            assert derived[gradient][index] == pytest.approx(slope(loss, given[weight], index), abs=1e-6)


def test_a_convolution_is_the_sum_over_each_window():
    random = np.random.default_rng(0)
    x, weight = random.normal(size=(2, 2, 4, 5)), random.normal(size=(3, 2, 3, 3))
    [y] = compute("Conv2D", [x, weight], {"kernel_size": 3, "pad": 0})
    for image, channel, row, column in np.ndindex(2, 3, 2, 3):
        window = x[image, :, row : row + 3, column : column + 3]
        assert y[image, channel, row, column] == pytest.approx((window * weight[channel]).sum())


def test_equal_maxima_do_not_multiply_the_gradient():
    one = np.ones((1, 1, 1, 1))
    [dx] = compute("MaxPoolGrad", [one, np.ones((1, 1, 2, 2)), one], {"kernel_size": 2})
    assert dx.sum() == 1


@pytest.mark.filterwarnings("error")
def test_a_bad_scalar_comes_quietly_and_as_an_array():
    [result] = compute("Div", [np.zeros(()), np.zeros(())], {})
    assert type(result) is np.ndarray
    assert np.isnan(result)
