"""The network, and the training and evaluation graphs around it."""

from __future__ import annotations

import numpy as np

from tensorstep.graph.model import Port, Program
from tensorstep.targets.mock.backward import add_gradients
from tensorstep.targets.mock.dataset import CLASSES, IMAGE_SIZE
from tensorstep.targets.mock.plan import Plan
from tensorstep.targets.mock.scenarios import Settings

_ACTIVATION = {"role": "activation"}


def training_graph(program: Program, settings: Settings) -> Plan:
    plan = Plan(program, "train")
    images, labels = _data(plan, settings)
    logits = _Network(plan, settings, trainable=True).logits(images)
    _optimizer(plan, settings, add_gradients(plan, _loss(plan, logits, labels)))
    return plan


def evaluation_graph(program: Program, settings: Settings, training: Plan) -> Plan:
    plan = Plan(program, "eval")
    images, labels = _data(plan, settings)
    logits = _Network(plan, settings, trainable=False).logits(images)
    _loss(plan, logits, labels)
    probabilities = plan.op("metrics", "Softmax", logits, about=_ACTIVATION, axis=1)
    correct = plan.op("metrics", "Equal", plan.op("metrics", "ArgMax", probabilities, axis=1), labels)
    correct = plan.op("metrics", "Cast", correct, to="float32")
    plan.output("metrics/accuracy", plan.op("metrics", "ReduceMean", correct, axis=0, keep_dims=False))
    trained = {node.name: Port(node.id) for node in training.nodes if node.trainable}
    plan.updates = {Port(node.id): trained[node.name] for node in plan.nodes if node.kind == "weight"}
    return plan


def _data(plan: Plan, settings: Settings) -> tuple[Port, Port]:
    """The labels, and the images, each brought to mean 0 and deviation 1."""
    images = plan.input("data/images", (settings.batch_size, 1, IMAGE_SIZE, IMAGE_SIZE), "float32")
    labels = plan.input("data/labels", (settings.batch_size,), "int32")
    scope = "data/standardise"
    mean = plan.op(scope, "ReduceMean", images, label="mean", axis=(1, 2, 3), keep_dims=True)
    centred = plan.op(scope, "Sub", images, mean)
    squares = plan.op(scope, "Square", centred)
    variance = plan.op(scope, "ReduceMean", squares, label="variance", axis=(1, 2, 3), keep_dims=True)
    return plan.op(scope, "Div", centred, plan.op(scope, "Sqrt", variance)), labels


class _Network:
    def __init__(self, plan: Plan, settings: Settings, trainable: bool) -> None:
        self._plan, self._settings, self._trainable = plan, settings, trainable
        self._random = np.random.default_rng([settings.seed, 1])

    def logits(self, images: Port) -> Port:
        plan = self._plan
        x = self._conv("conv1", images, 4)
        x = self._conv("conv2", x, 8)
        x = plan.op("network", "Flatten", x, about={"plumbing": True})
        x = plan.op("network/fc1", "Tanh", self._dense("fc1", x, 16), about=_ACTIVATION)
        x = plan.op("network/fc2", "LeakyRelu", self._dense("fc2", x, 16), about=_ACTIVATION, alpha=0.2)
        return self._dense("fc3", x, len(CLASSES))

    def _conv(self, layer: str, x: Port, channels: int) -> Port:
        plan, scope = self._plan, f"network/{layer}"
        incoming = plan.shape(x)[1]
        weight = self._random.normal(0, (2 / (incoming * 9)) ** 0.5, (channels, incoming, 3, 3))
        x = plan.op(scope, "Conv2D", x, self._weight(layer, "weight", weight), kernel_size=3, pad=1)
        x = plan.op(scope, "Relu", self._add_bias(layer, x), about=_ACTIVATION)
        return plan.op(scope, "MaxPool", x, kernel_size=2)

    def _dense(self, layer: str, x: Port, units: int) -> Port:
        incoming = self._plan.shape(x)[1]
        weight = self._weight(layer, "weight", self._random.normal(0, incoming**-0.5, (incoming, units)))
        return self._add_bias(layer, self._plan.op(f"network/{layer}", "MatMul", x, weight))

    def _add_bias(self, layer: str, x: Port) -> Port:
        # Not zeros: the first update of a zero bias would be an infinite share of its size.
        bias = self._random.normal(self._settings.bias_means.get(layer, 0.0), 0.1, self._plan.shape(x)[1])
        return self._plan.op(f"network/{layer}", "BiasAdd", x, self._weight(layer, "bias", bias))

    def _weight(self, layer: str, label: str, value: np.ndarray) -> Port:
        about = {"role": "weight", "trainable": True} if self._trainable else {}
        path, name = f"network/{layer}/{label}", f"{layer}.{label}"
        return self._plan.weight(path, name, value.astype(np.float32), **about)


def _loss(plan: Plan, logits: Port, labels: Port) -> Port:
    log_probabilities = plan.op("loss", "LogSoftmax", logits, about=_ACTIVATION, axis=1)
    loss = plan.op("loss", "NLLLoss", log_probabilities, labels)
    plan.output("loss/loss", loss)
    return loss


def _optimizer(plan: Plan, settings: Settings, gradients: dict[Port, Port]) -> None:
    common_rate = plan.constant("optimizer/learning_rate", settings.learning_rate)
    rates = {
        layer: plan.constant(f"optimizer/{layer}.learning_rate", rate)
        for layer, rate in settings.layer_rates.items()
    }
    momentum = plan.constant("optimizer/momentum", settings.momentum)
    for weight, gradient in gradients.items():
        node = plan.program.nodes[weight.node]
        if node.name in settings.left_out:
            continue
        name, zeros = f"{node.name}.velocity", np.zeros(plan.shape(weight), np.float32)
        velocity = plan.weight(f"optimizer/{name}", name, zeros, role="buffer")
        inputs = (weight, velocity, gradient, rates.get(node.scope[-1], common_rate), momentum)
        update = plan.op("optimizer", "ApplyMomentum", *inputs, label=f"{node.name}.update")
        plan.updates |= {weight: update, velocity: Port(update.node, 1)}
