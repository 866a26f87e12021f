"""The whole step is under ms.jit. A probability is 0."""

import mindspore as ms
import numpy as np
from mindspore import nn, ops

ms.set_seed(0)
rng = np.random.default_rng(0)
net = nn.Dense(3, 2)
optimizer = nn.SGD(net.trainable_params(), 0.01)


def loss_of(x):
    probabilities = ops.softmax(net(x))
    return -ops.log(probabilities).mean()  # step 2, forward


gradient_of = ms.value_and_grad(loss_of, None, optimizer.parameters)


@ms.jit
def train(x):
    loss, gradients = gradient_of(x)
    optimizer(gradients)
    return loss


for step in range(4):
    train(ms.Tensor(rng.normal(size=(4, 3)) * (1e4 if step == 2 else 1), ms.float32))
