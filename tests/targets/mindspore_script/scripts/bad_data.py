"""A reading is missing."""

import mindspore as ms
import numpy as np
from mindspore import nn

ms.set_seed(0)
rng = np.random.default_rng(0)
net = nn.SequentialCell(nn.Dense(3, 4), nn.BatchNorm1d(4), nn.Dense(4, 1)).set_train()
optimizer = nn.SGD(net.trainable_params(), 0.01)
gradient_of = ms.grad(lambda x: net(x).square().mean(), None, optimizer.parameters)  # step 3, data
for step in range(5):
    x = rng.normal(size=(4, 3)).astype(np.float32)
    if step == 3:
        x[2, 1] = np.nan
    optimizer(gradient_of(ms.Tensor(x)))
