"""Graph mode, with TrainOneStepCell. An exponential overflows."""

import mindspore as ms
import numpy as np
from mindspore import nn, ops

ms.set_seed(0)
rng = np.random.default_rng(0)
ms.set_context(mode=ms.GRAPH_MODE)


class Rate(nn.Cell):
    def __init__(self):
        super().__init__()
        self.dense = nn.Dense(3, 2)

    def construct(self, x):
        return ops.exp(self.dense(x).abs())  # step 1, forward


net = Rate()
train = nn.TrainOneStepCell(nn.WithLossCell(net, nn.L1Loss()), nn.Adam(net.trainable_params()))
for step in range(3):
    x = rng.normal(size=(4, 3)) * (1e3 if step == 1 else 1)
    train(ms.Tensor(x, ms.float32), ops.ones((4, 2)))
