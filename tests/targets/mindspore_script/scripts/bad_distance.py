"""The two points of a pair are the same."""

import mindspore as ms
import numpy as np
from mindspore import nn, ops

ms.set_seed(0)
rng = np.random.default_rng(0)
net = nn.Dense(3, 4)


def distance(first, second):
    squared = ops.square(net(first) - net(second)).sum(1)
    return ops.sqrt(squared).mean()  # step 2, backward


optimizer = nn.Adam(net.trainable_params(), 0.01)
gradient_of = ms.grad(distance, None, optimizer.parameters)
for step in range(4):
    first, second = rng.normal(size=(2, 4, 3)).astype(np.float32)
    if step == 2:
        second[1] = first[1]
    optimizer(gradient_of(ms.Tensor(first), ms.Tensor(second)))
