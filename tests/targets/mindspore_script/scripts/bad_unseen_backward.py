"""The gradient of a convolution's weight overflows, in an op that the dispatch mode does not show."""

import mindspore as ms
import numpy as np
from mindspore import nn

ms.set_seed(0)
rng = np.random.default_rng(0)


class Net(nn.Cell):
    def __init__(self):
        super().__init__()
        self.conv = nn.Conv2d(1, 1, 1, weight_init=ms.Tensor(np.full((1, 1, 1, 1), 1e-30, np.float32)))

    def construct(self, x):
        y = self.conv(x)  # step 1, backward
        return y.sum() * 1e10


net = Net()
optimizer = nn.SGD(net.trainable_params(), 1e-44)
gradient_of = ms.value_and_grad(net, None, optimizer.parameters)
for step in range(3):
    x = rng.random((2, 1, 4, 4), np.float32) * np.float32(1e30 if step == 1 else 1)
    optimizer(gradient_of(ms.Tensor(x))[1])
