"""Inference, with a variance that comes out negative."""

import mindspore as ms
import numpy as np
from mindspore import nn, ops

ms.set_seed(0)
rng = np.random.default_rng(0)


class Spread(nn.Cell):
    def __init__(self):
        super().__init__()
        self.head = nn.Dense(3, 1)

    def construct(self, squares, means):
        return self.head(ops.sqrt(squares - means * means))  # step 2, forward


net = Spread()
for step in range(4):
    print(net(ops.ones((2, 3)), ops.ones((2, 3)) * (0.6 * step)))
