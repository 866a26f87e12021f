"""A causal mask of -inf, an embedding, and clipped gradients."""

import mindspore as ms
import numpy as np
from mindspore import nn, ops

ms.set_seed(0)
rng = np.random.default_rng(0)


class Net(nn.Cell):
    def __init__(self):
        super().__init__()
        self.embedding, self.norm, self.head = nn.Embedding(7, 4), nn.LayerNorm((4,)), nn.Dense(4, 7)
        self.mask = ms.Tensor(np.triu(np.full((5, 5), -np.inf, np.float32), 1))

    def construct(self, tokens):
        x = self.embedding(tokens)
        x = ops.softmax(x @ x.swapaxes(1, 2) + self.mask) @ x
        return ops.cross_entropy(self.head(self.norm(x))[:, :-1].reshape(-1, 7), tokens[:, 1:].reshape(-1))


net = Net()
optimizer = nn.AdamWeightDecay(net.trainable_params(), 0.01)
gradient_of = ms.value_and_grad(net, None, optimizer.parameters)
for _ in range(12):
    loss, gradients = gradient_of(ms.Tensor(rng.integers(0, 7, (2, 5)), ms.int32))
    optimizer(ops.clip_by_global_norm(gradients, 1.0))
    print(loss)
print([each.asnumpy().tobytes().hex() for each in net.get_parameters()])
