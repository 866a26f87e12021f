"""Attention in mint, with an optimizer of the new kind. One sequence is all padding."""

import mindspore as ms
import numpy as np
from mindspore import mint, nn

ms.set_seed(0)
rng = np.random.default_rng(0)


class Attention(nn.Cell):
    def __init__(self):
        super().__init__()
        self.both = nn.Dense(4, 8)

    def construct(self, x, padding):
        both = self.both(x)
        query, key = both[..., :4], both[..., 4:]
        scores = (query @ key.swapaxes(1, 2)).masked_fill(padding[:, None], float("-inf"))
        weights = mint.exp(scores - scores.amax(-1, True))  # step 2, forward
        return weights / weights.sum(-1, True) @ x


net = Attention()
optimizer = ms.experimental.optim.AdamW(net.trainable_params(), 0.01)
gradient_of = ms.grad(lambda *batch: net(*batch).mean(), None, optimizer.parameters)
for step in range(4):
    lengths = np.array([3, 0 if step == 2 else 2])
    x = ms.Tensor(rng.normal(size=(2, 3, 4)), ms.float32)
    optimizer(gradient_of(x, ms.Tensor(np.arange(3) >= lengths[:, None])))
