"""An Inf goes through a batch norm in training, which writes it into its running statistics."""

import torch
from torch import nn

torch.manual_seed(0)
first, rest = nn.Linear(4, 4), nn.Sequential(nn.BatchNorm1d(4, affine=False), nn.Linear(4, 1))
optimizer = torch.optim.SGD([*first.parameters(), *rest.parameters()], lr=0.001)
for size in (1, 1, 1000):
    hidden = first(torch.randn(8, 4) * size)
    hidden = hidden.exp()  # origin: 2 forward aten.exp.default
    loss = rest(hidden).square().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
