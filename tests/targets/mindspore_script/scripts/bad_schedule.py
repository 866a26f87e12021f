"""The schedule of learning rates has a rate that float32 can barely hold."""

import mindspore as ms
import numpy as np
from mindspore import nn

ms.set_seed(0)
rng = np.random.default_rng(0)
net = nn.Dense(3, 2)
optimizer = nn.Momentum(net.trainable_params(), [0.01, 0.01, 3e38, 0.01], 0.9)
gradient_of = ms.grad(lambda x: net(x).square().sum(), None, optimizer.parameters)
for _ in range(4):
    gradients = gradient_of(ms.Tensor(rng.normal(size=(16, 3)), ms.float32))
    optimizer(gradients)  # step 2, optimizer
