"""An angle has no gradient where two vectors agree, under checkpointing and accumulation."""

import torch
from torch import nn
from torch.utils.checkpoint import checkpoint

torch.manual_seed(0)


def angle(h):
    cosine = h.clamp(-1, 1)
    return cosine.acos()  # origin: 1 backward aten.rsqrt.default


model = nn.Linear(4, 4, bias=False)
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
batches = torch.randn(6, 2, 4) / 10
batches[3] *= 1000
for index, x in enumerate(batches):
    (checkpoint(lambda x: angle(model(x).tanh()), x, use_reentrant=False).mean() / 2).backward()
    if index % 2:
        optimizer.step()
        optimizer.zero_grad()
