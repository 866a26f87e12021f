"""A logarithm is taken in place, through a view, of scores that reach zero."""

import torch
from torch import nn

torch.manual_seed(0)
model = nn.Linear(4, 4, bias=False)
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
batches = torch.rand(4, 4, 4)
batches[2, 1] = 0
for x in batches:
    scores = model(x).abs() * 1
    scores[:, :2].log_()  # origin: 2 forward aten.log_.default
    loss = scores.t().mul(2).mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
